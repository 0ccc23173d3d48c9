"""The calls of an exported run, which answer a handler's calls under `fsm.testing.rerun`.

A call that today's log lacks is copied into it from the export, and is then reused as after a
crash. So no step, effect, lookup or undo is ever called.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from attrs import Factory, define, evolve

from .. import _classify
from .._machine.inputs import EffectBegun, EffectEnded, Failed, Report, Spent, Stepped
from .._machine.state import Effect, Reference, Unit
from .._machine.vocabulary import Settled, Tactic
from .._results import running
from .._values import copy
from .asked import shown
from .calls import hashed
from .failures import rebuilt
from .notes import Notes

Compared = Callable[[], tuple[Any, Sequence[Any]]]  # gives a request, and the recorded ones

_LONGEST_DIFF = 80  # lines


class EndOfRecord(BaseException):
    """Ends a handler that has left its record. No `except Exception` catches it."""


@define(eq=False)
class Work:
    """What one handler did under one attempt key, as its last execution left it."""

    unit: Unit  # of the exported run
    key: str
    output: Reference
    notes: tuple[tuple[str, Any], ...]
    first: tuple[Tactic | None, str]  # the tactic and feedback of its first execution
    last: dict[str, Any] = Factory(dict)  # the fields in which its attempts differ
    denied: dict[str, str] = Factory(dict)
    end: Report | None = None
    calls: dict[str, Stepped | Effect] = Factory(dict)  # the latest try of each
    errors: dict[str, tuple[str, list[Any]]] = Factory(dict)  # by call, with their action
    spent: dict[str, list[Spent]] = Factory(dict)


def _has_result(call: Stepped | Effect) -> bool:
    return call.error is None if isinstance(call, Stepped) else call.result is not None


class Recording:
    """For one execution. `work` is the one that it stands for, if any, among those of its part."""

    def __init__(
        self, unit: Unit, notes: Notes, reached: set[str], work: Work | None, works: Sequence[Work]
    ) -> None:
        self._unit, self._notes, self._reached, self.work = unit, notes, reached, work
        self._works = sorted(works, key=lambda each: each is not work)
        self._raised, self._received = Counter[str](), Counter[str]()
        self.ending: Report | str | None = None  # as the record ends, or why the rerun fails

    # --- Calls

    def step(
        self, call: str, name: str, identity: Any, asked: Any, compared: Compared | None
    ) -> None:
        """Puts its result into the log, or raises."""
        if not self.look_for(call, name, identity):
            self._miss(name, shown(asked or {}), compared)

    def look_for(self, call: str, name: str, identity: Any) -> bool:
        """As `step`, but gives whether it is there. Another attempt may have made it."""
        count = call.partition(".")[2]
        for work in self._works:
            if (id := f"{hashed([work.key, name, identity])[:24]}.{count}") in work.calls:
                self._answer(work, id, call)
                return True
        return False

    def effect(self, begun: EffectBegun) -> None:
        call = begun.call
        if (work := next((each for each in self._works if call in each.calls), None)) is None:
            self._miss(*_asked(begun))
        self._answer(work, call, call)

    def was_no_tool(self, begun: EffectBegun) -> bool:
        """Whether a call that a reply asks for was the model's answer, a step or an effect."""
        work = next((each for each in self._works if begun.call in each.calls), None)
        effect = work and work.calls[begun.call]
        if not (work and isinstance(effect, Effect) and _is_withdrawn(effect)):
            return False
        for error in work.errors[begun.call][1][-1:]:
            self.refuse(
                f"the tool {begun.summary} raised {error['text']!r:.200}. The handler would run it "
                "again, since it is no @fsm.step or @fsm.effect"
            )
        return True

    def needs_no_approval(self, call: str) -> bool:
        """An effect that was only found, or that other work had made."""
        found = (work.calls.get(call) for work in self._works)
        return any(isinstance(e, Effect) and e.result and e.how is Settled.FOUND for e in found)

    def pass_over(self, calls: Iterable[str]) -> None:
        """Those that the handler will not come to have been made all the same."""
        for call in calls:
            for work in [each for each in self._works if call in each.calls][:1]:
                self._copy(work, [call])

    def _answer(self, work: Work, id: str, call: str) -> None:
        recorded = work.calls[id]
        errors = [error for error in work.errors[id][1] if "text" in error]
        if self._raised[call] < len(errors):
            error = rebuilt(copy(errors[self._raised[call]]))
            self._raised[call] += 1
            if not _has_result(recorded):
                self._save(work.spent.pop(id, []))
            raise error
        if _has_result(recorded):
            self._copy(work, [*recorded.inner, id], {id: call})
            return
        name = recorded.name if isinstance(recorded, Stepped) else recorded.begun.summary
        if errors or work.end is None:
            why = "raised, and was not tried again" if errors else "had not ended"
            self.refuse(f"{name} has no recorded result: it {why}")
        if isinstance(recorded, Effect):  # it is in doubt
            self._save([evolve(recorded.begun, safe=False, repeats=0)])
        self._end(work.end)

    def _copy(self, work: Work, ids: Iterable[str], renamed: dict[str, str] | None = None) -> None:
        run, calls, reports = work.unit.run, self._unit.calls, list[Report]()
        for id in ids:
            recorded, call = work.calls.get(id), (renamed or {}).get(id, id)
            is_there = call in calls.steps or call in calls.effects
            if is_there or not (recorded and _has_result(recorded)):
                continue
            reports += work.spent.pop(id, [])
            if isinstance(recorded, Stepped):
                reports.append(evolve(recorded, call=call))
            else:
                result = run.values[recorded.result or 0]
                ended = EffectEnded("", id, result, inner=recorded.inner, how=recorded.how)
                reports += evolve(recorded.begun, repeats=0), ended
        self._save(reports)

    def _save(self, reports: Iterable[Report]) -> None:
        self._notes.record([evolve(report, action=self._notes.action) for report in reports])

    # --- Waits

    def woken(self, call: str, topic: str) -> tuple[Any] | None:
        """Holds what the wait gives. With `None`, the run waits."""
        if (work := self.work) is None:
            return None if topic else (None,)
        calls, values = work.unit.calls, work.unit.run.values
        later = [event for event, _ in calls.messages.get(topic, [])[self._received[topic] :][:1]]
        if call in calls.woken:
            message = calls.woken[call]
        elif call in calls.deadlines or (topic and not later):
            return None
        else:
            message = later[0] if topic else None
        self._received[topic] += message is not None
        return (copy(values[message]) if message else None,)

    # --- Leaving the record

    def refuse(self, why: str) -> NoReturn:
        self._end(f"{self._unit.address}: {why}")

    def _end(self, ending: Report | str) -> NoReturn:
        self.ending = self.ending or ending
        raise EndOfRecord

    def _miss(self, name: str, asked: Any, compared: Compared | None = None) -> NoReturn:
        work, reached = self.work, self._reached
        if work and isinstance(end := work.end, Failed) and (end.cut_short or end.holdup):
            results = {id for id, call in work.calls.items() if _has_result(call)}
            if results <= reached:  # it has come to where a crash or an outage ended the work
                self._end(end)
        calls = [_asked(call) for each in self._works for call in each.calls.values()]
        today, recorded = (name, asked), [c for c in calls if c[0] == name] or calls
        if compared and (whole := compared())[1]:
            today, recorded = (name, whole[0]), [(name, each) for each in whole[1]]
        self.refuse(f"this call of {name} was not recorded. {_diff(today, recorded)}")


