"""What a run's commands printed, as its log has it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate

from attrs import frozen

from .._errors import DefinitionError
from .._log.chain import Chain
from .._log.repository import Repository
from .._machine.inputs import Emitted, Interrupted
from .._machine.plan import Plan, UnitPlan, every_stage
from .._machine.state import Run, Unit
from .._machine.vocabulary import Activity, Role, Status
from .._procedures import Nap
from .migration import as_emitted

POLL = 0.2  # seconds between two looks at a run that is followed
_Piece = tuple[str, str, str]  # the command, its stream, and text


@frozen(kw_only=True)
class Printed:
    """Whole lines from one stream of one command. They are redacted, and may hold any character.

    `stage` and `task` are as in a `Transition`. `action` is the same for all that one try of the
    work or a gate printed, and `gate` names a fork or review.
    """

    at: float
    stage: str
    task: str | None
    attempt: int
    revision: int
    action: str
    role: Role
    gate: str | None
    command: str
    stream: str
    text: str


def printed_in(runs: Iterable[Run], stage: str | None) -> Iterator[Printed]:
    """`runs` gives the run after each of its events."""
    shown: defaultdict[object, Counter[_Piece]] = defaultdict(Counter)  # by try
    for run in runs:
        if not isinstance(news := as_emitted(run.events[-1].input), Emitted):
            continue
        unit = run.open.get(news.action)
        if not unit or stage not in (None, *accumulate(unit.address.path, "{}/{}".format)):
            continue
        # A restart brings again the pieces that it keeps. What was printed is never taken back.
        key, known = (unit, unit.attempt, unit.revision), Counter[_Piece]()
        if news.restart:
            known = shown.pop(key, known)
        for piece in filter(None, map(_piece_of, news.pieces)):
            shown[key][piece] += 1
            if shown[key][piece] > known[piece]:
                yield _printed(unit, run.updated, *piece)


def _piece_of(data: object) -> _Piece | None:
    """The handler may emit other data too."""
    match data:
        case {"command": str(command), "stream": "stdout" | "stderr" as stream, "text": str(text)}:
            return command, stream, text
    return None


def following(store: Repository, run_id: str) -> Iterator[Run]:
    """The run after each event, until it is over, stops, or has lost its driver."""
    chain = Chain(f"run {run_id!r}")
    while True:
        # Asked first, so that what a driver wrote just before it ended is still read.
        has_driver = store.is_held(run_id)
        lines = store.read(run_id, after=chain.version)
        yield from (chain.run for _ in chain.follow(lines))
        interrupted = isinstance(chain.run.events[-1].input, Interrupted)
        was_driven = interrupted or chain.summary().activity is Activity.WORKING
        if chain.run.status is not Status.RUNNING or (was_driven and not (has_driver or lines)):
            return
        Nap(POLL).blocking()


def _printed(unit: Unit, at: float, command: str, stream: str, text: str) -> Printed:
    assert unit.action
    return Printed(
        at=at,
        stage=str(unit.address.of_stage),
        task=unit.task,
        attempt=unit.attempt,
        revision=unit.revision,
        action=unit.action.id,
        role=unit.action.role,
        gate=unit.action.gate,
        command=command,
        stream=stream,
        text=text,
    )


def check_stage(plan: Plan, path: str) -> None:
    stages = list(every_stage(plan.stages))
    if not re.fullmatch(_paths_in(stages), path):
        names = ", ".join(stage.name for stage in stages)
        raise DefinitionError(f"the run has no stage {path!r:.60}; its stages are {names:.300}")


def _paths_in(plans: Iterable[UnitPlan]) -> str:
    """A pattern, since names may hold a "/" and so a path cannot be split."""
    patterns = []
    for plan in plans:
        own = plan.item or plan
        within = _paths_in(every_stage(own.child.stages) if own.child else own.tasks)
        rest = rf"(/\d+(/({within}))?)?" if plan.item else f"(/({within}))?"
        patterns.append(re.escape(plan.name) + rest)
    return "|".join(patterns) or "(?!)"
