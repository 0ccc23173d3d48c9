"""An answer is all or nothing, also for many items and while others work; and redoing one item."""

import asyncio
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

import fsm
from fsm import core
from fsm.adapters import open_store
from fsm.ports.read import view
from support.command_line import invoke


def batch(work, items=3, *, nested=False, then=(), **options):
    stage = fsm.Stage("s", work, each=lambda _: list(range(items)), **options)
    inner = fsm.Stage("outer", fsm.Workflow("child", [stage])) if nested else stage
    return fsm.Workflow("flow", [inner, *then])


def asks(attempt):
    if not attempt.approved:
        raise fsm.ApprovalNeeded(f"send draft {attempt.number}?", True)
    return attempt.item


def stopped(store):
    return [part.index for part in view(store, "r").stopped]


def counting_commits(store, monkeypatch):
    commits, append = [], store.append

    def counted(summary, events, *, expected):
        commits.append(len(events))
        append(summary, events, expected=expected)

    monkeypatch.setattr(store, "append", counted)
    return commits


@pytest.mark.parametrize("nested", [False, True])
def test_an_answer_to_many_items_is_one_commit(memory, monkeypatch, nested):
    flow = batch(asks, 40, nested=nested)
    asked = fsm.run(flow, memory, run_id="r").escalation
    commits = counting_commits(memory, monkeypatch)

    fsm.resolve(memory, "r", "approve", item=asked.items, escalation=asked.id)

    assert commits == [40]
    assert fsm.run(flow, memory, run_id="r").status == "done"


def test_a_retry_of_all_gives_each_item_a_new_draft(memory):
    fsm.run(flow := batch(asks, 5), memory, run_id="r")
    fsm.resolve(memory, "r", "retry", item="all")
    fsm.run(flow, memory, run_id="r")

    assert [part.stop.reason for part in view(memory, "r").stopped] == ["send draft 2?"] * 5


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"item": [0, 1]}, "cannot approve item 1 of 's': it is not waiting for an approval"),
        ({"item": "all"}, "cannot approve item 1"),
        ({"item": [0, 2]}, "item 2 of run 'r' has not stopped, so none is answered"),
        ({"item": [0, 3], "escalation": "e999"}, "escalation 'e999' is not the open one"),
        ({"item": []}, "a list that is not empty"),
        ({"item": [0, "1"]}, "item must be a whole number"),
    ],
)
def test_an_answer_that_does_not_fit_one_item_reaches_none(memory, details, message):
    def work(attempt):
        if attempt.item == 1:
            raise PermissionError("no key")
        return 2 if attempt.item == 2 else asks(attempt)

    fsm.run(batch(work, 4), memory, run_id="r")
    before = memory.read("r")

    with pytest.raises(fsm.Error, match=message):
        fsm.resolve(memory, "r", "approve", **details)
    assert memory.read("r") == before


@pytest.mark.parametrize("nested", [False, True])
def test_an_item_that_has_stopped_again_since_is_not_approved_unseen(memory, nested):
    fsm.run(flow := batch(asks, nested=nested), memory, run_id="r")
    seen = max((part.stop.id for part in view(memory, "r").stopped), key=lambda id: int(id[1:]))
    again = next(part.index for part in view(memory, "r").stopped if part.stop.id != seen)
    fsm.resolve(memory, "r", "retry", item=again)
    fsm.run(flow, memory, run_id="r")

    with pytest.raises(fsm.RefusedError, match=f"item {again} .* is not the open one"):
        fsm.resolve(memory, "r", "approve", item="all", escalation=seen)
    assert stopped(memory) == [0, 1, 2]


def test_items_that_ask_about_the_same_call_are_answered_together(memory):
    made = []

    @fsm.effect(key=lambda: "once")
    def pay():
        made.append(1)
        if len(made) == 1:
            raise TimeoutError("no reply")

    fsm.run(flow := batch(lambda _: pay()), memory, run_id="r")
    assert len(stopped(memory)) > 1
    fsm.resolve(memory, "r", "retry", item="all", output="paid")

    assert (fsm.run(flow, memory, run_id="r").outputs, made) == ({"s": ["paid"] * 3}, [1])
    with pytest.raises(fsm.RefusedError, match="no item of run 'r' has stopped"):
        fsm.resolve(memory, "r", "retry", item="all")


