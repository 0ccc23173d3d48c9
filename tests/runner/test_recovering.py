"""What becomes of work when its driver, its host or its store goes away."""

import asyncio
import json
import logging
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import pytest

import fsm
from fsm.adapters import open_store
from support.command_line import invoke
from support.engines import awaited
from support.recorded import records

drivers = pytest.mark.parametrize("drive", [fsm.run, awaited], ids=["run", "arun"])


def counting(calls, **options):
    return fsm.Workflow("w", [fsm.Stage("s", lambda a: calls.append(a.number), **options)])


@drivers
def test_a_hosts_action_is_left_to_it_until_its_timeout(any_store, clock, drive):
    flow = counting(calls := [], timeout=60)
    host = fsm.Stepper(flow, any_store, run_id="r")
    before = list(any_store.read("r"))

    with pytest.raises(fsm.RunBusyError, match=r"a host that steps it has 's'.*60 s"):
        drive(flow, any_store, run_id="r")

    assert (calls, list(any_store.read("r"))) == ([], before)
    host.report(host.actions()[0], "the host's")
    assert drive(flow, any_store, run_id="r").outputs == {"s": "the host's"}


@pytest.mark.parametrize(("timeout", "rule"), [(60, "timeout"), (None, "crash")])
def test_a_hosts_action_is_taken_over_past_its_timeout_or_with_none(memory, clock, timeout, rule):
    flow, heard = counting(calls := [], timeout=timeout), []
    fsm.Stepper(flow, memory, run_id="r")
    clock.advance(61)

    assert fsm.run(flow, memory, run_id="r", on_transition=heard.append).status == "done"
    assert ([t.failure.rule for t in heard if t.failure], calls) == ([rule], [2])


def test_a_dead_drivers_action_is_taken_over_at_once_whatever_its_timeout(memory, clock):
    with open_store("memory:") as scratch:
        fsm.run(counting([], timeout=60), scratch, run_id="r")
        first = scratch.read("r")[:1]
    memory.append(fsm.RunSummary("r", "w", fsm.Status.RUNNING, 1, 0, 0), first, expected=0)

    assert "owner" not in records(first)[0]
    assert fsm.run(counting([], timeout=60), memory, run_id="r").stages["s"].attempts == 2


async def awaits_a_cancelled_task():
    inner = asyncio.ensure_future(asyncio.Event().wait())
    inner.cancel()
    await inner


@drivers
@pytest.mark.parametrize("plain", [False, True])
def test_a_cancellation_that_nobody_asked_for_passes_and_spends_the_attempt(
    memory, clock, drive, plain
):
    calls = []

    async def work(attempt):
        calls.append(attempt.number)
        await awaits_a_cancelled_task()

    flow = fsm.Workflow("w", [fsm.Stage("s", (lambda a: asyncio.run(work(a))) if plain else work)])
    for _ in range(3):
        with pytest.raises(asyncio.CancelledError):
            drive(flow, memory, run_id="r")

    assert drive(flow, memory, run_id="r").escalation.signal == "ATTEMPTS_EXHAUSTED"
    assert calls == [1, 2, 3]


def test_cancelling_every_task_as_a_closing_loop_does_spends_nothing(memory):
    calls = []

    async def work(attempt):
        calls.append(attempt.number)
        if len(calls) == 1:
            for task in asyncio.all_tasks():
                task.cancel()
            await asyncio.Event().wait()

    flow = fsm.Workflow("w", [fsm.Stage("s", work)])
    with pytest.raises(asyncio.CancelledError):
        awaited(flow, memory, run_id="r")

    assert (awaited(flow, memory, run_id="r").status, calls) == ("done", [1, 1])


@contextmanager
def small_disk(store, *, tells=True):
    append = store.append

    def require_room(size):
        if size > 5_000:
            raise fsm.StoreError("the disk is full")

    def append_if_it_fits(summary, events, *, expected):
        require_room(sum(map(len, events)))
        append(summary, events, expected=expected)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "append", append_if_it_fits)
        if tells:
            patch.setattr(store, "require_room", require_room)
        yield


def large(calls, **options):
    return fsm.Workflow("w", [fsm.Stage("s", lambda a: calls.append(1) or "x" * 9_000, **options)])


@drivers
def test_a_result_that_does_not_fit_spends_nothing_and_is_not_made_again_until_it_would(
    memory, clock, drive
):
    flow = large(calls := [])
    with small_disk(memory):
        for _ in range(5):
            with pytest.raises(fsm.StoreError, match="full"):
                drive(flow, memory, run_id="r")
    assert len(calls) == 1

    assert drive(flow, memory, run_id="r").stages["s"].attempts == 1


def test_unrepeatable_work_whose_result_did_not_fit_is_not_repeated(memory, clock):
    flow = large(calls := [], idempotent=False)
    with small_disk(memory), pytest.raises(fsm.StoreError):
        fsm.run(flow, memory, run_id="r")

    assert fsm.run(flow, memory, run_id="r").escalation.signal == "OUTCOME_UNKNOWN"
    assert len(calls) == 1


def test_a_store_that_never_takes_the_result_does_not_lift_the_budget(memory, clock):
    flow = large(calls := [])
    with small_disk(memory, tells=False):
        for _ in range(20):
            with suppress(fsm.StoreError):
                fsm.run(flow, memory, run_id="r")

    assert (fsm.load(memory, "r").status, len(calls)) == ("blocked", 6)


