"""Runs in every state, and what each kind of store must find among them."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import fsm
from fsm.ports.drive import Replica, now
from support import recorded

BUSY = fsm.StageError("transient", "busy", retry_after=100)
WAITED = object()


def failing(error, name="failing"):
    def work(attempt):
        attempt.spend(cost=0.25)
        raise error

    return fsm.Workflow(name, [fsm.Stage("call", work)])


def reporting(action, result):
    """The input that reports an output, a `StageError` or the end of a wait."""
    if result is WAITED:
        return {"type": "waited", "action": action.id}
    if not isinstance(result, fsm.StageError):
        return {"type": "produced", "action": action.id, "value": result}
    failure = {"kind": result.kind, "reason": "", "rule": "", "retry_after": result.retry_after}
    return {"type": "failed", "action": action.id, "failure": failure}


def leave(store, run_id, *results):
    """Drives a run through these results, and drops it as a driver does that dies."""
    run, log = Replica(run_id, recorded.single(0)), []
    with suppress(fsm.RunNotFoundError):
        run.read(log := store.read(run_id))
    lines = [run.decide(each, now()) for each in run.opening()]
    for result in results:
        lines.append(run.decide(reporting(*run.actions(), result), now()))
    store.append(run.summary(), lines, expected=len(log))


def fill(store, clock):
    """One run a second, in this order."""
    approval = fsm.Workflow("asking", [fsm.Stage("send", str, approval="before")])
    for start in (
        lambda: fsm.run(recorded.single(0), store, run_id="done"),
        lambda: fsm.run(failing(fsm.StageError("permission", "no key")), store, run_id="denied"),
        lambda: fsm.run(approval, store, run_id="asking"),
        lambda: leave(store, "waiting", BUSY),
        lambda: leave(store, "orphaned"),
        lambda: fsm.Stepper(recorded.single(0), store, run_id="hosted"),
        lambda: [fsm.run(approval, store, run_id="ready"), fsm.resolve(store, "ready", "approve")],
    ):
        clock.advance(1)
        start()


def ids(runs):
    return [run.run_id for run in runs]


def put(store, run_id, version, updated, **details):
    run = fsm.RunSummary(run_id, "flow", fsm.Status.RUNNING, version, 1.0, updated, "s", **details)
    store.append(run, ["{}"], expected=version - 1)


class Finding:
    """A subclass supplies the fixture `store`, which is empty."""

    def test_each_filter_finds_its_runs_oldest_first(self, store, clock):
        fill(store, clock)
        moment = clock.now()
        latest = ["orphaned", "hosted", "ready"]
        for filters, expected in [
            ({}, ["done", "denied", "asking", "waiting", *latest]),
            ({"status": "done"}, ["done"]),
            ({"status": [fsm.Status.ESCALATED, "done"]}, ["done", "denied", "asking"]),
            ({"status": "running", "limit": 2}, ["waiting", "orphaned"]),
            *(({"activity": name}, [name]) for name in ("waiting", *latest)),
            ({"activity": "working"}, []),
            ({"activity": {"hosted", "ready", "working"}, "limit": 1}, ["hosted"]),
            ({"kind": "permission"}, ["denied"]),
            ({"signal": fsm.Signal.APPROVAL_REQUIRED}, ["asking"]),
            ({"workflow": "asking"}, ["asking", "ready"]),
            ({"workflow": [failing(BUSY), "asking"], "status": "escalated"}, ["denied", "asking"]),
            ({"since": moment - 2}, latest),
            ({"since": timedelta(seconds=2)}, latest),
            ({"since": datetime.fromtimestamp(moment - 2, UTC)}, latest),
            ({"since": moment - 1, "activity": "orphaned"}, []),
            ({"since": moment + 1}, []),
            ({"kind": []}, []),
            ({"limit": 0}, []),
        ]:
            assert ids(fsm.find(store, **filters)) == expected, filters

    def test_pages_go_from_the_newest_run_to_the_oldest(self, store, clock):
        fill(store, clock)
        first = fsm.find(store, status="running", limit=3, before=(math.inf, ""))
        second = fsm.find(store, status="running", before=(first[-1].started, first[-1].run_id))

        assert (ids(first), ids(second)) == (["ready", "hosted", "orphaned"], ["waiting"])
        assert ids(fsm.find(store, activity="orphaned", before=(math.inf, ""))) == ["orphaned"]

    def test_a_summary_agrees_with_the_loaded_run(self, store, clock):
        fill(store, clock)
        runs = {run.run_id: run for run in fsm.find(store)}
        for run_id, run in runs.items():
            state = fsm.load(store, run_id)
            assert (run.activity, run.wakes_at) == (state.activity, state.wakes_at)
            assert run.activity == (run_id if run.status == "running" else None)
        denied, waiting = runs["denied"], runs["waiting"]
        assert (denied.stage, denied.cost, denied.service) == ("call", 0.25, None)
        assert (denied.kind, denied.signal) == ("permission", "PERMISSION_REQUIRED")
        assert type(denied.kind) is fsm.Kind
        assert denied.reason == fsm.load(store, "denied").escalation.reason
        assert waiting.updated + 100 <= waiting.wakes_at < waiting.updated + 200
        assert ids(store.select_runs(due=waiting.wakes_at)) == ["waiting"]
        assert ids(store.select_runs(due=waiting.wakes_at - 0.01)) == []
        assert (runs["done"].stage, runs["done"].reason) == (None, "")

    def test_a_run_is_working_while_its_driver_is_at_it(self, store):
        def look(attempt):
            attempt.spend(cost=2)
            found = [ids(fsm.find(store, activity=name)) for name in ("working", "orphaned")]
            return [*found, fsm.load(store, "r").activity]

        flow = fsm.Workflow("w", [fsm.Stage("a", look), fsm.Stage("b", look)])
        state = fsm.run(flow, store, run_id="r")

        assert list(state.outputs.values()) == [[["r"], [], "working"]] * 2
        assert [(run.activity, run.cost) for run in fsm.find(store)] == [(None, 4)]

    def test_a_reason_is_cut_short_and_may_hold_anything(self, store):
        fsm.run(failing(fsm.StageError("permission", "é\0\ud800'%s" + "x" * 999)), store)

        (run,) = fsm.find(store, kind="permission")
        assert len(run.reason) == 200
        assert "é" in run.reason and "'%sxxx" in run.reason

    def test_a_damaged_run_hides_no_other(self, store):
        recorded.put(store, "damaged", ["{}"], fsm.Status.RUNNING)
        leave(store, "orphaned")

        assert [run.activity for run in fsm.find(store, status="running")] == [None, "orphaned"]


class Indexing(Finding):
    """For our own stores, which keep the details."""

    def test_an_answered_run_is_working_once_a_driver_has_it(self, store, clock):
        fill(store, clock)
        with store.hold("ready"):
            assert ids(fsm.find(store, activity="working")) == ["ready"]
            assert ids(fsm.find(store, activity="ready")) == []
            assert fsm.load(store, "ready").activity == "working"

    def test_a_listing_has_the_details_and_reads_no_log(self, store, clock, monkeypatch):
        fill(store, clock)
        monkeypatch.setattr(store, "read", pytest.fail)

        stored = [None, None, None, "waiting", "working", "hosted", "ready"]
        assert [run.activity for run in store.list()] == stored
        assert ids(store.select_runs(activity=("ready", "working"))) == ["orphaned", "ready"]

    def test_those_due_come_by_time_and_those_of_a_service_longest_waiting_first(self, store):
        for run_id, updated, wakes_at in ("a", 5.0, 30.0), ("b", 6.0, 10.0), ("c", 4.0, 20.0):
            put(store, run_id, 1, updated, activity="waiting", wakes_at=wakes_at, service="llm")
        put(store, "d", 1, 2.0, activity="waiting", wakes_at=40.0, service="mail")

        assert ids(store.select_runs(due=30)) == ["b", "c", "a"]
        assert ids(store.select_runs(due=50, limit=1)) == ["b"]
        assert ids(store.select_runs(service="llm")) == ["c", "a", "b"]
        put(store, "c", 2, 7.0, activity="waiting", wakes_at=50.0, service="llm")
        assert ids(store.select_runs(service="llm", limit=2)) == ["a", "b"]
        put(store, "c", 3, 8.0, activity="working")
        assert ids(store.select_runs(service="llm")) == ["a", "b"]
        assert ids(store.select_runs(due=30)) == ["b", "a"]

    def test_a_summary_that_was_appended_without_details_is_found_by_them(self, store, memory):
        assert store.list() == []
        leave(memory, "r")
        recorded.put(store, "r", memory.read("r"), fsm.Status.RUNNING)

        assert ids(fsm.find(store, activity="orphaned")) == ["r"]
        assert [run.activity for run in store.list()] == ["working"]
