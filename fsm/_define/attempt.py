"""What a handler is given."""

import json
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Literal, TypeVar

from attrs import Factory, define, field, frozen

from .. import _arguments as check, _results
from .._errors import DefinitionError
from .._machine.address import Address
from .._machine.state import Setback
from .._machine.vocabulary import Kind, Role, Tactic
from .ledger import Ledger
from .notes import Notes
from .outputs import Published
from .returns import read_as

_T = TypeVar("_T")


@frozen
class Happened:
    """An effect that stands: its function's name, the call in words, and its result."""

    name: str
    call: str
    result: Any
    _by_this_work: bool = field(default=False, repr=False, eq=False)  # under the attempt's key


@define(kw_only=True)
class Attempt:
    """Everything that a handler needs to know. Its data is a copy: changes reach nobody else.

    Every field has a default, so that a test can call a handler by itself.

    Attributes:
        run_id, stage, task, assignee: Where it is, and who is to do it.
        role: What the handler is called as: the work, a check, a review and so on.
        idempotent: False for work that was declared so. It must then repeat nothing by itself.
        number: Counts the attempts of this stage or task, from 1 and on across rounds.
        revision: Counts the revisions within this attempt.
        instructions: Those of the stage or task.
        approach, tactic: What to try, and what to do differently from last time.
        feedback: Why the last try failed, and any note from a person. A transient failure leaves
            the earlier feedback in place.
        timeout: The seconds that this call has.
        inputs: The run's inputs.
        item: Under `each`, the item to work on, also in a child workflow.
        outputs: Finished stages' outputs, by name.
        needs: For a task, the outputs of those that it needs.
        output: The output under test, or being revised.
        previous: The last output that was rejected or sent back, if any.
        forks: The forks' results on `output`.
        effects: Those of this stage or task that stand, oldest first.
        history: Earlier failures.
        approved: The data of the `ApprovalNeeded` that a person has approved. Inside a step or an
            effect, it is that of the call's own request.
        context: The object that was given to `run`.
        key: An idempotency key. It changes only when the work is to be done differently. A run
            with the same workflow name, id and inputs has the same keys in any store.
    """

    run_id: str = ""
    stage: str = ""
    task: str | None = None
    number: int = 1
    revision: int = 0
    instructions: str = ""
    approach: str = "A"
    tactic: Tactic | None = None
    feedback: str = ""
    timeout: float | None = None
    assignee: str | None = None
    inputs: dict[str, Any] = Factory(dict)
    item: Any = None
    _outputs: dict[str, Any] | Published = Factory(dict)
    needs: dict[str, Any] = Factory(dict)
    output: Any = None
    previous: Any = None
    forks: dict[str, Any] = Factory(dict)
    effects: tuple[Happened, ...] = ()
    history: tuple[Setback, ...] = ()
    _approved: Any = None
    context: Any = field(default=None, repr=False)
    key: str = ""
    role: Role = Role.WORK
    idempotent: bool = True
    _within: Address | None = field(default=None, alias="_within", repr=False, eq=False)
    _description: str = field(default="", alias="_description", repr=False, eq=False)
    _schema: str | None = field(default=None, alias="_schema", repr=False, eq=False)
    # The effects that `previous` rested on, and that no longer stood when this work began.
    _undone: tuple[str, ...] = field(default=(), alias="_undone", repr=False, eq=False)
    # The tactic and feedback that the recorded steps were made with.
    _brief: tuple[Tactic | None, str] | None = field(
        default=None, alias="_brief", repr=False, eq=False
    )
    _ledger: Ledger | None = field(default=None, alias="_ledger", repr=False, eq=False)
    _notes: Notes = field(factory=Notes, alias="_notes", repr=False, eq=False)

    @staticmethod
    def current() -> "Attempt | None":
        """As `fsm.current_attempt`, but `None` outside a handler."""
        return running.get()

    @property
    def address(self) -> Address:
        """Its stage, task or item, and the child workflows that this lies within."""
        return Address(self.stage, self.task, self._within)

    @property
    def returns(self) -> Any:
        """For the work: the JSON Schema of the stage's `returns`, or `None`."""
        return self._schema and json.loads(self._schema)

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """Finished stages' outputs by name. A handler that never looks pays for no copy."""
        return self._outputs.copy()

    @property
    def cache(self) -> dict[Any, Any]:
        """For adapters: a dict that the run's attempts share while the run stays in memory.

        It is not recorded, and a new one is begun when an answer changes the inputs.
        """
        return self._outputs.cache if isinstance(self._outputs, Published) else {}

    @property
    def approved(self) -> Any:
        frame = self._ledger and self._ledger.frame
        return frame.ledger.approval_of(frame) if frame else self._approved

    def spend(self, cost: float = 0.0, tokens: int = 0, *, unpriced: str | None = None) -> None:
        """Counts use against the run's limits. Call it inside the step that paid, if there is one.

        Args:
            cost: In the unit of `Policy.max_cost`.
            tokens: Those of prompts and answers together.
            unpriced: A model whose price is missing from `cost`. A run with `max_cost` then stops.
        """
        spent = check.amount(cost, "cost"), check.whole(tokens, "tokens", 0)
        if self._ledger and (any(spent) or unpriced):
            self._ledger.spend(*spent, unpriced)

    def note(
        self, topic: str, data: Any, *, save: Literal["now", "later", "if_possible"] = "now"
    ) -> None:
        """Writes JSON data to the run's log, for later attempts of this stage or task to read.

        Args:
            topic: Says whose note it is, such as "my_adapter.session".
            data: Stored as it is, so leave secrets out.
            save: "now" blocks until the note is durable. "later" saves it in one commit with
                whatever is saved next, at the latest with the handler's result. "if_possible" is
                "now", or "later" if the store fails.
        """
        check.one_of(save, ("now", "later", "if_possible"), "save")
        self._notes.add(topic, data)
        if save == "now":
            self._notes.record([])
        elif save == "if_possible":
            self._notes.try_saving()

    def notes(self, topic: str) -> list[Any]:
        """The notes on this topic that the log had when this attempt began, oldest first."""
        return [data for noted, data in self._notes.earlier if noted == topic]

    def stop(self, kind: Kind | str, reason: str, evidence: Any = None) -> _results.Halt:
        """Fails the attempt, with no retry left for this kind. Gives the error to raise.

        The attempt fails even if the error is caught, and no new step or effect begins.
        `evidence` is JSON data for the escalation.
        """
        self._notes.halt = _results.Halt(kind, reason, evidence)
        return self._notes.halt

    @property
    def stopped(self) -> _results.Halt | None:
        """The error with which `stop`, or a limit of the run, has failed this attempt."""
        return self._notes.halt

    def __enter__(self) -> "Attempt":
        """For a host that calls a handler itself: steps and effects then belong to this attempt."""
        _outer.set((*_outer.get(), running.get()))
        if self._ledger and running.get() is None and self._ledger.permits:
            self._ledger.branches.has_threads = True  # the handler has another thread work for it
        running.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        *outer, last = _outer.get()
        _outer.set(tuple(outer))
        running.set(last)

    def output_as(self, shape: type[_T]) -> _T:
        """The output as `shape`, such as a dataclass or a Pydantic model. Text is read as JSON.

        Keys that `shape` has no field for are left out. In a check, an output that does not fit
        is a rejection.
        """
        value: _T = read_as(self.output, shape)
        return value


running: ContextVar[Attempt | None] = _results.running
_outer: ContextVar[tuple[Attempt | None, ...]] = ContextVar("fsm_outer", default=())


def current_attempt() -> Attempt:
    """The attempt of the handler, or `@fsm.stage` function, that this is called from."""
    if (attempt := running.get()) is None:
        raise DefinitionError(
            "current_attempt() was called outside a handler or @fsm.stage function"
        )
    return attempt
