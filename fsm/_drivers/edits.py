"""Asks the installed plugins about files outside the log, which a person may have edited."""

from functools import cache

from attrs import evolve

from .._define.outputs import callbacks_of
from .._errors import RefusedError
from .._machine import queries
from .._machine.admit import addressed
from .._machine.inputs import Answered
from .._machine.state import Run, Unit
from .._machine.vocabulary import Choice, Status
from .._session.answers import accepting, fitted
from .._values import Misfit, to_data
from .._views.transitions import logger
from .._views.view import Part, View

GROUP = "fsm.plugins"


class Plugin:
    """An adapter's part in answers and in a run's end, when none of its handlers is at work.

    An answer comes without its workflow, and perhaps from another program. So a package names its
    subclass as an entry point in the group "fsm.plugins". Every plugin is asked about work whose
    handler has an `output_file` attribute, and about a workflow that `wrap` gave a workspace. It
    should go by the notes that its own handlers made, and do nothing for other runs.
    """

    def edited_output(self, part: Part, choice: Choice) -> tuple[str, str] | None:
        """A file's name and its text, if `approve` or `accept` is to take that as the output."""
        return None

    def has_edits(self, part: Part) -> bool:
        """Whether other files have changed, so that the gates must judge again before `approve`."""
        return False

    def run_ended(self, run: View) -> None:
        """Called once a run with a workspace is done or aborted. It must not raise."""


@cache
def _plugins() -> list[Plugin]:
    from importlib.metadata import entry_points  # here, as it is slow and few runs need it

    return [point.load()() for point in entry_points(group=GROUP)]


def with_edits(run: Run, answer: Answered) -> Answered:
    """The answer, with what was edited as its output, so that nothing is approved unchecked."""
    unit = None if answer.has_value else addressed(run, answer)
    if unit is None or not (unit.plan.output_file or run.plan.workspace):
        return answer
    approves = answer.choice is Choice.APPROVE and queries.passed_every_gate(unit)
    if not (approves or answer.choice is Choice.ACCEPT):
        return answer
    if not _plugins():
        raise RefusedError(
            f"the files of {unit.plan.name!r} cannot be checked for edits, since no entry point of "
            f"{GROUP!r} is installed: install recovery-fsm again"
        )
    part, output = Part(unit), run.value(unit.output)
    if edit := next(filter(None, (p.edited_output(part, answer.choice) for p in _plugins())), None):
        path, text = edit
        if not approves:
            return accepting(evolve(answer, has_value=True, value=to_data(text, path)), unit)
        if (value := _fitted(text, path, unit)) != output:
            return evolve(answer, has_value=True, value=value, edited=True)
    has_gates = unit.plan.checks or unit.plan.rater or unit.plan.reviews
    if approves and has_gates and any(plugin.has_edits(part) for plugin in _plugins()):
        logger.warning("run %r: your edits go through the gates of %r", run.run_id, unit.plan.name)
        return evolve(answer, has_value=True, value=output, edited=True)
    return answer


def _fitted(text: str, path: str, unit: Unit) -> object:
    try:
        return fitted(to_data(text, path), unit)
    except Misfit as misfit:
        raise RefusedError(f"{path} has been edited, and no longer fits. {misfit}") from None


def run_ended(run: Run) -> None:
    """A run can end with no handler at work, as when its last stage is skipped."""
    for callback in list(waiting := callbacks_of(run)):
        if callback(View(run)):
            waiting.discard(callback)
    if run.plan.workspace and run.status in (Status.DONE, Status.ABORTED):
        for plugin in _plugins():
            plugin.run_ended(View(run))
