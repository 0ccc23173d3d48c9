"""`fsm list`, `report`, `prune` and `status` on many runs or items."""

import json
import re

import pytest

import fsm
from fsm.adapters import open_store
from support import recorded
from support.across import DAY, start
from support.command_line import invoke, invoke_json, paste
from support.finding import ids
from support.reported import run, script, wrong


@pytest.fixture
def store(clock, monkeypatch):
    monkeypatch.setenv("FSM_STORE", "other runs.db")
    with open_store("other runs.db") as store:
        yield store


def spending(ending="fine", **use):
    return fsm.Stage("s", lambda attempt: attempt.spend(**use) or script(ending)(attempt))


def test_a_search_says_how_many_it_found(store):
    for run_id, to in ("a", "Ann"), ("b", "Bob"), ("ANNA", ""):
        start(store, run_id, to=to)

    found = invoke("list", "--search", "ann")
    assert ({row.split()[0] for row in found.stdout.splitlines()[1:]}, found.stderr) == (
        {"a", "ANNA"},
        "Found 2 runs.\n",
    )
    assert len(invoke_json("list", "--search", "BOB", "--workflow", "FLOW")) == 1


def test_a_list_shows_a_degraded_run_a_small_cost_and_an_unpriced_model(store):
    run(store, fsm.Stage("s", script(wrong()), fallbacks=fsm.Fallback("less", str)), run_id="a")
    run(store, spending(cost=0.00004), run_id="b")
    run(store, spending(tokens=9, unpriced="mine"), run_id="c")
    run(store, spending(cost=1234.5, unpriced="mine"), run_id="d")

    rows = [row.split() for row in invoke("list").stdout.splitlines()[1:]]
    assert {row[0]: (row[2], row[-6]) for row in rows} == {
        "a": ("degraded", "-"),
        "b": ("done", "0.00004"),
        "c": ("done", "unpriced"),
        "d": ("done", "1234.50+unpriced"),
    }
    (first,) = (each for each in invoke_json("list") if each["degraded"])
    assert (first["run_id"], first["status"], "tally" in first) == ("a", "done", False)


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_report_says_which_runs_it_is_of_and_what_it_cannot_price(store, clock, format):
    def report(*options):
        return invoke("report", "--format", format, *options).stdout

    run(store, spending(cost=555), run_id="old")
    clock.advance(30 * DAY)
    run(store, spending(wrong("no key", "permission"), tokens=9, unpriced="mine"), run_id="new")

    week = report("--since", "7d")
    assert "Runs since 2023-12-07T22:13:20" in week and "All runs" not in week
    assert "The price of mine is not known" in week and "555.00" not in week
    assert re.search(r"(?s)permission.{,400}not known", week.partition("Cost of failed work")[2])
    assert "All runs" in report() and "at least 555.00" in report()
    assert "Selected runs" in report("--status", "done")


def test_a_reports_command_names_its_store(store, monkeypatch):
    start(store, "r")
    (command,) = re.findall("`(fsm .*?)`", invoke("report").stdout)
    monkeypatch.delenv("FSM_STORE")
    assert paste(command.replace("ID", "r", 1)).stdout.startswith("# Run r")


def test_prune_deletes_the_runs_named_and_says_why_it_keeps_one(store):
    for run_id in "abc":
        run(store, spending(), run_id=run_id)
    start(store, "resting")
    recorded.put(store, "damaged", ["{}"])

    assert "Would delete 1 run" in invoke("prune", "a").stdout
    with store.hold("a"):
        invoke("prune", "a", "--yes", code=6)
    ended = invoke("prune", "a", "damaged", "resting", "typo", "a", "--yes", "--json", code=1)

    assert sorted(ids(store.list())) == ["b", "c", "resting"]
    kept = json.loads(ended.stdout)["kept"]
    assert kept.keys() == {"resting", "typo"}
    paste(kept["resting"].rpartition(": ")[2], code=None)
    assert "Deleted 1 run" in invoke("prune", "resting", "--yes").stdout
    assert "either" in invoke("prune", "b", "--older-than", "1d", code=2).stderr


def test_a_batchs_results_come_out_while_some_items_are_stopped(store):
    def work(attempt):
        return {"twice": attempt.item * 2}

    def check(attempt):
        return attempt.item < 3

    run(store, fsm.Stage("s", work, each=lambda _: [1, 2, 3, 4], verify=[check]))
    fsm.resolve(store, "r", "skip", item=3)

    stage = invoke_json("status", "r")["stages"]["s"]
    results = [(each["item"], each.get("output")) for each in stage["tasks"].values()]
    assert results == [(1, {"twice": 2}), (2, {"twice": 4}), (3, None), (4, None)]
    assert not stage.keys() & {"item", "output"}


def test_an_item_whose_effect_an_abort_undid_has_no_output(store):
    book = fsm.effect(undo=lambda *_, **__: None)(lambda name: f"booked {name}")

    def work(attempt):
        return book(attempt.item) if attempt.item == "a" else script(wrong())(attempt)

    flow = fsm.Workflow("flow", [fsm.Stage("s", work, each=lambda _: ["a", "b"])])
    assert fsm.run(flow, store, run_id="r").stages["s"].tasks["0"].output == "booked a"
    fsm.resolve(store, "r", "abort")
    assert fsm.run(flow, store, run_id="r").stages["s"].tasks["0"].output is None
