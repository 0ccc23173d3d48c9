"""A scripted model for the real Claude Code and Codex, which can reach nothing else.

Each program runs in a network namespace of its own, with an environment that holds only what is
set here. It passes us a listener on its loopback, which we serve.
"""

import fcntl
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import count
from pathlib import Path
from typing import NamedTuple

PORT = 8417
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100  # of each answer
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
PINS = Path(__file__).parents[1] / "integration/coding/package.json"
OFFLINE = PINS.with_name("offline.py")
INSTALLED = Path(__file__).parents[2] / ".venv-agents"

_CODEX_CONFIG = f"""
model = "gpt-5"
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none" }}

[model_providers.loopback]
name = "loopback"
base_url = "http://127.0.0.1:{PORT}/v1"
env_key = "MADE_UP_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
_ENVIRONMENT = {
    "MADE_UP_KEY": "made-up",
    "ANTHROPIC_API_KEY": "made-up",
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
    "ANTHROPIC_MODEL": "claude-sonnet-4-5",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_PASSED_ON = " ".join(f'{name}="${name}"' for name in ("FSM_AGENT", "FSM_BASE", "FSM_OUTPUT"))
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
}


def installed():
    """The `node_modules` that holds the pinned programs, which are installed if need be."""
    INSTALLED.mkdir(exist_ok=True)
    with PINS.open() as pins:
        fcntl.flock(pins, fcntl.LOCK_EX)  # against another of pytest's workers
        ready, wanted = INSTALLED / "ready", pins.read()
        if not ready.exists() or ready.read_text() != wanted:
            shutil.copy(PINS, INSTALLED)
            options = "--no-audit", "--no-fund", "--ignore-scripts", "--no-package-lock"
            subprocess.run(["npm", "install", *options], cwd=INSTALLED, check=True)
            ready.write_text(wanted)
    return INSTALLED / "node_modules"


class Shell(NamedTuple):
    """The model asks to run a command."""

    command: str


class Tool(NamedTuple):
    name: str
    arguments: dict


class Error(NamedTuple):
    status: int
    type: str
    message: str
    details: dict = {}  # noqa: RUF012 - never changed
    headers: dict = {}  # noqa: RUF012


class Model:
    """A reply is text, one of the above, or a function that gives one.

    `scripts` serves any number of sessions at once. It maps words, or a tuple of them, to replies.
    A session plays the first script whose words are all in its prompt, one reply further for each
    tool result that it has. So it goes on where it was after a resume, and a new session begins at
    the top. The last reply repeats. A session with no script takes the next of `replies`.
    """

    def __init__(self, folder, node_modules):
        self.scripts, self.replies, self.requests, self._ids = {}, [], [], count()
        self.bin, home = folder / "bin", folder / "home"
        self.bin.mkdir()
        (home / ".codex").mkdir(parents=True)
        (home / ".codex/config.toml").write_text(_CODEX_CONFIG)
        self._sockets = [socket.create_server(str(folder / "s"), family=socket.AF_UNIX)]
        variables = _ENVIRONMENT | {"HOME": home, "PATH": os.defpath + ":/usr/local/bin"}
        for name, pattern in _PROGRAMS.items():
            words = [f"{key}={value}" for key, value in variables.items()]
            words += ["unshare", "-rn", sys.executable, "-S", OFFLINE, folder / "s", PORT]
            words += [min(node_modules.glob(pattern))]
            line = f'exec env -i {_PASSED_ON} {shlex.join(map(str, words))} "$@"'
            (self.bin / name).write_text(f"#!/bin/sh\n{line}\n")
            (self.bin / name).chmod(0o755)
        _accept(self._sockets[0], self._adopt)

    def subscribe(self):
        """Claude Code tells of usage limits only when it is signed in to a plan."""
        script = self.bin / "claude"
        script.write_text(
            script.read_text().replace("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
        )

    def close(self):
        for each in self._sockets:
            with each:
                each.shutdown(socket.SHUT_RDWR)

    def asked(self, number=-1):
        """The conversation that a request held, as text."""
        return "\n".join(_texts(_messages(self.requests[number])))

    def _adopt(self, connection):
        self._sockets.append(socket.socket(fileno=socket.recv_fds(connection, 1, 1)[1][0]))
        _accept(self._sockets[-1], lambda client: _Handler(client, ("", 0), self))

    def answer(self, request):
        self.requests.append(request)
        reply = self._from_script(request)
        if reply is None:
            reply = self.replies.pop(0) if self.replies else Error(400, "unscripted", "no reply")
        return (reply() if callable(reply) else reply), f"id{next(self._ids)}"

    def _from_script(self, request):
        """The latest prompt that has a script counts, since a session may be given another."""
        results = 0
        for message in reversed(_messages(request)):
            content = message.get("content")
            blocks = content if isinstance(content, list) else [message]
            results += sum(block.get("type") in _RESULTS for block in blocks)
            said = [block for block in blocks if block.get("type") not in _RESULTS]
            prompt = "\n".join(_texts(said)) if message.get("role") == "user" else ""
            for words, replies in self.scripts.items():
                if all(each in prompt for each in ([words] if isinstance(words, str) else words)):
                    return replies[min(results, len(replies) - 1)]
        return None


_RESULTS = "tool_result", "function_call_output"


def _messages(request):
    return request.get("messages") or request["input"]


def _texts(data):
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _texts(inner)


def _accept(listener, serve):
    def serving(connection):
        with connection, suppress(OSError):  # a program that was ended has hung up
            serve(connection)

    def accepting():
        with suppress(OSError):
            while True:
                threading.Thread(target=serving, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accepting, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = _WIRES.get(self.path.partition("?")[0])
        if events is None:
            return self.send_error(404)
        reply, id = self.server.answer(request)
        if isinstance(reply, Error):
            error = {"type": reply.type, "message": reply.message} | reply.details
            body = json.dumps({"type": "error", "error": error})
            return self._send(reply.status, "application/json", body, reply.headers)
        stream = (
            f"event: {kind}\ndata: {json.dumps({'type': kind} | event)}\n\n"
            for kind, event in events(reply, id, request)
        )
        return self._send(200, "text/event-stream", "".join(stream), {})

    def _send(self, status, sort, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": sort, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _anthropic(reply, id, request):
    reply = Tool("Bash", {"command": reply.command}) if isinstance(reply, Shell) else reply
    if isinstance(reply, Tool):
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "content": []}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    yield "message_start", {"message": message | {"model": request["model"], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    ending = {"stop_reason": "tool_use" if isinstance(reply, Tool) else "end_turn"}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def _responses(reply, id, request):
    reply = Tool("exec_command", {"cmd": reply.command}) if isinstance(reply, Shell) else reply
    if isinstance(reply, Tool):
        namespace, _, name = reply.name.rpartition(".")
        item = {"type": "function_call", "call_id": f"call_{id}", "name": name}
        item["namespace"] = namespace or None
        item["arguments"] = json.dumps(reply.arguments)
    else:
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": TOKENS}
    yield "response.created", {"response": {"id": id}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": id, "usage": usage}}


_WIRES = {"/v1/messages": _anthropic, "/v1/responses": _responses}


if __name__ == "__main__":
    installed()
