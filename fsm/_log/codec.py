"""The log's format: an event is a line of ASCII JSON that ends with a hash of the log so far."""

import json
from collections.abc import Callable
from hashlib import sha256
from sys import intern
from typing import Any

import attrs
from cattrs import Converter

from .._errors import CorruptRunError, StoreError
from .._machine import inputs
from .._machine.admit import REPORTS
from .._machine.failure import Failure
from .._machine.plan import UnitPlan
from .._machine.policy import Policy, Recipe
from .._machine.state import CHANGEABLE, Event, Reference, Step, Unit
from .._machine.vocabulary import State

FORMAT = 1

_RUN_INPUTS = inputs.Started, inputs.Changed, inputs.Resumed, inputs.Answered, inputs.RolledBack
_TAGS: dict[type, str] = {kind: kind.__name__.lower() for kind in (*_RUN_INPUTS, *REPORTS)}
_INPUTS = {tag: kind for kind, tag in _TAGS.items()}
_SEAL_LENGTH = len(',"hash":""}') + 32

# Defaults are left out of the log, so the defaults of logged records are part of the format.
converter = Converter(omit_if_default=True, detailed_validation=False)
attrs.resolve_types(UnitPlan)
converter.register_structure_hook_func(lambda kind: kind == Reference, lambda data, _: data)
# Users' JSON data needs no walk, and a policy is written out in full and checks itself.
converter.register_unstructure_hook_func(lambda kind: kind in (Any, dict[str, Any]), lambda v: v)
converter.register_structure_hook_func(lambda kind: kind == dict[str, Any], lambda data, _: data)
converter.register_unstructure_hook(Policy, attrs.asdict)
converter.register_unstructure_hook(Recipe, attrs.asdict)
converter.register_structure_hook(Policy, lambda data, _: Policy(**data))

_dump = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=converter.unstructure
).encode
_FIELD_TYPES = {f.name: f.type for f in attrs.fields(Unit) if f.name in CHANGEABLE}
_field_readers: dict[str, Callable[[Any, Any], Any]] = {}
_STATES = {state.value: state for state in State}


def _link(head: str, body: str) -> str:
    return sha256((head + body).encode()).hexdigest()[:32]


def head_of(line: str) -> str:
    """The hash that the next event builds on."""
    return line[-34:-2]


def seal(record: dict[str, Any], head: str) -> str:
    body = _dump(record)[:-1]
    return f'{body},"hash":"{_link(head, body)}"}}'


def encode(event: Event, head: str) -> str:
    """The line for an event that follows the hash `head` (empty for the first)."""
    received = {"type": _TAGS[type(event.input)], **converter.unstructure(event.input)}
    steps = [_encode_step(step) for step in event.steps]
    record = {"seq": event.seq, "at": event.at, "input": received, "steps": steps}
    return seal(record if head else {"format": FORMAT} | record, head)


def _encode_step(step: Step) -> dict[str, Any]:
    data: dict[str, Any] = {"rule": step.rule, "stage": step.stage, "to": step.to}
    if step.task is not None:
        data["task"] = step.task
    if step.changes:
        data["set"] = step.changes
    if step.failure:
        data["failure"] = step.failure
    return data


def decode(line: str, position: int, head: str, name: str) -> Event:
    """The event that follows the hash `head`. `name` says whose log it is, in messages."""
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        why = f"it is cut short or is not JSON, from character {error.pos + 1} on"
        raise damage(name, position, why) from None
    if "format" in record:  # the first event, and wherever a later release has carried on
        _check_format(record["format"], name)
    if record["seq"] != position:
        why = f"it is missing or out of order: event {record['seq']!r:.20} stands here"
        raise damage(name, position, why)
    if _link(head, line[:-_SEAL_LENGTH]) != head_of(line):
        raise damage(name, position, "it does not match its hash, so it was edited")
    received: inputs.Input = converter.structure(record["input"], _INPUTS[record["input"]["type"]])
    return Event(position, float(record["at"]), received, tuple(map(_decode_step, record["steps"])))


def damage(name: str, position: int, why: str) -> CorruptRunError:
    return CorruptRunError(f"the log of {name} is damaged at event {position}: {why}", position)


def _check_format(version: int, name: str) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{name} is in log format {version}, and this release reads up to {FORMAT}: "
            "upgrade recovery-fsm"
        )


def _decode_step(data: dict[str, Any]) -> Step:
    changes = data.get("set", {})
    for name, value in changes.items():
        if name not in _field_readers:
            _field_readers[name] = converter.get_structure_hook(_FIELD_TYPES[name])
        changes[name] = _field_readers[name](value, _FIELD_TYPES[name])
    failure = converter.structure(data["failure"], Failure) if "failure" in data else None
    return Step(
        intern(data["rule"]), data["stage"], data.get("task"), _STATES[data["to"]], changes, failure
    )
