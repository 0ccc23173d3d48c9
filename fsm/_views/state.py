"""A run as its users see it: plain records that no longer change."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from attrs import field, frozen

from .._machine import effects, queries
from .._machine.activity import RunSummary, summary_of
from .._machine.state import Event, Reference, Run, Unit
from .._machine.vocabulary import Activity, Outcome, State, Status
from .._values import copy
from .data import not_in_json
from .escalation import Escalation, escalation_of


@frozen
class StageState:
    """A stage or task. `score` is the lowest review score, else the self-rating.

    `tasks` also has the items of an `each`, by index, and `stages` those of a child workflow.
    An item has its `item`. A finished task or item has its `output`, also while others are stopped.
    """

    state: State
    outcome: Outcome | None
    attempts: int
    score: int | None
    forks: dict[str, Any]
    tasks: "dict[str, StageState]"
    cost: float = 0.0
    tokens: int = 0
    stages: "dict[str, StageState]" = field(factory=dict)
    item: Any = field(default=None, metadata={"json": "unless None"})
    output: Any = field(default=None, metadata={"json": "unless None"})


@frozen
class RunState:
    """A run. `stages` leaves out alternative paths that were never taken.

    `activity` says what a `running` run is doing: `working`, `waiting`, `ready`, `orphaned` or
    `hosted`. It waits until `wakes_at`, a Unix time, if there is a limit. `waits_for` says in words
    which message or timer its work waits for.
    """

    run_id: str
    status: Status
    outputs: dict[str, Any]
    escalation: Escalation | None
    stages: dict[str, StageState]
    cost: float = 0.0
    tokens: int = 0
    activity: Activity | None = None
    wakes_at: float | None = None
    waits_for: str | None = None
    _log: tuple[Sequence[Event], int] = not_in_json(((), 0))  # its events, and how many there were


def state_of(run: Run, activity: Activity | None = None) -> RunState:
    """`activity` is for a caller that knows more than the log: whether anyone holds the run."""
    summary = summary_of(run)
    outputs = {name: copy(run.value(output)) for name, output in _outputs(run)}
    stages = {stage.stage: _stage_state(run, stage) for stage in queries.stages_in_play(run)}
    return RunState(
        run.run_id,
        run.status,
        outputs,
        escalation_of(run),
        stages,
        run.cost,
        run.tokens,
        activity or summary.activity,
        summary.wakes_at if summary.activity is Activity.WAITING else None,
        waits_for(summary),
        log=(run.events, run.version),
    )


def waits_for(summary: RunSummary) -> str | None:
    return summary.reason if summary.activity and summary.reason else None


def events_of(state: RunState) -> Sequence[Event]:
    events, count = state._log
    return events[:count]


def _outputs(run: Run) -> Iterator[tuple[str, Reference]]:
    """An abort undoes effects, and so voids the output that made them and all that follow."""
    for name, (_, output) in run.outputs.items():
        if _is_aborted(run) and effects.is_void(run.stages[name], output):
            return
        yield name, output


# By stage: the list and the plan that they were made for, the run's version then, and the states.
_cache: WeakKeyDictionary[Unit, tuple[object, int, dict[str, StageState]]] = WeakKeyDictionary()


def _task_states(run: Run, stage: Unit) -> dict[str, StageState]:
    """Only those that have changed are made anew, since each answer to an item gives a state."""
    layout = stage.items, stage.plan, _is_aborted(run) and run.version
    cached_layout, version, cached = _cache.get(stage, (None, 0, {}))
    if cached_layout != layout:
        version, cached = -1, {}
    tasks = stage.tasks.items()
    states = cached | {name: _stage_state(run, t) for name, t in tasks if t.changed > version}
    _cache[stage] = layout, run.version, states
    return dict(states)


def _stage_state(run: Run, unit: Unit) -> StageState:
    inner = queries.stages_in_play(unit.child) if unit.child else ()
    return StageState(
        state=unit.state,
        outcome=unit.outcome,
        attempts=unit.attempt,
        score=queries.pacs_score(unit),
        forks={name: copy(run.value(result)) for name, result in unit.forks.items()},
        tasks=_task_states(run, unit) if unit.tasks else {},
        cost=unit.cost,
        tokens=unit.tokens,
        stages={stage.stage: _stage_state(run, stage) for stage in inner},
        item=copy(queries.item_of(unit)) if unit.is_item and unit.team.items else None,
        output=copy(run.value(unit.output)) if _has_result(run, unit) else None,
    )


def _has_result(run: Run, unit: Unit) -> bool:
    """A finished stage's output is among the run's `outputs`."""
    is_done = unit.task is not None and unit.state is State.DONE
    return is_done and not (_is_aborted(run) and effects.is_void(unit, unit.output))


def _is_aborted(run: Run) -> bool:
    return run.current is not None and run.current.aborting
