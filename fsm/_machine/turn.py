"""A turn is one trigger put to one unit, with all that guards and changes may look at."""

from enum import StrEnum, auto

from attrs import define

from .failure import Failure
from .inputs import Answered, Failed, Input, Judgement, Queued
from .policy import Policy, Recipe, recipe_for
from .service import Holdup
from .state import Merge, Run, Unit
from .vocabulary import State


class Trigger(StrEnum):
    # The machine's own: put to a unit until no rule takes them.
    SETTLE = auto()
    ADVANCE = auto()

    # News of an open action.
    PRODUCED = auto()
    CHECKED = auto()
    RATED = auto()
    REVIEWED = auto()
    MERGED = auto()
    RECHECKED = auto()  # on a merged tree
    FAILED = auto()
    QUEUED = auto()
    ASKED = auto()
    SUSPENDED = auto()
    INTERRUPTED = auto()
    WAITED = auto()
    NOTED = auto()
    STEPPED = auto()
    EFFECT_BEGUN = auto()
    EFFECT_ENDED = auto()
    SPENT = auto()
    DELAYED = auto()
    EMITTED = auto()
    LATE = auto()  # a step, an effect's end or spending, after its action has closed

    MISMATCHED = auto()
    MESSAGE = auto()

    # Answers.
    RETRY = auto()
    APPROVE = auto()
    DENY = auto()
    ACCEPT = auto()
    SKIP = auto()
    ABORT = auto()

    # From one unit to another.
    SEND_BACK = auto()
    NEED_CHANGED = auto()
    TASK_ANSWERED = auto()
    CHILD_ANSWERED = auto()
    RESUME = auto()
    REOPEN = auto()
    ITEM_REOPENED = auto()
    REROUTE = auto()
    DETOUR = auto()
    WITHDRAW = auto()
    HALT = auto()
    SET_ASIDE = auto()


@define(eq=False)
class Turn:
    run: Run  # the whole. In a child workflow, `unit.run` is that child.
    unit: Unit
    trigger: Trigger
    input: Input
    failure: Failure | None = None
    marginal: bool = False
    rejections: tuple[Judgement, ...] = ()
    merge: Merge | None = None
    sender: Unit | None = None
    feedback: str = ""  # from the sender

    # A turn is the throwaway model that `transitions` moves.
    state: str = State.PENDING
    rule: str = ""

    @property
    def policy(self) -> Policy:
        return self.unit.run.plan.policy

    @property
    def fault(self) -> Failure:
        """The failure, for rules that are only reached when there is one."""
        assert self.failure is not None
        return self.failure

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.policy, self.fault.kind)

    @property
    def holdup(self) -> Holdup | None:
        return self.input.holdup if isinstance(self.input, Failed | Queued) else None

    @property
    def answer(self) -> Answered:
        assert isinstance(self.input, Answered)
        return self.input

    def tell(self, unit: Unit, trigger: Trigger, feedback: str = "") -> "Turn":
        return Turn(self.run, unit, trigger, self.input, sender=self.unit, feedback=feedback)
