"""A run together with the end of its hash chain: what it takes to read on, or to write on."""

from collections.abc import Iterable, Iterator

from .._errors import StoreError
from .._machine.apply import apply, begin
from .._machine.decide import decide
from .._machine.inputs import Input, Started
from .._machine.state import Event, Observer, Run
from . import codec
from .repository import RunSummary


class Chain:
    """Has no I/O: lines come in and go out as text. `name` says whose log it is, in messages."""

    run: Run  # from the first event on

    def __init__(self, name: str, observer: Observer | None = None) -> None:
        self.name = name
        self.observer = observer
        self.version = 0
        self.head = ""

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

    def follow(self, lines: Iterable[str]) -> Iterator[Event]:
        """Applies recorded events one by one, yielding each once `run` shows it."""
        for line in lines:
            position = self.version + 1
            try:
                event = codec.decode(line, position, self.head, self.name)
                self._begin(event.input, event.at)
                apply(self.run, event)
            except (StoreError, MemoryError):
                raise
            except Exception as error:  # anyone can compute a hash, so a line may hold anything
                why = f"it is not an event of this run ({error!r:.200})"
                raise codec.damage(self.name, position, why) from error
            self.version, self.head = position, codec.head_of(line)
            yield event

    def write(self, received: Input, at: float) -> tuple[Event, str]:
        """Decides on one input, and gives the event with its line."""
        self._begin(received, at)
        event = decide(self.run, received, at)
        line = codec.encode(event, self.head)
        self.version, self.head = event.seq, codec.head_of(line)
        return event, line

    def _begin(self, received: Input, at: float) -> None:
        if not self.version and isinstance(received, Started):
            self.run = begin(received, at)
            self.run.observer = self.observer

    def summary(self) -> RunSummary:
        run = self.run
        return RunSummary(
            run.run_id, run.plan.name, run.status, run.version, run.started, run.updated
        )
