"""The one loop: commit what is known, hand out what is open, wait for news, and again.

It is a coroutine over a `Runtime`. Under `arun` the runtime really awaits; under `run` it blocks
and never yields, so the same code runs to its end with no event loop.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

from .._define.workflow import Workflow
from .._errors import ConflictError, RefusedError, StoreError
from .._machine.admit import check_change
from .._machine.inputs import Changed, Input, Interrupted, Report, Resumed, Started
from .._machine.queries import at_work
from .._machine.state import Run
from .._machine.vocabulary import Status
from .._session.interpret import lost, noted
from .._session.jobs import Job, Settled, job_for
from .._session.journal import Journal
from .._views.transitions import logger


class Runtime(Protocol):
    settled: list[Settled]  # jobs add themselves here as they end

    async def offload(self, blocking: Callable[[], object]) -> None:
        """Runs store work to its end, even if interrupted."""

    async def work(self, jobs: Sequence[Job]) -> None:
        """Starts these jobs, and returns once `settled` is not empty."""

    async def dismiss(self) -> None:
        """Interrupts the jobs that are under way."""


def opening(journal: Journal, workflow: Workflow, inputs: dict[str, Any] | None) -> list[Input]:
    """What starts the run, or records that its workflow has changed. Raises `RefusedError`."""
    plan = workflow._plan
    if not journal.exists:
        return [Started(journal.run_id, plan, inputs or {})]
    run = journal.run
    differing = [] if inputs is None else _differing(inputs, run.inputs)
    if differing and _differing(inputs or {}, run.first_inputs):
        raise RefusedError(
            f"run {run.run_id!r} has other inputs ({', '.join(map(repr, differing))}): leave them "
            "out, change them with an answer, or use a new run id"
        )
    if plan == run.plan or run.status is Status.ABORTED:
        return []
    check_change(run, plan)
    if run.status is Status.DONE and len(plan.stages) == len(run.plan.stages):
        return []
    return [Changed(plan)]


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Compared as JSON, since Python takes `True` for 1."""

    def text(inputs: dict[str, Any], name: str) -> str | None:
        return json.dumps(inputs[name], sort_keys=True) if name in inputs else None

    return [name for name in ours | theirs if text(ours, name) != text(theirs, name)]


class Driver:
    def __init__(
        self, workflow: Workflow, journal: Journal, runtime: Runtime, context: Any
    ) -> None:
        self.workflow, self.context = workflow, context
        self.journal, self.runtime = journal, runtime
        self.started: set[str] = set()  # open actions whose jobs this driver has begun

    async def drive(self, inputs: dict[str, Any] | None) -> Run:
        journal, runtime, held = self.journal, self.runtime, ExitStack()
        try:
            await runtime.offload(lambda: held.enter_context(journal.store.hold(journal.run_id)))
            await runtime.offload(lambda: journal.refresh(missing_ok=True))
            await self._work(opening(journal, self.workflow, inputs))
        finally:
            await runtime.offload(held.close)
        return journal.run

    async def _work(self, first: list[Input]) -> None:
        journal, runtime = self.journal, self.runtime
        # Nobody else holds the run, so whatever was at work has lost its process.
        orphans = at_work(journal.run) if journal.exists else []
        runtime.settled += (Settled(action, [lost(action)], None) for action in orphans)
        try:
            await self._commit(first, self._resumption)
            while journal.run.status is Status.RUNNING:
                await runtime.work(self._new_jobs())
                for settled in runtime.settled:
                    if settled.passing:
                        raise settled.passing
                await self._commit()
        except ConflictError:
            raise  # someone else is writing this log
        except BaseException:
            await self._record_interruption()
            raise
        finally:
            await runtime.dismiss()

    def _new_jobs(self) -> list[Job]:
        run, jobs = self.journal.run, []
        for action, unit in list(run.open.items()):
            if action not in self.started:
                self.started.add(action)
                jobs.append(job := job_for(self.workflow, run, unit, self.context))
                job.action.attempt._notes.flush = self._flusher(job)
        return jobs

    def _flusher(self, job: Job) -> Callable[[], None]:
        id, notes = job.action.id, job.action.attempt._notes
        return lambda: self.journal.commit(lambda: self._if_open(noted(id, notes)))

    async def _commit(
        self, first: Sequence[Input] = (), last: Callable[[], Iterable[Input]] = tuple
    ) -> None:
        """Commits the settled jobs' reports, which stay in hand until they are durable."""
        batch = self.runtime.settled[:]

        def inputs() -> Iterator[Input]:
            yield from first
            for settled in batch:
                yield from self._if_open(settled.reports)
            yield from last()

        try:
            await self.runtime.offload(lambda: self.journal.commit(inputs))
        finally:
            self.journal.announce()
        del self.runtime.settled[: len(batch)]
        self.started.difference_update(settled.action for settled in batch)

    def _if_open(self, reports: Iterable[Report]) -> Iterator[Report]:
        return (report for report in reports if report.action in self.journal.run.open)

    def _resumption(self) -> Iterator[Input]:
        if self.journal.run.paused and self.journal.run.status is Status.RUNNING:
            yield Resumed()

    async def _record_interruption(self) -> None:
        def unsettled() -> Iterator[Input]:
            while self.journal.exists and (actions := at_work(self.journal.run)):
                yield Interrupted(actions[0], cut_short=actions[0] in self.started)

        await self.runtime.dismiss()
        try:
            await self._commit(last=unsettled)
        except StoreError as error:  # what interrupted the run is the news; this is not
            logger.warning(
                "could not record the interruption of %r: %s", self.journal.run_id, error
            )
