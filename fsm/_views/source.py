"""Where a run was read, and what takes a pass over its whole log."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from attrs import Factory, define

from .._log.chain import Chain
from .._log.repository import Repository
from .._machine.activity import RunSummary
from .._machine.address import Address
from .._machine.inputs import Spent
from .._machine.state import Run
from .exports import check_lines, lines_in, must_fit
from .history import History
from .state import RunState, events_of, state_of
from .transitions import replayed


@define(slots=False)
class Source:
    """A run's views and parts share this, and so replay it only once."""

    run: Run  # the whole of it, and not a child
    name: str = "the run"
    state: RunState | None = None  # it may know more than the log: whether anyone drives the run
    lines: Sequence[str] = ()
    summary: RunSummary | None = None  # with its tally, which only reading the lines gives
    store: Repository | None = None
    records: Mapping[str, str] = Factory(dict)  # the store's, which say how its services are

    @classmethod
    def of(cls, log: Sequence[str] | bytes | RunState, name: str) -> "Source":
        if isinstance(log, RunState):
            *_, run = replayed(events_of(log))
            return cls(run, name, log)
        lines = lines_in(log, name) if isinstance(log, bytes) else log
        with must_fit(name, len(lines)):
            chain = Chain.of(lines, name)
            check_lines(lines, chain.run.events, name)
            return cls(chain.run, name, state_of(chain.run), lines, chain.summary())

    @cached_property
    def history(self) -> History:
        with must_fit(self.name, self.run.version):
            return History.of(self.run.events)

    @cached_property
    def unpriced(self) -> dict[Address, str]:
        """By each part that used it, or holds one that did: a model whose price is not known."""
        return {
            address: bill.unpriced
            for event in self.run.events
            if isinstance(bill := event.input, Spent) and bill.unpriced
            for at in self.run.actors[bill.action].address.lineage
            for address in (at, at.of_stage)
        }
