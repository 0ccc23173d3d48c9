"""Services, notifications and who answered, in reports."""

import json
import re

import pytest

import fsm
from fsm import Review, Service, Stage
from fsm.adapters import open_store
from fsm.ports.handle import Recorder, Reply
from fsm.ports.read import view
from support.command_line import invoke
from support.outages import LLM, down_for
from support.reported import data, run, script, wrong

pytestmark = pytest.mark.usefixtures("clock")
fine = script("fine")


def request(send):
    """To a model. It is sent again in place."""
    return Recorder.of().request("hello", send, lambda _: Reply("m", cost=0), uses=LLM).run()


def entries(store):
    return [(entry["kind"], entry["details"]) for entry in data(store)["decisions"]]


@pytest.mark.parametrize("part", ["work", "review", "step", "request"])
def test_an_outage_is_one_entry_one_failure_and_no_retry(memory, clock, part):
    call = down_for(clock, 3600)
    ask = fsm.step(uses=LLM)(lambda: call(None))
    stages = {
        "work": Stage("s", call, uses=LLM),
        "review": Stage("s", fine, reviews=Review("judge", call, uses=LLM)),
        "step": Stage("s", lambda _: ask()),
        "request": Stage("s", lambda _: request(lambda: call(None))),
    }
    run(memory, stages[part])

    report = data(memory)
    [(kind, wait)] = entries(memory)
    [failure] = report["steps"]["s"]["failures"]
    [analysis] = report["failure_analysis"]
    assert (kind, wait["service"], wait["waited"]) == ("service_wait", "llm", "1 hour")
    assert wait["failed_tries"] == failure["tries"] == call.failures > 60
    assert (analysis["failures"], analysis["approach_success"]) == (1, "waiting for llm worked")
    assert report["workflow_metrics"]["failure_recovery"]["total_retry_attempts"] == 0
    assert report["headline"]["recovered"] == 1
    assert report["steps"]["s"]["retry_history"][-1]["status"] == "PASS"
    page = fsm.report(memory, "r", format="html")
    assert len(json.loads(re.search('application/json">(.*?)<', page)[1])["moves"]) < 30


def test_a_request_that_waits_in_place_is_shown_as_waiting_for_its_service(tmp_path, clock):
    location, call, seen, heard = str(tmp_path / "runs.db"), down_for(clock, 60), [], []

    def send():
        seen.append(invoke("status", "r", "--store", location).stdout)
        return call(None)

    with open_store(location) as store:
        flow = fsm.Workflow("flow", Stage("s", lambda _: request(send)))
        fsm.run(flow, store, run_id="r", on_transition=heard.append)
        assert len(view(store, "r").calls) == 1

    assert ["s waits for the service 'llm'" in text for text in seen[:2]] == [False, True]
    assert sum(t.in_wait and bool(t.failure) for t in heard) == call.failures


def test_the_items_of_a_batch_share_the_entry(memory, clock):
    call = down_for(clock, 600)
    run(memory, Stage("s", call, each=lambda _: range(12), uses=LLM))

    [wait] = [details for kind, details in entries(memory) if kind == "service_wait"]
    assert wait["parts_held_up"] > 1
    assert (wait["failed_tries"] > 12, wait["result"]) == (True, "the wait is over")
    assert "| s | DONE | passed; 12 items" in fsm.report(memory, "r")
    assert "| llm |" in fsm.report(memory, "r")


def test_waiting_a_turn_is_no_failure(memory):
    slow = Service("llm", per_minute=0.1)
    run(memory, Stage("a", fine, uses=slow), Stage("b", fine, uses=slow))
    [(_, wait)] = entries(memory)
    assert (wait["cause"], wait["waited"]) == ("its limits", "10 minutes")
    assert data(memory)["headline"]["with_failure"] == 0


def test_a_run_that_waits_now_and_one_that_has_not_begun(memory, clock):
    flow = fsm.Workflow("flow", Stage("s", call := down_for(clock, 3600), uses=LLM))
    fsm.start(flow, memory, run_id="r")
    assert "- **Activity**: ready" in fsm.report(memory, "r")
    host = fsm.Stepper(flow, memory, run_id="r")
    while call.failures < 6:
        host.perform(host.actions()[0])

    report = data(memory)
    assert entries(memory)[0][1]["result"] == "still waiting"
    assert report["steps"]["s"]["retry_history"][-1]["status"] == "WAITING"
    assert report["failure_analysis"][0]["approach_success"] == "it waits for llm"
    assert report["headline"]["under_way"] == 1


def test_patience_that_runs_out_then_a_second_wait(memory, clock):
    stage = Stage("s", down_for(clock, 1000), uses=Service("llm", patience=600))
    message = str(run(memory, stage).escalation)
    assert len(re.findall("^  attempt", message, re.MULTILINE)) <= 3
    assert re.search(r"\d\d times: transient", message)
    assert "more patience" in data(memory)["failure_analysis"][0]["lesson"]
    fsm.resolve(memory, "r", "retry", by="ana")
    run(memory, stage)

    log = entries(memory)
    assert [kind for kind, _ in log] == [
        "service_wait",
        "escalation",
        "answer",
        "retry",
        "service_wait",
    ]
    assert (log[0][1]["result"], log[2][1]["by"]) == ("its patience ran out", "ana")
    assert data(memory)["headline"]["needed_person"] == 1
    assert data(memory, None)["failure_analysis"][0]["answered_runs"] == 1


def test_who_rolled_back(memory):
    run(memory, Stage("s", fine))
    fsm.rollback(memory, "r", "s", by="bo")
    assert "- **By**: bo" in fsm.report(memory, "r")


def test_all_tries_to_tell_of_an_escalation_share_an_entry(memory, clock):
    channels = fine, down_for(clock, 5000)
    flow = fsm.Workflow("flow", Stage("s", fine, approval="after"), notify=channels)
    fsm.run(flow, memory, run_id="r")
    assert entries(memory)[-1][1]["result"] == "not yet told: channel 2"
    for _ in range(2):
        clock.advance(3600)
        fsm.run(flow, memory, run_id="r")

    _, (kind, told) = entries(memory)
    assert (kind, told["rounds"], told["result"]) == ("notification", 3, "all were told")


@pytest.mark.parametrize(
    ("error", "lesson"),
    [
        (None, "Find out what ended the process"),
        (TimeoutError("read timed out"), "If this recurs, allow a longer timeout."),
        (ConnectionResetError(), "If this recurs, declare what the work uses"),
    ],
)
def test_the_lesson_fits_the_cause(memory, error, lesson):
    host = fsm.Stepper(fsm.Workflow("flow", Stage("s")), memory, run_id="r")
    [action] = host.actions()
    if error:
        host.report(action, error)
    else:
        host.lost(action)
    assert data(memory)["failure_analysis"][0]["lesson"].startswith(lesson)


def test_status_has_the_five_lines_for_a_stuck_agent_only(tmp_path):
    location = str(tmp_path / "runs.db")
    with open_store(location) as store:
        run(store, Stage("s", script(wrong("ls, three times", "loop_detected"))))
        run(store, Stage("s", script(wrong())), run_id="wrong")
        run(store, Stage("s", fine, approval="before"), run_id="asks")
        short = data(store)["escalation"]["messages"]["short"]
        assert "state.yaml" not in fsm.report(store, "r") + fsm.report(store, "r", format="html")

    assert short in invoke("status", "r", "--store", location).stdout
    for run_id in "wrong", "asks":
        assert "RECOVERY" not in invoke("status", run_id, "--store", location).stdout
