"""Budgets, thresholds, and the recipe for each kind of failure."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from attrs import Attribute, Converter, evolve, field, fields_dict, frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .vocabulary import Kind, Recipient, Signal, Tactic

GATE_TRIES = 3
REVISIONS = 3  # within one attempt, before the next approach
GATE_BUDGETS = {"standard": 10, "ulw": 15}
SCORE_GAP = 15  # between the self-rating and a review, from which it is flagged
PROTECTED = frozenset(
    {
        Kind.PERMISSION,
        Kind.APPROVAL_BLOCKED,
        Kind.TOOL_NOT_FOUND,
        Kind.LOOP_DETECTED,
        Kind.MODEL_CONFUSION,
    }
)
TRANSIENT_KINDS = frozenset({Kind.TRANSIENT, Kind.TRANSIENT_IPC})  # these say nothing of the output
# These are mended outside the run, as by a new key or a deploy.
OUTSIDE_KINDS = TRANSIENT_KINDS | {
    Kind.PERMISSION,
    Kind.RESOURCE,
    Kind.TOOL_NOT_FOUND,
    Kind.UNKNOWN,
}


def setting(
    default: Any, rule: Callable[..., Any], *, optional: bool = False, **bounds: Any
) -> Any:
    """A field that `rule` checks under the field's own name."""

    def convert(value: Any, attribute: "Attribute[Any]") -> Any:
        return None if optional and value is None else rule(value, what=attribute.name, **bounds)

    return field(default=default, converter=Converter(convert, takes_field=True), kw_only=True)


def _tactics(value: Any, what: str) -> tuple[Tactic, ...]:
    return tuple(check.member(tactic, Tactic, what) for tactic in check.several(value))


@frozen(kw_only=True)
class Recipe:
    """What follows a failure of one kind.

    Args:
        retries: How often it is retried in a round. `None` leaves that to `max_attempts`.
        next_approach: A retry takes the stage's next approach.
        waits: A retry waits first.
        tactics: One for each retry. The last one repeats.
        signal: What the escalation asks for, once the retries are spent.
        to: Whom it asks.
    """

    retries: int | None = setting(0, check.whole, optional=True, least=0)
    next_approach: bool = setting(False, check.flag)
    waits: bool = setting(False, check.flag)
    tactics: tuple[Tactic, ...] = setting((), _tactics)
    signal: Signal = setting(Signal.DECISION_REQUIRED, check.member, enum=Signal)
    to: Recipient = setting(Recipient.USER, check.member, enum=Recipient)


_again = partial(Recipe, retries=1)

RECIPES: Mapping[Kind, Recipe] = {
    Kind.TRANSIENT: Recipe(
        retries=None,
        waits=True,
        tactics=(Tactic.EXTEND_TIMEOUT, Tactic.ALTERNATIVE_INVOCATION),
        signal=Signal.RESOURCE_REQUIRED,
    ),
    Kind.LOGIC: Recipe(
        retries=None, next_approach=True, tactics=(Tactic.CONSTRAIN, Tactic.RESTRUCTURE)
    ),
    Kind.LOW_CONFIDENCE: _again(
        next_approach=True,
        tactics=(Tactic.SCRUTINIZE,),
        signal=Signal.GUIDANCE_REQUIRED,
        to=Recipient.TEAM_LEAD,
    ),
    Kind.CONTRADICTION: _again(
        next_approach=True,
        tactics=(Tactic.RECONCILE,),
        signal=Signal.DESIGN_REVIEW_REQUIRED,
        to=Recipient.ORCHESTRATOR,
    ),
    Kind.TRANSIENT_IPC: _again(
        waits=True, tactics=(Tactic.EXTEND_TIMEOUT,), signal=Signal.RESOURCE_REQUIRED
    ),
    Kind.CONTEXT_DRIFT: _again(
        tactics=(Tactic.REANCHOR,), signal=Signal.HANDOFF, to=Recipient.ORCHESTRATOR
    ),
    Kind.RESOURCE: Recipe(signal=Signal.RESOURCE_REQUIRED, to=Recipient.TEAM_LEAD),
    Kind.PERMISSION: Recipe(signal=Signal.PERMISSION_REQUIRED),
    Kind.INVALID_INPUT: Recipe(signal=Signal.INPUT_REQUIRED),
    Kind.UNRECOVERABLE: Recipe(signal=Signal.DECISION_REQUIRED),
    Kind.UNKNOWN: Recipe(signal=Signal.DECISION_REQUIRED),
    Kind.TOOL_NOT_FOUND: Recipe(signal=Signal.CAPABILITY_REQUIRED, to=Recipient.ORCHESTRATOR),
    Kind.LOOP_DETECTED: Recipe(signal=Signal.LOOP_DETECTED),
    Kind.APPROVAL_BLOCKED: Recipe(signal=Signal.APPROVAL_REQUIRED),
    Kind.MODEL_CONFUSION: Recipe(signal=Signal.HANDOFF, to=Recipient.ORCHESTRATOR),
}