def test_several_tasks_are_answered_in_the_pure_core(memory):
    tasks = [fsm.Task(name, asks) for name in "abc"]
    fsm.run(fsm.Workflow("flow", [fsm.Stage("team", tasks=tasks)]), memory, run_id="r")

    decision = core.decide(
        core.Snapshot(memory.read("r")), core.Answer("skip", task=["a", "c"]), now=0
    )

    outcomes = [task.outcome for task in decision.snapshot.state().stages["team"].tasks.values()]
    assert outcomes == ["skipped", None, "skipped"]


# --- While others work


@contextmanager
def one_item_at_work(store, *, nested=False, driver="run"):
    """Items 1 and 2 have stopped, and item 0 works until the block ends. Gives who has finished."""
    may_end, have_stopped = threading.Event(), threading.Barrier(3, timeout=60)
    finished = {item: threading.Event() for item in range(3)}

    def work(attempt):
        if attempt.item == 0:
            assert may_end.wait(60)
        elif not attempt.approved:
            raise fsm.ApprovalNeeded("may I?", True)
        finished[attempt.item].set()
        return attempt.item

    def watch(transition):
        if transition.rule == "approval_asked":
            threading.Thread(target=have_stopped.wait).start()

    def drive():
        if driver == "run":
            return fsm.run(flow, store, run_id="r", on_transition=watch)
        return asyncio.run(fsm.Worker(store, flow, on_transition=watch).arun(until_idle=True))

    fsm.start(flow := batch(work, nested=nested), store, run_id="r")
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(drive)
        try:
            have_stopped.wait()
            yield finished
        finally:
            may_end.set()
            driving.result()


@pytest.mark.slow
@pytest.mark.parametrize(("nested", "driver"), [(False, "worker"), (True, "run")])
def test_stopped_items_are_answered_while_another_works(tmp_path, nested, driver):
    with (
        open_store(tmp_path / "runs.db") as store,
        open_store(tmp_path / "runs.db") as other,
        one_item_at_work(store, nested=nested, driver=driver) as finished,
    ):
        with pytest.raises(fsm.RefusedError, match="no escalation is open"):
            fsm.resolve(other, "r", "retry", item=0)
        with pytest.raises(fsm.RunBusyError):
            fsm.resolve(other, "r", "approve")
        shown = invoke("status", "r", "--store", tmp_path / "runs.db").stdout
        assert "2 items stopped, and can be answered now: 1, 2" in shown
        assert [run.stopped for run in fsm.find(other)] == [2]

        invoke("resolve", "r", "approve", "--item", "1,2", "--store", tmp_path / "runs.db")

        assert stopped(other) == []
        assert finished[1].wait(60) and finished[2].wait(60) and not finished[0].is_set()
    with open_store(tmp_path / "runs.db") as store:
        assert fsm.load(store, "r").status == "done"


def stepped(store):
    """A host has item 0, and items 1 and 2 have stopped."""
    stepper = fsm.Stepper(batch(asks), store, run_id="r")
    stepper.perform(stepper.actions()[0])
    for action in stepper.actions()[1:]:
        stepper.perform(action)
    return stepper


def test_a_host_gets_the_answered_item_beside_the_one_that_it_has(memory):
    stepper = stepped(memory)
    fsm.resolve(memory, "r", "approve", item=2)
    stepper.perform(stepper.actions()[0])

    assert [action.attempt.item for action in stepper.actions()] == [0, 2]


