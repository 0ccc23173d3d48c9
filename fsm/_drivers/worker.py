"""The worker: it drives the runs of a store that are new, answered, due or orphaned."""

import asyncio
import math
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from .. import _arguments as check, _classify, _clock as clock
from .._define.workflow import Workflow, check_workflow
from .._errors import (
    CorruptRunError,
    DefinitionError,
    RefusedError,
    RunBusyError,
    RunNotFoundError,
    StoreError,
)
from .._log.repository import Repository, RunSummary, check_store
from .._procedures import Nap, arun_calls, ring
from .._results import is_pause
from .._runtime import runtime_of
from .._views.transitions import Hook, logger
from .agenda import Agenda, Found
from .journal import Journal, check_hook
from .live import LiveRuns
from .presence import Presence
from .requests import workers_to_ring
from .termination import sigterm_exits
from .visit import Visit

POLL = 0.5  # seconds between looks at the store
_MAX_DELAY = 60.0


class Worker:
    """Drives the runs of some workflows that are new, answered, due or orphaned.

    A run that waits holds no slot, thread or lock. Several workers may share a store. With
    `async with`, it works in the background until the block ends.

    Args:
        store: Where the runs are.
        workflows: Those whose runs it takes, which it knows by their names.
        slots: How many runs it drives at once.
        context: Any object, which handlers get as `attempt.context`.
        grace: The seconds that work under way has to finish, once the worker is to stop.
        on_transition: As for `fsm.run`.
    """

    def __init__(
        self,
        store: Repository,
        workflows: Workflow | Iterable[Workflow],
        *,
        slots: int = 16,
        context: Any = None,
        grace: float = 25.0,
        on_transition: Hook | None = None,
    ) -> None:
        self._store, self._context = check_store(store), context
        self._hook = check_hook(on_transition)
        self._slots, self._grace = check.whole(slots, "slots", 1), check.seconds(grace, "grace")
        self._workflows = _by_name(check.several(workflows))
        self._live = LiveRuns(store)
        self._agenda = Agenda(store, tuple(self._workflows), self._live.is_elsewhere)
        self._presence = Presence(store, tuple(self._workflows))
        self._visits: dict[str, tuple[Visit, asyncio.Task[None]]] = {}
        self._is_running = False
        self._alarm: Future[None] = Future()  # rung when a run ends, or the worker is to stop
        self._stops = 0  # how often it has been asked to
        self._trouble = False  # with the store, which has been reported

    def run(self, until_idle: bool = False) -> None:
        """Works until SIGTERM or Ctrl-C, and then for the grace period. A second one ends that.

        With `until_idle` it returns once none of its runs is at work or waiting.
        """
        asyncio.run(self._run(until_idle, signal.SIGTERM, signal.SIGINT))

    async def arun(self, until_idle: bool = False) -> None:
        """`run`, awaited. If it is cancelled, the work under way is interrupted at once."""
        await self._run(until_idle, signal.SIGTERM)

    async def __aenter__(self) -> Self:
        self._begin()
        self._background = asyncio.ensure_future(self._work(until_idle=False))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop()
        await self._background

    async def _run(self, until_idle: bool, *signals: signal.Signals) -> None:
        with self._stopping_on(signals):
            self._begin()
            await self._work(until_idle)

    def _begin(self) -> None:
        if self._is_running:
            raise DefinitionError("this worker is already running")
        self._is_running, self._stops = True, 0

    def _ring(self) -> None:
        ring(self._alarm)

    def _stop(self) -> None:
        self._stops += 1
        ring(self._alarm)

    @contextmanager
    def _stopping_on(self, signals: Iterable[signal.Signals]) -> Iterator[None]:
        """Leaves a program's own handler of SIGTERM alone."""
        loop = asyncio.get_running_loop()
        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.getsignal(number) for number in signals if is_main}
        taken = [n for n, was in before.items() if n is signal.SIGINT or was is signal.SIG_DFL]
        for number in taken:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._stop))
        try:
            yield
        finally:
            for number in taken:
                signal.signal(number, before[number])

    async def _work(self, until_idle: bool) -> None:
        workers_to_ring(self._store).add(self._ring)
        try:
            with sigterm_exits(asyncio.get_running_loop()):
                while not self._stops:
                    self._alarm, was_idle = Future(), not self._visits
                    found = await self._look()
                    for run in found.runs if not self._stops else ():
                        self._take(run)
                    is_quiet = was_idle and not (self._visits or found.is_at_work)
                    if until_idle and is_quiet and not found.is_waiting:
                        return
                    seconds = min(_time_to(found.next_at, may_jump=is_quiet), self._live.gap())
                    await Nap(seconds, self._alarm).awaiting()
                await self._wind_down()
        finally:
            tasks = [task for _, task in self._visits.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._visits.clear()
            self._is_running = False
            workers_to_ring(self._store).discard(self._ring)
            await runtime_of(self._store).block(self._live.close).awaiting()
            await runtime_of(self._store).block(self._presence.end).awaiting()

    async def _wind_down(self) -> None:
        for visit, _ in self._visits.values():
            visit.end()
        if self._visits:
            logger.warning("the worker is stopping: work under way has %g s to finish", self._grace)
        deadline = time.monotonic() + self._grace
        while self._visits and self._stops < 2 and (left := deadline - time.monotonic()) > 0:
            self._alarm = Future()
            await Nap(left, self._alarm).awaiting()

    async def _look(self) -> Found:
        ours = set(self._visits)

        def look() -> Found:
            self._presence.keep()
            self._live.sweep(ours)
            return self._agenda.look(slots, ours)

        found = Found([], is_at_work=True)
        try:
            if slots := self._slots - len(ours):
                found, self._trouble = await runtime_of(self._store).block(look).awaiting(), False
        except (StoreError, OSError) as error:
            if not self._trouble:
                logger.warning("the worker cannot read the store, and keeps trying: %s", error)
            self._trouble = True
        return found

    def _take(self, run: RunSummary) -> None:
        workflow = self._workflows[run.workflow]
        journal = self._live.journal_of(run) or Journal(
            self._store, run.run_id, workflow, context=self._context, hook=self._hook
        )
        visit = Visit(journal)
        self._visits[run.run_id] = visit, asyncio.ensure_future(self._visit(run, visit, journal))

    async def _visit(self, run: RunSummary, visit: Visit, journal: Journal) -> None:
        errors = self._agenda.take_up(run.run_id)
        put_off = partial(self._agenda.put_off, run.run_id)
        try:
            await arun_calls(visit.drive(None))
            if journal.session.has_parked:
                await journal.block(partial(self._live.keep, journal)).awaiting()
            if not journal.committed:  # there was nothing to do after all
                put_off(run.version, POLL)
        except (RunBusyError, RunNotFoundError):
            put_off(run.version, POLL)
        except (RefusedError, CorruptRunError) as error:
            logger.warning("the worker leaves run %r alone: %s", run.run_id, error)
            put_off(run.version, math.inf)
        except BaseException as error:
            journal.session.unpark()
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if not (errors or is_pause(error)):
                why = _classify.clean(f"{type(error).__name__}: {error}")
                logger.warning("the worker will try run %r again: %s", run.run_id, why)
            version = max(journal.committed, run.version)
            put_off(version, min(2.0 ** min(errors, 10), _MAX_DELAY), errors + 1)
        finally:
            del self._visits[run.run_id]
            ring(self._alarm)


def _by_name(workflows: Iterable[Workflow]) -> dict[str, Workflow]:
    named: dict[str, Workflow] = {}
    for workflow in workflows:
        if named.setdefault(check_workflow(workflow, runnable=True).name, workflow) is not workflow:
            raise DefinitionError(f"two of the worker's workflows are named {workflow.name!r}")
    if not named:
        raise DefinitionError("a worker needs at least one workflow")
    return named


def _time_to(moment: float, *, may_jump: bool) -> float:
    """A fake clock jumps when it is asked, which must not happen under work."""
    now = clock.now()
    left = clock.current.time_to(moment, now) if may_jump and moment < math.inf else moment - now
    return min(left, POLL)
