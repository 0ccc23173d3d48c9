"""How a command is told of its attempt: variables, a JSON file, and its standard input."""

import json
import os
from pathlib import Path
from typing import Any

import attrs

from fsm._define.attempt import Attempt

MAX_VARIABLE = 16_000  # characters; Linux refuses a variable past 128 kB

_VARIABLES = {
    "FSM_RUN": "run_id",
    "FSM_STAGE": "stage",
    "FSM_TASK": "task",
    "FSM_ATTEMPT": "number",
    "FSM_APPROACH": "approach",
    "FSM_TACTIC": "tactic",
    "FSM_FEEDBACK": "feedback",
    "FSM_ASSIGNEE": "assignee",
    "FSM_KEY": "key",
}
_LIVE = ("context", "_notes", "_outputs", "_repeatable")


def environment(attempt: Attempt, context_file: Path) -> dict[str, str]:
    ours = {name: _variable(getattr(attempt, field)) for name, field in _VARIABLES.items()}
    return {**os.environ, **ours, "FSM_CONTEXT": str(context_file)}


def _variable(value: object) -> str:
    text = "" if value is None else str(value)[:MAX_VARIABLE]
    return os.fsdecode(as_bytes(text.replace("\0", "\ufffd")))


def write_context(attempt: Attempt, path: Path) -> None:
    data = attrs.asdict(attempt, filter=lambda field, _: field.name not in _LIVE)
    data["outputs"] = dict(attempt.outputs)
    path.touch(mode=0o600)
    path.write_bytes(as_bytes(data))


def as_bytes(value: Any) -> bytes:
    """Text as it is, other data as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def previous_output(attempt: Attempt) -> bytes:
    stages = list(attempt.outputs)
    output = attempt.outputs[stages[-1]] if stages else None
    return b"" if output is None else as_bytes(output)
