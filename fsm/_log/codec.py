"""Events to lines and back. A line is ASCII JSON that ends with a hash of the log so far."""

import json
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from sys import intern
from typing import Any

import attrs

from .._errors import CorruptRunError, StoreError
from .._machine.failure import Failure
from .._machine.inputs import Changed, Input
from .._machine.plan import Plan
from .._machine.state import Event, Owner, Step, Unit
from .._machine.vocabulary import State
from . import plan_edit
from .format import FORMAT, Unknown, converter, fields_of, read_input, require_known, write_input

_SEAL_LENGTH = len(',"hash":""}') + 32
_EVENT_KEYS = frozenset({"format", "rulebook", "seq", "at", "owner", "input", "steps", "hash"})
_STEP_KEYS = frozenset({"rule", "stage", "task", "to", "set", "failure", "in"})
_STATES = {state.value: state for state in State}

dump = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=converter.unstructure
).encode


@attrs.frozen
class Version:
    """The format and the rulebook that events have, from a mark in the log until the next one."""

    format: int
    rulebook: int

    def mark(self) -> dict[str, int]:
        return {"format": 1} if self.format == 1 else attrs.asdict(self)


def _link(head: str, body: str) -> str:
    return sha256((head + body).encode()).hexdigest()[:32]


def head_of(line: str) -> str:
    """The hash that the next event builds on."""
    return line[-34:-2]


def seal(record: dict[str, Any], head: str) -> str:
    body = dump(record)[:-1]
    return f'{body},"hash":"{_link(head, body)}"}}'


def encode(event: Event, mark: Version | None, plan: Plan | None) -> dict[str, Any]:
    """The record to seal. If `plan` is given, a change of workflow is written as an edit of it."""
    record: dict[str, Any] = mark.mark() if mark else {}
    record["seq"], record["at"] = event.seq, event.at
    if event.owner is not Owner.DRIVER:
        record["owner"] = event.owner
    record["input"] = encode_input(event.input, plan)
    record["steps"] = [_encode_step(step) for step in event.steps]
    return record


def encode_input(received: Input, plan: Plan | None) -> dict[str, Any]:
    if plan and isinstance(received, Changed):
        return {"type": "changed", "edit": plan_edit.edit_between(plan, received.plan)}
    return write_input(received)


def _encode_step(step: Step) -> dict[str, Any]:
    data: dict[str, Any] = {"rule": step.rule, "stage": step.stage, "to": step.to}
    if step.task is not None:
        data["task"] = step.task
    if step.path:
        data["in"] = step.path
    if step.changes:
        data["set"] = step.changes
    if step.failure:
        data["failure"] = step.failure
    return data


def unseal(line: str, position: int, head: str, name: str) -> dict[str, Any]:
    """The record on the line that follows the hash `head`. `name` says whose log it is."""
    try:
        record: dict[str, Any] = json.loads(line)
    except json.JSONDecodeError as error:
        why = f"it is cut short or is not JSON, from character {error.pos + 1} on"
        raise damage(name, position, why) from None
    if record.get("format", FORMAT) > FORMAT:  # first, since a later format may hash differently
        raise newer(name, f"it is in log format {record['format']}, and we read up to {FORMAT}")
    if record["seq"] != position:
        why = f"it is missing or out of order: event {record['seq']!r:.20} stands here"
        raise damage(name, position, why)
    if _link(head, line[:-_SEAL_LENGTH]) != head_of(line):
        raise damage(name, position, "it does not match its hash, so it was edited")
    return record


def decode(record: dict[str, Any], rulebook: int, plan: Plan | None) -> Event:
    """Raises `Unknown` for what only a later release could have written."""
    require_known(record, _EVENT_KEYS)
    data = record["input"]
    is_edit = plan and data["type"] == "changed" and data.keys() == {"type", "edit"}
    received = (
        Changed(plan_edit.edited(plan, data["edit"])) if plan and is_edit else read_input(data)
    )
    owner = converter.structure(record["owner"], Owner) if "owner" in record else Owner.DRIVER
    steps = tuple(map(_decode_step, record["steps"]))
    return Event(int(record["seq"]), float(record["at"]), received, steps, owner, rulebook)


def _decode_step(data: dict[str, Any]) -> Step:
    require_known(data, _STEP_KEYS)
    changes = data.get("set", {})
    for name, value in changes.items():
        read, kind = _field_reader(name)
        changes[name] = read(value, kind)
    failure = converter.structure(data["failure"], Failure) if "failure" in data else None
    place, path = (data["stage"], data.get("task")), tuple(data.get("in", ()))
    return Step(intern(data["rule"]), *place, _STATES[data["to"]], changes, failure, path)


@cache
def _field_reader(name: str) -> tuple[Callable[[Any, Any], Any], Any]:
    if name not in fields_of(Unit):
        raise ValueError(f"no step sets {name}") if hasattr(Unit, name) else Unknown(name)
    kind = attrs.fields_dict(Unit)[name].type
    return converter.get_structure_hook(kind), kind


def damage(name: str, position: int, why: str) -> CorruptRunError:
    return CorruptRunError(f"the log of {name} is damaged at event {position}: {why}", position)


def newer(name: str, sign: str) -> StoreError:
    return StoreError(f"{name} was written by a newer release ({sign}): upgrade recovery-fsm")
