"""Starting, reading and answering runs on Temporal."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.client import (
    Client,
    WithStartWorkflowOperation,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import RawValue, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from fsm import (
    Choice,
    ConflictError,
    DefinitionError,
    RefusedError,
    Repository,
    RunNotFoundError,
    RunState,
    Status,
    StoreError,
    Workflow,
)
from fsm.core import Answer
from fsm.ports.drive import Replica
from fsm.ports.handle import check

from . import _protocol as protocol
from ._log import PATIENCE, Log, catch_up
from ._protocol import Input, Memo, Mode, Request, Start, excess, pack, unpack, workflow_id

_Execution = WorkflowExecutionDescription
_OPEN = WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW

# An eleventh update of one run makes Temporal abort the ten in flight. So each event loop sends a
# run one message at a time, which also keeps them in order.
_senders: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


class Runs:
    """The runs in a Temporal namespace. Each method does what its namesake in `fsm` does."""

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            raise DefinitionError(f"expected a connected Temporal Client, not {client!r:.60}")
        self._client = client

    async def start(
        self,
        workflow: Workflow,
        *,
        run_id: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        task_queue: str | None = None,
        lost_after: float = 30.0,
    ) -> str:
        """Starts the run, or resumes it if `run_id` exists, and returns its id without waiting.

        A worker that is silent for `lost_after` seconds has crashed. That and the task queue are
        fixed when the run first starts.
        """
        run_id = secrets.token_hex(6) if run_id is None else run_id
        first = Replica(run_id, workflow).opening(inputs)
        lost_after = check.seconds(lost_after, "lost_after", zero=False)
        start = Start(lost_after=lost_after, first=first)
        with _reaching(run_id):
            try:
                await self._client.start_workflow(
                    protocol.WORKFLOW,
                    _sendable(start, "the workflow with its inputs"),
                    id=workflow_id(run_id),
                    task_queue=protocol.queue_for(workflow.name, task_queue),
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={protocol.MEMO: pack(Memo(lost_after))},
                )
            except WorkflowAlreadyStartedError:
                log = await self._log(run_id, workflow)
                over = log.run.summary().status in (Status.DONE, Status.ABORTED)
                if log.run.opening(inputs) or not over:
                    await self._request(run_id, Request(), log)
        return run_id

    async def wait(self, run_id: str) -> RunState:
        """Returns when the run is done, rests or is paused.

        Raises `RefusedError` while its workers have a workflow that does not fit it.
        """
        ending, pause = asyncio.create_task(self._ending(workflow_id(run_id))), 0.05
        try:
            with _reaching(run_id):
                while (execution := await self._latest(run_id)).status in _OPEN:
                    memo = await _memo(execution)
                    if memo.misfit:
                        raise RefusedError(f"{memo.misfit}; start it again once the workers fit")
                    if memo.idle:
                        break
                    if ending.done():  # and the run has since been taken up again
                        ending = asyncio.create_task(self._ending(execution.id))
                    # The end is news at once. Only coming to rest has to be polled for.
                    await asyncio.wait([ending], timeout=pause)
                    pause = min(pause * 1.5, 2.0)
        finally:
            ending.cancel()
        return await self._settled(run_id)

    async def load(self, run_id: str) -> RunState:
        return (await self._log(run_id)).run.view().state

    async def resolve(
        self, run_id: str, choice: Choice | str, *, resume: bool = True, **details: Any
    ) -> RunState:
        """Answers the escalation. The run goes on, or with `resume=False` waits for `start`."""
        answer, log = Answer(choice, **details), await self._log(run_id)
        return await self._record(log, await asyncio.to_thread(log.run.answering, answer), resume)

    async def rollback(
        self,
        run_id: str,
        stage: str,
        *,
        item: int | None = None,
        note: str = "",
        by: str | None = None,
        resume: bool = True,
    ) -> RunState:
        """As `fsm.rollback`, even in a run that is done. `resume` is as for `resolve`."""
        log = await self._log(run_id)
        return await self._record(log, log.run.rolling_back(stage, note, by, item), resume)

    async def send(self, run_id: str, topic: str, data: Any, *, id: str | None = None) -> None:
        """Returns once the message is in the run's log, which takes a worker."""
        message, patience = Replica(run_id).sending(topic, data, id), PATIENCE.total_seconds()
        lock = _senders.setdefault((asyncio.get_running_loop(), run_id), asyncio.Lock())
        try:
            async with asyncio.timeout(patience), lock:
                await self._request(run_id, Request([message]))
        except (TimeoutError, StoreError) as error:
            why = str(error) or f"no worker of run {run_id!r} has answered in {patience:g} s."
            raise StoreError(
                f"{why} Send the message again, with id={message['id']!r} in case it was taken."
            ) from error
        except RefusedError:
            if not (await self._log(run_id)).run.has_message(message["id"]):
                raise

    def watch(self, run_id: str, *, after: int = 0) -> AsyncIterator[Any]:
        """As `fsm.awatch`. A worker is asked only when the run's history has grown."""
        log, seen = Log(Replica(run_id)), ("", 0)

        async def read(_: int) -> list[str]:
            nonlocal seen
            offset, before = len(log.text), seen
            with _reaching(run_id):
                execution = await self._latest(run_id)
                if (seen := (execution.run_id, execution.history_length)) != before:
                    await self._catch_up(log, execution)
            return log.lines(offset)

        return log.run.watch(read, after)

    async def save(self, run_id: str, store: Repository) -> RunState:
        """Puts the run's log into a store, or brings an earlier copy up to date."""
        if not isinstance(store, Repository):
            raise DefinitionError(f"the store must come from open_store(), not be {store!r:.60}")
        log = await self._log(run_id)
        await asyncio.to_thread(_copy, log, store)
        return log.run.view().state

    async def _latest(self, run_id: str) -> _Execution:
        return await self._client.get_workflow_handle(workflow_id(run_id)).describe()

    async def _ending(self, id: str) -> None:
        with suppress(TemporalError):
            await self._client.get_workflow_handle(id).result()

    async def _log(self, run_id: str, workflow: Workflow | None = None) -> Log:
        log = Log(Replica(run_id, workflow))
        with _reaching(run_id):
            await self._catch_up(log, await self._latest(run_id))
        return log

    async def _catch_up(self, log: Log, execution: _Execution) -> None:
        handle = self._client.get_workflow_handle(execution.id, run_id=execution.run_id)
        is_completed = execution.status is WorkflowExecutionStatus.COMPLETED
        if is_completed and (text := await handle.result()):
            log.extend(0, text)
        else:
            await catch_up(log, self._client, execution.id, execution.run_id)

    async def _record(self, log: Log, inputs: list[Input], resume: bool) -> RunState:
        await self._request(log.run.run_id, Request(inputs, check.flag(resume, "resume")), log)
        return await self._settled(log.run.run_id)

    async def _settled(self, run_id: str) -> RunState:
        run = (await self._log(run_id)).run
        await asyncio.to_thread(run.clean_up)
        return run.view().state

    async def _request(self, run_id: str, request: Request, log: Log | None = None) -> None:
        packed = _sendable(request, "the message" if request.is_message else "the answer")
        with _reaching(run_id):
            try:
                handle = self._client.get_workflow_handle(workflow_id(run_id))
                await handle.execute_update(protocol.REQUEST, packed)
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
                log = log or await self._log(run_id)
                for received in request.inputs:  # no new execution just to refuse it
                    log.run.check(received)
                await self._revive(await self._latest(run_id), packed)

    async def _revive(self, ended: _Execution, request: RawValue) -> None:
        """An execution that has ended takes no update, so a new one takes over its log."""
        lost_after = (await _memo(ended)).lost_after
        successor: WithStartWorkflowOperation[Any, Any] = WithStartWorkflowOperation(
            protocol.WORKFLOW,
            pack(Start(lost_after=lost_after, mode=Mode.HELD, earlier=ended.run_id)),
            id=ended.id,
            task_queue=ended.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            memo={protocol.MEMO: pack(Memo(lost_after))},
        )
        await self._client.execute_update_with_start_workflow(
            protocol.REQUEST, request, start_workflow_operation=successor
        )


