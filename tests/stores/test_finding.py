"""`fsm.find`, a run's activity, and the index behind them."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import attrs
import pytest
from sqlite_utils import Database

import fsm
from fsm.adapters import open_store
from fsm.ports.drive import Replica
from support.finding import BUSY, WAITED, Finding, Indexing, fill, ids, leave, reporting
from support.stores import Released, add

RELEASED = Path(__file__).parents[2] / "specs" / "stores" / "format-1"


class TestOurStores(Indexing):
    @pytest.fixture
    def store(self, any_store):
        return any_store


class TestAStoreWrittenForTheRelease(Finding):
    @pytest.fixture
    def store(self):
        return Released()

    def test_a_log_is_read_again_only_once_it_has_changed(self, store, clock):
        fill(store, clock)
        store.select_runs()
        fsm.resolve(store, "asking", "approve")
        store.reads = 0

        assert ids(store.select_runs(activity=("ready",))) == ["asking", "ready"]
        assert store.reads == 1

    def test_a_run_that_is_deleted_meanwhile_is_left_out(self, store):
        leave(store, "r")
        del store.logs["r"]

        assert fsm.find(store) == []

    def test_a_store_that_cannot_be_held_can_be_read(self, store, monkeypatch):
        def refuse(run_id):
            raise fsm.StoreError("it is read-only")

        leave(store, "r")
        monkeypatch.setattr(store, "hold", refuse)

        assert fsm.load(store, "r").activity == "working"


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "finished"}, "status must be one of running, done, .* not 'finished'"),
        ({"activity": ["waiting", "dead"]}, "activity must be one of working, .* not 'dead'"),
        ({"kind": 3}, "kind must be one of transient, .* not 3"),
        ({"signal": "approval"}, "signal must be one of GUIDANCE_REQUIRED, "),
        ({"workflow": 7}, "a workflow's name must be text"),
        ({"before": "r1"}, "before must be a run's"),
        ({"limit": -1}, "limit must be a whole number from 0"),
        ({"since": timedelta(hours=-1)}, "says how long ago"),
        *(
            ({"since": since}, "since must be a Unix time in seconds, a datetime or a timedelta")
            for since in ("yesterday", True, float("nan"), 1.7e12, date(2026, 1, 1), datetime.min)
        ),
    ],
)
def test_a_wrong_filter_is_named(memory, filters, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        fsm.find(memory, **filters)


@pytest.mark.parametrize(
    ("results", "activity"), [(["fine"], None), ([BUSY], "waiting"), ([BUSY, WAITED], "orphaned")]
)
@pytest.mark.parametrize("look", [lambda s: fsm.find(s)[0], lambda s: fsm.load(s, "r")])
def test_a_driver_that_moves_on_just_then_is_seen(memory, monkeypatch, look, results, activity):
    def move_on(run_id):
        monkeypatch.undo()
        leave(memory, "r", *results)
        return False

    leave(memory, "r")
    monkeypatch.setattr(memory, "is_held", move_on)

    assert look(memory).activity == activity


def test_a_run_that_is_deleted_just_then_is_not_found(memory, monkeypatch):
    leave(memory, "r")
    monkeypatch.setattr(memory, "is_held", memory.delete)

    assert fsm.find(memory) == []


def test_a_team_is_waiting_only_when_all_its_tasks_are_and_wakes_with_the_first():
    tasks = [fsm.Task(name, str) for name in "abc"]
    run = Replica("r", fsm.Workflow("w", [fsm.Stage("team", tasks=tasks)]))
    run.decide(*run.opening(), 0)

    def report(task, result):
        (action,) = (action for action in run.actions() if action.attempt.task == task)
        run.decide(reporting(action, result), 0)
        return run.summary().activity, run.summary().wakes_at

    def busy(seconds):
        return fsm.StageError("transient", "busy", retry_after=seconds)

    assert report("a", busy(200)) == report("b", busy(50)) == ("working", None)
    assert report("c", busy(100)) == ("waiting", pytest.approx(50, rel=0.4))
    assert report("b", WAITED) == ("working", None)
    assert report("b", "fine") == ("waiting", pytest.approx(100, rel=0.4))


def test_a_summary_survives_a_round_trip_through_json(memory, clock):
    fill(memory, clock)
    for run in fsm.find(memory):
        copy = fsm.RunSummary(**json.loads(json.dumps(attrs.asdict(run))))
        assert (copy, repr(copy)) == (run, repr(run))


@pytest.mark.parametrize("location", ["sqlite:{}/runs.db", "yaml:{}/runs"])
def test_the_runs_of_a_released_store_get_their_details(location, tmp_path):
    with open_store(location.format(shutil.copytree(RELEASED, tmp_path / "copy"))) as store:
        for _ in "before", "after":
            assert ids(fsm.find(store, activity="orphaned")) == ["crashed"]
            (asking,) = fsm.find(store, signal="APPROVAL_REQUIRED")
            assert (asking.run_id, asking.stage) == ("report", "publish")
        assert store.shared_records() == {}


def schema(path):
    """The columns of each table and view, and of each index that serves a filter."""
    with closing(Database(path, execute_plugins=False)) as db:
        names = "summaries", "log", "records", "search", *db.view_names()
        found = {name: db[name].columns_dict for name in names}
        indexes = db["summaries"].indexes
        return found, sorted((index.columns, index.unique) for index in indexes)


class TestSqlite:
    @pytest.fixture
    def path(self, tmp_path):
        return shutil.copy(RELEASED / "runs.db", tmp_path)

    @pytest.fixture
    def db(self, path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            yield connection

    def test_details_are_saved_once_though_a_run_is_damaged(self, path, db, monkeypatch):
        db.execute("DELETE FROM log WHERE id = (SELECT max(id) - 1 FROM log)")
        with open_store(path) as store:
            stages = [run.stage for run in store.list()]
        with open_store(path) as store:
            read, asked = store.read, set()
            monkeypatch.setattr(store, "read", lambda run_id: asked.add(run_id) or read(run_id))
            assert [run.stage for run in store.list()] == stages == ["publish", None, "draft"]
        assert asked == {"answered"}

    def test_a_store_that_was_written_to_before_it_was_listed_gets_its_details(self, path):
        with open_store(path) as store:
            add(store, "new", 0)
        with open_store(path) as store:
            assert ids(fsm.find(store, signal="APPROVAL_REQUIRED")) == ["report"]

    def test_a_run_that_changes_while_its_details_are_read_keeps_the_new_ones(self, path):
        def answer_then_read(listed):
            detailed = read_details(listed)
            if listed.run_id == "report":
                fsm.resolve(other, "report", "approve")
            return detailed

        with open_store(path) as store, open_store(path) as other:
            read_details, store.read_details = store.read_details, answer_then_read
            assert ids(fsm.find(store, activity="ready")) == ["report"]

    def test_new_and_upgraded_stores_have_one_schema(self, tmp_path, path):
        second = shutil.copy(RELEASED.with_name("format-2") / "runs.db", tmp_path / "second.db")
        for each in path, second, tmp_path / "new.db":
            with open_store(each) as store:
                store.list()

        assert schema(path) == schema(second) == schema(tmp_path / "new.db")

    def test_details_that_make_no_sense_are_read_from_the_log(self, path, db):
        with open_store(path) as store:
            kinds = [run.kind for run in store.list()]
            db.execute("UPDATE summaries SET kind = 'lost'")
            assert [run.kind for run in store.list()] == kinds

    @pytest.mark.parametrize(
        ("index", "filters"),
        [
            ("status", {"status": ("escalated", "blocked"), "workflow": ("w",), "since": 1}),
            ("status", {"status": ("done",), "limit": 5}),
            ("workflow", {"status": ("done",), "workflow": ("w",)}),
            ("since", {"since": 1, "workflow": ("w",), "limit": 5}),
            ("activity", {"activity": ("ready", "working"), "workflow": ("w",)}),
            ("kind", {"kind": ("logic",)}),
            ("signal", {"signal": ("HANDOFF",)}),
            ("due", {"due": 1, "workflow": ("w",)}),
            ("service", {"service": "llm", "activity": ("waiting",), "limit": 1}),
        ],
    )
    @pytest.mark.usefixtures("connections")
    def test_a_filter_reads_an_index(self, path, db, traced, index, filters):
        with open_store(path) as store:
            store.list()
            traced.clear()
            store.select_runs(**filters)
        plans = (db.execute(f"EXPLAIN QUERY PLAN {sql}") for sql in traced if "summaries" in sql)
        stale, step = (plan.fetchone()[3] for plan in plans)

        assert "summaries_by_stale" in stale
        assert step.startswith("SEARCH") and f"summaries_by_{index} " in step

    def test_a_commit_that_leaves_a_run_working_writes_to_no_index(self, tmp_path):
        wal = tmp_path / "new.db-wal"
        stages = [fsm.Stage(f"s{n}", lambda _: wal.stat().st_size) for n in range(6)]
        with open_store(tmp_path / "new.db") as store:
            sizes = list(fsm.run(fsm.Workflow("w", stages), store).outputs.values())

        assert min(b - a for a, b in pairwise(sizes)) // 4096 == 2  # the summary; the event

    def test_a_record_is_not_synced_and_the_next_append_is(self, path, connections):
        with open_store(path) as store:
            add(store, "r", 0)
            db = connections[-1]
            store.update_record("level", lambda _: str(db.execute("PRAGMA synchronous").fetchone()))
            with pytest.raises(ZeroDivisionError):
                store.update_record("level", lambda _: 1 / 0)
            written = db.total_changes
            store.update_record("level", lambda old: old)

            assert (store.shared_records(), db.total_changes) == ({"level": "(1,)"}, written)
            assert db.execute("PRAGMA synchronous").fetchone() == (2,)


def test_yaml_records_that_a_power_cut_tore_count_as_none(tmp_path):
    with open_store(f"yaml:{tmp_path}") as store:
        store.update_record("a", lambda _: "1")
        (tmp_path / ".records").write_text('{"a": "')
        store.update_record("b", lambda _: "2")

        assert store.shared_records() == {"b": "2"}
