"""One pass over a log, from which every report is made. An event costs the same at any length."""

from collections.abc import Callable, Iterable, Iterator

from ..._log import codec
from ..._log.chain import Chain
from ..._log.repository import Repository
from ..._machine import queries
from ..._machine.inputs import Answered, Changed, Failed, Queued, RolledBack
from ..._machine.meaning import Meaning
from ..._machine.state import Cause, Due, Event, Run, Step, Unit
from ..._machine.table import GATES, STOPPED, meaning_of
from ..._machine.vocabulary import Choice, Role, Signal, State
from ..batches import LARGE_BATCH, batch_of
from ..transitions import replayed
from .decisions import DecisionLog
from .records import PASSING, AttemptRecord, FailureRecord, Move, Result, UnitRecord, WorkRecord
from .waits import BY_A_SERVICE, Waits, follow_wait

_PLACES = {
    State.PENDING: "`when` or `each`",
    State.VERIFYING: "L1 verification",
    State.PACS: "L1.5 self-rating",
    State.CALIBRATING: "L2 calibration",
    State.DONE: "the team lead's gates",
}


class History:
    """A run and its past. `name` says whose log it is, in messages."""

    def __init__(self, name: str) -> None:
        self.moves: list[Move] = []
        self.decisions = DecisionLog()
        self.changed: set[Unit] = set()  # for whoever caches what it makes of a unit to empty
        self.rested_in_trouble = False  # for anything but an approval
        self.overruled = False  # a person has rolled it back or aborted it
        self._aborting = False
        self._run: Run | None = None
        self._waits = Waits()
        self._held_up: Move | None = None  # in the event under way
        self._records: dict[Unit, UnitRecord] = {}
        self._chain = Chain(name, self._observe)

    @property
    def run(self) -> Run:
        return self._run or self._chain.run

    def replay(self, events: Iterable[Event]) -> "History":
        for self._run, event in replayed(events, self._observe):  # noqa: B020
            self._close(event)
        return self

    @property
    def version(self) -> int:
        return self._chain.version

    def read(self, lines: Iterable[str]) -> None:
        """Follows these further lines of the log."""
        for event in self._chain.follow(lines):
            self._close(event)

    def of(self, unit: Unit) -> UnitRecord:
        if unit not in self._records:
            self._records[unit] = UnitRecord(unit)
        return self._records[unit]

    def stages(self) -> list[Unit]:
        return queries.stages_in_play(self.run)

    def team(self, stage: Unit) -> list[UnitRecord]:
        """The stage's own record, then those of its tasks."""
        return [self.of(unit) for unit in (stage, *stage.tasks.values())]

    def records(self) -> list[UnitRecord]:
        """Of every stage, task and item, those of child workflows too."""
        return [self.of(unit) for unit in _walk(self.stages(), parts)]

    def shown(self) -> list[Unit]:
        """The same units, less the routine items of large batches."""
        return list(_walk(self.stages(), parts_shown))

    def _observe(self, run: Run, unit: Unit, source: State, step: Step) -> None:
        record = self.of(unit)
        now, means = (run.version, run.updated), meaning_of(step.rule)
        move = Move(*now, unit, source, step.to, step.rule, means, unit.attempt, step.failure)
        self.moves.append(move)
        self.changed.update(u for inner in queries.lineage(unit) for u in (inner, inner.team))
        if "items" in step.changes:  # each item shows its part of the list
            self.changed.update(unit.roster)
        handed_out = bool(
            means & (Meaning.WORK_STARTED | Meaning.TEAM_STARTED | Meaning.CHILD_STARTED)
        )
        handed_out &= unit.due is not Due.RESUME  # a team or a child that only goes on
        if handed_out:
            _hand_out(run, record)
        if record.attempts and Meaning.CALL in means and Meaning.CALL_BEGUN not in means:
            record.attempts[-1].calls.append(unit.calls.latest)
        if record.attempts and not means & (Meaning.CALL | Meaning.TIDYING):
            _follow_output(record.attempts[-1], move, step)
            _follow_result(record.attempts[-1], move)
        if step.failure and Meaning.TIDYING not in means:
            place = _place(record, source)
            broke = Meaning.GATE_BROKE in means
            work = record.work or _work(run, unit)  # `when` and `each` come before any work
            record.failures.append(
                FailureRecord(move.event, move.at, step.failure, work, place, broke, step.rule)
            )
        follow_wait(record, move)
        if means & BY_A_SERVICE:
            self._held_up = move
        record.action = unit.action or record.action
        record.finished = (record.finished or move.at) if step.to is State.DONE else None
        record.exhaustions += _spends_attempts(move)
        self.decisions.follow_step(record, move, step, handed_out=handed_out)

    def _close(self, event: Event) -> None:
        run = self.run
        if isinstance(event.input, Changed):
            self.changed.update(record.unit for record in self.records())
        move, self._held_up = self._held_up, None
        if move and isinstance(event.input, Failed | Queued) and event.input.holdup:
            wait = self._waits.join(self.of(move.unit), move, event.input.holdup)
            self.decisions.add_wait(move, wait)
        self._follow_people(event)
        self.decisions.follow_event(run, event, self.of)

    def _follow_people(self, event: Event) -> None:
        run = self.run
        choice = event.input.choice if isinstance(event.input, Answered) else None
        if choice not in (None, Choice.APPROVE):
            for step in event.steps:
                self.of(run.unit_of(step)).answered = True
        aborts = choice is Choice.ABORT
        self._aborting |= aborts
        self.overruled |= aborts or isinstance(event.input, RolledBack)
        if run.current and run.current.stop and not (self.rested_in_trouble or self._aborting):
            stop = queries.speaker(run.current).stop or run.current.stop
            self.rested_in_trouble = stop.cause is not Cause.APPROVAL


