import asyncio
import threading

import pytest

import fsm
from fsm import Policy, Stage, StageError, Worker, Workflow
from fsm.adapters import open_store
from fsm.ports.drive import Replica, now
from fsm.ports.read import view


def flow_of(*handlers, name="flow", **options):
    return Workflow(name, [Stage(f"s{n}", h, **options) for n, h in enumerate(handlers)])


def watching(*rules):
    """A hook, and an event that it sets once one of these rows has fired."""
    seen = asyncio.Event()
    return (lambda transition: transition.rule in rules and seen.set()), seen


def test_start_records_a_run_and_does_no_work(any_store):
    calls = []
    flow = flow_of(lambda attempt: calls.append((attempt.inputs, attempt.context)))

    id = fsm.start(flow, any_store, inputs={"n": 1})

    assert (fsm.load(any_store, id).activity, calls) == ("ready", [])
    assert fsm.start(flow, any_store, run_id=id, inputs={"n": 1}) == id
    with pytest.raises(fsm.RefusedError, match="other inputs"):
        fsm.start(flow, any_store, run_id=id, inputs={"n": 2})
    Worker(any_store, flow, context="here").run(until_idle=True)
    assert (fsm.load(any_store, id).status, calls) == ("done", [({"n": 1}, "here")])


def test_an_answer_is_all_that_it_takes(any_store):
    flow = flow_of(lambda _: "draft", approval="before")

    async def main():
        told = asyncio.Queue()
        notifying = Workflow("flow", flow.stages, notify=told.put)
        hook, done = watching("passed")
        async with Worker(any_store, notifying, on_transition=hook):
            id = await fsm.astart(notifying, any_store)
            escalation = await told.get()
            await fsm.aresolve(any_store, id, "approve", escalation=escalation.id, by="ann")
            await done.wait()
            assert view(any_store).workers == {"flow"}
        assert view(any_store).workers == set()
        return await fsm.aload(any_store, id), await fsm.afind(any_store, status="done")

    state, [listed] = asyncio.run(main())

    assert (state.outputs, listed.run_id) == ({"s0": "draft"}, state.run_id)
    assert '"by":"ann"' in "".join(any_store.read(state.run_id))


def test_a_run_that_waits_holds_no_slot_and_no_lock(any_store):
    def blip(_):
        raise StageError("transient", "later", retry_after=200)

    waiting, quick = flow_of(blip, name="waiting"), flow_of(lambda _: 1)
    ids = [
        fsm.start(flow, any_store, run_id=f"r{n}") for n, flow in enumerate([waiting] * 3 + [quick])
    ]

    async def main():
        hook, passed = watching("passed")
        async with Worker(any_store, [waiting, quick], slots=1, on_transition=hook):
            await passed.wait()
            return [(fsm.load(any_store, id), any_store.is_held(id)) for id in ids[:3]]

    for state, is_held in asyncio.run(main()):
        assert (state.activity, is_held) == ("waiting", False)
        assert state.wakes_at > now() + 100


def test_it_adopts_an_orphan_and_leaves_live_drivers_hosts_and_other_workflows(memory, clock):
    calls, entered, release = [], threading.Event(), threading.Event()

    def work(attempt):
        calls.append(attempt.run_id)
        entered.set()
        assert attempt.run_id != "live" or release.wait(30)

    flow = flow_of(work)
    live = threading.Thread(target=lambda: fsm.run(flow, memory, run_id="live"))
    live.start()
    assert entered.wait(30)
    orphan = Replica("orphan", flow)
    first = orphan.decide(*orphan.opening(), now())
    memory.append(orphan.summary(), [first], expected=0)
    fsm.Stepper(flow, memory, run_id="hosted")
    fsm.start(flow_of(work, name="other"), memory, run_id="other")

    def advance(transition):
        clock.advance(5)
        if transition.rule == "passed":
            release.set()

    Worker(memory, flow, on_transition=advance).run(until_idle=True)

    live.join()
    assert calls == ["live", "orphan"]
    assert {run.run_id: run.activity for run in fsm.find(memory, status="running")} == {
        "hosted": "hosted",
        "other": "ready",
    }


def test_two_workers_do_each_run_once(any_store):
    calls = []
    flow = flow_of(lambda attempt: calls.append(attempt.run_id))
    ids = [fsm.start(flow, any_store) for _ in range(30)]

    async def both():
        await asyncio.gather(*(Worker(any_store, flow, slots=4).arun(True) for _ in range(2)))

    asyncio.run(both())

    assert sorted(calls) == sorted(ids)


