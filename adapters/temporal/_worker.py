"""The activities. A worker keeps a copy of each run's log, and makes its attempts from that.

So no argument grows with the run, and a handler gets the very `Attempt` that it would locally.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.service import RPCError
from temporalio.worker import Worker

from fsm import Kind, RefusedError, Repository, Workflow
from fsm.ports.drive import Replica

from .._stores import open_store
from . import _protocol as protocol
from ._decisions import record
from ._log import catch_up
from ._outbox import SMALL, Copy, Outbox
from ._protocol import ActionRequest, News, Recall, excess, pack, unpack
from ._workflow import RunWorkflow

logger = logging.getLogger("fsm")

COPIES = 200  # logs that a worker keeps


def worker(
    workflow: Workflow,
    client: Client,
    *,
    task_queue: str | None = None,
    context: Any = None,
    store: Repository | None = None,
    **options: Any,
) -> Worker:
    """A Temporal worker for the runs of a workflow.

    Args:
        workflow: What it can do. It must fit the runs on its queue.
        client: A connected Temporal client.
        task_queue: The default is `fsm:` and the workflow's name.
        context: Any object, which handlers get as `attempt.context`.
        store: Where services' state is kept, for workers to share. By default each has its own.
        options: Passed on to Temporal's `Worker`.
    """
    workflow.check(runnable=True)
    activities = Activities(workflow, client, context, store or open_store("memory:"))
    # The SDK would hold heartbeats back for most of their timeout.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=1))
    return Worker(
        client,
        task_queue=protocol.queue_for(workflow.name, task_queue),
        workflows=[RunWorkflow],
        activities=[activities.perform, activities.recall, record],
        **options,
    )


class Activities:
    def __init__(self, workflow: Workflow, client: Client, context: Any, store: Repository) -> None:
        def copy(workflow_id: str, execution: str) -> Copy:
            run_id = protocol.run_id_in(workflow_id)
            return Copy(Replica(run_id, workflow, context=context, store=store))

        copy("fsm:any", "")  # so that a wrong argument raises now
        self._client, self._copy = client, lru_cache(COPIES)(copy)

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
        request = unpack(packed, ActionRequest)
        async with _heartbeats():
            try:
                log = await self._log_for(request)
                if request.action == protocol.NOTIFY:
                    address = self._client.service_client.config.target_host
                    options = "--address", address, "--namespace", self._client.namespace
                    return pack(News(await log.run.notify("fsm temporal", options)))
                changes = log.run.changing()
            except asyncio.CancelledError:
                return pack(News())  # no handler was called, so nothing is spent
            except RefusedError as refusal:
                logger.warning("%s", refusal)
                escalating = log.run.interrupting(filter(None, [request.action]))
                escalating.append({"type": "mismatched", "reason": str(refusal)})
                return pack(News(escalating, leaving=True, misfit=str(refusal)))
            if changes or not request.action or request.action not in log.run.open:
                packed = pack(News(changes))
                too_large = excess(packed, "the changed workflow")
                return pack(News(misfit=too_large)) if too_large else packed
            return await self._carry_out(request.action, log)

    async def _log_for(self, request: ActionRequest) -> Copy:
        log = self._copy(*_execution())
        log.extend(request.size - len(request.tail), request.tail.encode())
        while len(log.text) < request.size:
            try:
                await catch_up(log, self._client, *_execution())
            except RPCError as error:
                logger.warning("cannot read the log of run %r yet: %s", log.run.run_id, error)
                await asyncio.sleep(1)
        return log

    async def _carry_out(self, action: str, log: Copy) -> RawValue:
        workflow_id, execution = _execution()
        handle = self._client.get_workflow_handle(workflow_id, run_id=execution)
        outbox = Outbox(handle, log, action)
        reports = outbox.close(await log.run.perform(action, outbox.save))
        packed = pack(News(reports, leaving=activity.is_worker_shutdown()))
        if reason := excess(packed, "the result", max(log.room, SMALL)):
            failure = {"kind": Kind.RESOURCE, "reason": reason, "rule": "over_limit"}
            return pack(News([{"type": "failed", "action": action, "failure": failure}]))
        return packed


def _execution() -> tuple[str, str]:
    info = activity.info()
    assert info.workflow_id and info.workflow_run_id
    return info.workflow_id, info.workflow_run_id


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
