"""The Python API, with workers in this process."""

import asyncio
import json
import threading
import zlib
from datetime import timedelta

import pytest
from attrs import evolve
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.converter import DataConverter, PayloadCodec

import fsm
from fsm import Stage, Task, Workflow
from fsm.adapters import Workspace
from fsm.adapters.temporal import Runs, _log, worker
from fsm.ports.read import view
from support.files import workflow_of
from support.repositories import files_on, repository
from support.temporal import events, finish, inputs_of, replayed, sorts_of

pytestmark = pytest.mark.anyio

QUICK = fsm.Policy(wait=0.01)


def denied(attempt):
    raise fsm.StageError("permission", "no key")


class Stuck:
    """Work whose first call never ends."""

    def __init__(self):
        self.attempts, self.began, self.cancelled = [], asyncio.Event(), asyncio.Event()

    async def __call__(self, attempt):
        self.attempts.append(attempt)
        if self.began.is_set():
            return "done"
        self.began.set()
        try:
            await asyncio.Future()
        finally:
            self.cancelled.set()


async def test_handlers_get_what_they_get_locally(client, runs, name, memory):
    data = {"z": 1, "a": [None, 2.0, "\ud800 é\n"], "m": {"type": "started"}}

    def echo(attempt):
        seen = [attempt.inputs, dict(attempt.outputs), attempt.context, attempt.key]
        return json.dumps(seen)  # as text, so that the order of keys counts

    checks = [lambda a: a.outputs["one"].clear() is None, lambda a: a.outputs["one"] == data]
    flow = Workflow(name, [Stage("one", lambda _: data), Stage("two", echo, verify=checks)])
    async with worker(flow, client, context="live"):
        state = await finish(runs, flow, inputs=data)
    assert state.status == "done"
    assert state == await fsm.arun(flow, memory, run_id=name, inputs=data, context="live")


async def test_a_wait_is_a_timer_and_temporal_retries_nothing(client, runs, name):
    def flaky(attempt):
        if attempt.number == 1:
            raise fsm.StageError("transient", "slow down", retry_after=1)

    flow = Workflow(name, [Stage("call", flaky)], QUICK)
    async with worker(flow, client):
        assert (await finish(runs, flow)).stages["call"].attempts == 2
    [history] = await replayed(client, name)
    [timer] = events(history, "timer_started")
    assert 1000 <= timer.start_to_fire_timeout.ToMilliseconds() <= 1101
    activities = events(history, "activity_task_scheduled")
    assert [activity.retry_policy.maximum_attempts for activity in activities] == [1, 1]


async def test_a_timeout_is_the_local_one(client, runs, name):
    flow = Workflow(name, [Stage("slow", work := Stuck(), timeout=0.2)], QUICK)
    async with worker(flow, client):
        assert (await finish(runs, flow)).status == "done"
    assert [setback.rule for setback in work.attempts[1].history] == ["timeout"]


async def test_heartbeats_keep_long_work_alive(client, runs, name):
    flow = Workflow(name, [Stage("slow", lambda _: asyncio.sleep(6))])
    async with worker(flow, client):
        state = await finish(runs, flow, lost_after=4)
    assert (state.status, state.stages["slow"].attempts) == ("done", 1)


async def test_a_team_spreads_over_workers(server, client, runs, name):
    together = asyncio.Barrier(2)

    async def task(attempt):
        await together.wait()
        return attempt.context

    flow = Workflow(name, [Stage("team", tasks=[Task("a", task), Task("b", task)])])
    other = await Client.connect(server.address)  # one client has one worker a task queue
    async with (
        worker(flow, client, context="left", max_concurrent_activities=1),
        worker(flow, other, context="right", max_concurrent_activities=1),
    ):
        state = await finish(runs, flow)
    assert sorted(state.outputs["team"].values()) == ["left", "right"]
    await replayed(client, name)


