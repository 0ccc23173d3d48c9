"""A stepper for a host on an event loop, which wants all the handlers called for it."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .. import _clock as clock
from .._classify import clean
from .._define.workflow import Workflow, check_workflow
from .._errors import DefinitionError, RefusedError, RunNotFoundError
from .._log.repository import Repository
from .._machine.inputs import Input, Report
from .._procedures import Procedure, arun_calls
from .._session.actions import Action
from .._views.transitions import logger
from .driver import Driver
from .journal import Journal


class _Request(NamedTuple):
    news: Callable[[Journal], Iterable[Input]]
    taken: "asyncio.Future[None]"
    may_start: bool = False
    inputs: Mapping[str, Any] | None = None


class BackgroundStepper:
    """Leaves to its host the actions that have no handler, and performs the rest in a task.

    Unlike `Stepper`, it holds the run while a handler is at work or a wait lasts. So that work is
    never done twice at once, and a crash in it is noticed. `Replica` reads the open actions.

    Attributes:
        trouble: Why its work has stopped, such as a store that failed. `resume` goes on.
    """

    def __init__(self, workflow: Workflow, store: Repository, run_id: str) -> None:
        self.trouble: str | None = None
        self._workflow, self._store, self._run_id = check_workflow(workflow), store, run_id
        self._requests: deque[_Request] = deque()
        self._hosts_turn = asyncio.Event()
        self._driver: _SharingDriver | None = None
        self._task: asyncio.Task[None] | None = None
        self._notices: set[asyncio.Task[None]] = set()
        self._is_closed = False

    async def start(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Starts the run, or joins it."""
        await self._send(lambda journal: journal.session.opening(inputs), True, inputs)

    async def resume(self) -> None:
        """Takes up whatever is due, as after an answer."""
        await self._send(lambda journal: ())

    async def report(self, action: Action | str, result: Any = None) -> None:
        """As `Stepper.report`. It is recorded even if the caller is cancelled."""
        await self._send(lambda journal: journal.reporting(action, result))

    async def wait(self, seconds: float) -> None:
        """Returns once the host has work or the stepper has none, or after `seconds`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hosts_turn.wait(), seconds)

    async def finish(self, seconds: float) -> bool:
        """Whether the stepper has run out of work within `seconds`, whatever the host has."""
        return not self._task or not (await asyncio.wait([self._task], timeout=seconds))[1]

    async def close(self) -> None:
        """Interrupts the work under way, which is recorded and spends nothing."""
        self._is_closed = True
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task, *self._notices])
        while self._requests:
            self._requests.popleft().taken.set_exception(_closed())

    async def _send(
        self,
        news: Callable[[Journal], Iterable[Input]],
        may_start: bool = False,
        inputs: Any = None,
    ) -> None:
        if self._is_closed:
            raise _closed()
        self._requests.append(request := _Request(news, asyncio.Future(), may_start, inputs))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drive())
        elif self._driver:
            self._driver.ring()
        await asyncio.shield(request.taken)

    async def _drive(self) -> None:
        while self._requests and not self._is_closed:
            first = self._requests[0]
            try:
                journal = Journal(self._store, self._run_id, self._workflow)
                self._driver = _SharingDriver(journal, self)
                await arun_calls(self._driver.drive(first.inputs))
            except BaseException as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                if self._requests and self._requests[0] is first:  # the run could not be opened
                    self._requests.popleft().taken.set_exception(error)
                else:
                    self.trouble = clean(f"{type(error).__name__}: {error}")
                    logger.warning("the work on run %r has stopped: %s", self._run_id, self.trouble)
            finally:
                self._driver = None
                self._hosts_turn.set()


def _closed() -> RefusedError:
    return RefusedError("the server is shutting down")


class _SharingDriver(Driver):
    """It records its host's reports between its own, and leaves when only the host has work."""

    def __init__(self, journal: Journal, host: BackgroundStepper) -> None:
        super().__init__(journal)
        self._host = host

    def ring(self) -> None:
        self._watch.ring()

    def _opening(self, inputs: Any) -> tuple[Iterable[Input], Sequence[Report]]:
        session = self._session
        if not (session.exists or self._host._requests[0].may_start):
            raise RunNotFoundError(f"there is no run {session.run_id!r}")
        if session.exists and (name := session.run.plan.name) != session.workflow.name:
            raise RefusedError(  # joining it would swap its gates for ours
                f"run {session.run_id!r} is of the workflow {name!r}, "
                f"and this server has {session.workflow.name!r}"
            )
        return super()._opening(inputs)

    def _take_requests(self) -> Procedure:
        yield from super()._take_requests()
        host = self._host
        while host._requests:
            request, host.trouble = host._requests[0], None
            host._hosts_turn.clear()
            try:
                yield from self._commit(last=partial(request.news, self._journal))
            except (RefusedError, DefinitionError) as refusal:
                host._requests.popleft().taken.set_exception(refusal)
            else:
                host._requests.popleft().taken.set_result(None)
            yield from self._commit(self._session.expiring(clock.now()), self._session.resuming)

    def _due(self) -> Procedure:
        executions, session = (yield from super()._due()), self._session
        ends = (unit.action.until for unit in list(session.run.awaiting) if unit.action)
        if not (session.claimed or self._executor.finished or any(e is not None for e in ends)):
            return None  # all that is left is the host's, or waits for a message
        if session.at_work() != session.handlers_at_work():
            self._host._hosts_turn.set()
        return executions

    def _notify(self, notices: Procedure) -> Procedure:
        """In a task of its own, so that a slow channel holds up no request."""
        self._host._notices.add(task := asyncio.create_task(arun_calls(notices)))
        task.add_done_callback(self._host._notices.discard)
        yield from ()
