"""Moves a session's run on, until the agent has work or the run rests or ends."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from attrs import frozen

import fsm
from fsm import Action, DefinitionError, Kind, RefusedError, Repository, Signal, Status, Workflow
from fsm.ports.drive import BackgroundStepper, Replica, now
from fsm.ports.handle import Recorder
from fsm.ports.read import Meaning, View, view, visible

from .._advice import answers, command_line, login, store_words, waits
from .._files import load_workflow
from .._parts import every_part
from .._stores import open_store, sqlite_connection
from . import calls, use
from .briefing import briefing
from .changes import digest_of_files
from .protected import own_files
from .protocol import PROMPT, START, STOP, Event, Reply
from .session import Session
from .settings import TIMEOUT

_CHARGED = "hooks.charged"  # a note of the session's cost and tokens that the log has
_LONGEST_WAIT = 60.0  # seconds; a longer one is left to the person's next prompt
_STORE_WAIT = 5.0  # seconds for another writer, while the person waits for us
_HALTED = "The run has stopped, and only a person can carry it on. Call no tool. Say so, and stop."


def load(file: Path) -> Workflow:
    """Raises `DefinitionError` for a workflow that a session cannot do."""
    workflow = load_workflow(file).check()
    run = fsm.core.start(workflow, run_id="trial", now=0).snapshot
    if not View.of(run.dump()).needs_host:
        raise DefinitionError(f"{file}: every stage has a run, so none is left for the session")
    for part in every_part(workflow.stages):
        for review in getattr(part, "reviews", ()):
            if review.run is None:
                raise DefinitionError(f"{file}: the review {review.name!r} needs a run")
    return workflow


def move_on(
    event: Event, session: Session, file: Path, location: str, trouble: calls.Trouble | None
) -> Reply:
    workflow, ours = load(file), own_files(file, location)
    sqlite_connection.TIMEOUT = _STORE_WAIT
    with open_store(location) as store:
        runs = _Runs(event, session, workflow, store, store_words(location), ours)
        by_event = {START: runs.remind, PROMPT: runs.take_prompt, STOP: runs.judge}
        return by_event.get(event.name, partial(runs.fail, trouble))()


@frozen
class _Runs:
    event: Event
    session: Session
    workflow: Workflow
    store: Repository
    store_words: list[str]
    own_files: list[str]

    def take_prompt(self) -> Reply:
        """The prompt carries on the open run, or else starts one."""
        session, earlier = self.session, ""
        session.workflow = self._digest_of_workflow()
        if self._is_open():
            self._resume()  # first, as the workflow may have changed
            run = view(self.store, session.run_id)
            if (asked := run.escalation) and _takes_a_prompt(asked):
                self._answer(run, asked)
                self._resume()
            reply = self._standing()
            if session.has_run:
                session.prompt = None
                return reply
            earlier = reply.to_person
        reply = self._start()
        return reply._replace(to_person=f"{earlier}\n{reply.to_person}".strip())

    def remind(self) -> Reply:
        """After a compaction or a restart, the agent may have forgotten its stage."""
        work = self._is_open() and self._given(self._replica())
        return Reply(briefing(self.workflow, work.attempt, whole=True) if work else "")

    def judge(self) -> Reply:
        """The agent has stopped, so its last message is the output of its work."""
        session = self.session
        if session.prompt is not None:  # its own hook failed
            return self.take_prompt()
        if not session.number:
            raise RefusedError("this session has no run, and your next prompt starts one")
        if not session.has_run:
            return Reply()
        if not (work := self._given(self._replica())):
            if self._is_open():
                self._resume()
            return self._standing()
        self._look_at_files()
        if session.main.denied and session.files:  # it could do nothing, and has given up
            return self.fail(calls.Trouble(Kind.PERMISSION, session.main.denied[-1][1]))
        self._charge(work)
        return self._report(work, self.event.text("last_assistant_message"))

    def fail(self, trouble: calls.Trouble | None) -> Reply:
        """With no trouble, the session's use has reached a limit of the run."""
        if not (work := self._given(self._replica())):
            return self._standing()
        self._charge(work)
        if trouble:
            return self._report(work, work.attempt.stop(*trouble))
        with suppress(fsm.StageError):
            if recorder := Recorder.of(work.attempt):
                recorder.check_limits()
        return self._report(work, work.attempt.stopped) if work.attempt.stopped else Reply()

    def _start(self) -> Reply:
        session, prompt = self.session, self.session.prompt
        session.number += 1
        while self._status():  # the session's file was lost
            if self._is_open():
                return self.take_prompt()
            session.number += 1
        session.files = digest_of_files(self.own_files) if self.event.name == PROMPT else ""
        use.restart(session)
        self._step(lambda stepper: stepper.start({"prompt": prompt}))
        session.prompt = None
        return self._standing()

    def _answer(self, run: View, asked: fsm.Escalation) -> None:
        """`retry` would run only a gate that broke, and the agent could not be asked to mend it."""
        note, by = self.session.prompt or "", login()
        stopping = (t for t in run.transitions if t.escalation and t.escalation.id == asked.id)
        stages = self.workflow.every_stage()
        is_ours = any(s.name == str(asked.address) and not (s.run or s.tasks) for s in stages)
        if is_ours and any(Meaning.GATE_BROKE in each.means for each in stopping):
            fsm.rollback(self.store, run.run_id, asked.stage, note=note, by=by)
        else:
            fsm.resolve(self.store, run.run_id, "retry", note=note, escalation=asked.id, by=by)

    def _resume(self) -> None:
        try:
            self._step(lambda stepper: stepper.resume())
        except RefusedError as refusal:  # as when the workflow no longer fits the run
            abort = command_line("resolve", [self.session.run_id, "abort"], self.store_words)
            raise RefusedError(f"{refusal}\nMend that, or else drop the run: {abort}") from None

    def _report(self, work: Action, result: Any) -> Reply:
        self.session.main.watchdog = {}  # the next attempt is watched afresh
        self._step(lambda stepper: stepper.report(work, result))
        return self._standing()

    def _step(self, request: Callable[[BackgroundStepper], Awaitable[None]]) -> None:
        """Makes the request, and then runs the gates and the stages that have a `run`."""
        if self.session.workflow != self._digest_of_workflow():
            raise RefusedError(
                f"{self.workflow.source} has changed since your last prompt. If the change is "
                "yours, give another"
            )
        self._look_at_files()
        self.session.save()  # we may be killed in a gate

        async def step() -> None:
            stepper = BackgroundStepper(self.workflow, self.store, self.session.run_id)
            deadline = now() + 0.95 * TIMEOUT
            try:
                await request(stepper)
                while not await stepper.finish(1.0):
                    summary = self._replica().summary()
                    if now() > deadline or (summary.wakes_at or 0) > now() + _LONGEST_WAIT:
                        break
            finally:
                await stepper.close()
            if stepper.trouble:
                raise RefusedError(stepper.trouble)

        asyncio.run(step())

    def _standing(self) -> Reply:
        """Gives the agent its next work, or else tells the person why there is none."""
        session, replica = self.session, self._replica()
        run, work = replica.view(), self._given(replica) or next(_work(replica), None)
        session.action = work.id if work else None
        session.main.halted = ""
        if work:
            self._set_limits(run)
            attempt = work.attempt
            news = f"Run {run.run_id} is not done: '{attempt.address}', attempt {attempt.number}."
            text = briefing(self.workflow, attempt, whole=False)
            return Reply(text, news if self.event.name == STOP else "")
        if run.status in (Status.DONE, Status.ABORTED):
            unchanged = " No file was changed." if session.files else ""
            return Reply("", f"Run {run.run_id} is {run.status}.{unchanged}")
        session.main.halted = _HALTED
        message = visible("\n".join(self._what_it_needs(view(self.store, run.run_id))))
        return Reply("" if self.event.name == STOP else _HALTED, message, halts=True)

    def _what_it_needs(self, run: View) -> Iterator[str]:
        if not (escalation := run.escalation):
            yield f"Run {run.run_id} is not done. Your next prompt carries it on."
            yield from waits(run.open)
            return
        yield f"{escalation}\n"
        yield from answers(run, escalation, "resolve", self.store_words)
        if _takes_a_prompt(escalation):
            yield "Or just give your next prompt, which tries again with that as the note."
        else:
            yield "A prompt does not answer this. Once you have, your next one carries the run on."

    def _charge(self, work: Action) -> None:
        """The note goes into the log with the spending, so that nothing is counted twice."""
        used, (cost, tokens) = use.count(self.session), _charged(self._replica().view())
        work.attempt.note(_CHARGED, [used.cost, used.tokens], save="later")
        more = max(used.cost - cost, 0), max(used.tokens - tokens, 0)
        work.attempt.spend(*more, unpriced=used.unpriced)

    def _set_limits(self, run: View) -> None:
        """What the gates and other stages have spent is not there for the session."""
        policy, (cost, tokens) = run.definition.policy, _charged(run)
        self.session.max_cost = policy.max_cost and policy.max_cost - (run.cost - cost)
        self.session.max_tokens = policy.max_tokens and policy.max_tokens - (run.tokens - tokens)

    def _look_at_files(self) -> None:
        if self.session.files and self.session.files != digest_of_files(self.own_files):
            self.session.files = ""
        os.environ["FSM_UNCHANGED"] = "1" if self.session.files else ""

    def _digest_of_workflow(self) -> str:
        return sha256(Path(self.workflow.source or "").read_bytes()).hexdigest()

    def _given(self, run: Replica) -> Action | None:
        return next((work for work in _work(run) if work.id == self.session.action), None)

    def _replica(self) -> Replica:
        (run := Replica(self.session.run_id)).read(self.store.read(self.session.run_id))
        return run

    def _status(self) -> Status | None:
        found = self.store.select_runs(run_ids=frozenset([self.session.run_id]))
        return found[0].status if found else None

    def _is_open(self) -> bool:
        return self._status() not in (None, Status.DONE, Status.ABORTED)


def _work(run: Replica) -> Iterator[Action]:
    return (action for action in run.actions() if not run.has_handler(action.id))


def _charged(run: View) -> tuple[float, int]:
    cost, tokens = max(run.notes(_CHARGED), key=lambda note: note[1], default=(0.0, 0))
    return cost, tokens


def _takes_a_prompt(escalation: fsm.Escalation) -> bool:
    """To a doubt, `retry` says that it did not happen, and a prompt says no such thing."""
    return not escalation.is_approval and escalation.signal is not Signal.OUTCOME_UNKNOWN
