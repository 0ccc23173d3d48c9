"""The headline counts whole runs, and credits the machine only with what it did alone."""

import pytest

import fsm
from fsm import Fallback, Stage
from support.reported import data, run, script, wrong
from support.told import ask, ticket

pytestmark = pytest.mark.usefixtures("clock")
fine = script("fine")


def headline(store, run_id):
    return data(store, run_id)["headline"]


def standing(store, run_id="r"):
    figures = headline(store, run_id)
    return {key for key, value in figures.items() if type(value) is int and value} - {"runs"}


def test_failures_that_are_never_retried_and_retries_by_hand_are_not_recoveries(memory):
    run(memory, Stage("s", fine), run_id="clean")
    run(memory, Stage("s", script(wrong(), "fine")), run_id="alone")
    run(memory, Stage("s", script(wrong("no key", "permission"))), run_id="resting")
    helped = Stage("s", script(*[wrong()] * 3, "fine"))
    run(memory, helped, run_id="helped")
    fsm.resolve(memory, "helped", "retry")
    run(memory, helped, run_id="helped")

    report = data(memory, None)
    summary = (
        "3 of 4 runs met a failure: 1 recovered without a person (33%), "
        "2 needed a person (1 since done)."
    )
    assert report["headline"]["summary"] == summary
    assert report["headline"]["failures"] == {"logic": 4, "permission": 1}
    assert report["workflow_metrics"]["failure_recovery"]["recovery_rate"] == "100%"
    assert summary in fsm.report(memory)


def test_an_approval_is_no_failure_even_if_the_answer_is_abort(memory):
    run(memory, Stage("s", tasks=fsm.Task("t", fine), approval="after"))
    fsm.resolve(memory, "r", "abort")
    assert headline(memory, "r")["summary"] == "1 run, with no failure."


def test_a_run_that_is_past_its_failure_but_not_done_is_under_way_until_it_is_aborted(memory):
    run(memory, Stage("s", script(wrong(), "fine"), approval="after"))
    assert standing(memory) == {"with_failure", "under_way"}
    assert headline(memory, "r")["summary"].endswith("0 needed a person, 1 still under way.")
    fsm.resolve(memory, "r", "abort")
    assert standing(memory) == {"with_failure", "needed_person"}


def test_a_fallback_is_a_lesser_recovery(memory):
    run(memory, Stage("s", script(wrong()), fallbacks=Fallback("less", fine)))
    assert standing(memory) == {"with_failure", "recovered", "degraded"}


def test_a_spending_limit_needs_a_person_and_costs_add_up(memory):
    spend = Stage("s", lambda attempt: attempt.spend(cost=0.1, tokens=7))
    for run_id in "abc":
        run(memory, spend, Stage("t", fine), run_id=run_id, max_cost=0.05)
    expected = {"with_failure": 3, "needed_person": 3, "cost": 0.3, "tokens": 21}
    assert data(memory, None)["headline"].items() >= expected.items()


def test_a_call_that_a_retry_reused_is_no_cost_of_the_failure(memory):
    ticket(memory)  # five questions, a crash, three more, and a rejection of all eight
    costs = {row["cause"]: row["cost"] for row in data(memory, None)["causes"]}
    assert costs == {"transient": 0, "logic": pytest.approx(8 * 0.00004)}


def test_what_was_not_reused_stays_a_cost_of_the_failure(memory):
    errors = [TimeoutError()]

    def work(attempt):
        ask("a question")
        attempt.spend(cost=0.5)
        if errors:
            raise errors.pop()

    run(memory, Stage("s", work))
    assert [row["cost"] for row in data(memory, None)["causes"]] == [0.5]


def refused(attempt):
    if attempt.item == "approval":
        raise fsm.ApprovalNeeded("go on?")
    if attempt.item != "fine" and attempt.tactic != "guided":
        raise fsm.StageError(attempt.item, "no")


def stopped_by(store):
    return {row["cause"] for row in data(store, None)["causes"] if row["stopped"]}


def test_each_cause_that_stopped_an_item_counts_whichever_the_escalation_shows(memory):
    run(memory, Stage("s", refused, each=lambda _: ["approval", "permission", "invalid_input"]))
    assert stopped_by(memory) == {"permission", "invalid_input"}


def test_an_item_that_is_answered_while_others_work_has_needed_a_person(memory):
    batch = Stage("s", refused, each=lambda _: ["permission", "fine"])
    host = fsm.Stepper(fsm.Workflow("flow", [batch]), memory, run_id="r")
    for _ in "each", "the first item":
        host.perform(host.actions()[0])
    fsm.resolve(memory, "r", "retry", item=0)
    while actions := host.actions():
        host.perform(actions[0])

    assert standing(memory) == {"with_failure", "needed_person", "done_after_person"}
    assert stopped_by(memory) == {"permission"}


def test_a_childs_stop_that_a_fallback_got_past_stopped_no_run(memory):
    child = fsm.Workflow("child", [Stage("inner", script(wrong()))])
    later = Stage("t", script(wrong("no key", "permission")))
    run(memory, Stage("s", child, fallbacks=Fallback("less", fine)), later)
    assert stopped_by(memory) == {"permission"}