def refuse_in_a_rerun(what: str) -> None:
    """For what would reach the world, and is no call that the log records."""
    attempt = running.get()
    if attempt and attempt._ledger and attempt._ledger.recording:
        attempt._ledger.recording.refuse(f"{what} is not recorded, so a rerun cannot go on")


def _is_withdrawn(effect: Effect) -> bool:
    return effect.result is None and effect.how is Settled.FOUND


def _asked(call: Stepped | Effect | EffectBegun) -> tuple[str, Any]:
    if isinstance(call, Stepped):
        return call.name, call.asked or {}
    begun = call.begun if isinstance(call, Effect) else call
    return begun.name, begun.asked or shown(copy(begun.arguments or {}))


def _diff(today: tuple[str, Any], recorded: Sequence[tuple[str, Any]]) -> str:
    import difflib  # here, so that `import fsm` stays quick

    ours = _lines(*today)
    if not recorded:
        return "The export has no call of this part.\n" + _joined(ours)
    wanted = set(ours)
    nearest = min((_lines(*each) for each in recorded), key=lambda lines: len(wanted ^ set(lines)))
    if nearest == ours:
        why = "It is made more often, or differs in what the log masks, shortens or leaves out."
        return f"{why}\n{_joined(ours)}"
    diff = difflib.unified_diff(nearest, ours, "recorded", "today", lineterm="")
    return f"The nearest one that was:\n{_joined(list(diff))}"


def _lines(name: str, asked: Any) -> list[str]:
    """A text's own lines are kept apart, so that the diff shows which of them has changed."""
    text = _classify.redact(json.dumps(asked, indent=2, sort_keys=True, ensure_ascii=False))
    return f"{name}({text})".replace("\\n", "\\n\n").splitlines()


def _joined(lines: list[str]) -> str:
    return "\n".join(lines[:_LONGEST_DIFF] + ["..."] * (len(lines) > _LONGEST_DIFF))