def history_of(store: Repository, run_id: str) -> History:
    name = f"run {run_id!r}"
    history = History(name)
    history.read(store.read(run_id))
    if not history.version:
        raise codec.damage(name, 1, "it is missing")
    return history


def parts(unit: Unit) -> list[Unit]:
    """Its child's stages, or its tasks or items."""
    return queries.stages_in_play(unit.child) if unit.child else list(unit.tasks.values())


def parts_shown(unit: Unit) -> list[Unit]:
    batch = batch_of(unit) if len(unit.tasks) > LARGE_BATCH else None
    return [unit.tasks[index] for index in batch.troubled] if batch else parts(unit)


def _walk(units: list[Unit], below: Callable[[Unit], list[Unit]]) -> Iterator[Unit]:
    for unit in units:
        yield unit
        if unit.tasks or unit.child:
            yield from _walk(below(unit), below)


def _work(run: Run, unit: Unit) -> WorkRecord:
    return WorkRecord(
        event=run.version,
        at=run.updated,
        attempt=unit.attempt,
        revision=unit.revision,
        approach=unit.approach,
        tactic=unit.tactic,
        feedback=unit.feedback,
        assignee=unit.assignee,
        timeout=queries.timeout_of(unit) if unit.action else None,
        criteria=unit.plan.checks,
        budget=f"{unit.spent}/{queries.max_attempts(unit, unit.run.plan.policy)}",
    )


def _hand_out(run: Run, record: UnitRecord) -> None:
    unit = record.unit
    record.work = work = _work(run, unit)
    if record.failures and record.failures[-1].next_work is None:
        record.failures[-1].next_work = work
    if unit.revision:
        record.attempts[-1].revisions = unit.revision
    else:
        cause = record.attempts[-1].ending if record.attempts else None
        impact = next((f.impact for f in unit.plan.fallbacks if f.name == unit.fallback), None)
        record.attempts.append(AttemptRecord(work, unit.round, cause, impact))


def _follow_output(attempt: AttemptRecord, move: Move, step: Step) -> None:
    """The unit forgets its output and scores when it moves on. The attempt keeps them."""
    unit = move.unit
    if Meaning.OUTPUT in move.means:
        attempt.output, attempt.verified = unit.output, None
    elif not (step.changes.get("rating") or step.changes.get("verdicts")):
        return
    attempt.rating, attempt.verdicts = unit.rating, unit.verdicts
    attempt.score = queries.pacs_score(unit)


def _follow_result(attempt: AttemptRecord, move: Move) -> None:
    unit = move.unit
    if Meaning.HELD_UP in move.means:
        attempt.result = Result.WAITING
    elif attempt.result is Result.WAITING and unit.held and not unit.stop and not move.failure:
        attempt.result = Result.RUNNING if unit.action else Result.WAITING
    elif move.failure and not move.means & (Meaning.GATE_BROKE | Meaning.OUT_OF_PATIENCE):
        attempt.end(Result.FAIL, move, move.failure)
        attempt.verified = None if move.source is State.RUNNING else False
    elif move.target in (State.RUNNING, *GATES):
        attempt.go_on()
    elif attempt.result in (Result.RUNNING, Result.WAITING):
        if move.unit.outcome in PASSING:
            attempt.end(Result.PASS, move)
            attempt.verified = True
        else:
            attempt.end(Result.STOPPED, move, move.unit.stop)
            if Meaning.GATES_PASSED in move.means:
                attempt.verified = True


def _place(record: UnitRecord, source: State) -> str:
    action = record.action
    if source is State.CALIBRATING and action and action.role is Role.FORK:
        return f"the fork {action.gate}"
    return _PLACES.get(source, "execution")


def _spends_attempts(move: Move) -> bool:
    """Once a round: not again for a team or parent that passes it on, nor for each fallback."""
    unit, stop = move.unit, move.unit.stop
    own = move.source not in STOPPED and not unit.tasks and not unit.first_stop
    return bool(own and stop and not stop.of_child and stop.signal is Signal.ATTEMPTS_EXHAUSTED)