@drivers
def test_a_driver_that_loses_its_hold_stops_its_work(memory, monkeypatch, drive):
    lost, ended = Future(), []

    @contextmanager
    def hold(run_id):
        yield lost

    async def work(attempt):
        threading.Thread(target=lost.set_exception, args=[fsm.StoreError("lease lost")]).start()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    monkeypatch.setattr(memory, "hold", hold)
    with pytest.raises(fsm.StoreError, match="lease lost"):
        drive(fsm.Workflow("w", [fsm.Stage("s", work)]), memory, run_id="r")

    assert (ended, len(memory.read("r"))) == ([True], 1)


def test_a_store_that_hangs_holds_up_no_other(memory, monkeypatch):
    back, append, flow = threading.Event(), memory.append, counting([])
    monkeypatch.setattr(memory, "append", lambda *a, **k: back.wait(60) and append(*a, **k))

    async def main():
        stuck = [asyncio.create_task(fsm.arun(flow, memory)) for _ in range(40)]
        try:
            healthy = await asyncio.wait_for(fsm.arun(flow, open_store("memory:")), 30)
            return healthy.status, any(task.done() for task in stuck)
        finally:
            back.set()
            await asyncio.gather(*stuck)

    assert asyncio.run(main()) == ("done", False)


def test_a_rollback_past_unrepeatable_work_says_that_it_will_run_again(tmp_path, caplog):
    stages = [fsm.Stage("quote", lambda a: 1), fsm.Stage("charge", lambda a: 1, idempotent=False)]
    with open_store(path := tmp_path / "runs.db") as store:
        for run_id in "r", "s":
            fsm.run(fsm.Workflow("w", stages), store, run_id=run_id)
        with caplog.at_level(logging.WARNING, "fsm"):
            fsm.rollback(store, "r", "quote")

    said = "'charge' is not idempotent and has already run, and will run again"
    assert said in caplog.text
    assert said in invoke("rollback", "s", "quote", "--store", str(path)).output
    assert said in invoke("status", "s", "--store", str(path)).output


def answered_often(store, times, run_id="r", output="draft"):
    flow = fsm.Workflow("w", [fsm.Stage("s", lambda a: output, approval="after")])
    for _ in range(times):
        fsm.run(flow, store, run_id=run_id)
        fsm.resolve(store, run_id, "retry", note="again")
    return flow


def test_an_answer_to_a_long_run_reads_only_what_is_new(memory, monkeypatch):
    answered_often(memory, 40)
    read, lines = memory.read, []
    monkeypatch.setattr(memory, "read", lambda *a, **k: lines.extend(got := read(*a, **k)) or got)

    answered_often(memory, 10)

    assert 0 < len(lines) <= 20


@pytest.mark.slow
def test_a_long_run_that_another_process_changed_or_replaced_is_read_afresh(tmp_path):
    with open_store(tmp_path / "runs.db") as ours, open_store(tmp_path / "runs.db") as theirs:
        flow = answered_often(ours, 40)
        answered_often(theirs, 1)
        assert fsm.run(flow, ours, run_id="r").stages["s"].attempts == 42

        theirs.delete("r")
        fsm.run(answered_often(theirs, 45, output="another"), theirs, run_id="r")
        assert fsm.resolve(ours, "r", "accept").outputs == {"s": "another"}

        theirs.delete("r")
        with pytest.raises(fsm.RunNotFoundError):
            fsm.resolve(ours, "r", "retry")


READERS = [
    lambda outputs: outputs["a"],
    lambda outputs: outputs.get("a"),
    lambda outputs: outputs.pop("a"),
    lambda outputs: outputs.setdefault("a"),
    lambda outputs: outputs.popitem()[1],
    lambda outputs: next(iter(outputs.values())),
    lambda outputs: next(iter(outputs.items()))[1],
    lambda outputs: {**outputs}["a"],
    lambda outputs: outputs.copy()["a"],
    lambda outputs: (outputs | {})["a"],
    lambda outputs: ({} | outputs)["a"],
    lambda outputs: json.loads(json.dumps(outputs))["a"],
]


@pytest.mark.parametrize("read", READERS)
def test_large_outputs_are_a_dict_that_is_the_handlers_own_however_it_is_read(memory, read):
    rows = [{"id": number} for number in range(3_000)]

    def tamper(attempt):
        assert isinstance(attempt.outputs, dict)
        found = read(attempt.outputs)
        assert found == rows
        found[0].clear()

    flow = fsm.Workflow("w", [fsm.Stage("a", lambda a: rows), fsm.Stage("b", tamper)])

    assert fsm.run(flow, memory).outputs == {"a": rows, "b": None}


def test_a_host_does_not_perform_what_a_driver_has_or_had(any_store, clock):
    refused = []

    def work(attempt):
        host = fsm.Stepper(flow, any_store, run_id="r")
        with pytest.raises(fsm.RunBusyError):
            host.perform(host.actions()[0])
        refused.append(list(any_store.read("r")))

    flow = fsm.Workflow("w", [fsm.Stage("s", work, idempotent=False)])
    assert fsm.run(flow, any_store, run_id="r").status == "done"

    any_store.delete("r")
    any_store.append(fsm.RunSummary("r", "w", fsm.Status.RUNNING, 1, 0, 0), refused[0], expected=0)
    host = fsm.Stepper(flow, any_store, run_id="r")
    host.perform(host.actions()[0])
    assert (host.state().escalation.signal, len(refused)) == ("OUTCOME_UNKNOWN", 1)
