"""Runs that release b23ff89 left open on Temporal replay, and go on with no effect repeated.

The server starts from the recorded database, so every recorded timer and heartbeat is overdue.
"""

import gzip
from contextlib import asynccontextmanager

import anyio
import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from fsm.adapters.temporal import RunWorkflow, worker
from support.cut_short import TRIP, UNDONE, assert_done, world
from support.left_open import KILLED, ON_TEMPORAL, RECORDED, on_temporal, temporal_runs
from support.temporal import TemporalServer, lines_of

pytestmark = pytest.mark.anyio
THEN = temporal_runs()


@pytest.fixture(scope="module")
def server():
    database = gzip.decompress((RECORDED / "temporal.db.gz").read_bytes())
    with TemporalServer(on_disk=True, content=database) as running:
        yield running


@pytest.fixture
def upgraded(client, runs, tmp_path):
    """Runs today's worker for a recorded run, and then checks that the run's past is unchanged."""

    @asynccontextmanager
    async def working_on(run_id):
        world.open(tmp_path / "world.txt", THEN[run_id]["world"])
        past = THEN[run_id]["log"] or []
        with anyio.fail_after(120):
            async with worker(on_temporal(run_id), client, task_queue=run_id):
                yield
                assert list(await lines_of(runs, run_id))[: len(past)] == past

    return working_on


@pytest.mark.parametrize("run_id", THEN)
async def test_the_history_replays(run_id):
    history = WorkflowHistory.from_json(f"fsm:{run_id}", THEN[run_id]["history"])

    await Replayer(workflows=[RunWorkflow]).replay_workflow(history)


@pytest.mark.parametrize("run_id", [*KILLED, "retry"])
async def test_a_run_whose_worker_was_killed_finishes(upgraded, runs, run_id):
    case = ON_TEMPORAL[run_id]
    async with upgraded(run_id):
        state = await runs.wait(run_id)
        if case.doubt is not None:
            assert state.escalation.signal == "OUTCOME_UNKNOWN"
            assert world.lines() == THEN[run_id]["world"]
            await runs.resolve(run_id, "retry", **case.doubt)
            state = await runs.wait(run_id)

    assert_done(case, state)


@pytest.mark.parametrize("run_id", ["handler-asks", "notified", "report", "reopened"])
async def test_a_resting_run_finishes_once_approved(upgraded, runs, run_id):
    async with upgraded(run_id):
        assert (await runs.load(run_id)).escalation.signal == "APPROVAL_REQUIRED"
        await runs.resolve(run_id, "approve")
        state = await runs.wait(run_id)

    assert state.status == "done"
    if run_id in ON_TEMPORAL:
        assert_done(ON_TEMPORAL[run_id], state)


async def test_a_run_that_was_answered_and_held_finishes_once_started(upgraded, runs):
    async with upgraded("answered"):
        await runs.start(on_temporal("answered"), run_id="answered")
        state = await runs.wait("answered")

    assert_done(ON_TEMPORAL["answered"], state)


async def test_an_aborted_run_undoes_its_effects(upgraded, runs):
    async with upgraded("to-abort"):
        await runs.resolve("to-abort", "abort")
        state = await runs.wait("to-abort")

    assert (state.status, world.lines()) == ("aborted", [*TRIP, *UNDONE])
