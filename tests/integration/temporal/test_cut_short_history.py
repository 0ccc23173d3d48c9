"""A history of release b23ff89 in format 2, with a step, effects, a killed worker and undos."""

import gzip
import json

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import fsm
from fsm.adapters.temporal import RunWorkflow
from support.cut_short import ON_TEMPORAL, RECORDED, assert_done, restore_world
from support.recorded import put

THEN = json.loads(gzip.decompress((RECORDED / "temporal.json.gz").read_bytes()))


@pytest.mark.anyio
async def test_the_history_replays():
    history = WorkflowHistory.from_json("fsm:trip", THEN["history"])

    replayed = await Replayer(workflows=[RunWorkflow]).replay_workflow(history)

    assert replayed.replay_failure is None
    assert any(
        event.HasField("activity_task_timed_out_event_attributes") for event in history.events
    )


def test_its_log_agrees_with_what_happened(memory, tmp_path):
    restore_world("temporal", "trip", tmp_path)
    put(memory, "trip", THEN["log"])

    assert_done(ON_TEMPORAL, fsm.load(memory, "trip"))
