"""The overview and the search, on each store and on what earlier releases stored."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._stores import sql
from fsm.ports.read import View, view
from support import recorded
from support.across import DAY, Across, start
from support.finding import ids
from support.reported import run, script, wrong
from support.stores import Released

STORES = Path(__file__).parents[2] / "specs" / "stores"
pytestmark = pytest.mark.usefixtures("clock")


class TestOurStores(Across):
    @pytest.fixture
    def store(self, any_store):
        return any_store


class TestAStoreWithFiveMethods(Across):
    @pytest.fixture
    def store(self):
        return Released()


def paying(cost, *results):
    ending = script(*results)
    return lambda attempt: attempt.spend(cost=cost) or ending(attempt)


def lost(store):
    return {row["cause"]: row["cost"] for row in view(store).causes}


def test_a_cause_costs_the_attempts_that_it_failed_with_their_gates(memory):
    stage = fsm.Stage("s", paying(1, "draft"), verify=[paying(0.25, False, True)])
    run(memory, fsm.Stage("before", paying(8, "fine")), stage)
    assert (lost(memory), view(memory).headline["cost"]) == ({"logic": 1.25}, 10.5)


def test_a_broken_gate_throws_no_work_away(memory):
    run(memory, fsm.Stage("s", paying(1, "draft"), verify=[script(TimeoutError(), True)]))
    assert lost(memory) == {"transient": 0}


def test_a_failed_item_costs_only_itself_and_a_rejected_child_all_its_stages(memory):
    def item(attempt):
        return paying(1, wrong("no", "permission") if attempt.item == 2 else "fine")(attempt)

    run(memory, fsm.Stage("s", item, each=paying(8, [1, 2, 3])), run_id="batch")
    child = fsm.Workflow("child", [fsm.Stage(name, paying(2, "fine")) for name in "ab"])
    run(memory, fsm.Stage("s", child, verify=[script(False, True)]), run_id="child")
    assert lost(memory) == {"permission": 1, "logic": 4}


def test_work_that_a_failure_rolls_back_is_its_cost_and_a_persons_rollback_is_nobodys(memory):
    back, check = fsm.Rollback(failures_above=0), script(False, True)
    second = fsm.Stage("b", paying(1, "draft"), verify=[check], rollback=back)
    stages = fsm.Stage("a", paying(8, "fine")), second
    run(memory, *stages)
    fsm.rollback(memory, "r", "a")
    run(memory, *stages)
    assert lost(memory) == {"logic": 9}


def test_what_is_paid_after_a_timeout_is_lost_to_it(memory):
    stepper = fsm.Stepper(fsm.Workflow("w", [fsm.Stage("s", str)]), memory, run_id="r")
    (action,) = stepper.actions()
    stepper.report(action, TimeoutError())
    action.attempt.spend(cost=3)
    action.attempt.note("saves", None)
    assert lost(memory) == {"transient": 3}


def test_aborting_an_old_run_adds_no_cost_or_cause_to_the_week(memory, clock, monkeypatch):
    run(memory, fsm.Stage("s", paying(500, wrong("no", "permission"))))
    clock.advance(30 * DAY)
    fsm.resolve(memory, "r", "abort")
    monkeypatch.setattr(memory, "read", pytest.fail)

    week = view(memory, since=clock.now() - 7 * DAY)
    assert (week.headline["runs"], week.headline["cost"], week.causes) == (1, 0, [])


def in_the_log(lines):
    """The cost and the kinds of failure, from the JSON alone."""
    events = [json.loads(line) for line in lines]
    inputs, steps = [e["input"] for e in events], [step for e in events for step in e["steps"]]
    kinds = {step["failure"]["kind"] for step in steps if "failure" in step}
    return sum(each.get("cost", 0) for each in inputs if each["type"] == "spent"), kinds


@pytest.mark.parametrize("location", ["sqlite:{}/runs.db", "yaml:{}/runs"])
@pytest.mark.parametrize("folder", ["format-1", "format-2", "format-2/cut-short"])
def test_an_old_store_gives_the_figures_of_a_new_one(folder, location, tmp_path, memory):
    with open_store(location.format(shutil.copytree(STORES / folder, tmp_path / "copy"))) as old:
        report = json.loads(fsm.report(old, format="json"))
        for run_id in report["run_ids"]["runs"]:
            log = View.recorded(old, run_id)
            memory.append(log.summary, log.lines, expected=0)
            assert run_id in ids(fsm.find(old, text=run_id.upper()))
            for value in filter(lambda value: isinstance(value, str), log.inputs.values()):
                assert run_id in ids(fsm.find(old, text=value))

    assert report["runs"] >= 3
    assert report == json.loads(fsm.report(memory, format="json"))


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_the_figures_of_every_recorded_scenario_are_in_its_log(version):
    file = STORES / f"format-{version}/scenarios.json.gz"
    for lines in json.loads(gzip.decompress(file.read_bytes())).values():
        log = View.of(lines)
        store = Released()
        store.append(log.summary, lines, expected=0)
        figures, (cost, kinds) = view(store), in_the_log(lines)

        assert figures.headline["cost"] == pytest.approx(cost)
        assert {row["cause"] for row in figures.causes if row["failed"]} <= kinds
        report = json.loads(fsm.report(store, log.run_id, format="json"))
        assert {row["cause"] for row in figures.causes} >= report["headline"]["failures"].keys()


def test_an_old_run_that_goes_on_before_any_listing_is_found_by_its_inputs(tmp_path):
    path = shutil.copy(STORES / "format-2/runs.db", tmp_path)
    with open_store(path) as store:
        fsm.resolve(store, "report", "approve")
        (value,) = View.recorded(store, "report").inputs.values()
        assert ids(fsm.find(store, text=value)) == ["report"]


def test_a_search_and_an_overview_of_a_database_read_no_log(tmp_path, monkeypatch):
    with open_store(tmp_path / "runs.db") as store:
        for name in "abc":
            start(store, name, to=f"{name}@example.org")
        run(store, fsm.Stage("s", paying(1, wrong())))
        monkeypatch.setattr(store, "read", pytest.fail)
        monkeypatch.setattr(sql, "_MAX_NAMED", 1)  # more are found than a statement names

        assert ids(fsm.find(store, text="EXAMPLE", limit=2)) == ["a", "b"]
        assert lost(store) == {"logic": 3}


def test_a_damaged_run_is_named_by_the_overview_and_found_by_its_id(tmp_path):
    with open_store(path := tmp_path / "runs.db") as store:
        recorded.put(store, "Torn", ["{}", "{}"], fsm.Status.RUNNING)
        with closing(sqlite3.connect(path)) as db:
            db.executescript("DELETE FROM search; DELETE FROM log WHERE id % 2")

        assert ids(view(store).runs_of("unreadable")) == ["Torn"]
        assert (ids(fsm.find(store, text="torn")), fsm.find(store, text="x")) == (["Torn"], [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: fsm.find(store, text=7), "text must be text"),
        (lambda store: fsm.report(store, "r", since=1), "since goes with no run_id"),
    ],
)
def test_mistakes(memory, call, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        call(memory)
