"""The steps and effects of a run, as its log has them."""

from typing import Any

from attrs import evolve, frozen

from .._machine.address import Address
from .._machine.inputs import EffectBegun, EffectEnded, Input, Spent, Stepped
from .._machine.state import Event, Run
from .._machine.vocabulary import Settled
from .._values import bare_result, copy


@frozen(kw_only=True)
class Call:
    """One step or effect.

    Attributes:
        event: The one that recorded a step, or began an effect.
        summary: An effect's call in words, or a step's name. The log has no arguments of a step.
        status: `done`; or of an effect `in doubt`, `not made`, `to be undone` or `undone`.
        cost, tokens: What was spent inside it, apart from the calls within it.
        reused: How many earlier calls the handler took from the log just before this one.
    """

    address: Address
    event: int
    at: float
    name: str
    summary: str
    is_effect: bool = False
    arguments: dict[str, Any] | None = None
    has_undo: bool = False
    status: str = "done"
    result: Any = None
    cost: float = 0.0
    tokens: int = 0
    reused: int = 0


def calls_in(run: Run) -> list[Call]:
    calls: dict[int, Call] = {}
    begun: dict[tuple[object, str], int] = {}  # the latest event of each unit's effect
    finished: dict[str, int] = {}  # by action: how many calls it has finished
    spent: list[tuple[float, Spent]] = []  # what a call spends is committed just before its end
    for event in run.events:
        news = event.input
        if isinstance(news, Spent):
            spent.append((event.at, news))
            continue
        if isinstance(news, Stepped | EffectBegun):
            calls[event.seq] = _call(run, event, news)
            begun[run.actors[news.action], news.call] = event.seq
        if isinstance(news, Stepped | EffectEnded):
            own = begun.get((run.actors[news.action], news.call), 0)
            number = (news.effect or own) if isinstance(news, EffectEnded) else own
            bills = [bill for at, bill in spent if (at, bill.action) == (event.at, news.action)]
            before = finished.get(news.action, 0)
            finished[news.action] = max(before, news.position)
            if is_withdrawal(news):
                calls.pop(number, None)
            elif number in calls:
                calls[number] = evolve(
                    calls[number],
                    status="done" if isinstance(news, Stepped) or news.happened else "not made",
                    result=copy(bare_result(news.value)),
                    cost=round(sum(bill.cost for bill in bills), 10),
                    tokens=sum(bill.tokens for bill in bills),
                    reused=max(news.position - before - 1, 0),
                )
        spent = []
        for step in event.steps:
            if undone := step.changes.get("undone"):
                calls[undone] = evolve(calls[undone], status="undone")
    return [_as_it_stands(run, call) for call in calls.values()]


def is_withdrawal(news: Input) -> bool:
    """Whether an unmarked tool's call has turned out to be a step, an effect or the answer."""
    return isinstance(news, EffectEnded) and not news.happened and news.how is Settled.FOUND


def _call(run: Run, event: Event, news: Stepped | EffectBegun) -> Call:
    address = run.actors[news.action].address
    call = Call(address=address, event=event.seq, at=event.at, name=news.name, summary=news.name)
    if isinstance(news, Stepped):
        return call
    return evolve(
        call,
        summary=news.summary,
        is_effect=True,
        arguments=copy(news.arguments),
        has_undo=news.undoable,
        status="not made",  # unless it ends, or the run still has it
    )


def _as_it_stands(run: Run, call: Call) -> Call:
    """A person may have settled an effect, which then has no end of its own in the log."""
    if not (effect := run.effects.get(call.event)):
        return call
    if effect.result is None:
        return call if effect.source else evolve(call, status="in doubt")
    status = "to be undone" if call.event in run.owed else "done"
    return evolve(call, status=status, result=copy(bare_result(run.value(effect.result))))