async def test_a_refused_answer_leaves_no_trace(client, runs, name):
    flow = Workflow(name, [Stage("one", denied)])
    async with worker(flow, client):
        state = await finish(runs, flow)
        handle = client.get_workflow_handle(f"fsm:{name}")
        with pytest.raises(fsm.RefusedError, match="not waiting for an approval"):
            await runs.resolve(name, "approve")
        with pytest.raises(fsm.RefusedError, match="has no stage 'two'"):
            await runs.rollback(name, "two")
        with pytest.raises(WorkflowUpdateFailedError):
            await handle.execute_update("request", {"inputs": [{"type": "nonsense"}]})
        await handle.signal("note", "nonsense")
        status = await handle.query("status")
        assert await runs.load(name) == state
    assert (status["status"], status["stage"]) == ("escalated", "one")
    assert status["escalation"] == str(state.escalation)
    assert not events(await handle.fetch_history(), "workflow_execution_update_accepted")


async def test_of_two_answers_at_once_one_counts(client, runs, name):
    flow = Workflow(name, [Stage("one", denied), Stage("two", denied)])
    async with worker(flow, client):
        escalation = (await finish(runs, flow)).escalation.id
        answers = [runs.resolve(name, "skip", escalation=escalation) for _ in range(2)]
        results = await asyncio.gather(*answers, return_exceptions=True)
        assert sorted(isinstance(result, fsm.Error) for result in results) == [False, True]
        assert (await runs.wait(name)).escalation.stage == "two"
    await replayed(client, name)


async def test_a_run_at_work_takes_only_an_abort(client, runs, name):
    flow = Workflow(name, [Stage("one", work := Stuck())])
    async with worker(flow, client):
        await runs.start(flow, run_id=name, lost_after=5)
        await work.began.wait()
        await runs.start(flow, run_id=name)
        with pytest.raises(fsm.RunBusyError):
            await runs.rollback(name, "one")
        assert (await runs.resolve(name, "abort")).status == "aborted"
        await work.cancelled.wait()
        assert (await finish(runs, flow)).status == "aborted"
    assert len(work.attempts) == len(await replayed(client, name)) == 1


async def test_a_done_run_is_read_with_no_worker_and_can_be_rolled_back(client, runs, name):
    flow = Workflow(name, [Stage("one", lambda attempt: attempt.feedback)])
    async with worker(flow, client):
        done = await finish(runs, flow)
    assert await runs.load(name) == await finish(runs, flow) == done
    async with worker(flow, client):
        await runs.rollback(name, "one", note="shorter")
        assert (await runs.wait(name)).outputs == {"one": "shorter"}
    assert len(await replayed(client, name)) == 2


@pytest.mark.parametrize(("ending", "attempts"), [("cancel", 1), ("terminate", 2)])
async def test_a_run_that_was_ended_in_temporal_resumes(client, runs, name, ending, attempts):
    flow = Workflow(name, [Stage("one", work := Stuck())], QUICK)
    async with worker(flow, client):
        await runs.start(flow, run_id=name)
        await work.began.wait()
        await getattr(client.get_workflow_handle(f"fsm:{name}"), ending)()
        assert (await runs.wait(name)).status == "running"
        state = await finish(runs, flow)
    assert (state.status, state.stages["one"].attempts) == ("done", attempts)
    await replayed(client, name)


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_worker_that_shuts_down_interrupts_its_work(client, runs, name, idempotent):
    flow = Workflow(name, [Stage("one", work := Stuck(), idempotent=idempotent)])
    async with worker(flow, client):
        await runs.start(flow, run_id=name)
        await work.began.wait()
    async with worker(flow, client):
        state = await runs.wait(name)
    if idempotent:
        assert [(a.number, a.key) for a in work.attempts] == [(1, work.attempts[0].key)] * 2
    else:
        assert (state.escalation.signal, len(work.attempts)) == ("OUTCOME_UNKNOWN", 1)


@pytest.mark.parametrize("on_the_loop", [True, False])
async def test_a_committed_note_is_logged_while_its_handler_works(client, runs, name, on_the_loop):
    work = Stuck()

    def note(attempt):
        attempt.note("displaced", "a person's edit")
        return work(attempt)

    async def awaited(attempt):
        return await note(attempt)

    flow = Workflow(name, [Stage("one", awaited if on_the_loop else note)])
    async with worker(flow, client):
        await runs.start(flow, run_id=name)
        await work.began.wait()
        # The server has the signal by now. The log has it once its decision is recorded.
        async with asyncio.timeout(60):
            while "noted" not in await sorts_of(runs, name):
                await asyncio.sleep(0.05)
        assert (await inputs_of(runs, name))[-1]["data"] == "a person's edit"
    await replayed(client, name)


