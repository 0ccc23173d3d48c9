"""A stand-in for a coding agent's program, and events in the shapes that the real ones print."""

import json

# The nth start keeps its arguments and stdin, then does as the nth script says.
_PROGRAM = """#!/bin/sh
cd "$(dirname "$0")"
echo >> starts; n=$(wc -l < starts)
printf '%s\\n' "$@" > arguments.$((n)); cat > stdin.$((n))
. ./script.$((n))
"""


class StandIn:
    def __init__(self, folder):
        self.folder, self.program, self._scripts = folder, folder / "agent", 0
        folder.mkdir()
        self.program.write_text(_PROGRAM)
        self.program.chmod(0o755)

    def will(self, *events, then=""):
        """Adds a start, which prints these events or lines, and `then` runs a command."""
        self._scripts += 1
        flat = [each for event in events for each in (event if type(event) is list else [event])]
        lines = (each if isinstance(each, str) else json.dumps(each) for each in flat)
        (self.folder / f"events.{self._scripts}").write_text("".join(f"{x}\n" for x in lines))
        (self.folder / f"script.{self._scripts}").write_text(f"cat events.{self._scripts}\n{then}")
        return self

    def as_(self, name="claude", **keys):
        return {"agent": name, "prompt": "Mend it.", "command": str(self.program)} | keys

    @property
    def starts(self):
        return len((self.folder / "starts").read_text())

    def arguments(self, start=1):
        return (self.folder / f"arguments.{start}").read_text().splitlines()

    def told(self, start=1):
        return (self.folder / f"stdin.{start}").read_text()


INIT = {"type": "system", "subtype": "init", "session_id": "s-1"}


def says(*blocks, id="m", model="claude-sonnet-4-5", tokens=0, **keys):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    message = {"id": id, "model": model, "content": content, "usage": {"input_tokens": tokens}}
    return {"type": "assistant", "message": message} | keys


def calls(id, tool="Bash", got="ok", *, failed=False, denied=False, by=None, **arguments):
    use = {"type": "tool_use", "id": id, "name": tool, "input": arguments or {"command": id}}
    block = {"type": "tool_result", "tool_use_id": id, "content": got, "is_error": failed or denied}
    denial = {"type": "system", "subtype": "permission_denied", "tool_use_id": id}
    return [
        says(use, id=id, parent_tool_use_id=by),
        *[denial | {"tool_name": tool, "message": "needs approval"}] * denied,
        {"type": "user", "message": {"content": [block]}, "parent_tool_use_id": by},
    ]


def result(text="Done.", status=None, **keys):
    ending = {"type": "result", "subtype": "success", "is_error": status is not None}
    return ending | {"result": text, "api_error_status": status} | keys


def answers(text="Done."):
    return [INIT, result(text if isinstance(text, str) else json.dumps(text))]


THREAD = {"type": "thread.started", "thread_id": "t-1"}


def item(type, id="item_1", event="item.completed", **keys):
    return {"type": event, "item": {"id": id, "type": type} | keys}


def command(id, line, output="", exit_code=0):
    status = "completed" if exit_code == 0 else "failed"
    ended = {"aggregated_output": output, "exit_code": exit_code, "status": status}
    return [
        item("command_execution", id, "item.started", command=line),
        item("command_execution", id, command=line, **ended),
    ]


def completes(text="Done.", tokens=0):
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return [item("agent_message", text=text), {"type": "turn.completed", "usage": usage}]


def fails(message):
    return [
        {"type": "error", "message": message},
        {"type": "turn.failed", "error": {"message": message}},
    ]
