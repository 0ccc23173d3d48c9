"""How a command is told of its attempt: variables and its standard input."""

import json
import os
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from fsm import Attempt, guidance
from fsm.host import Published, bytes_as_json

from .folder import environment_for

MAX_VARIABLE = 16_000  # characters; Linux refuses a variable past 128 kB

_VARIABLES = {
    "FSM_RUN": "run_id",
    "FSM_STAGE": "stage",
    "FSM_TASK": "task",
    "FSM_ATTEMPT": "number",
    "FSM_INSTRUCTIONS": "instructions",
    "FSM_APPROACH": "approach",
    "FSM_TACTIC": "tactic",
    "FSM_FEEDBACK": "feedback",
    "FSM_ASSIGNEE": "assignee",
    "FSM_KEY": "key",
}

# The output files that the running handler has locked. A run that it starts, in this process or as
# a command, works within its turn: it would wait for ever for one of its own.
LOCKED = "FSM_LOCKED_OUTPUTS"
locked: ContextVar[tuple[str, ...]] = ContextVar(LOCKED, default=())


def environment(attempt: Attempt, context_file: Path) -> dict[str, str]:
    ours = {name: _variable(getattr(attempt, field)) for name, field in _VARIABLES.items()}
    ours["FSM_ITEM"] = _variable(_item(attempt).decode(errors="replace"))
    ours["FSM_GUIDANCE"] = _variable(guidance(attempt))
    if locked.get():
        ours[LOCKED] = " ".join(locked.get())
    return {**environment_for(attempt), **ours, "FSM_CONTEXT": str(context_file)}


def _variable(value: object) -> str:
    text = "" if value is None else str(value)[:MAX_VARIABLE]
    return os.fsdecode(as_bytes(text.replace("\0", "\ufffd")))


def as_bytes(value: Any) -> bytes:
    """Text and bytes as they are, other data as JSON."""
    if isinstance(value, bytes):
        return value
    as_json = partial(json.dumps, ensure_ascii=False, default=bytes_as_json)
    text = value if isinstance(value, str) else as_json(value)
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def work_input(attempt: Attempt) -> bytes:
    """The previous stage's output. An item's work gets the item, as does a child's first stage."""
    outputs = attempt._outputs
    if isinstance(outputs, Published) and outputs.run.unit(attempt.stage, attempt.task).is_item:
        return _item(attempt)
    if not (stages := list(outputs)):
        return _item(attempt)
    output = earlier_output(attempt, stages[-1])
    return b"" if output is None else as_bytes(output)


def _item(attempt: Attempt) -> bytes:
    return b"" if attempt.item is None else as_bytes(attempt.item)


def earlier_output(attempt: Attempt, stage: str) -> Any:
    """Not through `attempt.outputs`, which keeps a copy of what it is asked for."""
    outputs = attempt._outputs
    return outputs.read(stage) if isinstance(outputs, Published) else outputs[stage]
