"""`watch`: a run's log as a stream of events, for any process to follow."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

from attrs import frozen

from .. import _arguments as check
from .._log.chain import Chain
from .._log.repository import Repository, check_store
from .._machine.address import Address
from .._machine.inputs import Emitted
from .._machine.state import Run, Step, Unit
from .._machine.vocabulary import State, Status
from .._procedures import Nap
from .._runtime import runtime_of
from .._values import copy
from .data import as_json
from .transitions import Collector

_SOONEST, _LATEST = 0.02, 0.1  # seconds between two looks at the log


@frozen
class Event:
    """One event of `fsm.watch`.

    Attributes:
        seq: Counts a run's events from 1. Give the last one that you have seen as `after`.
        type: "transition", "emitted" or "restart". The last takes back all that the work at this
            `address` has emitted.
        data: JSON data: the `Transition`'s fields, what was emitted, or `stage` and `task`.
        address: The stage, task or item that it is of.
    """

    seq: int
    type: Literal["transition", "emitted", "restart"]
    data: Any
    address: Address


def watch(store: Repository, run_id: str, *, after: int = 0) -> Iterator[Event]:
    """A run's events, old and new, until it ends or rests for a person. It goes on through waits.

    Args:
        store: Where the run is kept.
        run_id: The run to follow.
        after: Leaves out the events up to this `seq`.
    """
    store, follower = check_store(store), Follower(run_id, after)
    first = follower.take(store.read(run_id))  # so that a missing run raises here
    return follower.follow(first, lambda known: store.read(run_id, after=known))


async def awatch(store: Repository, run_id: str, *, after: int = 0) -> AsyncIterator[Event]:
    """`watch`, for `async for`."""
    block = runtime_of(check_store(store)).block

    async def read(known: int) -> Any:
        return await block(partial(store.read, run_id, after=known)).awaiting()

    async for event in Follower(run_id, after).afollow(read):
        yield event


class Follower:
    """`read` gives the lines of the log that follow so many."""

    def __init__(self, run_id: str, after: int) -> None:
        check.name(run_id, "a run id")
        self._after, self._seq = check.whole(after, "after", 0, 2**53), 0
        self._chain, self._collector = Chain(f"run {run_id!r}", self._observe), Collector()
        self._showing: set[Unit] = set()  # whose work has emitted what still stands
        self._restarted: list[Unit] = []
        self.nap = Nap(_SOONEST)

    @property
    def is_over(self) -> bool:
        return self._chain.run.status is not Status.RUNNING

    def follow(self, first: list[Event], read: Callable[[int], Sequence[str]]) -> Iterator[Event]:
        yield from first
        while not self.is_over:
            self.nap.blocking()
            yield from self.take(read(self._chain.version))

    async def afollow(
        self, read: Callable[[int], Awaitable[Sequence[str]]]
    ) -> AsyncIterator[Event]:
        while True:
            for event in self.take(await read(self._chain.version)):
                yield event
            if self.is_over:
                return
            await self.nap.awaiting()

    def take(self, lines: Sequence[str]) -> list[Event]:
        chain, events = self._chain, []
        for logged in chain.follow(lines):
            for type, address, data in self._events_of(logged.input):
                self._seq += 1
                if self._seq > self._after:
                    data = as_json(data) if type == "transition" else copy(data)
                    events.append(Event(self._seq, type, data, address))
        self.nap = Nap(_SOONEST if lines else min(1.2 * (self.nap.seconds or 0), _LATEST))
        return events

    def _observe(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        self._collector(run, unit, source, step)
        if unit in self._showing and not unit.calls.emitted:
            self._showing.remove(unit)
            self._restarted.append(unit)

    def _events_of(self, received: object) -> Iterator[tuple[Any, Address, Any]]:
        run, restarted, self._restarted = self._chain.run, self._restarted, []
        unit = run.actors[received.action] if isinstance(received, Emitted) else None
        if unit and isinstance(received, Emitted) and received.restart and unit in self._showing:
            restarted.append(unit)
        for each in restarted:
            yield "restart", each.address, {"stage": str(each.address.of_stage), "task": each.task}
        if unit and isinstance(received, Emitted):
            self._showing |= {unit} if unit.calls.emitted else set()
            yield from (("emitted", unit.address, data) for data in received.pieces)
        for transition in self._collector.drain(run):
            yield "transition", transition.address, transition
