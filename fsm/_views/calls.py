"""The model calls, steps and effects of a run, as its log has them."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

from attrs import Factory, define

from .._machine.address import Address
from .._machine.inputs import REUSED, EffectBegun, EffectEnded, Noted, Spent, Stepped
from .._machine.meaning import Meaning
from .._machine.state import Event, Run, Unit
from .._machine.table import meaning_of
from .._machine.vocabulary import Settled
from .._values import bare_result, copy

_WATCHED = "call"  # the topic of notes on calls that another program made, such as a coding agent


@define
class Call:
    """One step or effect. A request to a model is a step named "model".

    Attributes:
        event: The one that recorded a step, or began an effect.
        summary: An effect's call in words, or a step's name.
        arguments: By name. Unless an undo or a lookup needs them, they are masked and shortened.
        status: `done` or `failed`. Of an effect, `done`, `in doubt`, `not made`, `to be undone`,
            `undone`, or `not undone` if a person went on without that.
        how: How an effect's outcome came to be known.
        error: What it raised.
        cost, tokens, unpriced: What was spent inside it, apart from the calls within it.
        reused_at: The events at which a handler took it from the log, and did not make it again.
    """

    address: Address
    event: int
    at: float
    name: str
    summary: str
    arguments: Any
    is_effect: bool = False
    status: str = "done"
    how: Settled = Settled.BY_ITSELF
    result: Any = None
    error: str = ""
    cost: float = 0.0
    tokens: int = 0
    unpriced: str | None = None
    reused_at: list[int] = Factory(list)


def calls_in(run: Run) -> list[Call]:
    reader = _Reader(run)
    for event in run.events:
        reader.read(event)
    for number, effect in run.effects.items():  # an answer settles one with no `EffectEnded`
        if effect.result is not None:
            call = reader.calls[number]
            call.status, call.how = "to be undone" if number in run.owed else "done", effect.how
            call.result = copy(bare_result(run.value(effect.result)))
        elif not effect.source:
            reader.calls[number].status = "in doubt"
    return list(reader.calls.values())


class _Reader:
    def __init__(self, run: Run) -> None:
        self.calls: dict[int, Call] = {}
        self._run = run
        self._by_id: dict[tuple[Unit, str], Call] = {}  # the latest
        self._by_unit: defaultdict[Unit, list[Call]] = defaultdict(list)
        self._bills: defaultdict[tuple[str, str], list[Spent]] = defaultdict(list)
        self._unfinished: dict[tuple[str, str], tuple[str, Call]] = {}  # by action and tool

    def read(self, event: Event) -> None:
        match news := event.input:
            case Spent():
                self._bills[news.action, news.call].append(news)
            case Stepped() if not (news.error and news.error.get("stopped")):
                self._end(self._inner_of(news) or self._begin(event, news), news)
            case EffectBegun():
                call = self._begin(event, news)
                call.summary, call.is_effect = news.summary, True
                call.arguments, call.status = call.arguments or copy(news.arguments), "not made"
            case EffectEnded():
                own = self._by_id.get((self._run.actors[news.action], news.call))
                if ended := self.calls.get(news.effect) or own:
                    self._end(ended, news)
            case Noted(topic=topic, data=ranges) if topic == REUSED:
                self._reuse(self._by_unit[self._run.actors[news.action]], ranges, event.seq)
            case Noted(topic=topic, data={"name": str(name)} as seen) if topic == _WATCHED:
                call = self._add(event, news.action, name, seen.get("asked"))
                call.result = seen.get("result")
                call.status = "failed" if seen.get("failed") else "done"
        for step in event.steps:
            if undone := step.changes.get("undone"):
                is_undone = Meaning.UNDONE in meaning_of(step.rule)
                self.calls[undone].status = "undone" if is_undone else "not undone"

    def _add(self, event: Event, action: str, name: str, arguments: Any) -> Call:
        address = self._run.actors[action].address
        call = self.calls[event.seq] = Call(address, event.seq, event.at, name, name, arguments)
        return call

    def _begin(self, event: Event, news: Stepped | EffectBegun) -> Call:
        unit = self._run.actors[news.action]
        call = self._add(event, news.action, news.name, news.asked)
        self._by_id[unit, news.call] = call
        self._by_unit[unit].append(call)
        self._unfinished[news.action, _tool(call)] = news.call, call
        return call

    def _inner_of(self, step: Stepped) -> Call | None:
        """A framework's tool is a step round the tool's own call. To a reader they are one."""
        unit, given = self._run.actors[step.action], step.asked or {}
        inner = [self._by_id.get((unit, id)) for id in step.inner]
        id, latest = self._unfinished.get((step.action, step.name), (step.call, None))
        if latest and latest.status != "done" and id != step.call:  # it raised, so is not `inner`
            inner.append(latest)
        for call in filter(None, inner):
            own = call.arguments or given
            if _tool(call) == step.name and all(own.get(k) == v for k, v in given.items()):
                call.arguments = own
                return call
        return None

    def _end(self, call: Call, news: Stepped | EffectEnded) -> None:
        for bill in self._bills.pop((news.action, news.call), ()):
            call.cost, call.tokens = round(call.cost + bill.cost, 10), call.tokens + bill.tokens
            call.unpriced = bill.unpriced or call.unpriced
        call.error = call.error or (_in_words(news.error) if news.error else "")
        if isinstance(news, EffectEnded) and not news.happened and news.how is Settled.FOUND:
            # An unmarked tool's call has turned out to be a step, an effect or the answer.
            self.calls.pop(call.event, None)
        elif isinstance(news, EffectEnded):
            call.status, call.how = "done" if news.happened else "not made", news.how
            call.result = copy(bare_result(news.value))
        elif self._by_id.get((self._run.actors[news.action], news.call)) is call:
            call.status = "failed" if news.error else "done"
            call.result = copy(bare_result(news.value))

    def _reuse(self, calls: list[Call], ranges: list[list[int]], event: int) -> None:
        for first, last in ranges:
            start, end = (bisect_left(calls, n, key=lambda c: c.event) for n in (first, last + 1))
            for call in calls[start:end]:
                call.reused_at += [event] * (call.status == "done" or call.is_effect)


def _tool(call: Call) -> str:
    return call.name.rpartition(".")[2]


def _in_words(error: dict[str, Any]) -> str:
    sort = error["classes"][0].rpartition(".")[2]
    return f"{sort}: {error['text']}" if error["text"] else str(sort)
