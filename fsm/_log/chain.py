"""A run together with the end of its hash chain: what it takes to read on, or to write on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from .._errors import StoreError
from .._machine.activity import RunSummary, summary_of
from .._machine.apply import apply, begin
from .._machine.decide import decide
from .._machine.inputs import Input, Started
from .._machine.plan import Plan
from .._machine.state import RULEBOOK, Event, Observer, Owner, Run
from . import codec
from .codec import Version
from .format import FORMAT, Unknown
from .tally import Tally

FIRST, CURRENT = Version(1, 1), Version(FORMAT, RULEBOOK)


class Reads(Protocol):
    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]: ...


class Chain:
    """Has no I/O: lines come in and go out as text. `name` says whose log it is, in messages."""

    run: Run  # from the first event on

    def __init__(self, name: str, observer: Observer | None = None) -> None:
        self.name = name
        self.observer = observer
        self.version = 0  # how many events there are
        self.size = 0  # and their bytes
        self.head = ""
        self.marked = FIRST
        self.tally = Tally()

    @classmethod
    def of(cls, lines: Iterable[str], name: str) -> "Chain":
        chain = cls(name)
        chain.read(lines)
        if not chain.version:
            raise codec.damage(name, 1, "it is missing")
        return chain

    def observe(self, observer: Observer | None) -> None:
        self.observer = observer
        if self.version:
            self.run.observer = observer

    def read(self, lines: Iterable[str]) -> None:
        for _ in self.follow(lines):
            pass

    def catch_up(self, store: Reads, run_id: str) -> None:
        self.read(store.read(run_id, after=self.version))
        if not self.version:
            raise codec.damage(self.name, 1, "it is missing")
        if self.run.run_id != run_id:
            raise codec.damage(self.name, 1, f"it is of run {self.run.run_id!r}")

    def follow(self, lines: Iterable[str]) -> Iterator[Event]:
        """Applies recorded events one by one, yielding each once `run` shows it."""
        for line in lines:
            position = self.version + 1
            try:
                event = self._apply(codec.unseal(line, position, self.head, self.name))
            except (StoreError, MemoryError):
                raise
            except Unknown as unknown:
                sign = f"event {position} has {unknown.args[0]!r:.60}, which we do not know"
                raise codec.newer(self.name, sign) from None
            except Exception as error:  # anyone can compute a hash, so a line may hold anything
                why = f"it is not an event of this run ({error!r:.200})"
                raise codec.damage(self.name, position, why) from error
            self._add(line)
            yield event

    def write(self, received: Input, at: float, owner: Owner = Owner.DRIVER) -> tuple[Event, str]:
        """Decides on one input, and gives the event with its line."""
        before = self._plan()
        self.begin(received, at)
        event = decide(self.run, received, at, owner)
        mark = None if self.marked == CURRENT else CURRENT
        return event, self.append(codec.encode(event, mark, before), CURRENT)

    def begin(self, received: Input, at: float) -> None:
        """Makes the run, if this is its first input."""
        if not self.version and isinstance(received, Started):
            self.run = begin(received, at)
            self.run.observer = self.observer

    def append(self, record: dict[str, Any], version: Version) -> str:
        """Seals the record of an event that the run already shows."""
        self.marked = version
        self.tally.add(self.run)
        self._add(line := codec.seal(record, self.head))
        return line

    def text_of(self, received: Input) -> str:
        """An input as it would stand in the next line."""
        return codec.dump(codec.encode_input(received, self._plan()))

    def summary(self) -> RunSummary:
        tally = self.tally
        is_degraded = bool(tally.shortfalls) and self.run.current is None
        return summary_of(
            self.run, degraded=is_degraded, unpriced=tally.unpriced, tally=tally.text()
        )

    def _apply(self, record: dict[str, Any]) -> Event:
        if "format" in record:
            self.marked = Version(int(record["format"]), int(record.get("rulebook", 1)))
        event = codec.decode(record, self.marked.rulebook, self._plan())
        self.begin(event.input, event.at)
        apply(self.run, event)
        self.tally.add(self.run)
        return event

    def _plan(self) -> Plan | None:
        return self.run.plan if self.version else None

    def _add(self, line: str) -> None:
        self.version += 1
        self.size += len(line)
        self.head = codec.head_of(line)
