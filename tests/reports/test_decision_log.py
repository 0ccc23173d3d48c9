import pytest

import fsm
from fsm import Fallback, Fork, Rating, Review, Stage, Task, Verdict, report
from support.recorded import records, sealed
from support.reported import data, incident, run, script, wrong

pytestmark = pytest.mark.usefixtures("clock")
fine = script("fine")


def entries(store, kind):
    return [entry for entry in data(store)["decisions"] if entry["kind"] == kind]


def details(store, kind):
    return [entry["details"] for entry in entries(store, kind)]


def attempts(store, stage="s"):
    return data(store)["steps"][stage]["retry_history"]


@pytest.mark.parametrize("kind", fsm.Kind)
def test_every_kind_has_a_lesson(memory, kind):
    run(memory, Stage("s", script(wrong("no", kind)), max_attempts=1))
    assert data(memory)["failure_analysis"][0]["lesson"]


@pytest.mark.parametrize("tactic", fsm.Tactic)
def test_every_tactic_is_put_in_words(memory, tactic):
    recipes = {"logic": fsm.Recipe(retries=1, tactics=[tactic])}
    run(memory, Stage("s", script(wrong())), recipes=recipes)
    assert data(memory)["escalation"]["approaches_tried"][1]["description"].endswith(")")


def test_a_retry_has_its_classification_approach_result_and_pointer(memory, clock):
    incident(memory, clock)
    waited, redone = entries(memory, "retry")[:2]
    assert waited["details"]["waited"] == "2 seconds"
    assert redone["reference"] == "steps[research].retry_history[1]"
    assert redone["details"] == {
        "classification": "logic",
        "root_cause": "section 2 states no assumptions",
        "approach": "B",
        "tactic": "constrain",
        "execution_time": "1.2 minutes",
        "result": "PASS",
        "pacs_score": 82,
    }
    text = report(memory, "r")
    assert "### Retry Decision: research, Attempt 2" in text
    assert "**Reference**: `steps[planning].tasks[1].retry_history[1]`" in text


def test_cautions_fallbacks_and_deferred_tasks(memory, clock):
    incident(memory, clock)
    assert details(memory, "caution")[0]["weak_dimension"] == "C"
    [fallback] = details(memory, "fallback")
    assert (fallback["approach"], fallback["impact"]) == ("small-model", "high")
    [deferred] = entries(memory, "deferred")
    assert (deferred["task"], deferred["details"]["reason"]) == ("charts", "no plotting tool")


@pytest.mark.parametrize(("score", "gaps"), [(66, []), (65, [15]), (95, [15]), (None, [])])
def test_a_score_gap_is_flagged_from_fifteen(memory, score, gaps):
    review = Review("critic", script(Verdict(True, score=score)))
    run(memory, Stage("s", fine, rate=script(Rating(80, 90, 90)), reviews=[review]))
    assert [entry["gap"] for entry in details(memory, "score_gap")] == gaps


def test_a_revision_stays_within_its_attempt(memory):
    check = script(Verdict(False, "a typo", marginal=True), True)
    run(memory, Stage("s", script("frist", "first"), verify=[check]))
    assert details(memory, "revision") == [
        {"revision": 1, "tactic": "revise", "feedback": "a typo"}
    ]
    [attempt] = attempts(memory)
    assert (attempt["status"], attempt["revisions"]) == ("PASS", 1)
    assert data(memory)["failure_analysis"][0]["approach_success"] == "a revision worked"


def test_a_broken_gate_and_its_stand_in_do_not_fail_the_attempt(memory):
    fork = Fork("translate", script(wrong("no glossary")), alternative=script("fein"))
    run(memory, Stage("s", fine, forks=[fork]))
    assert [entry["gate"] for entry in details(memory, "broken_gate")] == ["the fork translate"] * 2
    assert details(memory, "stand_in")[0]["fork"] == "translate"
    found = data(memory)
    assert [attempt["status"] for attempt in attempts(memory)] == ["PASS"]
    assert found["steps"]["s"]["forks"] == {"translate": "fein"}
    assert found["failure_analysis"][0]["lesson"] == "Repair the gate."
    assert found["workflow_metrics"]["failure_recovery"]["total_retry_attempts"] == 0


def test_a_second_opinion(memory):
    run(
        memory, Stage("s", fine, reviews=[Review("no", script(False), second_opinion=script(True))])
    )
    assert "second_opinion" in details(memory, "stand_in")[0]
    assert [a["verification_status"] for a in attempts(memory)] == ["FAIL", "FAIL", "PASS"]


def test_an_alternative_path_appears_only_once_taken(memory):
    def with_detour(name, work):
        return Stage(name, work, alternative=fsm.Alternative([Stage(f"{name}2", fine)]))

    run(memory, with_detour("a", fine), with_detour("b", script(wrong("gone", "unrecoverable"))))
    assert list(data(memory)["steps"]) == ["a", "b", "b2"]
    assert details(memory, "alternative") == [{"replaced_by": "b2"}]
    assert not entries(memory, "escalation")


def test_rollbacks_say_why_and_keep_what_was_withdrawn(memory):
    rate = script(Rating(55, 90, 90), Rating(90, 90, 90))
    second = Stage("b", fine, rate=rate, rollback=fsm.Rollback(score_below=60))
    run(memory, Stage("a", script("old", "new")), second)
    fsm.rollback(memory, "r", "b", note="once more")
    automatic, asked = details(memory, "rollback")
    assert (automatic["from"], automatic["withdrawn"]) == ("b", ["b"])
    assert asked == {"trigger": "A person asked for it.", "feedback": "once more"}
    assert [entry["stage"] for entry in entries(memory, "rerun")] == ["a"]
    steps = data(memory)["steps"]
    assert steps["a"]["retry_history"][0]["output"] == "old"
    assert (steps["a"]["outputs"], steps["b"]["outputs"]) == ({"attempt-2": "new"}, {})
    assert [attempt["pacs_score"] for attempt in attempts(memory, "b")] == [55, 90]
    assert steps["b"]["completion_timestamp"] is None


