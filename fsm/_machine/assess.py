"""Classifying a report before the table sees it: is it a failure, and of which kind?"""

from collections.abc import Sequence

from attrs import evolve

from .failure import Failure
from .inputs import Checked, Failed, Judgement, Rated, Rating, Reviewed
from .policy import PROTECTED, TRANSIENT_KINDS, Policy, recipe_for
from .turn import Turn
from .vocabulary import Kind


def assess(turn: Turn) -> Turn:
    match turn.input:
        case Failed(failure=failure, holdup=holdup):
            turn.failure = failure if holdup else _within_max_wait(failure, turn.policy)
        case Checked(verdicts=verdicts):
            weigh(turn, [verdict for verdict in verdicts if not verdict.passed], "check")
        case Rated(rating=rating):
            _grade(turn, rating)
        case Reviewed(verdict=verdict):
            verdicts = (*turn.unit.verdicts, verdict)
            if len(verdicts) == len(turn.unit.plan.reviews):
                scored = [_with_score(verdict, turn.policy) for verdict in verdicts]
                weigh(turn, [verdict for verdict in scored if not verdict.passed], "review")
    return turn


def _within_max_wait(failure: Failure, policy: Policy) -> Failure:
    if failure.kind in TRANSIENT_KINDS and (failure.retry_after or 0) > policy.max_wait:
        return evolve(failure, kind=Kind.RESOURCE, rule="wait_too_long")
    return failure


def _with_score(verdict: Judgement, policy: Policy) -> Judgement:
    """A RED score is a firm rejection, whatever the verdict says."""
    if verdict.score is None or verdict.score >= policy.yellow_from:
        return verdict
    reason = verdict.reason or f"{verdict.gate} scored it {verdict.score}"
    return evolve(verdict, passed=False, marginal=False, reason=reason)


def weigh(turn: Turn, rejections: Sequence[Judgement], gate: str) -> None:
    """Makes one failure of several rejections. The gravest gives the kind."""
    if not rejections:
        return
    hopeless = [v for v in rejections if recipe_for(turn.policy, v.kind).retries == 0]
    firm = [v for v in rejections if not v.marginal]
    kind = ([v for v in hopeless if v.kind in PROTECTED] or hopeless or firm or rejections)[0].kind
    if gate == "review" and len(firm) >= 2 and not hopeless:
        kind = Kind.CONTRADICTION
    turn.rejections = tuple(evolve(v, reason=v.reason or v.gate) for v in rejections)
    turn.marginal = not firm
    reasons = dict.fromkeys(verdict.reason for verdict in turn.rejections)
    turn.failure = Failure(kind, "\n".join(reasons), f"{gate}_rejected")


def _grade(turn: Turn, rating: Rating) -> None:
    unit, policy = turn.unit, turn.policy
    floor = max(policy.yellow_from, (unit.plan.rollback and unit.plan.rollback.score_below) or 0)
    red = rating.score < floor
    revisable = policy.revise_yellow and not (unit.yellow_revised or unit.first_stop or unit.edited)
    if red or (rating.score < policy.green_from and revisable):
        zone = "RED" if rating.score < policy.yellow_from else "YELLOW"
        short = f", below the {floor} that the stage asks for" if red and zone != "RED" else ""
        rated = f"the self-rating is {rating.score} ({zone}){short}"
        reason = f"{rated}; the weak dimension is {rating.weakest}"
        turn.failure = Failure(Kind.LOW_CONFIDENCE, reason, "rated_red" if red else "rated_yellow")
        turn.marginal = not red
