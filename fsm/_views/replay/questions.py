"""What an action or an escalation asks, in a form that compares across two courses of a run.

Action ids and event numbers mean nothing once two courses differ, so outputs go by a digest of
their value. A recorded result is valid only for the exact question that it answered.
"""

import json
from collections.abc import Hashable
from hashlib import sha256
from itertools import islice
from typing import Any, NamedTuple

from ..._machine.admit import awaits_approval
from ..._machine.queries import family, item_of, speaker, timeout_of
from ..._machine.state import Reference, Run, Unit
from ..._machine.vocabulary import Role


def _digest(value: Any) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()


class Question(NamedTuple):
    """`job` is the work and its inputs. `circumstances` is what differs between its tries."""

    job: Hashable
    circumstances: Hashable


class Questions:
    """Keeps its digests, so that a question costs no more late in a long run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._digests: dict[int, str] = {}
        self._inputs: tuple[object, str] = None, ""
        self._upstream: tuple[object, int, str] = None, 0, ""

    def of_action(self, unit: Unit) -> Question:
        action, team = unit.action, unit.team.tasks
        assert action
        sees_output = action.role is not Role.WORK or unit.revision > 0
        job = (
            (unit.address, unit.plan, action.role, action.gate, action.stand_in),
            (unit.revision, unit.approach, self._value(unit.approved)),
            (self._value(unit.output), self._value({**unit.forks})) if sees_output else (),
            self._value({need: team[need].output for need in unit.needs}),
            self._given(),
            _digest(item_of(unit)),
            unit.run.parent and self._value({name: at[1] for name, at in unit.run.outputs.items()}),
        )
        circumstances = (
            (unit.attempt, unit.tactic, unit.feedback, unit.assignee, timeout_of(unit)),
            (unit.gate_errors, unit.gate_feedback) if action.role is not Role.WORK else (),
        )
        return Question(job, circumstances)

    def of_person(self) -> Hashable:
        """Where the run stands, as someone who answers it or rolls it back would see it."""
        stage = self._run.current
        units = family([stage] if stage else [])
        # An approval is of the output, however many attempts it took.
        approves = bool(stage and stage.stop and awaits_approval(speaker(stage)))
        return tuple(self._standing(unit, approves) for unit in units), self._given()

    def _standing(self, unit: Unit, approves: bool) -> Hashable:
        stop = unit.stop
        return (
            (unit.stage, unit.task, unit.state),
            () if approves else (unit.attempt, unit.revision, unit.approach),
            stop and (stop.rule, stop.kind, stop.signal, stop.to, stop.reason, stop.task),
            self._value(unit.output),
        )

    def _given(self) -> Hashable:
        """The run's inputs and its finished stages' outputs."""
        inputs, outputs = self._run.inputs, self._run.outputs
        if self._inputs[0] is not inputs:
            self._inputs = inputs, _digest(inputs)
        # `outputs` only grows, until a rollback puts a new dictionary in its place.
        _, known, digest = self._upstream if self._upstream[0] is outputs else (None, 0, "")
        for stage in reversed(list(islice(reversed(outputs), len(outputs) - known))):
            digest = _digest([digest, stage, self._value(outputs[stage][1])])
        self._upstream = outputs, len(outputs), digest
        return self._inputs[1], digest

    def _value(self, reference: Reference | dict[str, Any]) -> str | None:
        if reference is None:
            return None
        if isinstance(reference, list):
            return _digest([self._value(part) for part in reference])
        if isinstance(reference, dict):
            return _digest({name: self._value(part) for name, part in reference.items()})
        if reference not in self._digests:
            self._digests[reference] = _digest(self._run.values[reference])
        return self._digests[reference]
