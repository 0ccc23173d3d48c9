"""What a handler is given."""

from collections.abc import Callable, MutableMapping
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from attrs import Factory, define, field

from .._errors import DefinitionError, StoreError
from .._machine.inputs import Noted, Report
from .._machine.state import Setback
from .._machine.vocabulary import Tactic
from .._results import Halt
from .outputs import Published
from .returns import read_as

_T = TypeVar("_T")


Save = Callable[[list[Report]], None]  # returns once the reports are durable


@define
class Notes:
    """A handler's side channel to the log, for the watchdog's advice and for displaced files."""

    action: str = ""
    earlier: tuple[tuple[str, Any], ...] = ()  # (topic, data) that this stage or task has logged
    pending: list[tuple[str, Any]] = Factory(list)
    save: Save | None = None  # with none, notes go in with the action's result
    halt: Halt | None = None  # fails the attempt even if the handler swallows it
    trouble: StoreError | None = None  # of the store, which is no failure of the work

    def add(self, topic: str, data: Any) -> None:
        """Logs JSON `data` together with the action's result, whatever that is."""
        self.pending.append((topic, data))

    def commit(self, topic: str, data: Any) -> None:
        """Logs JSON `data` now, and blocks until it is durable."""
        self.add(topic, data)
        try:
            if self.save:
                self.save(self.take())
        except StoreError as error:
            self.trouble = error
            raise

    def take(self) -> list[Report]:
        taken = self.pending[:]
        del self.pending[: len(taken)]
        return [Noted(self.action, topic, data) for topic, data in taken]

    def __reduce__(self) -> tuple[Any, ...]:
        """An attempt may go to another process, where there is no log to save to."""
        return Notes, (self.action, self.earlier, self.pending)


@define(kw_only=True)
class Attempt:
    """Everything that a handler needs to know. Its data is a copy: changes reach nobody else.

    Every field has a default, so that a test can call a handler by itself.

    Attributes:
        run_id, stage, task, assignee: Where it is, and whose turn.
        number: Counts the attempts of this stage or task, from 1.
        revision: Counts the revisions within this attempt.
        approach, tactic: What to try, and what to do differently from last time.
        feedback: Why the last try failed, and any note from a person.
        timeout: The seconds that this call has.
        inputs: The run's inputs.
        outputs: Finished stages' outputs, by name.
        needs: For a task, the outputs of those that it needs.
        output: The output under test, or being revised.
        previous: The last output that was rejected or sent back, if any.
        forks: The forks' results on `output`.
        history: Earlier failures.
        approved: The data of the `ApprovalNeeded` that a person has approved.
        context: The object that was given to `run`.
        key: An idempotency key. It changes only when the work is to be done differently.
    """

    run_id: str = ""
    stage: str = ""
    task: str | None = None
    number: int = 1
    revision: int = 0
    approach: str = "A"
    tactic: Tactic | None = None
    feedback: str = ""
    timeout: float | None = None
    assignee: str | None = None
    inputs: dict[str, Any] = Factory(dict)
    _outputs: dict[str, Any] | Published = Factory(dict)
    needs: dict[str, Any] = Factory(dict)
    output: Any = None
    previous: Any = None
    forks: dict[str, Any] = Factory(dict)
    history: tuple[Setback, ...] = ()
    approved: Any = None
    context: Any = field(default=None, repr=False)
    key: str = ""
    _description: str = field(default="", alias="_description", repr=False, eq=False)
    _schema: str | None = field(default=None, alias="_schema", repr=False, eq=False)
    _notes: Notes = field(factory=Notes, alias="_notes", repr=False, eq=False)
    # False for work declared `idempotent=False`: the watchdog then repeats no tool call.
    _repeatable: bool = field(default=True, alias="_repeatable", repr=False, eq=False)

    @cached_property
    def outputs(self) -> MutableMapping[str, Any]:
        """Finished stages' outputs by name. A handler that never looks pays for no copy."""
        return self._outputs.copy()

    def output_as(self, shape: type[_T]) -> _T:
        """The output as `shape`, such as a dataclass or a Pydantic model. Text is read as JSON.

        Keys that `shape` has no field for are left out. In a check, an output that does not fit
        is a rejection.
        """
        value: _T = read_as(self.output, shape)
        return value


running: ContextVar[Attempt | None] = ContextVar("fsm_attempt", default=None)


def current_attempt() -> Attempt:
    """The attempt of the handler, or `@fsm.stage` function, that this is called from."""
    if (attempt := running.get()) is None:
        raise DefinitionError(
            "current_attempt() was called outside a handler or @fsm.stage function"
        )
    return attempt
