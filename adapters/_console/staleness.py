"""Whether a run has changed since a page showed it. A form has the run's mark, as `seen`."""

from contextlib import suppress

from starlette.datastructures import QueryParams

from fsm import RefusedError, RunSummary, Transition
from fsm.ports.read import View

from .offers import Question


def mark_of(run: View | RunSummary) -> str:
    """The run as a page shows it. An id may be used again, so the start counts too."""
    return f"{run.version}@{run.started!r}"


def version_in(seen: str) -> int:
    with suppress(ValueError):
        return int(seen.partition("@")[0])
    return 0


def is_same_run(run: View, seen: str) -> bool:
    return seen.endswith(f"@{run.started!r}")


def is_about(form: QueryParams, question: Question | None) -> bool:
    """Whether the form was filled in for this very escalation."""
    return bool(
        question
        and is_same_run(question.run, form.get("seen", ""))
        and form.get("stop") == question.escalation.id
        and form.get("part") == (question.part and question.part.name)
    )


def require(is_current: bool) -> None:
    if not is_current:
        raise RefusedError("the run has changed since you opened the page")


def require_unchanged(run: View, seen: str) -> None:
    """An event that only records a notification is no change."""
    require(is_same_run(run, seen) and not transitions_since(run, seen))


def transitions_since(run: View, seen: str) -> list[Transition]:
    if (version := version_in(seen)) == run.version:  # the usual case, which needs no history
        return []
    return [transition for transition in run.transitions if transition.event > version]