def test_answers_and_changes_stand_in_order(memory):
    run(memory, Stage("s", script(wrong("403", "permission"))), Stage("x", fine), Stage("y", fine))
    fsm.resolve(memory, "r", "retry", note="new key", inputs={"key": "secret"})
    run(memory, Stage("s", fine, timeout=5), Stage("z", fine), Stage("y", fine), max_attempts=5)
    kinds = [entry["kind"] for entry in data(memory)["decisions"]]
    assert kinds == ["escalation", "answer", "change", "retry"]
    assert details(memory, "answer") == [
        {"choice": "retry", "note": "new key", "inputs_given": ["key"]}
    ]
    assert details(memory, "change") == [
        {
            "stages_added": ["z"],
            "stages_removed": ["x"],
            "stages_changed": ["s"],
            "policy": {"max_attempts": 5},
        }
    ]
    assert "### Workflow Change\n" in report(memory, "r")
    assert "secret" not in report(memory, "r", format="html")


def test_an_accepted_output_is_not_passed_off_as_an_attempts(memory):
    run(memory, Stage("s", fine, verify=[script(False)], max_attempts=1))
    fsm.resolve(memory, "r", "accept", output="mine")
    found = data(memory)
    assert found["steps"]["s"]["outputs"] == {"accepted": "mine"}
    assert found["failure_analysis"][0]["recovered"] is False


def test_an_approval_is_no_failure(memory):
    stage = Stage("s", fine, approval="after")
    run(memory, stage)
    assert [(a["status"], a["verification_status"]) for a in attempts(memory)] == [
        ("STOPPED", "PASS")
    ]
    fsm.resolve(memory, "r", "approve")
    run(memory, stage)
    assert [attempt["status"] for attempt in attempts(memory)] == ["PASS"]
    assert data(memory)["failure_analysis"] == []


def test_an_interruption_spends_nothing(memory):
    stage = Stage("s", script(KeyboardInterrupt(), "fine"))
    with pytest.raises(KeyboardInterrupt):
        run(memory, stage)
    assert attempts(memory)[0]["status"] == "STOPPED"
    run(memory, stage)
    assert [entry["kind"] for entry in data(memory)["decisions"]] == ["interruption"]
    assert [attempt["status"] for attempt in attempts(memory)] == ["PASS"]


def test_the_watchdogs_findings_and_evidence(memory):
    def stuck(attempt):
        attempt.note("another topic", 1, save="later")
        dog = fsm.Watchdog(attempt, status=lambda: {"turn": 41})
        while True:
            dog.call("search", {"q": "tides"}, lambda: "nothing")

    run(memory, Stage("s", stuck))
    [finding] = details(memory, "watchdog")
    assert (finding["classification"], finding["tool"]) == ("loop_detected", "search")
    assert details(memory, "escalation")[0]["evidence"]["status"] == {"turn": 41}
    assert '"turn": 41' in data(memory)["escalation"]["messages"]["long"]


def test_a_task_that_the_lead_sends_back_gets_a_report_and_a_reply(memory):
    def has_figures(attempt):
        return True

    task = Task("t", fine, assignees=["first", "second"], verify=[has_figures], timeout=90)
    lead = script(*[Verdict(False, "too thin", tasks=["t"])] * 2, True)
    run(memory, Stage("s", tasks=[task], verify=[lead]))
    last = data(memory)["team_messages"][-1]
    assert last["teammate"] == "first"
    assert last["report"].splitlines()[:3] == [
        "Task: t",
        "Status: FAILED (the team lead's gates)",
        "Reason: too thin",
    ]
    assert "Attempt: 2/3" in last["report"]
    assert last["reply"].splitlines()[:4] == [
        "Task: t — Attempt 3",
        "Feedback: too thin",
        "Approach: C (build the output anew)",
        "Execution: by second, within 1.5 minutes",
    ]
    assert "has_figures" in last["reply"].splitlines()[4]
    assert last["reply"] in report(memory, "r")


def test_attempts_are_spent_once_a_round_however_many_fallbacks_fail(memory):
    fails = script(wrong())
    run(memory, Stage("s", fails, fallbacks=[Fallback("x", fails), Fallback("y", fails)]))
    figures = data(memory)["workflow_metrics"]["failure_recovery"]
    assert (figures["sisyphus_budget_exhaustion"], figures["escalations"]) == (1, 1)
    assert data(memory)["escalation"]["attempt_count"] == "3/3 in this round, 5 in all"


def test_a_rule_of_another_release_is_still_reported(memory):
    run(memory, Stage("s", script(wrong("403", "permission"))))
    lines = sealed(records(line.replace("past_limit", "retired") for line in memory.read("r")))
    [summary] = memory.list()
    memory.delete("r")
    memory.append(summary, lines, expected=0)
    assert "The rule retired, of another release." in report(memory, "r")


def test_work_that_went_on_after_a_failure_was_not_revised(memory):
    read, blip = fsm.step(lambda: 1, name="read"), script(TimeoutError(), "fine")
    run(memory, Stage("s", lambda attempt: [read(), blip(attempt)]))
    assert data(memory)["failure_analysis"][0]["approach_success"] == "resuming it worked"
