"""How a command is told of its attempt: variables and its standard input."""

import json
import os
import re
from collections import Counter
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from fsm import Attempt, guidance
from fsm.host import Published, Run, Unit, bytes_as_json, output_path

from .folder import environment_for, folder_for

MAX_VARIABLE = 16_000  # characters; Linux refuses a variable past 128 kB
MAX_INPUTS = 100_000  # bytes of all the inputs' variables together
INPUT, OUTPUT = "FSM_INPUT_", "FSM_OUTPUT"

# Each run's inputs with their variables, since its items would otherwise each write all of them.
_made: WeakKeyDictionary[Run, tuple[Any, dict[str, str | None]]] = WeakKeyDictionary()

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
    ours = {name: as_variable(getattr(attempt, field)) for name, field in _VARIABLES.items()}
    ours["FSM_ITEM"] = as_variable(_item(attempt).decode(errors="replace"))
    ours["FSM_GUIDANCE"] = as_variable(guidance(attempt))
    if locked.get():
        ours[LOCKED] = " ".join(locked.get())
    ours |= {name: text for name, text in input_variables(attempt).items() if text is not None}
    # A run that a command has started must not take the outer run's inputs for its own.
    outer = environment_for(attempt)
    theirs = {n: text for n, text in outer.items() if not (n.startswith(INPUT) or n == OUTPUT)}
    return {**theirs, **ours, "FSM_CONTEXT": str(context_file)}


def input_variables(attempt: Attempt) -> dict[str, str | None]:
    """None stands for an input that no variable can hold. A cut one would pass for whole."""
    if not (unit := unit_of(attempt)):
        return _as_variables(attempt.inputs)
    run = unit.run.root
    if run not in _made or _made[run][0] is not run.inputs:
        _made[run] = run.inputs, _as_variables(run.inputs)
    return _made[run][1]


def _as_variables(inputs: dict[str, Any]) -> dict[str, str | None]:
    named = [
        (INPUT + re.sub(r"[^A-Z0-9]", "_", name.upper()), b"" if value is None else as_bytes(value))
        for name, value in inputs.items()
    ]
    uses, room = Counter(name for name, _ in named), MAX_INPUTS
    variables: dict[str, str | None] = {}
    for name, text in sorted(named, key=lambda pair: len(pair[1])):
        room -= len(name) + len(text)
        fits = room >= 0 and uses[name] == 1 and b"\0" not in text
        variables[name] = os.fsdecode(text) if fits else None
    return variables


def unit_of(attempt: Attempt) -> Unit | None:
    """None for a handler that is called by hand, outside any run."""
    outputs = attempt._outputs
    return outputs.run.unit(attempt.stage, attempt.task) if isinstance(outputs, Published) else None


def file_for(attempt: Attempt, written: str) -> Path:
    """Where an output file is, with `{run}` and `{item}` filled in."""
    unit = unit_of(attempt)
    return folder_for(attempt, Path(output_path(written, unit) if unit else written))


def as_variable(value: object) -> str:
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
    if (unit := unit_of(attempt)) and unit.is_item:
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
