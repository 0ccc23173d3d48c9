"""Times a tool call's hooks against `fsm status` on a new run. Run: python -m bench.hooks [CALLS]

Each is a whole process, and they take turns, so that a busy machine slows them alike.
"""

import json
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from itertools import count
from pathlib import Path

from .work import require

FSM = Path(sysconfig.get_path("scripts"), "fsm")
BATCH = 500  # calls that one event brings while the session is filled
OUTPUT = "src/parser.py:12: def parse(text):\n" * 60


class Session:
    """Of Claude Code, with a transcript that grows as its own does."""

    def __init__(self, folder, policy):
        self.folder, self.numbers = folder, count()
        folder.mkdir()
        workflow = {"name": "session", "policy": policy, "stages": [{"name": "work"}]}
        (folder / "flow.json").write_text(json.dumps(workflow))
        self.hook("UserPromptSubmit", prompt="Mend the parser.")

    def fsm(self, *words, stdin=""):
        """Gives its milliseconds, and what it printed."""
        began = time.perf_counter()
        command = [FSM, *words, "--store", self.folder / "runs.db"]
        ended = subprocess.run(command, input=stdin, text=True, capture_output=True, check=True)
        return 1000 * (time.perf_counter() - began), ended.stdout

    def hook(self, name, **fields):
        transcript = str(self.folder / "transcript.jsonl")
        event = {"hook_event_name": name, "session_id": "s", "transcript_path": transcript}
        took, said = self.fsm("hook", self.folder / "flow.json", stdin=json.dumps(event | fields))
        require("systemMessage" not in said, said)
        return took

    def call(self):
        number = next(self.numbers)
        usage = {"input_tokens": 1000, "output_tokens": 100}
        answer = {"id": f"msg_{number}", "model": "claude-sonnet-4-5", "usage": usage}
        with (self.folder / "transcript.jsonl").open("a") as transcript:
            print(json.dumps({"type": "assistant", "message": answer}), file=transcript)
            print(json.dumps({"type": "user", "message": {"content": OUTPUT}}), file=transcript)
        return {"tool_name": "Bash", "tool_input": {"command": f"grep -rn name{number} src"}}

    def before(self):
        return self.hook("PreToolUse", **self.call())

    def after(self, calls=1):
        batch = [self.call() | {"tool_response": OUTPUT} for _ in range(calls)]
        return self.hook("PostToolBatch", tool_calls=batch)


def measure(folder, calls, rounds):
    new, long = Session(folder / "new", {}), Session(folder / "long", {})
    limited = Session(folder / "limited", {"max_cost": 1e6, "max_tokens": 10**9})
    for done in range(0, calls, BATCH):
        for session in long, limited:
            session.after(min(BATCH, calls - done))
    [run] = json.loads(new.fsm("list", "--json")[1])
    cases = {
        "fsm status, on a new run": lambda: new.fsm("status", run["run_id"])[0],
        "before a call, at the start": new.before,
        "after a call, at the start": new.after,
        f"before a call, after {calls:,} calls": long.before,
        f"after a call, after {calls:,} calls": long.after,
        "the same, with max_cost and max_tokens": limited.after,
    }
    times = [[case() for case in cases.values()] for _ in range(rounds)]
    return dict(zip(cases, map(statistics.median, zip(*times, strict=True)), strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        medians = measure(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 5_000, rounds=15)
    for case, median in medians.items():
        print(f"{median:6.0f} ms median  {case}")
