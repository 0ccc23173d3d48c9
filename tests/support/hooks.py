"""Gives `fsm hook` the events of a session, in the shapes that the real programs send."""

import json
import subprocess
from itertools import count
from pathlib import Path

from support.command_line import FSM, PATIENCE, invoke, invoke_json

FILE = "flow.json"
PASSES = {"tests": "test -e mended || { echo 'AssertionError: 2 is not 5'; exit 1; }"}
COST, TOKENS = 0.0045, 1100  # of one of Claude's answers
_ids = count()


class Session:
    """One of Claude Code, unless it is told otherwise."""

    def __init__(self, id="8d7984d8", *words, file=FILE):
        self.words = ["hook", file, *words]
        self.command = None  # with none, the hook runs in this process
        self.transcript = Path.cwd().parent / f"{Path.cwd().name}-{id}.jsonl"
        self.common = {"session_id": id, "transcript_path": str(self.transcript)}

    def event(self, name, **fields):
        return json.dumps(self.common | {"cwd": str(Path.cwd()), "hook_event_name": name} | fields)

    def send(self, name, **fields):
        event = self.event(name, **fields)
        if self.command:
            ended = subprocess.run(
                self.command, input=event, text=True, capture_output=True, timeout=PATIENCE
            )
            assert ended.returncode == 0, ended.stderr
        else:
            ended = invoke(*self.words, stdin=event)
        return json.loads(ended.stdout or "{}")

    def use_processes(self):
        """From now on each event starts a process, as in a real session."""
        self.command = [*FSM, *self.words]

    def prompt(self, text="Mend the parser.", **fields):
        return self.send("UserPromptSubmit", prompt=text, **fields)

    def stop(self, text="All done!", **fields):
        return self.send("Stop", stop_hook_active=False, last_assistant_message=text, **fields)

    def asks(self, command, **fields):
        return self.send("PreToolUse", tool_name="Bash", tool_input={"command": command}, **fields)

    def called(self, *calls, **fields):
        """Each call is a command and its result."""
        batch = [
            {
                "tool_name": "Bash",
                "tool_input": {"command": command, "description": f"Try {next(_ids)}"},
                "tool_use_id": f"toolu_{next(_ids)}",
                "tool_response": result,
            }
            for command, result in calls
        ]
        return self.send("PostToolBatch", tool_calls=batch, **fields)

    def answers(self, times=1, model="claude-sonnet-4-5", transcript=None):
        """Each takes two lines of the transcript, of which only the last has its whole use."""
        with (transcript or self.transcript).open("a") as lines:
            for id in [f"msg_{next(_ids)}" for _ in range(times)]:
                for output in 1, 100:
                    usage = {"input_tokens": 1000, "output_tokens": output}
                    message = {"id": id, "content": [], "model": model, "usage": usage}
                    print(json.dumps({"type": "assistant", "message": message}), file=lines)


def context(reply):
    return reply["hookSpecificOutput"]["additionalContext"]


def denial(reply):
    assert reply["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "continue" not in reply  # Codex would then make the call
    return reply["hookSpecificOutput"]["permissionDecisionReason"]


def sent_back(reply):
    assert reply["decision"] == "block" and "continue" not in reply
    return reply["reason"]


def let_go(reply):
    assert "decision" not in reply
    return reply["systemMessage"]


def runs(*words):
    """The state of each run, oldest first."""
    listed = sorted(invoke_json("list", *words), key=lambda run: run["started"])
    return [invoke_json("status", run["run_id"], *words) for run in listed]
