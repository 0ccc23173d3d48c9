"""What a stage can declare beside its work: forks, reviews, fallbacks and a rollback."""

from attrs import frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._machine.plan import FallbackPlan, GatePlan, RollbackPlan
from .._machine.service import Service
from .declaring import (
    Handler,
    check_instructions,
    check_service,
    defining,
    derived,
    keep,
    label_of,
    option,
    optional_label,
)


@frozen
class Fork:
    """Derives something from the output, such as a translation, to be kept beside it.

    Args:
        name: What the result is kept under, in `attempt.forks`.
        run: A handler that makes it from `attempt.output`.
        alternative: Has the third try, if `run` breaks twice.
        uses: The service that `run` depends on.
    """

    name: str
    run: Handler
    alternative: Handler | None = option()
    uses: Service | None = option()
    _plan: GatePlan = derived()

    def __attrs_post_init__(self) -> None:
        with defining(self):
            stand_in = optional_label(self.alternative, "alternative")
            run, uses = label_of(self.run, "run"), check_service(self.uses)
            keep(self, _plan=GatePlan(self.name, run, stand_in, uses=uses))


@frozen
class Review:
    """Judges the output, after the checks and the rater.

    A score that is 15 or more from the self-rating is flagged in the report. An output that the
    `alternative` or the `second_opinion` judged is `degraded`.

    Args:
        name: What the log and the feedback call it.
        run: A handler that gives a `Verdict` or a bool on `attempt.output`. With none, a host
            that steps the run gives it, or the agent over MCP.
        instructions: What to judge by, for a review with no `run`.
        alternative: Has the third try, if `run` breaks twice.
        second_opinion: Takes over once `run` has firmly rejected twice in a round.
        uses: The service that `run` depends on.
    """

    name: str
    run: Handler | None = None
    instructions: str = option("")
    alternative: Handler | None = option()
    second_opinion: Handler | None = option()
    uses: Service | None = option()
    _plan: GatePlan = derived()

    def __attrs_post_init__(self) -> None:
        with defining(self):
            if check_instructions(self.instructions) and self.run is not None:
                raise DefinitionError("instructions are for a review with no run")
            plan = GatePlan(
                self.name,
                optional_label(self.run, "run"),
                optional_label(self.alternative, "alternative"),
                optional_label(self.second_opinion, "second_opinion"),
                check_service(self.uses),
            )
            keep(self, _plan=plan)


@frozen
class Fallback:
    """Lesser work that is tried when the stage gives up. If it passes, the stage is `degraded`.

    Args:
        name: What it gets as `attempt.approach`.
        run: The handler. Its transient failures are retried. Others are only if the stage gave
            up for an outage, on the attempts that this left unused.
        impact: How much is lost by it, for reports: "low", "medium" or "high".
        uses: The service that it depends on.
    """

    name: str
    run: Handler
    impact: str = option("medium")
    uses: Service | None = option()
    _plan: FallbackPlan = derived()

    def __attrs_post_init__(self) -> None:
        with defining(self):
            impact = check.one_of(self.impact, ("low", "medium", "high"), "impact")
            run, uses = label_of(self.run, "run"), check_service(self.uses)
            keep(self, _plan=FallbackPlan(self.name, run, impact, uses))


@frozen
class Rollback:
    """When a stage sends the run back, which it does at most once.

    The reopened stage gets the tactic `enhance`, and as feedback which stage failed and why. A
    task gets back a need that an answer had dropped.

    Args:
        to: "previous" for the stage before, or "gate" for the one after the last with a gate.
        score_below: Roll back at a self-rating below this, of 100.
        failures_above: Roll back once the checks have failed more often than this.
        on_timeout: Roll back when the work runs past its timeout.
    """

    to: str = "previous"
    score_below: int | None = option()
    failures_above: int | None = option()
    on_timeout: bool = option(False)
    _plan: RollbackPlan = derived()

    def __attrs_post_init__(self) -> None:
        check.one_of(self.to, ("previous", "gate"), "a rollback's to")
        check.flag(self.on_timeout, "on_timeout")
        if self.score_below is not None:
            check.score(self.score_below, "score_below")
        if self.failures_above is not None:
            check.whole(self.failures_above, "failures_above", 0)
        plan = RollbackPlan(self.to, self.score_below, self.failures_above, self.on_timeout)
        keep(self, _plan=plan)
