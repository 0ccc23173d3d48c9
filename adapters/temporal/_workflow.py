"""The Temporal workflow. It holds one run's log, and decides only in its main loop.

Handlers of updates and signals just queue what came in: deciding in them would make the order of
decisions differ on replay.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from attrs import evolve
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError

from fsm import Error, Failure, Kind, RefusedError, Role, RunBusyError, Status
from fsm.ports.drive import Replica

from . import _protocol as protocol
from ._decisions import Decisions
from ._log import Log
from ._protocol import ActionRequest, Input, Memo, Mode, News, Recall, Request, Start, pack, unpack

# How far a history may grow, once the log has been taken over, before the run continues as new.
MAX_EVENTS = 2_000  # few enough for a busy worker to replay within one workflow task
MAX_GROWTH = 8_000_000

MAX_ACTIONS = 200  # at once; a workflow task must fit one gRPC message
TAIL = 3_000  # bytes of the log that go with a request
MISMATCH_PAUSE = 30.0  # seconds between offers to workers whose workflow does not fit
FOREVER = timedelta(days=3650)  # timeouts are the activity's own business

_PROGRESS = "noted", "stepped", "effect_begun", "effect_ended", "spent", "delayed", "emitted"
_NO_RETRIES = RetryPolicy(maximum_attempts=1)


# The machine has no I/O, clock or randomness for the sandbox to keep out.
@workflow.defn(name=protocol.WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Hosts one run. Give it to Temporal's `Replayer`; `worker` registers it for you."""

    @workflow.init
    def __init__(self, start: RawValue) -> None:
        self._start = unpack(start, Start)
        self._mode = self._start.mode
        self._run = Replica(protocol.run_id_in(workflow.info().workflow_id))
        self._log = Log(self._run)
        self._write = Decisions(self._log).write
        self._complete = False  # the log is all here
        self._mismatch: str | None = None
        self._tasks: dict[str | None, asyncio.Task[News]] = {}  # by action
        self._timers: dict[Callable[[Any], Any], tuple[Any, asyncio.Task[None]]] = {}
        self._notes: deque[Input] = deque()
        self._requests: deque[tuple[Request, asyncio.Future[None]]] = deque()

    @workflow.run
    async def run(self, start: RawValue) -> bytes:
        """Returns the log if it is short, so that reading it takes no worker."""
        await self._take_over()
        try:
            await self._drive()
        except asyncio.CancelledError:
            await self._write(self._run.interrupting(self._run.open, filter(None, self._tasks)))
            raise
        return bytes(self._log.text) if len(self._log.text) < protocol.HISTORY_PAGE else b""

    @workflow.query(name=protocol.STATUS)
    def _status(self) -> dict[str, Any]:
        """Where the run stands, without its outputs."""
        known = {"earlier": self._start.earlier, "misfit": self._mismatch}
        if not self._complete:
            return known
        run, escalation = self._run.summary(), self._run.view().escalation
        return known | {
            "status": run.status,
            "stage": run.stage,
            "escalation": escalation and str(escalation),
        }

    @workflow.query(name=protocol.LOG)
    def _page(self, offset: int) -> bytes | None:
        """The run's log from a byte offset on, a page at a time."""
        return self._log.page(offset, protocol.QUERY_PAGE) if self._complete else None

    @workflow.signal(name=protocol.NOTE)
    def _note(self, news: RawValue) -> None:
        with suppress(Exception):  # a signal cannot be refused, and an error would stall the run
            self._notes += [n for n in unpack(news, News).inputs if n["type"] in _PROGRESS]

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
        await self._write(self._start.first)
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
            await self._write(self._run.taking_over(workflow.time()))
        self._complete = True

    async def _drive(self) -> None:
        taken_over = workflow.info().get_current_history_size()
        shown = None
        while True:
            await self._decide()
            over = self._run.view().status in (Status.DONE, Status.ABORTED)
            ending = over and self._mode is Mode.HELD
            moving = self._mode is not Mode.HELD and not self._tasks and _is_long(taken_over)
            if ending or moving:
                await workflow.wait_condition(
                    lambda: workflow.all_handlers_finished() or self._has_news()
                )
                if self._has_news():
                    continue
                if ending:
                    return
                self._continue_as_new()
            if not _is_long(taken_over):  # else the actions under way are left to end
                self._hand_out()
            self._set_timers()
            idle = self._mode is Mode.HELD and not self._tasks
            if (memo := Memo(self._start.lost_after, idle, self._mismatch)) != shown:
                workflow.upsert_memo({protocol.MEMO: pack(shown := memo)})
            await workflow.wait_condition(self._has_news)

    def _continue_as_new(self) -> None:
        start = evolve(self._start, mode=self._mode, first=[], earlier=workflow.info().run_id)
        workflow.continue_as_new(pack(start))

    # --- Deciding

    def _has_news(self) -> bool:
        return bool(self._notes or self._requests) or any(
            task.done() for task in self._tasks.values()
        )

    async def _decide(self) -> None:
        while self._notes:
            await self._write([self._notes.popleft()])
        for action, task in list(self._tasks.items()):
            if task.done():
                del self._tasks[action]
                await self._hear(action, task.result())
        if self._mode is Mode.DRIVING and self._run.view().status is not Status.RUNNING:
            self._mode = Mode.HELD
        while self._requests:
            await self._consider(*self._requests.popleft())
        for action in [id for id in self._tasks if id and id not in self._run.open]:
            self._tasks.pop(action).cancel()

    async def _hear(self, action: str | None, news: News) -> None:
        await self._write(news.inputs)
        self._mismatch = news.misfit
        if action is None and self._mode is Mode.RESUMING and not news.misfit:
            await self._write(self._run.resuming())
            self._mode = Mode.DRIVING
        if self._mode is Mode.DRIVING and self._run.view().paused:
            self._mode = Mode.RESUMING if news.leaving else Mode.HELD
        is_mismatched = any(each["type"] == "mismatched" for each in news.inputs)
        if is_mismatched and self._run.view().status is not Status.RUNNING:
            self._mode = Mode.HELD

    def _refusal(self, request: Request) -> ApplicationError | None:
        run = self._run
        try:
            for received in request.inputs:
                may_interrupt = request.is_message or received.get("choice") == "abort"
                if self._is_at_work() and not may_interrupt:
                    raise RunBusyError(f"run {run.run_id!r} is at work: let it rest, or abort it")
                run.check(received)
            room = max(protocol.MAX_LOG - len(self._log.text), 0)
            if request.is_message and (why := protocol.excess(pack(request), "the message", room)):
                raise RefusedError(why)
        except Error as error:
            return ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
        return None

    def _is_at_work(self) -> bool:
        waits = self._run.waits
        only_waits = waits and waits.keys() >= set(self._run.open)
        return any(self._tasks) or (self._mode is Mode.DRIVING and not only_waits)

    async def _consider(self, request: Request, decided: asyncio.Future[None]) -> None:
        if refusal := self._refusal(request):
            decided.set_exception(refusal)
            return
        was_at_work = self._is_at_work()
        await self._write(request.inputs)
        if not request.is_message:  # which resumes nothing
            self._go_on_after(request, was_at_work)
        decided.set_result(None)

    def _go_on_after(self, request: Request, was_at_work: bool) -> None:
        self._mismatch = None
        if not request.resume or self._run.view().status is Status.ABORTED:
            self._mode = Mode.HELD
        elif self._mode is Mode.HELD or not was_at_work:
            self._mode = Mode.RESUMING

    # --- Handing out

    def _hand_out(self) -> None:
        due: dict[Mode, Iterable[str | None]] = {
            Mode.HELD: (),
            Mode.RESUMING: [None],
            Mode.DRIVING: self._run.open,
        }
        waits = self._run.waits
        for action in due[self._mode]:
            if action not in self._tasks and action not in waits and len(self._tasks) < MAX_ACTIONS:
                self._tasks[action] = asyncio.create_task(self._carry_out(action))

    def _set_timers(self) -> None:
        """The waits of calls share one timer. So they take no slot, and outlast an execution.

        Notifying is no action either, so the run counts as idle, and can be answered, meanwhile.
        """
        run = self._run
        waits = run.waits if self._mode is Mode.DRIVING else {}
        first = min(((until, id) for id, until in waits.items() if until is not None), default=None)
        notice = None if run.view().status is Status.RUNNING else run.summary().wakes_at
        self._set_timer(self._notify, notice)
        self._set_timer(self._wake, first)

    def _set_timer(self, job: Callable[[Any], Any], due: Any) -> None:
        """Keeps one task of `job(due)`, or none if `due` is `None`."""
        if job in self._timers and self._timers[job][0] != due:
            self._timers.pop(job)[1].cancel()
        if due is not None and job not in self._timers:
            self._timers[job] = due, asyncio.create_task(job(due))

    async def _wake(self, wait: tuple[float, str]) -> None:
        until, action = wait
        if until > self._run.view().updated:  # else a message has ended the wait
            await workflow.sleep(min(max(until - workflow.time(), 0.001), FOREVER.total_seconds()))
        self._notes.append({"type": "waited", "action": action})

    async def _notify(self, due: float) -> None:
        await _sleep_until(due)
        with suppress(ActivityError):  # it was cancelled, since the run has been answered
            news = await self._perform(protocol.NOTIFY, None)
            self._notes += news.inputs

    async def _carry_out(self, action: str | None) -> News:
        opened = self._run.action(action) if action and action in self._run.open else None
        if opened and opened.role is Role.WAIT:
            await _sleep_until(opened.until or 0)
            return News([{"type": "waited", "action": action}])
        if self._mismatch:
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(lambda: not self._mismatch, timeout=MISMATCH_PAUSE)
        try:
            return await self._perform(action, _NO_RETRIES if action else None)
        except ActivityError as error:
            return News([self._activity_failed(action, error)] if action else [])

    async def _perform(self, action: str | None, retries: RetryPolicy | None) -> News:
        news = await workflow.execute_activity(
            protocol.PERFORM,
            pack(ActionRequest(action, len(self._log.text), self._log.text[-TAIL:].decode())),
            result_type=RawValue,
            retry_policy=retries,
            start_to_close_timeout=FOREVER,
            heartbeat_timeout=timedelta(seconds=self._start.lost_after),
            summary=self._label(action),
        )
        return unpack(news, News)

    def _activity_failed(self, action: str, error: ActivityError) -> Input:
        """A handler's failures come back as news, so this is the worker's or Temporal's own."""
        if isinstance(error.cause, TimeoutError):
            return self._run.losing(action)
        reason = f"its activity failed: {error.cause}"
        return self._run.losing(action, Failure(Kind.UNKNOWN, reason, "activity"))

    def _label(self, action: str | None) -> str:
        """What Temporal's own pages call the activity."""
        if not (action and action in self._run.open):
            return "notify" if action == protocol.NOTIFY else "compare the workflow"
        opened = self._run.action(action)
        return f"{opened.role} {opened.attempt.address!s:.40}"


async def _sleep_until(until: float) -> None:
    if (seconds := until - workflow.time()) > 0:
        await workflow.sleep(seconds)


def _is_long(taken_over: int) -> bool:
    info = workflow.info()
    growth = info.get_current_history_size() - taken_over
    return info.get_current_history_length() > MAX_EVENTS or growth > MAX_GROWTH