def test_a_run_that_does_not_fit_is_named_once_and_escalates(memory, clock, caplog):
    old = Workflow("flow", [Stage("gone", lambda _: 1, approval="after")])
    fsm.run(old, memory, run_id="old")
    fsm.resolve(memory, "old", "retry")
    tries = iter([ConnectionResetError, ConnectionResetError])

    def work(_):
        if error := next(tries, None):
            raise error

    fsm.start(flow := flow_of(work), memory, run_id="new")
    Worker(memory, flow).run(until_idle=True)

    assert [r.getMessage() for r in caplog.records if r.levelname == "WARNING"] == [
        "the worker leaves run 'old' alone: the workflow no longer fits run 'old': "
        "stage 1 started as 'gone', and is now 's0'"
    ]
    assert [fsm.load(memory, id).status for id in ("old", "new")] == ["escalated", "done"]


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError, fsm.Pause])
def test_what_passes_out_of_a_run_does_not_end_the_worker(memory, clock, error):
    errors = iter([error, error])

    async def work(_):
        if error := next(errors, None):
            raise error

    id = fsm.start(flow := flow_of(work), memory)
    Worker(memory, flow).run(until_idle=True)

    assert fsm.load(memory, id).status == "done"


def test_neither_a_damaged_run_nor_an_outage_of_the_store_ends_it(
    memory, clock, monkeypatch, caplog
):
    flow, outage, select = flow_of(lambda _: 1), iter([True, True]), memory.select_runs
    for id in "bad", "good":
        fsm.start(flow, memory, run_id=id)
    memory._logs["bad"][0] = memory._logs["bad"][0].replace("flow", "flaw")

    def unreliable(**filters):
        if next(outage, False):
            raise fsm.StoreError("it is down")
        return select(**filters)

    monkeypatch.setattr(memory, "select_runs", unreliable)
    monkeypatch.setattr("fsm._drivers.worker.POLL", 0.001)
    Worker(memory, flow).run(until_idle=True)

    assert fsm.load(memory, "good").status == "done"
    assert caplog.text.count("it is down") == caplog.text.count("leaves run 'bad' alone") == 1


@pytest.mark.parametrize(("grace", "finished"), [(30, ["s0"]), (0, [])])
def test_on_leaving_work_may_finish_within_the_grace_and_nothing_begins(memory, grace, finished):
    async def main():
        began, leaving = asyncio.Event(), asyncio.Event()

        async def work(_):
            began.set()
            await (leaving if grace else asyncio.Event()).wait()

        flow = flow_of(work, work)
        async with Worker(memory, flow, grace=grace):
            fsm.start(flow, memory, run_id="r")
            await began.wait()
            leaving.set()

    asyncio.run(main())

    state = fsm.load(memory, "r")
    assert (state.activity, list(state.outputs)) == ("ready", finished)
    assert fsm.run(flow_of(print, print), memory, run_id="r").stages["s0"].attempts == 1


@pytest.mark.parametrize("awaited", [False, True])
def test_a_live_run_is_aborted_by_its_driver_which_stops_the_work_and_undoes(any_store, awaited):
    began, story = threading.Event(), []

    @fsm.effect(undo=lambda _: story.append("undone"))
    def publish() -> None:
        story.append("published")

    async def work(_):
        publish()
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            story.append("stopped")

    def drive():
        arguments = {"workflow": flow_of(work), "store": any_store, "run_id": "r"}
        story.append(
            (asyncio.run(fsm.arun(**arguments)) if awaited else fsm.run(**arguments)).status
        )

    (driver := threading.Thread(target=drive)).start()
    assert began.wait(30)

    fsm.resolve(any_store, "r", "abort", by="ann")

    driver.join()
    assert story == ["published", "stopped", "undone", "aborted"]
    assert any_store.shared_records() == {}


def test_a_request_to_abort_outlasts_a_driver_that_never_saw_it(tmp_path, monkeypatch):
    store = open_store(tmp_path / "runs.db")
    monkeypatch.setattr("fsm._drivers.answering._ABORTING", 0)
    fsm.start(flow := flow_of(lambda _: pytest.fail("it was aborted")), store, run_id="r")
    with store.hold("r"):
        assert fsm.resolve(store, "r", "abort").status == "running"

    assert fsm.run(flow, store, run_id="r").status == "aborted"


def test_a_long_wait_under_run_is_ended_by_an_abort(memory):
    waiting, ends = threading.Event(), []

    def blip(_):
        raise ConnectionResetError

    def drive():
        flow = Workflow("flow", Stage("a", blip), Policy(wait=300))
        hook = lambda transition: transition.wait_until and waiting.set()  # noqa: E731
        ends.append(fsm.run(flow, memory, run_id="r", on_transition=hook).status)

    (driver := threading.Thread(target=drive)).start()
    assert waiting.wait(30)

    assert fsm.resolve(memory, "r", "abort").status == "aborted"
    driver.join()
    assert ends == ["aborted"]


def test_mistakes_are_refused(memory):
    for workflows, message in [
        ([], "at least one"),
        ([flow_of(print), flow_of(print)], "two of the worker's workflows"),
        (flow_of(None), "has no `run`"),
    ]:
        with pytest.raises(fsm.DefinitionError, match=message):
            Worker(memory, workflows)

    async def twice():
        async with Worker(memory, flow_of(print)) as worker:
            await worker.arun()

    with pytest.raises(fsm.DefinitionError, match="already running"):
        asyncio.run(twice())