@pytest.mark.parametrize(
    ("answer", "calls"),
    [({"choice": "skip"}, ["look", "undo"]), ({"choice": "accept", "output": 1}, ["look"])],
)
def test_the_effects_of_an_item_are_settled_before_it_ends_beside_others(memory, answer, calls):
    called = []

    @fsm.effect(
        lookup=lambda: called.append("look") or "found", undo=lambda _: called.append("undo")
    )
    def pay():
        raise KeyboardInterrupt

    flow = batch(lambda attempt: attempt.item and pay(), 2, max_attempts=1)
    stepper = fsm.Stepper(flow, memory, run_id="r")
    stepper.perform(stepper.actions()[0])
    with pytest.raises(KeyboardInterrupt):
        stepper.perform(stepper.actions()[1])
    stepper.perform(stepper.actions()[0])
    stepper.report(stepper.actions()[1], PermissionError("no key"))
    called.clear()

    fsm.resolve(memory, "r", item=1, **answer)
    while actions := stepper.actions():
        stepper.perform(actions[0])

    assert (stepper.state().status, called) == ("done", calls)


@pytest.mark.parametrize("has_written", [False, True])
def test_an_answer_is_taken_once_if_the_driver_dies_with_it(tmp_path, monkeypatch, has_written):
    with open_store(tmp_path / "runs.db") as store:
        stepped(store)
        hold, update = store.hold("r"), store.update_record

        def post_and_die(name, change):
            monkeypatch.undo()
            update(name, change)
            hold.__exit__(None, None, None)
            if has_written:
                fsm.resolve(store, "r", "approve", item="all")

        hold.__enter__()
        monkeypatch.setattr(store, "update_record", post_and_die)
        fsm.resolve(store, "r", "approve", item="all")

        assert [given.to for given in view(store, "r").answers] == ["1", "2"]
        assert store.shared_records() == {}


def test_an_answer_that_no_driver_takes_is_withdrawn(tmp_path, monkeypatch):
    with open_store(tmp_path / "runs.db") as store:
        stepped(store)
        monkeypatch.setattr(time, "monotonic", count(time.monotonic(), 5).__next__)

        with store.hold("r"), pytest.raises(fsm.RunBusyError, match="has not taken the answer"):
            fsm.resolve(store, "r", "approve", item="all")
        assert (stopped(store), store.shared_records()) == ([1, 2], {})


# --- Redoing one item


def test_a_rollback_of_one_item_undoes_and_redoes_only_that_and_the_later_stages(tmp_path):
    booked, listed = Counter(), []

    @fsm.effect(undo=lambda _, what: booked.subtract([what]))
    def book(what):
        booked.update([what])

    def work(attempt):
        book(attempt.item)
        return f"{attempt.item}{attempt.feedback}"

    stages = [
        fsm.Stage("s", work, each=lambda _: listed.append(1) or ["a", "b", "c"]),
        fsm.Stage("sum", lambda a: [book("sum"), "".join(a.outputs["s"])][1]),
    ]
    with open_store(tmp_path / "runs.db") as store:
        fsm.run(flow := fsm.Workflow("flow", stages), store, run_id="r")
        invoke("rollback", "r", "s", "--item", 1, "--note", "!", "--store", tmp_path / "runs.db")
        state = fsm.run(flow, store, run_id="r")
        undone = [t.rule for t in view(store, "r").transitions].count("undone")

    assert (state.outputs["sum"], listed, undone) == ("ab!c", [1], 2)
    assert [task.attempts for task in state.stages["s"].tasks.values()] == [1, 2, 1]
    assert booked == dict.fromkeys(["a", "b", "c", "sum"], 1)


@pytest.mark.parametrize(
    ("answer", "stage", "item", "message"),
    [
        ({"choice": "approve"}, "s", 3, "it has no such item"),
        ({"choice": "approve"}, "last", 0, "it has no `each`"),
        ({"choice": "skip"}, "s", 0, "it has been skipped or replaced"),
        ({"choice": "accept", "output": [7]}, "s", 0, "a person has given its output"),
    ],
)
def test_an_item_is_redone_only_if_the_others_count(memory, answer, stage, item, message):
    flow = batch(lambda a: a.item, approval="after", then=[fsm.Stage("last", lambda _: 1)])
    fsm.run(flow, memory, run_id="r")
    fsm.resolve(memory, "r", **answer)
    fsm.run(flow, memory, run_id="r")

    with pytest.raises(fsm.RefusedError, match=message):
        fsm.rollback(memory, "r", stage, item=item)