class Compressing(PayloadCodec):
    async def encode(self, payloads):
        packed = (zlib.compress(payload.SerializeToString()) for payload in payloads)
        return [Payload(metadata={"encoding": b"binary/zlib"}, data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(payload.data)) for payload in payloads]


async def test_every_payload_goes_through_the_clients_codec(server, name):
    converter = DataConverter(payload_codec=Compressing())
    runs = Runs(client := await Client.connect(server.address, data_converter=converter))
    flow = Workflow(name, [Stage("one", lambda a: a.inputs["word"], approval="after")])
    async with worker(flow, client):
        await finish(runs, flow, inputs={"word": "confidential " * 9})
        await runs.resolve(name, "approve")
        assert (await runs.wait(name)).outputs == {"one": "confidential " * 9}
    history = await client.get_workflow_handle(f"fsm:{name}").fetch_history()
    assert not any(b"confidential " * 9 in event.SerializeToString() for event in history.events)


# --- A changed workflow


async def test_an_answer_takes_up_the_fixed_workflow(client, runs, name):
    flow = Workflow(name, [Stage("one", denied)])
    async with worker(flow, client):
        await finish(runs, flow)
    async with worker(
        Workflow(name, [Stage("one", lambda _: 1), Stage("two", lambda _: 2)]), client
    ):
        await runs.resolve(name, "retry")
        assert (await runs.wait(name)).outputs == {"one": 1, "two": 2}
    assert (await sorts_of(runs, name))[2:5] == ["answered", "changed", "resumed"]
    await replayed(client, name)


@pytest.mark.parametrize(("stages", "changes"), [(["one"], 0), (["one", "two"], 1)])
async def test_the_workers_workflow_counts_but_not_its_folder(client, runs, name, stages, changes):
    def flow(names, source):
        return Workflow(name, [Stage(name, lambda _: 1) for name in names], source=source)

    async with worker(flow(stages, "/there/flow.yaml"), client):
        assert list((await finish(runs, flow(["one"], "/here/flow.yaml"))).outputs) == stages
    assert (await sorts_of(runs, name)).count("changed") == changes


async def test_a_run_escalates_until_a_worker_fits(client, runs, name):
    flow = Workflow(name, [Stage("one", lambda _: 1)])
    async with worker(Workflow(name, [Stage("other", denied)]), client):
        with pytest.raises(fsm.RefusedError, match="started as 'one', and is now 'other'"):
            await finish(runs, flow)
        assert "is now 'other'" in (await runs.load(name)).escalation.reason
    async with worker(flow, client):
        assert (await finish(runs, flow)).stages["one"].attempts == 1
    await replayed(client, name)


# --- Stores and mistakes


async def test_saving_brings_a_copy_up_to_date_and_overwrites_nothing(
    client, runs, name, any_store
):
    flow = Workflow(name, [Stage("one", denied)])
    async with worker(flow, client):
        await finish(runs, flow)
        await runs.save(name, any_store)
        await runs.resolve(name, "skip")
        done = await runs.wait(name)
    assert await runs.save(name, any_store) == await runs.save(name, any_store) == done
    assert fsm.load(any_store, name) == done
    assert not fsm.replay(any_store, name).diverged
    local = fsm.rollback(any_store, name, "one")
    with pytest.raises(fsm.StoreError, match="another run"):
        await runs.save(name, any_store)
    assert fsm.load(any_store, name) == local


async def test_mistakes_are_named(client, runs, name):
    flow = Workflow(name, [Stage("one", denied)])
    for call in runs.load(name), runs.wait(name), runs.resolve(name, "skip"):
        with pytest.raises(fsm.RunNotFoundError, match=name):
            await call
    for options, message in [
        ({"run_id": ""}, "a run id"),
        ({"lost_after": 0}, "lost_after"),
        ({"task_queue": ""}, "the task queue"),
        ({"inputs": {"text": "x" * 2_000_000}}, "the workflow with its inputs"),
    ]:
        with pytest.raises(fsm.DefinitionError, match=message):
            await runs.start(flow, **options)
    with pytest.raises(fsm.DefinitionError, match="Temporal Client"):
        Runs("127.0.0.1:7233")
    with pytest.raises(fsm.DefinitionError, match="has no `run`"):
        worker(Workflow(name, [Stage("one")]), client)


