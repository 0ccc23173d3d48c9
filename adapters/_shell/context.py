"""What a command is given of its attempt: variables and its standard input."""

import os
import re
from collections import Counter
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fsm import Attempt, guidance
from fsm.ports.handle import as_text, part_of
from fsm.ports.read import Part

from .folder import environment_for, folder_for
from .paths import filled_in

MAX_VARIABLE = 16_000  # characters; Linux refuses a variable past 128 kB
MAX_INPUTS = 100_000  # bytes of all the inputs' variables together
INPUT, OUTPUT = "FSM_INPUT_", "FSM_OUTPUT"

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
# a command, uses those locks: it would wait for ever for its own.
LOCKED = "FSM_LOCKED_OUTPUTS"
locked: ContextVar[tuple[str, ...]] = ContextVar(LOCKED, default=())
# The file that the running work is to write.
output_path: ContextVar[Path | None] = ContextVar(OUTPUT, default=None)


def own_part(attempt: Attempt) -> Part | None:
    """Whose handler this is. For checks on a merged tree, `part_of` is the part that merges."""
    part = part_of(attempt)
    if part is None or part.address == attempt.address:
        return part
    return part.view.root.at(attempt.address)


def environment(attempt: Attempt, context_file: Path) -> dict[str, str]:
    ours = {name: as_variable(getattr(attempt, field)) for name, field in _VARIABLES.items()}
    ours["FSM_TASK"] = as_variable(attempt.task or _enclosing_task(attempt))
    item = b"" if attempt.item is None else as_bytes(attempt.item)
    ours["FSM_ITEM"] = as_variable(item.decode(errors="replace"))
    ours["FSM_GUIDANCE"] = as_variable(guidance(attempt))
    if path := output_path.get():
        ours[OUTPUT] = str(path)
    if locked.get():
        ours[LOCKED] = " ".join(locked.get())
    ours |= {name: text for name, text in input_variables(attempt).items() if text is not None}
    # A run that a command has started must not take the outer run's inputs for its own.
    outer = environment_for(attempt)
    theirs = {n: text for n, text in outer.items() if not (n.startswith(INPUT) or n == OUTPUT)}
    return {**theirs, **ours, "FSM_CONTEXT": str(context_file)}


def _enclosing_task(attempt: Attempt) -> str | None:
    """The nearest task whose child workflow this is."""
    part = own_part(attempt)
    parent = part and part.view.parent
    while parent and (parent.is_item or not parent.address.task):
        parent = parent.view.parent
    return parent.address.task if parent else None


def input_variables(attempt: Attempt) -> dict[str, str | None]:
    """None stands for an input that no variable can hold. A cut one would pass for whole."""
    cache = attempt.cache  # or else each item would go through all the inputs
    if INPUT not in cache:
        cache[INPUT] = _as_variables(inputs_of(attempt))
    variables: dict[str, str | None] = cache[INPUT]
    return variables


def inputs_of(attempt: Attempt) -> dict[str, Any]:
    """The run's, whatever a handler has done to its own copy."""
    part = part_of(attempt)
    return part.view.root.inputs if part else attempt.inputs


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


def file_for(attempt: Attempt, declared: str) -> Path:
    """Where an output file is, with `{run}` and `{item}` filled in."""
    part = own_part(attempt)
    return folder_for(attempt, Path(filled_in(declared, part) if part else declared))


def as_variable(value: object) -> str:
    text = "" if value is None else str(value)[:MAX_VARIABLE]
    return os.fsdecode(as_bytes(text.replace("\0", "\ufffd")))


def as_bytes(value: Any) -> bytes:
    """Text and bytes as they are, other data as JSON."""
    if isinstance(value, bytes):
        return value
    return as_text(value).encode(errors="backslashreplace")  # a lone surrogate is escaped


def work_input(attempt: Attempt) -> Any:
    """The previous stage's output. An item's work gets the item, as does a child's first stage."""
    part = part_of(attempt)
    if (part and part.is_item) or not attempt.outputs:
        value = attempt.item
    else:
        value = attempt.outputs[next(reversed(attempt.outputs))]
    return "" if value is None else value
