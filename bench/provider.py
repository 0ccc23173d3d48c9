"""A loopback provider in a process of its own. Its model goes on for some turns, and then ends."""

import asyncio
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress

ANSWER = "I have read it all."
_PATIENCE = 400  # seconds for a turn's requests to gather, within the client's own timeout


@contextmanager
def started(turns, agents=1):
    """Gives its address. It answers a turn only once all the `agents` have asked for that turn."""
    command = [sys.executable, __file__, str(turns), str(agents)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def _completion(request, turn, turns):
    message, ending = {"role": "assistant", "content": ANSWER}, "stop"
    if turn < turns:
        message["content"] = os.urandom(100).hex()
    if turn < turns and "tools" in request:
        function = {"name": "read", "arguments": json.dumps({"page": turn})}
        message["tool_calls"] = [{"id": f"call_{turn}", "type": "function", "function": function}]
        ending = "tool_calls"
    return {
        "id": f"chatcmpl-{os.urandom(12).hex()}",
        "object": "chat.completion",
        "created": 1,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


async def _serve(turns, agents):
    gathering = defaultdict(lambda: asyncio.Barrier(agents))

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].split()[0])
        request = json.loads(await reader.readexactly(length))
        turn = 1 + sum(message["role"] == "assistant" for message in request["messages"])
        try:
            async with asyncio.timeout(_PATIENCE):
                await gathering[turn].wait()
            status, body = "200 OK", _completion(request, turn, turns)
        except TimeoutError:
            status, body = "403 Forbidden", {"error": {"message": "not all the agents came"}}
        text = json.dumps(body)
        headers = f"Content-Type: application/json\r\nContent-Length: {len(text)}"
        writer.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}".encode())

    async def connected(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                await answer(reader, writer)
        writer.close()

    server = await asyncio.start_server(connected, "127.0.0.1", 0, backlog=agents + 100)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
