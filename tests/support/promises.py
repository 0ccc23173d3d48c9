"""A witness that checks the machine's promises from what it sees go in and come out.

It keeps its own books, and trusts none of the machine's counters or flags.
"""

from typing import NamedTuple

from fsm import Kind, Outcome, Role, Signal, State, Status
from fsm._machine import inputs
from fsm._machine.queries import family, has_tree, lineage
from support.outside import Outside, name, require

PROTECTED_KINDS = {
    "permission",
    "approval_blocked",
    "tool_not_found",
    "loop_detected",
    "model_confusion",
}
PROTECTED_SIGNALS = {Signal.REVIEW_REQUIRED, Signal.STEP_MISMATCH, Signal.OUTCOME_UNKNOWN}
TRANSIENT_KINDS = Kind.TRANSIENT, Kind.TRANSIENT_IPC
UNPAID = Role.WAIT, Role.UNDO, Role.LOOKUP
STOPPED = State.BLOCKED, State.ESCALATED


class Book(NamedTuple):
    """What the witness knows of one stage or task."""

    passed: frozenset = frozenset()  # the gates that have passed the latest output
    attempts: int = 0  # of its own work, in this round
    blips: int = 0  # of those, how many an outage could give back
    must_count: bool = False  # its work failed, so running it again is a new attempt
    executed: bool = False  # since a person last spoke
    held: bool = False  # at a protected stop
    rolled_back: bool = False
    edited: bool = False  # the latest output is a person's edit
    stepped: bool = False  # in the execution under way
    woken: bool = False  # a call has got its result, which the next execution will see
    unchecked: bool = False  # its merge has named checks that have not passed on it
    stale: bool = False  # a task that it needs has another output than when its work began


def units(run):
    return family(run.stages.values())


def gates(plan):
    declared = {gate.name for gate in plan.forks + plan.reviews}
    return declared | ({"checks"} if plan.checks else set()) | ({"rater"} if plan.rater else set())


def _approves(verdict):
    return verdict.passed and (verdict.score is None or verdict.score >= 50)


def _rejects(received):
    match received:
        case inputs.Failed():
            return True
        case inputs.Produced(invalid=invalid):
            return invalid is not None
        case inputs.Checked(verdicts=verdicts):
            return not all(verdict.passed for verdict in verdicts)
        case inputs.Rated(rating=rating):
            return rating.score < 50
    return False


