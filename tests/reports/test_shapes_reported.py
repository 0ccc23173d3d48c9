"""Items, branches and children in the reports and in `state.yaml`."""

import re

import pytest
import yaml

import fsm
from fsm.adapters import open_store
from fsm.ports.store import StateText
from support.reported import data, script, wrong
from support.shaped import batch, flow, release

pytestmark = pytest.mark.usefixtures("clock")


def follow(report, pointer):
    for key, name in re.findall(r"(\w+)\[(.*?)\]", pointer):
        report = report[key][int(name) if isinstance(report[key], list) else name]
    return report


def test_nothing_of_a_child_is_missing(memory):
    fsm.run(release(), memory, run_id="r")
    report = data(memory)

    retry, stop = report["decisions"]
    assert (retry["stage"], stop["stage"]) == ("stories/1/build", "stories/2/review")
    assert follow(report, retry["reference"])["status"] == "PASS"
    assert follow(report, stop["reference"])["failures"][0]["root_cause"] == "no reviewer"
    build = follow(report, "steps[stories].items[1].steps[build]")
    assert build["cost"] == 0.5
    assert ("stories/1/build", "compile_it") in [(c["stage"], c["name"]) for c in report["calls"]]
    metrics = report["workflow_metrics"]["failure_recovery"]
    assert (metrics["total_retry_attempts"], metrics["escalations"]) == (1, 1)
    assert [(entry["stage"], entry["recovered"]) for entry in report["failure_analysis"]] == [
        ("stories/*/build", True),
        ("stories/*/review", False),
    ]
    assert follow(report, "steps[stories].items[0].steps[review]")["taken"] is False
    for form in "markdown", "html":
        text = fsm.report(memory, "r", format=form)
        for part in "stories \u203a login \u203a build", "compile", "not taken", "2 done, 1 failed":
            assert part in text


def test_state_yaml_says_what_the_json_says(tmp_path):
    with open_store(f"yaml:{tmp_path}") as store:
        fsm.run(release(), store, run_id="r")
        found, report = yaml.safe_load((tmp_path / "r/state.yaml").read_bytes()), data(store)

    for key in "steps", "workflow_metrics", "failure_analysis":
        assert found[key] == report[key]


def test_a_large_batch_is_counts_and_then_its_trouble(tmp_path):
    with open_store(f"yaml:{tmp_path}") as store:
        fsm.run(batch(30, hopeless=[17], flaky=[3, 5]), store, run_id="r")
        report, text = data(store), fsm.report(store, "r")
        page, overall = fsm.report(store, "r", format="html"), data(store, None)

    read = yaml.safe_load((tmp_path / "r/state.yaml").read_bytes())["steps"]["read"]
    assert list(read["item_counts"].values()) == [30, 29, 1, 0, 0]
    assert list(read["items"]) == re.findall(r"\| read/(\d+) ", text) == ["17", "3", "5"]
    assert page.count('<details id="row') == 4
    assert (len(report["steps"]["read"]["items"]), report["team_messages"]) == (30, [])
    assert [(e["task"], e["failures"], e["runs"]) for e in overall["failure_analysis"]] == [
        ("*", 2, 1),
        ("*", 1, 1),
    ]


@pytest.mark.slow
def test_slow_items_do_not_each_rewrite_state_yaml(tmp_path, clock, monkeypatch):
    renders, render = [], StateText.render
    monkeypatch.setattr(StateText, "render", lambda self: renders.append(1) or render(self))
    slow = fsm.Stage("s", script("x", clock=clock, seconds=0.06), each=lambda a: range(300))

    with open_store(f"yaml:{tmp_path}") as store:
        fsm.run(flow(slow, max_parallel=1), store)

    assert len(renders) < 50


@pytest.mark.parametrize(("question", "answer"), [("when", False), ("when", True), ("each", [])])
def test_a_question_that_broke_is_reported(memory, question, answer):
    stage = fsm.Stage("s", script("x"), **{question: script(wrong("flaky", "transient"), answer)})
    fsm.run(flow(stage), memory, run_id="r")
    report = data(memory)

    assert [entry["kind"] for entry in report["decisions"]] == ["broken_gate"]
    assert report["failure_analysis"][0]["approach_success"] == "another try of the gate worked"
    assert "flaky" in fsm.report(memory, "r", format="html")


def test_state_yaml_shows_the_new_list_after_a_rollback(tmp_path):
    work = flow(fsm.Stage("s", script("x"), each=script(["a", "b"], ["c", "d"])), max_parallel=1)
    with open_store(f"yaml:{tmp_path}") as store:
        fsm.run(work, store, run_id="r")
        fsm.rollback(store, "r", "s")
        host = fsm.Stepper(work, store, run_id="r")
        host.report(host.actions()[0], None)  # the pause after the rollback
        host.report(host.actions()[0], ["c", "d"])

    items = yaml.safe_load((tmp_path / "r/state.yaml").read_bytes())["steps"]["s"]["items"]
    assert [step["item"] for step in items.values()] == ["c", "d"]