async def test_reading_a_run_that_no_worker_serves_says_so(runs, name, monkeypatch):
    monkeypatch.setattr(_log, "PATIENCE", timedelta(seconds=1))
    await runs.start(Workflow(name, [Stage("one", denied)]), run_id=name)
    with pytest.raises(fsm.StoreError, match="a worker for it running"):
        await runs.load(name)


async def test_what_a_command_prints_is_in_the_log_while_it_runs(
    client, runs, name, tmp_path, memory
):
    command = "echo one; until test -f go; do sleep 0.05; done; echo two"
    flow = evolve(workflow_of(tmp_path, {"run": command}), name=name)
    async with worker(flow, client), asyncio.timeout(60):
        await runs.start(flow, run_id=name)
        while "emitted" not in await sorts_of(runs, name):
            await asyncio.sleep(0.05)
        (tmp_path / "go").touch()
        await runs.wait(name)
    await runs.save(name, memory)
    assert [piece.text for piece in view(memory, name).printed()] == ["one\n", "two\n"]


async def test_a_workspace_works_as_it_does_locally(client, runs, name, tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path, {"a": "0"}))
    workspace = Workspace()

    def work(attempt):
        (workspace.folder(attempt) / attempt.approach).touch()

    stage = Stage("s", work, verify=lambda a: a.number == 2, approval="after")
    flow = workspace.around(Workflow(name, [stage]))
    async with worker(flow, client):
        assert (await finish(runs, flow)).status == "escalated"
        assert set(files_on(f"fsm/{name}")) == {"a", "B"}

        await runs.resolve(name, "skip")
        assert (await runs.wait(name)).status == "done"
    assert set(files_on(f"fsm/{name}")) == {"a"}


async def test_items_are_merged_checked_again_and_landed(client, runs, name, tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path, {"a": "0"}))
    workspace, both, seen = Workspace(land="main"), threading.Barrier(2, timeout=60), []

    def work(attempt):
        (workspace.folder(attempt) / attempt.item).touch()
        both.wait()

    def check(attempt):
        seen.append({path.name for path in workspace.folder(attempt).glob("[xy]")})
        return True

    stage = Stage("s", work, each=lambda a: ["x", "y"], verify=check)
    flow = workspace.around(Workflow(name, [stage]))
    async with worker(flow, client):
        assert (await finish(runs, flow)).status == "done"

    assert (set(files_on("main")), seen[2:]) == ({"a", "x", "y"}, [{"x", "y"}])


async def test_an_outage_is_waited_out_on_timers_and_shared_through_the_store(
    client, runs, name, memory
):
    failures = iter(range(2))

    def work(attempt):
        if next(failures, None) is not None:
            raise ConnectionResetError

    flow = Workflow(name, Stage("a", work, uses=fsm.Service("llm"), max_attempts=1))
    async with worker(flow, client, store=memory):
        assert (await finish(runs, flow)).status == "done"

    [history] = await replayed(client, name)
    assert len(events(history, "timer_fired")) == 2
    assert list(memory.shared_records()) == ["service llm"]


async def test_an_escalation_is_told_and_reminded_of_until_it_is_answered(client, runs, name):
    told = asyncio.Queue()
    stage = Stage("a", lambda _: 1, approval="after")
    flow = Workflow(name, stage, notify=told.put, remind_after=0.2)
    async with worker(flow, client):
        state = await finish(runs, flow)
        assert [await told.get(), await told.get()] == [state.escalation] * 2
        await runs.resolve(name, "approve", by="ann")
        assert (await runs.wait(name)).status == "done"

        received = await inputs_of(runs, name)
        assert ("told" in await sorts_of(runs, name), received[-1]["by"]) == (True, "ann")
    await replayed(client, name)
