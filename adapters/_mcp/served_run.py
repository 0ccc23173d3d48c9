"""The server's own part of one run: gates, stages that have a handler, and waits.

That work goes on in the background, so a slow gate outlasts a client's timeout for one call. The
server holds the run only while it has such work. The agent's actions stay open in between.

If the server is killed during a gate, the agent's output is kept for the gate's next try. If stdin
closes, or SIGTERM or SIGINT arrives, its work is interrupted and spends nothing, but work with
`idempotent: false` is `OUTCOME_UNKNOWN`. The agent's work that passes its `timeout` has timed out
as of the next call other than `status`, and a late result is dropped.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

import fsm
from fsm import host

from .replies import check_served

logger = logging.getLogger("fsm.mcp")
News = Callable[[host.Session], Iterable[host.Input]]


class ServedRun:
    def __init__(self, workflow: fsm.Workflow, store: fsm.Repository, run_id: str) -> None:
        self.trouble: str | None = None  # what stopped the server's work since the last call
        self._workflow, self._store, self._run_id = workflow, store, run_id
        self._lock = asyncio.Lock()  # guards the journal and the hold
        self._journal: host.Journal | None = None
        self._hold = ExitStack()
        self._under_way: dict[str, asyncio.Task[host.Finished]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._agents_turn = asyncio.Event()
        self._closing = False

    async def call(self, news: News, patience: float, *, may_start: bool = False) -> None:
        """Records the agent's news, then waits until the agent has work or the server has none."""
        # A call that the client cancels must not leave a gate open with nobody to run it.
        await asyncio.shield(self._spawn(self._hear_agent(news, may_start)))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._agents_turn.wait(), patience)

    async def close(self) -> None:
        """Interrupts the work under way, which is recorded and spends nothing."""
        async with self._lock:
            self._closing = True
            self._cancel_work()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _cancel_work(self) -> None:
        for task in self._under_way.values():
            task.cancel()

    async def _hear_agent(self, news: News, may_start: bool) -> None:
        async with self._lock:
            if self._closing:
                raise fsm.RefusedError("the server is shutting down")
            if self._journal is None:
                self._journal = await asyncio.to_thread(self._take_hold, may_start)
                if lost_hold := self._journal.lost_hold:
                    asyncio.wrap_future(lost_hold).add_done_callback(self._stop_for)
            self.trouble = None
            try:
                await self._commit(news)
            finally:
                await self._go_on()

    def _take_hold(self, may_start: bool) -> host.Journal:
        journal = host.Journal(self._store, self._run_id, self._workflow)
        with ExitStack() as hold:
            session = hold.enter_context(journal.hold()).session
            if session.exists or not may_start:
                check_served(journal.refresh().run, self._workflow)
                opening, lost = session.opening(), session.taking_over(host.now())
                journal.commit(lambda: chain(opening, session.hearing(lost)))
            self._hold = hold.pop_all()
        return journal

    def _stop_for(self, lost_hold: "asyncio.Future[None]") -> None:
        if not lost_hold.cancelled() and (error := lost_hold.exception()):
            self._note(error)
            self._cancel_work()

    async def _commit(self, news: News) -> None:
        journal = self._journal
        assert journal
        await asyncio.to_thread(
            lambda: journal.refresh(missing_ok=True).commit(lambda: news(journal.session))
        )
        journal.announce()

    async def _go_on(self) -> None:
        """Begins what is due, and lets go of the run if that leaves nothing under way."""
        assert self._journal
        session = self._journal.session
        try:
            if not session.exists:
                pass
            elif self.trouble or self._closing:
                await self._commit(_hand_back)
            else:
                await self._commit(_catch_up)
                for execution in session.claim():
                    work = asyncio.create_task(host.perform(execution))
                    self._under_way[execution.action.id] = work
                    self._spawn(self._follow(session, execution.action.id, work))
        except Exception as error:
            self._note(error)
        if self._under_way and all(map(session.has_handler, session.at_work())):
            self._agents_turn.clear()
        else:
            self._agents_turn.set()
        if not self._under_way:
            owes_notice = session.exists and host.notice_due(session.run) is not None
            self._journal = None
            await asyncio.to_thread(self._hold.close)
            if owes_notice:
                self._spawn(host.tell(self._workflow, self._store, self._run_id))

    async def _follow(
        self, session: host.Session, action: str, work: asyncio.Task[host.Finished]
    ) -> None:
        await asyncio.wait([work])
        async with self._lock:
            del self._under_way[action]
            session.claimed.remove(action)
            if not work.cancelled():  # or it never began, and is handed back
                try:
                    await self._commit(lambda session: session.hearing(work.result().reports))
                    if (interruption := work.result().interruption) and not self._closing:
                        self._note(interruption)
                except Exception as error:
                    session.claimed.add(action)  # it has run, so it must not just be begun again
                    self._note(error)
            await self._go_on()

    def _note(self, error: BaseException) -> None:
        self.trouble = host.clean(f"{type(error).__name__}: {error}")
        logger.warning("the server's work has stopped: %s", self.trouble)


def _catch_up(session: host.Session) -> Iterator[host.Input]:
    yield from session.expiring(host.now())
    yield from session.resuming()


def _hand_back(session: host.Session) -> Iterable[host.Input]:
    """What was never begun must not look, to the next server, like work that crashed."""
    return session.interrupting(id for id in session.unclaimed() if id in session.at_work())