async def _memo(execution: _Execution) -> Memo:
    return unpack(await execution.memo_value(protocol.MEMO, type_hint=RawValue), Memo)


def _sendable(message: Start | Request, what: str) -> RawValue:
    if reason := excess(packed := pack(message), what):
        raise DefinitionError(reason)
    return packed


def _copy(log: Log, store: Repository) -> None:
    run_id, lines = log.run.run_id, log.lines()
    try:
        known = list(store.read(run_id))
    except RunNotFoundError:
        known = []
    if known != lines[: len(known)]:
        raise ConflictError(f"the store has another run {run_id!r}, or one that went on there")
    if len(known) < len(lines):
        store.append(log.run.summary(), lines[len(known) :], expected=len(known))


def _lacks_namespace(error: RPCError) -> bool:
    return any(why.Is(NamespaceNotFoundFailure.DESCRIPTOR) for why in error.grpc_status.details)


@contextmanager
def _reaching(run_id: str) -> Iterator[None]:
    """Turns Temporal's errors into ours."""
    try:
        yield
    except WorkflowUpdateFailedError as error:
        cause = error.cause
        if isinstance(cause, ApplicationError) and cause.type in protocol.REFUSALS:
            raise protocol.REFUSALS[cause.type](cause.message) from None
        raise StoreError(f"Temporal could not update run {run_id!r}: {cause}") from error
    except (RPCError, WorkflowQueryFailedError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
        if isinstance(error.__cause__, asyncio.CancelledError):  # which the SDK has wrapped
            raise error.__cause__ from None
        if isinstance(error, RPCError) and _lacks_namespace(error):
            raise StoreError(f"Temporal has no such namespace: {error}") from None
        if isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND:
            raise RunNotFoundError(f"Temporal has no run {run_id!r}: {error}") from None
        raise StoreError(
            f"cannot reach run {run_id!r}: {error}. Are Temporal and a worker for it running?"
        ) from error