def _recipes(given: Any) -> dict[Kind, Recipe]:
    """A `Recipe` replaces the kind's own; a mapping changes only the fields that it names."""
    if not isinstance(given, Mapping):
        raise DefinitionError(f"recipes must map kinds to recipes, not {given!r}")
    recipes = {}
    for name, recipe in given.items():
        kind = check.member(name, Kind, "a key of recipes")
        if isinstance(recipe, Mapping):
            for key in recipe:
                check.one_of(key, fields_dict(Recipe), f"a key of the recipe for {kind}")
            recipe = evolve(RECIPES[kind], **recipe)
        if not isinstance(recipe, Recipe):
            raise DefinitionError(f"the recipe for {kind} must be a Recipe, not {recipe!r}")
        recipes[kind] = recipe
    return recipes


@frozen(kw_only=True)
class Policy:
    """The numbers that the machine decides by.

    Args:
        mode: "standard" gives each gate budget 10, and "ulw" 15.
        max_attempts: Attempts of a stage's work in one round.
        wait: Seconds before the first retry of a transient failure. Each later wait is fourfold.
        max_wait: The longest wait. An error that asks for more is a lack of resources.
        revise_yellow: The first YELLOW rating of a round gets a revision.
        expert_review_after: Ask a person after this many failed verifications.
        verify_budget: Failed verifications in one round, in place of the mode's.
        review_budget: Rejected rounds of reviews in one round, in place of the mode's.
        green_from: The lowest rating that is GREEN.
        yellow_from: The lowest rating that passes.
        max_parallel: Tasks of a team, or items of an `each`, that work at once.
        max_cost: What a run may cost, in the unit of `attempt.spend`. Adapters count US dollars.
        max_tokens: The tokens that a run may use.
        max_time: The seconds that a run may take, less those that it waits for a person.
        recipes: By kind of failure, a `Recipe`, or a mapping of the fields to change in its own.
    """

    mode: str = setting("standard", check.one_of, allowed=GATE_BUDGETS)
    max_attempts: int = setting(3, check.whole, least=1)
    wait: float = setting(2.0, check.seconds)
    max_wait: float = setting(300.0, check.seconds)
    revise_yellow: bool = setting(False, check.flag)
    expert_review_after: int | None = setting(None, check.whole, optional=True, least=1)
    verify_budget: int | None = setting(None, check.whole, optional=True, least=1)
    review_budget: int | None = setting(None, check.whole, optional=True, least=1)
    green_from: int = setting(70, check.score)
    yellow_from: int = setting(50, check.score)
    max_parallel: int = setting(8, check.whole, least=1)
    max_cost: float | None = setting(None, check.amount, optional=True, zero=False)
    max_tokens: int | None = setting(None, check.whole, optional=True, least=1)
    max_time: float | None = setting(None, check.seconds, optional=True, zero=False)
    recipes: dict[Kind, Recipe] = field(factory=dict, converter=_recipes, hash=False)

    def __attrs_post_init__(self) -> None:
        if self.yellow_from > self.green_from:
            raise DefinitionError(
                f"yellow_from ({self.yellow_from}) must not be above green_from ({self.green_from})"
            )


def recipe_for(policy: Policy, kind: Kind) -> Recipe:
    return policy.recipes.get(kind) or RECIPES[kind]


def backoff(policy: Policy, failures: int) -> float:
    """The wait after this many failures of a waiting kind, before any hint or jitter."""
    return min(policy.wait * 4.0 ** min(failures - 1, 64), policy.max_wait)
