"""The activities. A worker keeps a copy of each run's log, and makes its jobs from that.

So no argument grows with the run, and a handler gets the very `Attempt` that it would locally.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any

from attrs import evolve
from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.service import RPCError
from temporalio.worker import Worker

from fsm._define.workflow import Workflow
from fsm._drivers.api import check_workflow
from fsm._drivers.concurrent import call
from fsm._errors import RefusedError
from fsm._machine.failure import Failure
from fsm._machine.inputs import Failed, Input
from fsm._machine.plan import Plan, UnitPlan
from fsm._machine.vocabulary import Kind
from fsm._results import StageError
from fsm._session.interpret import noted
from fsm._session.jobs import Job, check_runnable, job_for
from fsm._views.transitions import logger

from . import _protocol as protocol
from ._host import RunWorkflow
from ._protocol import News, Order, Recall, excess, pack, unpack
from ._reading import catch_up
from ._transcript import Transcript

COPIES = 200  # logs that a worker keeps
SMALL = 32_000  # bytes of news that even a full log takes, so that its run can be wound up


def worker(
    workflow: Workflow,
    client: Client,
    *,
    task_queue: str | None = None,
    context: Any = None,
    **options: Any,
) -> Worker:
    """A Temporal worker for the runs of `workflow`. `options` go to Temporal's `Worker`."""
    check_runnable(check_workflow(workflow))
    activities = Activities(workflow, client, context)
    # The SDK would hold heartbeats back for most of their timeout.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=1))
    return Worker(
        client,
        task_queue=protocol.queue_for(workflow.name, task_queue),
        workflows=[RunWorkflow],
        activities=[activities.perform, activities.recall],
        **options,
    )


class Copy(Transcript):
    agreed: Plan | None = None  # the run's plan, once it is known to be this worker's too
    final = False


class Activities:
    def __init__(self, workflow: Workflow, client: Client, context: Any) -> None:
        self._workflow, self._client, self._context = workflow, client, context
        self._copy = lru_cache(COPIES)(lambda workflow_id, execution: Copy(workflow_id))

    @activity.defn(name=protocol.RECALL)
    async def recall(self, packed: RawValue) -> bytes:
        """A page of an ended execution's log, for the one that takes over."""
        wanted, workflow_id = unpack(packed, Recall), _execution()[0]
        log = self._copy(workflow_id, wanted.execution)
        if not log.final:
            async with _heartbeats():
                await catch_up(log, self._client, workflow_id, wanted.execution)
            log.final = True
        return log.page(wanted.offset, protocol.HISTORY_PAGE)

    @activity.defn(name=protocol.PERFORM)
    async def perform(self, packed: RawValue) -> RawValue:
        order = unpack(packed, Order)
        async with _heartbeats():
            try:
                log = await self._log_for(order)
                changes = self._changes(log)
            except asyncio.CancelledError:
                return pack(News())  # no handler was called, so nothing is spent
            except RefusedError as refusal:
                logger.warning("%s", refusal)
                return pack(News(misfit=str(refusal)))
            if changes or order.action not in log.run.open:
                packed = pack(News(changes))
                misfit = excess(packed, "the changed workflow")
                return pack(News(misfit=misfit)) if misfit else packed
            job = job_for(self._workflow, log.run, log.run.open[order.action], self._context)
            return await self._carry_out(job, log)

    async def _log_for(self, order: Order) -> Copy:
        log = self._copy(*_execution())
        log.extend(order.size - len(order.tail), order.tail.encode())
        while len(log.text) < order.size:
            try:
                await catch_up(log, self._client, *_execution())
            except RPCError as error:
                logger.warning("cannot read the log of %s yet: %s", log.chain.name, error)
                await asyncio.sleep(1)
        return log

    def _changes(self, log: Copy) -> list[Input]:
        plan = log.run.plan
        if plan is log.agreed or _placeless(plan) == _placeless(self._workflow._plan):
            log.agreed = plan
            return []
        return log.opening(self._workflow, None)

    async def _carry_out(self, job: Job, log: Copy) -> RawValue:
        job.action.attempt._notes.flush = self._flusher(job, log)
        try:
            settled = await job.perform(call)
        except asyncio.CancelledError as cancelled:
            settled = job.settle(cancelled)
        news = News([*settled.reports], leaving=activity.is_worker_shutdown())
        if reason := excess(packed := pack(news), "the result", _room(log)):
            failure = Failure(Kind.RESOURCE, reason, "over_limit")
            return pack(News([Failed(job.action.id, failure)]))
        return packed

    def _flusher(self, job: Job, log: Copy) -> Callable[[], None]:
        """A signal is durable once the server has it, so this waits for no worker."""
        workflow_id, execution = _execution()
        handle = self._client.get_workflow_handle(workflow_id, run_id=execution)

        def flush() -> None:
            packed = pack(News([*noted(job.action.id, job.action.attempt._notes)]))
            if reason := excess(packed, "what must be logged first", _room(log)):
                raise StageError(Kind.RESOURCE, reason)
            with ThreadPoolExecutor(1) as thread:  # the handler may be on the worker's own loop
                thread.submit(asyncio.run, handle.signal(protocol.NOTE, packed)).result()

        return flush


def _execution() -> tuple[str, str]:
    info = activity.info()
    assert info.workflow_id and info.workflow_run_id
    return info.workflow_id, info.workflow_run_id


def _room(log: Transcript) -> int:
    return min(protocol.MAX_MESSAGE, max(protocol.MAX_LOG - len(log.text), SMALL))


@asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    timeout = activity.info().heartbeat_timeout
    assert timeout

    async def beat() -> None:
        while True:
            await asyncio.sleep(timeout.total_seconds() / 5)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()


def _placeless(plan: Plan) -> Plan:
    """Without its paths: two machines may keep the same workflow in different folders."""

    def strip(units: tuple[UnitPlan, ...]) -> tuple[UnitPlan, ...]:
        return tuple(
            evolve(u, output_file=None, tasks=strip(u.tasks), alternative=strip(u.alternative))
            for u in units
        )

    return evolve(plan, source=None, stages=strip(plan.stages))
