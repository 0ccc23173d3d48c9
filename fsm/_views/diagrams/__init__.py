"""Pictures of the machine, a workflow or a run. Each is a `Graph`, which a writer spells out."""

from ... import _arguments as check
from ..._define.workflow import Workflow
from ..._errors import DefinitionError
from ..state import RunState, events_of
from ..view import View
from . import dot, machine, mermaid
from .graph import Graph
from .run import draw_run
from .workflow import draw_workflow

DIRECTIONS = "TB", "LR"
WRITERS = {"mermaid": mermaid.write, "dot": dot.write, "svg": dot.render}


def diagram(
    subject: Workflow | RunState | None = None,
    *,
    format: str = "mermaid",
    full: bool = False,
    direction: str | None = None,
) -> str:
    """The machine, a workflow or a run's path, as `mermaid`, `dot` or (with Graphviz) `svg`.

    The machine is drawn as an overview, or with `full` as every rule by name. `direction` is
    `TB` for top to bottom, which is usual, or `LR` for left to right.

    In a workflow, dashed edges lead to fallbacks and alternative paths, and back along rollbacks.
    In a run, a thick border marks where it stands. Green is passed, purple degraded or accepted,
    red blocked, yellow escalated, blue under way, and white anything else. Long stories and long
    rows of uneventful stages are shortened. Mermaid refuses over 500 edges or 50,000 characters.
    """
    write = WRITERS[check.one_of(format, WRITERS, "format")]
    graph = _draw(subject, check.flag(full, "full"))
    if direction is not None:
        graph.sideways = check.one_of(direction, DIRECTIONS, "direction") == "LR"
    return write(graph)


def _draw(subject: object, full: bool) -> Graph:
    if subject is None:
        return machine.in_full() if full else machine.overview()
    if full:
        raise DefinitionError("full goes only with the machine, not with a workflow or a run")
    if isinstance(subject, Workflow):
        return draw_workflow(subject._plan)
    if isinstance(subject, RunState) and events_of(subject):
        return draw_run(View.of(subject))
    raise DefinitionError(
        f"a diagram is of an fsm.Workflow, or of a RunState from run or load, not {subject!r:.60}"
    )
