"""The Temporal workflow. It holds one run's log, and decides only in its main loop.

Handlers of updates and signals just queue what came in: deciding in them would make the order of
decisions differ on replay.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from attrs import evolve
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError

from fsm._classify import clean
from fsm._errors import Error, RefusedError, RunBusyError
from fsm._machine.admit import admit
from fsm._machine.failure import Failure
from fsm._machine.inputs import Answered, Failed, Input, Interrupted, Noted, Resumed, Waited
from fsm._machine.queries import at_work
from fsm._machine.vocabulary import Choice, Kind, Role, Status
from fsm._session.interpret import lost
from fsm._views.state import escalation_of

from . import _protocol as protocol
from ._protocol import Mode, News, Order, Recall, Request, Standing, Start, pack, unpack
from ._transcript import Transcript

# How far a history may grow, once the log has been taken over, before the run continues as new.
MAX_EVENTS = 2_000  # few enough for a busy worker to replay within one workflow task
MAX_GROWTH = 8_000_000

MAX_JOBS = 200  # at once; a workflow task must fit one gRPC message
TAIL = 3_000  # bytes of the log that go with an order
MISFIT_PAUSE = 30.0  # seconds between offers to workers whose workflow does not fit
FOREVER = timedelta(days=3650)  # timeouts are the activity's own business

_NO_RETRIES = RetryPolicy(maximum_attempts=1)


# The machine has no I/O, clock or randomness for the sandbox to keep out.
@workflow.defn(name=protocol.WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Hosts one run. Give it to Temporal's `Replayer`; `worker` registers it for you."""

    @workflow.init
    def __init__(self, start: RawValue) -> None:
        self._start = unpack(start, Start)
        self._mode = self._start.mode
        self._log = Transcript(workflow.info().workflow_id)
        self._complete = False  # the log is all here
        self._misfit: str | None = None
        self._jobs: dict[str | None, asyncio.Task[News]] = {}  # by action
        self._notes: deque[Input] = deque()
        self._requests: deque[tuple[Request, asyncio.Future[None]]] = deque()

    @workflow.run
    async def run(self, start: RawValue) -> bytes:
        """Returns the log if it is short, so that reading it takes no worker."""
        await self._take_over()
        try:
            await self._drive()
        except asyncio.CancelledError:
            self._write([Interrupted(id, id in self._jobs) for id in self._log.run.open])
            raise
        return bytes(self._log.text) if len(self._log.text) < protocol.HISTORY_PAGE else b""

    @workflow.query(name=protocol.STATUS)
    def _status(self) -> dict[str, Any]:
        """Where the run stands, without its outputs."""
        known = {"earlier": self._start.earlier, "misfit": self._misfit}
        if not self._complete:
            return known
        run, escalation = self._log.run, escalation_of(self._log.run)
        return known | {
            "status": run.status,
            "stage": run.current and run.current.stage,
            "escalation": escalation and str(escalation),
        }

    @workflow.query(name=protocol.LOG)
    def _page(self, offset: int) -> bytes | None:
        """The run's log from a byte offset on, a page at a time."""
        return self._log.page(offset, protocol.QUERY_PAGE) if self._complete else None

    @workflow.signal(name=protocol.NOTE)
    def _note(self, news: RawValue) -> None:
        with suppress(Exception):  # a signal cannot be refused, and an error would stall the run
            self._notes += [note for note in unpack(news, News).inputs if isinstance(note, Noted)]

    @workflow.update(name=protocol.REQUEST)
    async def _request(self, request: RawValue) -> None:
        decided: asyncio.Future[None] = asyncio.Future()
        self._requests.append((unpack(request, Request), decided))
        await decided

    @_request.validator
    def _validate(self, request: RawValue) -> None:
        """Keeps a refused request out of the history. The main loop has the last word."""
        wanted = unpack(request, Request)
        if self._complete and (refusal := self._refusal(wanted)):
            raise refusal

    async def _take_over(self) -> None:
        log, earlier = self._log, self._start.earlier
        self._write(self._start.first)
        while earlier:
            page = await workflow.execute_activity(
                protocol.RECALL,
                pack(Recall(earlier, len(log.text))),
                start_to_close_timeout=timedelta(minutes=10),
                heartbeat_timeout=timedelta(seconds=self._start.lost_after),
            )
            log.extend(len(log.text), page)
            if len(page) < protocol.HISTORY_PAGE:
                break
        if self._mode is Mode.HELD:  # the earlier execution was ended from outside, or by itself
            self._write(map(lost, at_work(log.run)))
        self._complete = True

    async def _drive(self) -> None:
        taken_over = workflow.info().get_current_history_size()
        shown = None
        while True:
            self._decide()
            over = self._log.run.status in (Status.DONE, Status.ABORTED)
            ending = over and self._mode is Mode.HELD
            moving = self._mode is not Mode.HELD and not self._jobs and _is_long(taken_over)
            if ending or moving:
                await workflow.wait_condition(
                    lambda: workflow.all_handlers_finished() or self._has_news()
                )
                if self._has_news():
                    continue
                if ending:
                    return
                self._continue_as_new()
            if not _is_long(taken_over):  # else the jobs under way are left to end
                self._hand_out()
            idle = self._mode is Mode.HELD and not self._jobs
            if (standing := Standing(self._start.lost_after, idle, self._misfit)) != shown:
                workflow.upsert_memo({protocol.MEMO: pack(shown := standing)})
            await workflow.wait_condition(self._has_news)

    def _continue_as_new(self) -> None:
        start = evolve(self._start, mode=self._mode, first=[], earlier=workflow.info().run_id)
        workflow.continue_as_new(pack(start))

    # --- Deciding

    def _has_news(self) -> bool:
        return bool(self._notes or self._requests) or any(j.done() for j in self._jobs.values())

    def _decide(self) -> None:
        while self._notes:
            self._write([self._notes.popleft()])
        for action, job in list(self._jobs.items()):
            if job.done():
                del self._jobs[action]
                self._hear(action, job.result())
        if self._mode is Mode.DRIVING and self._log.run.status is not Status.RUNNING:
            self._mode = Mode.HELD
        while self._requests:
            self._consider(*self._requests.popleft())
        for action in [id for id in self._jobs if id and id not in self._log.run.open]:
            self._jobs.pop(action).cancel()

    def _write(self, inputs: Iterable[Input]) -> None:
        for received in inputs:
            with suppress(RefusedError):  # news of an action that has since been closed
                self._log.write(received, round(workflow.time(), 3))

    def _hear(self, action: str | None, news: News) -> None:
        self._write(news.inputs)
        self._misfit = news.misfit
        if action is None and self._mode is Mode.RESUMING and not news.misfit:
            self._write([Resumed()])
            self._mode = Mode.DRIVING
        if self._mode is Mode.DRIVING and self._log.run.paused:
            self._mode = Mode.RESUMING if news.leaving else Mode.HELD

    def _refusal(self, request: Request) -> ApplicationError | None:
        run = self._log.run
        try:
            for received in request.inputs:
                aborts = isinstance(received, Answered) and received.choice is Choice.ABORT
                if (self._mode is Mode.DRIVING or any(self._jobs)) and not aborts:
                    raise RunBusyError(f"run {run.run_id!r} is at work: let it rest, or abort it")
                admit(run, received)
        except Error as error:
            return ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
        return None

    def _consider(self, request: Request, decided: asyncio.Future[None]) -> None:
        if refusal := self._refusal(request):
            decided.set_exception(refusal)
            return
        self._write(request.inputs)
        self._misfit = None
        if not request.resume or self._log.run.status is Status.ABORTED:
            self._mode = Mode.HELD
        elif self._mode is Mode.HELD:
            self._mode = Mode.RESUMING
        decided.set_result(None)

    # --- Handing out

    def _hand_out(self) -> None:
        due: dict[Mode, Iterable[str | None]] = {
            Mode.HELD: (),
            Mode.RESUMING: [None],
            Mode.DRIVING: self._log.run.open,
        }
        for action in due[self._mode]:
            if action not in self._jobs and len(self._jobs) < MAX_JOBS:
                self._jobs[action] = asyncio.create_task(self._job(action))

    async def _job(self, action: str | None) -> News:
        ticket = self._log.run.open[action].action if action else None
        if ticket and ticket.role is Role.WAIT:
            assert ticket.until is not None
            await _sleep_until(ticket.until)
            return News([Waited(ticket.id)])
        if self._misfit:
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(lambda: not self._misfit, timeout=MISFIT_PAUSE)
        try:
            news = await workflow.execute_activity(
                protocol.PERFORM,
                pack(Order(action, len(self._log.text), self._log.text[-TAIL:].decode())),
                result_type=RawValue,
                retry_policy=_NO_RETRIES if action else None,
                start_to_close_timeout=FOREVER,
                heartbeat_timeout=timedelta(seconds=self._start.lost_after),
                summary=self._label(action),
            )
        except ActivityError as error:
            return News([_mishap(action, error)] if action else [])
        return unpack(news, News)

    def _label(self, action: str | None) -> str:
        """What Temporal's own pages call the activity."""
        if not (unit := self._log.run.open.get(action or "")) or not unit.action:
            return "compare the workflow"
        return f"{unit.action.role} {unit.plan.name:.40}"


async def _sleep_until(until: float) -> None:
    if (seconds := until - workflow.time()) > 0:
        await workflow.sleep(seconds)


def _is_long(taken_over: int) -> bool:
    info = workflow.info()
    growth = info.get_current_history_size() - taken_over
    return info.get_current_history_length() > MAX_EVENTS or growth > MAX_GROWTH


def _mishap(action: str, error: ActivityError) -> Input:
    """A handler's failures come back as news, so this is the worker's or Temporal's own."""
    if isinstance(error.cause, TimeoutError):
        return lost(action)
    failure = Failure(Kind.UNKNOWN, clean(f"its activity failed: {error.cause}"), "activity")
    return Failed(action, failure, cut_short=True)