class Witness:
    def __init__(self, books=None, world=Outside(), unread=()):  # noqa: B008 - it never changes
        self.books, self.world = dict(books or {}), world
        self.unread = unread  # the events of the messages that no call has got

    def book(self, unit):
        return self.books.get(name(unit), Book())

    def note(self, unit, **facts):
        self.books[name(unit)] = self.book(unit)._replace(**facts)

    def joined(self, run):
        """Catches up with a run whose first work has been handed out unseen."""
        for unit in run.open.values():
            self.note(unit, attempts=1, executed=not unit.plan.idempotent)

    def watch(self, run, received, decide):
        """Has `decide` move `run` on by `received`, and checks what it does."""
        self._received, self._version = received, run.version
        self._by_person = isinstance(received, inputs.Answered | inputs.RolledBack)
        self._reporter = reporter = run.open.get(getattr(received, "action", None))
        self._ticket = reporter and reporter.action
        self._rolling_back, self._mending, self._begun = False, False, set()
        if actor := run.actors.get(getattr(received, "action", None)):
            self.world = (
                self.world.hearing(run, actor, received)
                if reporter or isinstance(received, inputs.EffectEnded)
                else self.world
            )
        if reporter:
            self._before(reporter, received)
        run.observer = self._step
        try:
            event = decide(run, received, 0)
        finally:
            run.observer = None
        self._after(run, event)
        return event

    def _before(self, unit, received):
        passed, is_work = self.book(unit).passed, unit.action.role is Role.WORK
        match received:
            case inputs.Produced(value=merge) if unit.action.role is Role.MERGE:
                self.note(unit, unchecked=bool(merge.get("checks")))
                self._mending = "conflict" in merge
            case inputs.Checked(verdicts=verdicts) if unit.state is State.CALIBRATING:
                self.note(unit, unchecked=False)
                self._mending = not all(verdict.passed for verdict in verdicts)
            case inputs.Produced() if is_work:
                self.note(unit, passed=frozenset())
            case inputs.Produced() if unit.action.role is Role.FORK:
                self.note(unit, passed=passed | {unit.action.gate})
            case inputs.Checked(verdicts=verdicts) if all(v.passed for v in verdicts):
                self.note(unit, passed=passed | {"checks"})
            case inputs.Rated(rating=rating) if rating.score >= 50:
                self.note(unit, passed=passed | {"rater"})
            case inputs.Reviewed(verdict=verdict) if _approves(verdict):
                self.note(unit, passed=passed | {verdict.gate})
            case inputs.Failed(holdup=holdup) | inputs.Queued(holdup=holdup) if holdup and is_work:
                book = self.book(unit)
                given = min(holdup.forgiven, book.blips)
                executed = book.executed and isinstance(received, inputs.Failed)
                left = {"attempts": book.attempts - given, "blips": book.blips - given}
                self.note(unit, executed=executed, **({} if unit.fallback else left))
            case inputs.Failed(at_limit=False) if is_work:
                if (
                    unit.plan.uses
                    and received.failure.kind in TRANSIENT_KINDS
                    and not unit.fallback
                ):
                    self.note(unit, blips=self.book(unit).blips + 1)
                free = self.book(unit).stepped and received.failure.kind in TRANSIENT_KINDS
                self.note(unit, must_count=not free, stepped=False)
            case inputs.Stepped() | inputs.EffectEnded(happened=True) if is_work:
                self.note(unit, stepped=True)
            case inputs.Asked() | inputs.Suspended() | inputs.Interrupted(cut_short=False) if (
                is_work
            ):
                self.note(unit, executed=False)

    def _step(self, run, unit, source, step):
        redone = step.rule == "child_started" and any(u.calls.undone for u in family([unit]))
        if unit.child and (redone or step.changes.keys() & {"attempt", "revision"}):
            self._begun.add(unit)
        self.world = self.world.after(run, unit, step, self._by_person)
        if (action := step.changes.get("action")) and action.role not in UNPAID:
            limit = run.plan.policy.max_cost
            require(not limit or run.cost < limit, "11: no action is handed out past a limit")
        if step.rule in ("late_news", "doubt_left"):
            return
        self._order(run, unit, source, step)
        self._messages(unit, step)
        self._gates(run, unit, step)
        self._merges(unit, step)
        self._protection(run, unit, source)
        self._budget(run, unit, step)

    def _messages(self, unit, step):
        if "edition" in step.changes:
            self.note(unit, woken=False)
        if woken := step.changes.get("woken"):
            self.note(unit, woken=True)
            oldest, self.unread = next(iter(self.unread), None), self.unread[1:]
            require(woken.message == oldest, "13: a call gets the oldest unread message")

    def _merges(self, unit, step):
        if "merge" in step.changes and not (unit.merge and unit.merge.commit):
            self.note(unit, unchecked=False)
        if (action := step.changes.get("action")) and action.role is Role.MERGE:
            others = (task for task in unit.team.tasks.values() if task is not unit)
            is_alone = not any(task.action and task.state is State.CALIBRATING for task in others)
            require(is_alone, "14: one merges at a time")
            require(not self.book(unit).unchecked, "14: a merge is checked before it is brought in")
        has_work = unit.outcome in (Outcome.PASSED, Outcome.DEGRADED, Outcome.ACCEPTED)
        if has_work and has_tree(unit) and "outcome" in step.changes:
            is_in = unit is self._reporter and self._ticket.role is Role.MERGE
            require(is_in and self._received.value == {}, "14: it is done only once it is in")

    def _gates(self, run, unit, step):
        if "output" in step.changes:
            own_work = unit is self._reporter and self._ticket.role is Role.WORK
            is_new = unit.output in (run.version, None) or unit.state in STOPPED
            require(not own_work or is_new, "1: the kept output is the new one")
            self.note(unit, passed=frozenset(), edited=getattr(self._received, "edited", False))
            for other in unit.team.tasks.values():
                if unit.task in other.needs and other.started:
                    self.note(other, stale=True)
        if step.changes.keys() & {"attempt", "revision"}:
            self.note(unit, stale=False)
        if unit.state is State.DONE and unit.outcome in (Outcome.PASSED, Outcome.DEGRADED):
            require(
                gates(unit.plan) <= self.book(unit).passed, "1: every gate passed the kept output"
            )
            finished = all(task.state is State.DONE for task in unit.tasks.values())
            parts = {name: task.output for name, task in unit.tasks.items()}
            current = not parts or unit.output == (
                list(parts.values()) if unit.plan.each else parts
            )
            if unit.child and not unit.fallback:
                kept = {name: stage.output for name, stage in unit.child.trail.items()}
                require(
                    unit.output == kept and not unit.child.current,
                    "1: a child's output is that of its finished stages",
                )
            require(finished and current, "1: a team's output is that of its finished tasks")
            passed = (task for task in unit.tasks.values() if task.outcome is Outcome.PASSED)
            fresh = not any(self.book(task).stale for task in passed)
            require(fresh, "1: a passed task was built on the outputs that are kept")

    def _order(self, run, unit, source, step):
        stage, run = unit.team, unit.run
        if step.changes.get("rolled_back"):
            allowed = unit.plan.rollback and not self.book(unit).rolled_back
            require(allowed, "2: a stage rolls back once, and only if it declares so")
            self.note(unit, rolled_back=True)
            self._rolling_back = True
        by_lead = unit.task and self._reporter is stage and self._ticket.role is not Role.WORK
        if source is State.DONE:
            allowed = self._by_person or self._rolling_back or by_lead or self._restarted(unit)
            allowed = allowed or self._mending
            require(allowed, "2: finished work is reopened only by a rollback, a lead or an answer")
        if unit.state is State.RUNNING:
            require(unit.wanted or not unit.plan.when, "2: a stage runs only if it is wanted")
            around = (outer for outer in lineage(unit) if outer is not unit)
            require(
                all(o.state is State.RUNNING for o in around), "2: a child runs within its parent"
            )
            earlier = [*run.plan.stages]
            top = stage
            while top.replaces:
                top = top.replaces
                require(top.outcome is Outcome.REPLACED, "2: a path runs only in a stage's place")
                approved = top.may_start or top.plan.approval != "before"
                require(approved, "5: a path waits for its stage's approval")
            earlier = earlier[: earlier.index(top.plan)]
            done = all(run.stages[plan.name].state is State.DONE for plan in earlier)
            require(done, "2: stages finish in order")
            needs = (stage.tasks[need].state is State.DONE for need in unit.needs)
            require(all(needs), "2: a task runs after those that it needs")

    def _restarted(self, unit):
        """A child starts again with its unit's attempt or revision, or once it has been undone."""
        return unit.run.parent in self._begun

    def _budget(self, run, unit, step):
        if "round" in step.changes:
            require(
                self._by_person or self._rolling_back or self._mending or self._restarted(unit),
                "3: no round starts unasked",
            )
            self.note(
                unit, attempts=int(unit.state is not State.PENDING), must_count=False, blips=0
            )
        if step.rule == "effect_unknown":
            self.note(unit, must_count=False)  # a person has it go on
        if self._by_person:
            self.note(unit, executed=False, edited=getattr(self._received, "edited", False))
        if self.book(unit).must_count and (unit.outcome or unit.merge):
            self.note(unit, must_count=False)  # a changed need has it revised, at no cost
        if getattr(self._received, "holdup", None):
            require("attempt" not in step.changes or unit.fallback, "3: waiting spends no attempt")
        ticket = step.changes.get("action")
        if not ticket or ticket.role is not Role.WORK:
            return
        book, counted = self.book(unit), "attempt" in step.changes
        require(counted or not book.must_count, "3: work that failed is counted when it runs again")
        require(not book.edited, "5: a person's edit is not written over unasked")
        require(unit.plan.idempotent or not book.executed, "5: unrepeatable work runs once")
        attempts = book.attempts + (counted and not unit.fallback)
        limit = unit.plan.max_attempts or unit.run.plan.policy.max_attempts
        require(attempts <= limit or attempts == book.attempts, "3: max_attempts is never exceeded")
        self.note(
            unit,
            attempts=attempts,
            must_count=False,
            executed=not unit.plan.idempotent,
            stepped=book.woken,
            woken=False,
        )

    def _protection(self, run, unit, source):
        if self._by_person or self._rolling_back or isinstance(self._received, inputs.Changed):
            for freed in family([unit]) if unit.due in ("skip", "acceptance") else [unit]:
                self.note(freed, held=False)
            return
        require(not self.book(unit).held, "5: nothing routes around a protected stop")
        held_task = any(self.book(task).held for task in unit.tasks.values())
        require(not held_task or unit.state is not State.DONE, "5: nor round a task's")
        if unit.state in STOPPED:
            gate_broke = isinstance(self._received, inputs.Failed) and source is not State.RUNNING
            protected = unit.stop.kind in PROTECTED_KINDS or unit.stop.signal in PROTECTED_SIGNALS
            protected = protected or unit.stop.cause in ("limit", "undo", "mismatch")
            self.note(unit, held=bool(protected or gate_broke or not unit.plan.idempotent))

    def _after(self, run, event):
        received, reporter = self._received, self._reporter
        if _rejects(received):
            failure = next((step.failure for step in event.steps if step.failure), None)
            require(
                failure and isinstance(failure.kind, Kind), "4: a failure is classified and logged"
            )
            if failure.kind in PROTECTED_KINDS:
                require(reporter.state is State.ESCALATED, "5: a protected kind stops the work")
        if isinstance(received, inputs.Sent):
            self.unread += (event.seq,)
        ends = [unit.action.until for unit in run.open.values() if unit.waits]
        is_heard = run.paused or ends.count(0) >= min(len(self.unread), len(ends))
        require(is_heard, "13: no call goes on waiting for a message that has come")
        if not isinstance(received, inputs.Resumed | inputs.Changed | inputs.Sent):
            require(event.steps, "7: an input that is taken matches a row")
        self.world.check_end(run)
        if run.status is Status.RUNNING:
            require(run.open or run.paused, "6: a running run has something to wait for")
        else:
            require(not run.open, "6: a resting run has nothing open")
        for unit in units(run):
            require((unit.state in STOPPED) == (unit.stop is not None), "a stop has an escalation")
            require((unit.state is State.DONE) == (unit.outcome is not None), "DONE has an outcome")
