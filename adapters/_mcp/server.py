"""The protocol, over stdio. Only this module needs the `mcp` extra."""

import asyncio
import json
import signal
from importlib.metadata import version
from typing import Any, TextIO

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from fsm import Error, Repository, Workflow
from fsm.ports.read import as_json

from . import tools

_INSTRUCTIONS = """\
This server takes you through the workflow {name!r}, and checks your work. Call `start`, or `next` \
for a run that has begun. Do each item under `work`: its `stage`, `task` and `instructions` give \
the job, `inputs` and the run's `outputs` are your material, and `criteria` is what the result \
must meet. A long value is left out, and `read` gives it. On a retry, follow the `guidance`. Then \
call `submit`, or `review` if the item's `role` is review, or `fail` if you could not do it; never \
retry on your own. Every answer has `advice` on what to do next. When a run is escalated or \
blocked, stop and tell a person."""


def server_for(workflow: Workflow, runs: tools.ServedRuns) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=name,
                description=tools.description_of(name),
                input_schema=tools.schema_of(name),
                annotations=types.ToolAnnotations(read_only_hint=name in tools.READ_ONLY),
            )
            for name in tools.TOOLS
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            answer = await tools.call(runs, request.name, request.arguments or {})
        except Error as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        text = _text(json.dumps(answer, ensure_ascii=False, default=as_json))
        return types.CallToolResult(content=[text], structured_content=json.loads(text.text))

    return Server(
        "recovery-fsm",
        version=version("recovery-fsm"),
        instructions=_INSTRUCTIONS.format(name=workflow.name),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _text(text: str) -> types.TextContent:
    """A lone surrogate in a handler's output would end the transport."""
    return types.TextContent(text=text.encode(errors="replace").decode())


async def serve(workflow: Workflow, store: Repository, wire: TextIO, patience: float) -> None:
    """Serves until stdin closes. `wire` is the real stdout, which nothing else may write to."""
    runs = tools.ServedRuns(workflow, store, patience)
    server = server_for(workflow, runs)
    leaving = []

    async def leave(number: int) -> None:
        # The SDK reads stdin in a thread that cannot be cancelled, so there is no way to return.
        signal.signal(number, signal.SIG_DFL)
        await runs.close()
        signal.raise_signal(number)

    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(
            number, lambda received: leaving.append(asyncio.create_task(leave(received))), number
        )
    async with stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
        try:
            await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            await runs.close()
