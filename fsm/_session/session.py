"""One run's life: opening it, recovering lost work, claiming actions, and taking reports.

A session has no I/O and no clock. Its methods say which inputs are due, and `decide` turns inputs
into lines of the log. Every driver is a shell that stores those lines, and runs the executions.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import _arguments as check
from .._classify import ErrorRule
from .._define.attempt import Attempt, running
from .._define.meter import Paying
from .._define.parking import MAX_PARKED
from .._define.returns import Shape, shape_in_plan
from .._define.workflow import Stage, Task, Workflow
from .._errors import RefusedError, RunBusyError
from .._log.chain import Chain
from .._machine import queries
from .._machine.admit import addressed, admit, check_change, holder, is_late
from .._machine.failure import Failure
from .._machine.inputs import (
    Answered,
    Changed,
    Failed,
    Input,
    Interrupted,
    Mismatched,
    Report,
    Resumed,
    RolledBack,
    Sent,
    Started,
    Waited,
)
from .._machine.plan import UnitPlan, without_paths
from .._machine.services import service_of
from .._machine.state import Cause, Owner, Run, Unit
from .._machine.vocabulary import Role, Status
from .._machine.waiting import is_over
from .._services.access import Judge, Services, judge_alone
from .._views.transitions import Collector, Transition
from . import answers, interpret
from .actions import Action, action_of, open_actions, resumption
from .execution import Execution, Save, definition_of, handlers_of, workflows_of

_GATES = Role.CHECK, Role.RATE, Role.FORK, Role.REVIEW, Role.WHEN, Role.EACH


class Session:
    """`workflow` is needed only to open the run or to do its work.

    `owner` is recorded with the actions that this session's decisions hand out. `save` makes the
    notes of a handler durable while it works. With `services`, executions get permits there.
    """

    def __init__(
        self,
        run_id: str,
        workflow: Workflow | None = None,
        *,
        context: Any = None,
        owner: Owner = Owner.DRIVER,
        save: Save | None = None,
        services: Services | None = None,
    ) -> None:
        self.run_id, self.context, self.owner, self.save = run_id, context, owner, save
        self._workflow, self.services = workflow, services
        self.log = Chain(f"run {run_id!r}")
        self.claimed: set[str] = set()  # the open actions that this session is carrying out
        self._paying = Paying()
        self._parked: dict[Unit, Attempt] = {}

    @property
    def exists(self) -> bool:
        return self.log.version > 0

    @property
    def run(self) -> Run:
        return self.log.run

    @property
    def workflow(self) -> Workflow:
        assert self._workflow
        return self._workflow

    def decide(
        self, inputs: Iterable[Input], now: float, transitions: list[Transition] | None = None
    ) -> list[str]:
        """The lines that record these inputs. The transitions are added to `transitions`.

        `inputs` is read one at a time, so a generator sees what its earlier ones led to.
        """
        if transitions is None:
            return [self.log.write(received, now, self.owner)[1] for received in inputs]
        lines, collector = [], Collector()
        self.log.observe(collector)
        try:
            for received in inputs:
                lines.append(self.log.write(received, now, self.owner)[1])
                transitions += collector.drain(self.run)
        finally:
            self.log.observe(None)
        return lines

    def check(self, received: Input) -> None:
        """Raises `RefusedError` if the input does not fit. Changes nothing."""
        admit(self.run, received)

    # --- Opening and recovering

    def opening(self, inputs: Any = None, *, paused: bool = False) -> list[Input]:
        """What starts the run, or records that its workflow has changed. Raises `RefusedError`."""
        plan, given = self.workflow._plan, interpret.run_inputs(inputs)
        if not self.exists:
            return [Started(self.run_id, plan, given or {}, paused)]
        run = self.run
        differing = [] if given is None else _differing(given, run.inputs)
        if differing and _differing(given or {}, run.first_inputs):
            raise RefusedError(
                f"run {run.run_id!r} has other inputs ({', '.join(map(repr, differing))}): leave "
                "them out, change them with an answer, or use a new run id"
            )
        stage = run.current
        is_waiting_for_it = stage and stage.stop and stage.stop.cause is Cause.MISMATCH
        is_ending = stage and (stage.aborted or stage.aborting)  # which needs no handler of ours
        if is_ending or (plan == run.plan and not is_waiting_for_it):
            return []
        check_change(run, plan)
        if run.status is Status.DONE and len(plan.stages) == len(run.plan.stages):
            return []
        return [Changed(plan)]

    def mismatching(self, now: float) -> Iterator[Input]:
        """Has a run that this workflow no longer fits escalate, so that it is not left `ready`."""
        run, plan = self.run, self.workflow._plan
        if run.status is not Status.RUNNING or plan.name != run.plan.name or run.hosted:
            return
        try:
            check_change(run, plan)
        except RefusedError as refusal:
            yield from self.hearing(self.taking_over(now))
            yield from self.interrupting(self.at_work())
            if self.run.status is Status.RUNNING:
                yield Mismatched(str(refusal))

    def matches_elsewhere(self) -> bool:
        """Whether the run has this workflow, if perhaps from another folder."""
        ours, theirs = self.workflow._plan, self.run.plan
        outline = [(p.name, p.policy, p.workspace, len(p.stages)) for p in (ours, theirs)]
        return outline[0] == outline[1] and all(map(_same, ours.stages, theirs.stages))

    def taking_over(self, now: float) -> list[Report]:
        """The one rule for lost work, for a driver that has just got hold of the run.

        Another driver's action died with it. A host holds nothing and may be alive, so its action
        is left to it until its timeout: this raises `RunBusyError`. With no timeout there is no
        way to tell, and the action counts as lost.
        """
        reports = []
        for id in self.handlers_at_work():
            unit = self.run.open[id]
            until = queries.deadline(unit) if unit.owner is Owner.HOST else None
            if until and now <= until:
                raise RunBusyError(
                    f"run {self.run_id!r} is busy: a host that steps it has {unit.plan.name!r}, "
                    f"whose timeout ends in {until - now:.0f} s"
                )
            reports.append(self.timing_out(id) if until else self.losing(id))
        return reports

    def is_drivers(self, action: str) -> bool:
        """Format 1 did not say who has an action."""
        return holder(self.run, action).owner is Owner.DRIVER and self.log.marked.format > 1

    def resuming(self) -> Iterator[Input]:
        if resumption(self.run):
            yield Resumed()

    def waking(self, now: float) -> list[Report]:
        """Ends the waits that were over as they began, which saves each a commit of its own."""
        run = self.log.run
        if len(run.open) == run.at_work:
            return []
        unclaimed = (unit.action for id, unit in run.open.items() if id not in self.claimed)
        waits = (a for a in unclaimed if a and a.role is Role.WAIT and not a.gate)
        return [Waited(wait.id) for wait in waits if is_over(wait.until, now)]

    def expiring(self, now: float) -> Iterator[Report]:
        """Times out the overdue actions that others have."""
        for id in self.at_work():
            if id in self.run.open and id not in self.claimed and self._is_overdue(id, now):
                yield self.timing_out(id)

    def timing_out(self, action: str) -> Report:
        return interpret.overdue(action, queries.timeout_of(holder(self.run, action)))

    def losing(self, action: str, failure: Failure = interpret.CRASH) -> Report:
        """Whoever had the action is gone, and the work may or may not have taken effect."""
        return Failed(action, failure, cut_short=True)

    def interrupting(self, actions: Iterable[str], unwritten: int = 0) -> Iterator[Report]:
        """Hands actions back at no cost. `unwritten` is the size of what the store refused."""
        for id in list(actions):
            if id in self.run.open:
                yield Interrupted(id, id in self.claimed, unwritten)
                unwritten = 0

    # --- Working

    def at_work(self) -> list[str]:
        """The open actions that are not waits."""
        return queries.at_work(self.run) if self.exists else []

    def handlers_at_work(self) -> list[str]:
        return list(filter(self.has_handler, self.at_work()))

    def actions(self) -> list[Action]:
        return [self._equipped(a) for a in open_actions(self.run, self.context, self.save)]

    def has_handler(self, action: str) -> bool:
        """Work with no `run` is left to whoever reports it, such as an agent over MCP."""
        if (unit := self.run.open.get(action)) is None or not queries.is_own_work(unit):
            return unit is None or not queries.is_hosts_review(unit)
        defined = self._workflow and definition_of(self._workflow, unit)
        return (defined or unit.plan).run is not None

    def unclaimed(self) -> list[str]:
        """The open actions to carry out. A wait for a call needs nothing but `waking`."""
        free = (id for id, unit in self.run.open.items() if unit not in self.run.awaiting)
        return [id for id in free if id not in self.claimed and self.has_handler(id)]

    def claim(self) -> list[Execution]:
        self.claimed.update(due := self.unclaimed())
        return [self._carrying_out(self.run.open[id], self.save) for id in due]

    def execution(self, action: str, save: Save | None = None) -> Execution:
        """Raises `RefusedError` unless the action is open, and this workflow can carry it out."""
        unit = holder(self.run, action)
        if not self.has_handler(action):
            self._check_unchanged(unit)
            raise RefusedError(f"action {action!r} has no handler: do it yourself, and report it")
        return self._carrying_out(unit, save or self.save)

    def reporting(
        self,
        action: Action | str,
        result: Any,
        now: float,
        rules: Sequence[ErrorRule] = (),
        judge: Judge = judge_alone,
    ) -> list[Input]:
        """What a host's result of an action amounts to. An `Action` brings its notes along.

        `judge` says whether a failure is the service's. By default it knows only this run.
        """
        id = action.id if isinstance(action, Action) else action
        if id == resumption(self.run):
            return [Resumed()]
        unit = holder(self.run, id)
        done = action if isinstance(action, Action) else action_of(self.run, unit)
        if self._workflow:
            rules = self._rules(unit)
            if done.role in _GATES:  # finished work is never turned away
                self._check_unchanged(queries.judged(unit))
            if self._is_overdue(id, now):
                result = interpret.Overdue()
        *notes, report = self._execution(done, unit, (), rules).finish(result, now).reports
        return [*notes, judge(unit, done.attempt.key, report, now)]

    def hearing(self, reports: Iterable[Report]) -> Iterator[Report]:
        """Leaves out the results of actions that have been closed meanwhile, as by an abort."""
        return (r for r in reports if r.action in self.run.open or is_late(self.run, r))

    # --- Handlers that stay in place through a wait

    def keep_parked(self, execution: Execution) -> None:
        if _is_parked(execution.action.attempt):
            self._parked[execution.ledger.unit] = execution.action.attempt
            self.unpark(but_for=MAX_PARKED)

    @property
    def has_parked(self) -> bool:
        return any(map(_is_parked, list(self._parked.values())))

    def unpark(self, *, but_for: int = 0) -> None:
        while len(self._parked) > but_for:
            ledger = self._parked.pop(next(iter(self._parked)))._ledger
            assert ledger
            ledger.unpark()

    # --- Answering

    def sending(self, message: Sent) -> list[Input]:
        """Sending a message again does nothing, also once the run has ended."""
        return [] if message.id in self.run.message_ids else [message]

    def answering(self, answer: answers.Answer) -> list[Answered]:
        return answers.as_inputs(self.run, answer)

    def together(self, given: Sequence[Any]) -> Iterator[Input]:
        """Refuses them all before any is decided. One may settle a later one's question too."""
        for answer in given:
            self.check(answer)
        yield given[0]
        yield from (a for a in given[1:] if (unit := addressed(self.run, a)) and unit.stop)

    def rolling_back(
        self, stage: str, note: str, by: str | None = None, item: int | None = None
    ) -> Input:
        index = None if item is None else check.whole(item, "item", 0)
        signed = answers.note_text(note), answers.who(by)
        return RolledBack(check.name(stage, "the stage"), *signed, index)

    def _carrying_out(self, unit: Unit, save: Save | None) -> Execution:
        given = self._equipped(action_of(self.log.run, unit, self.context, save))
        execution = self._execution(given, unit, (), self._rules(unit))
        if queries.is_undo_or_lookup(unit):
            from .._define.settling import handler_for  # here, as few runs have effects

            execution.handlers = (handler_for(given.role, execution.ledger),)
        elif given.role is not Role.WAIT:
            execution.handlers = self._handlers(unit, given.role)
        if given.role is Role.WORK and unit.has_calls and unit.calls.woken:  # so it may wait again
            execution.may_park = self.owner is Owner.DRIVER and not self.run.plan.workspace
            execution.parked = self._parked.pop(unit, None)
        if self.services and given.role is not Role.WAIT:
            execution.service = service_of(unit)
            execution.permits = self.services.permits(unit, given.attempt.key, execution.rules)
        return execution

    def _handlers(self, unit: Unit, role: Role) -> Sequence[Any]:
        defined = self._check_unchanged(queries.judged(unit))
        return (self.workflow._merge,) if role is Role.MERGE else handlers_of(defined, unit)

    def _equipped(self, action: Action) -> Action:
        if ledger := action.attempt._ledger:
            ledger.store = self.services.store if self.services else None
            ledger.paying = self._paying
            outer = (driving := running.get()) and driving._ledger
            ledger.outer = outer if outer and outer.run.identity != self.run.identity else None
        return action

    def _execution(
        self, action: Action, unit: Unit, handlers: Sequence[Any], rules: Sequence[ErrorRule]
    ) -> Execution:
        tasks = {} if (own := queries.judged(unit)).is_item else own.team.tasks
        returns = self._returns(unit) if action.role is Role.WORK else None
        return Execution(action, handlers, rules, tasks, returns, unit.since)

    def _returns(self, unit: Unit) -> Shape | None:
        """The type, with its own validators, if we have it. The log has only its schema."""
        if unit.plan.returns is None:
            return None
        defined = self._workflow and definition_of(self._workflow, unit)
        is_current = defined and (defined._plan.item or defined._plan).returns == unit.plan.returns
        return defined._shape if defined and is_current else shape_in_plan(unit.plan.returns)

    def _is_overdue(self, action: str, now: float) -> bool:
        unit = self.run.open[action]
        is_wait = unit.action is not None and unit.action.role is Role.WAIT
        return not is_wait and now > (queries.deadline(unit) or now)

    def _rules(self, unit: Unit) -> list[ErrorRule]:
        if unit.run.parent is None:
            return [*self.workflow.rules]
        return [rule for workflow in workflows_of(self.workflow, unit) for rule in workflow.rules]

    def _check_unchanged(self, unit: Unit) -> Stage | Task:
        defined = definition_of(self.workflow, unit)
        if defined is None or not _same(defined._plan, (unit.team if unit.is_item else unit).plan):
            raise RefusedError(
                f"another host has changed {unit.plan.name!r} of run {self.run_id!r}: "
                "step it with the changed workflow"
            )
        return defined


def _is_parked(attempt: Attempt) -> bool:
    parking = attempt._ledger and attempt._ledger.parking
    return bool(parking and parking.is_alive)


def _same(ours: UnitPlan, theirs: UnitPlan) -> bool:
    return ours is theirs or ours == theirs or without_paths(ours) == without_paths(theirs)


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Compared as JSON, since Python takes `True` for 1."""

    def text(inputs: dict[str, Any], name: str) -> str | None:
        return json.dumps(inputs[name], sort_keys=True) if name in inputs else None

    return [name for name in ours | theirs if text(ours, name) != text(theirs, name)]
