"""Replay under another policy. The oracle is the same workflow, really run under that policy."""

import json
import random

import pytest
from attrs import evolve

import fsm
from fsm.adapters import open_store
from support.recorded import agree, fails, put, self_rate, single, survey

pytestmark = pytest.mark.usefixtures("clock")


def what_if(store, workflow, **policy):
    fsm.run(workflow, store, run_id="r")
    return fsm.replay(store, "r", policy=policy)


def test_fewer_attempts_lose_a_success(memory):
    result = what_if(memory, single(2), max_attempts=2)
    assert (result.divergence.then, result.divergence.now) == ("retry", "attempts_spent")
    assert (result.ending, result.followed, result.events) == ("blocked", 3, 4)
    assert (result.recorded.attempts, result.replayed.attempts) == (3, 2)


def test_it_says_what_would_have_been_saved(default_store):
    def paying(attempt):
        attempt.spend(cost=0.25, tokens=10)
        raise fsm.StageError("logic", "no")

    result = what_if(default_store, fsm.Workflow("w", [fsm.Stage("s", paying)]), max_attempts=1)
    assert (result.cost_saved, result.recorded.tokens, result.replayed.tokens) == (0.5, 30, 10)
    assert "at a cost of 0.25\nCost saved: 0.5\n" in str(result)
    assert fsm.replay(default_store, "r", policy={"max_cost": 0.4}).cost_saved == 0.25
    assert fsm.replay(default_store, "r", policy={"max_attempts": 9}).cost_saved is None
    assert survey({"max_attempts": 1}).endswith("Cost saved: 0.5\n")


def test_more_attempts_need_a_result_that_nobody_recorded(memory):
    result = what_if(memory, single(3), max_attempts=5)
    assert (result.ending, result.replayed.status) == (None, "running")
    assert result.unanswered == ("draft: work, attempt 4",)
    assert "unknown, since no result is recorded for:\n  draft: work" in str(result)


def test_other_waits_are_simulated(memory, clock):
    result = what_if(memory, single(2, "transient"), wait=0.5)
    assert result.ending == "done"
    assert "was a wait of 2." in result.divergence.how
    assert result.recorded.waiting == pytest.approx(sum(clock.waits), abs=0.01)
    assert result.replayed.waiting == pytest.approx(sum(clock.waits) / 4, abs=0.01)


@pytest.mark.parametrize("recipe", [{"next_approach": False}, {"tactics": ["reanchor"]}])
def test_a_result_is_no_evidence_for_another_approach_or_tactic(memory, recipe):
    result = what_if(memory, single(1), recipes={"logic": recipe})
    assert (result.ending, result.followed) == (None, 2)


def test_a_result_is_no_evidence_after_other_upstream_outputs(memory):
    def draft(attempt):
        return f"revision {attempt.revision}"

    for run_id, work, ending in ("other", draft, None), ("same", fails(0), "done"):
        stages = [fsm.Stage("draft", work, rate=self_rate), fsm.Stage("edit", fails(0))]
        fsm.run(fsm.Workflow("w", stages, fsm.Policy(revise_yellow=True)), memory, run_id=run_id)
        assert fsm.replay(memory, run_id, policy={"revise_yellow": False}).ending == ending


def test_an_answer_applies_only_to_the_same_escalation(memory):
    flow = single(3, "transient")
    asked = fsm.run(flow, memory, run_id="r").escalation
    fsm.resolve(memory, "r", "retry", escalation=asked.id, note="go on")
    fsm.run(flow, memory, run_id="r")

    assert fsm.replay(memory, "r", policy={"wait": 9}).ending == "done"
    no_waits = {"recipes": {"transient": {"waits": False}}}  # the escalation gets another id
    assert fsm.replay(memory, "r", policy=no_waits).ending == "done"
    assert fsm.replay(memory, "r", policy={"max_attempts": 2}).ending == "blocked"


def test_a_rollback_an_interruption_and_an_abort_are_followed(memory):
    def pauses(attempt):
        if attempt.number == 2 and not attempt.context:
            attempt.context.append("paused")
            raise KeyboardInterrupt
        return "fine"

    stages = [fsm.Stage("a", fails(1, "transient")), fsm.Stage("b", pauses)]
    flow, context = fsm.Workflow("w", stages), []
    fsm.run(flow, memory, run_id="r")
    fsm.rollback(memory, "r", "b")
    with pytest.raises(KeyboardInterrupt):
        fsm.run(flow, memory, run_id="r", context=context)
    fsm.run(flow, memory, run_id="r", context=context)
    fsm.rollback(memory, "r", "b")
    stepper = fsm.Stepper(flow, memory, run_id="r")
    stepper.report(stepper.actions()[0])
    fsm.resolve(memory, "r", "abort")

    result = fsm.replay(memory, "r", policy={"wait": 0})

    assert (result.ending, result.followed) == ("aborted", result.events)
    assert result.replayed.attempts == result.recorded.attempts


def test_the_policy_also_replaces_that_of_a_changed_workflow(memory):
    fsm.run(single(4, policy=fsm.Policy(max_attempts=1)), memory, run_id="r")
    fsm.resolve(memory, "r", "retry")
    assert fsm.run(single(4, policy=fsm.Policy(max_attempts=9)), memory, run_id="r").outputs

    assert fsm.replay(memory, "r", policy=fsm.Policy(max_attempts=1)).ending == "blocked"
    assert not fsm.replay(memory, "r", policy={"mode": "ulw"}).diverged
    assert fsm.replay(memory, "r", policy={"recipes": {"logic": {"to": "user"}}}).ending == "done"


def test_a_changed_workflow_is_followed_after_the_courses_part(memory):
    flow = single(1, "transient")
    fsm.run(flow, memory, run_id="r")
    fsm.run(evolve(flow, stages=[*flow.stages, fsm.Stage("more", fails(0))]), memory, run_id="r")
    result = fsm.replay(memory, "r", policy={"wait": 1})
    assert (result.ending, result.replayed.attempts) == ("done", 3)


def test_a_mapping_keeps_the_recorded_parts_of_a_recipe_and_a_recipe_does_not(memory):
    policy = fsm.Policy(recipes={"unknown": {"retries": 2}})
    fsm.run(single(2, "unknown", policy), memory, run_id="r")

    def diverges(recipe):
        return fsm.replay(memory, "r", policy={"recipes": {"unknown": recipe}}).diverged

    assert not diverges({"to": "team_lead"})
    assert diverges(fsm.Recipe(to="team_lead"))


def test_another_stop_says_only_what_differs(memory):
    result = what_if(memory, single(1, "unknown"), recipes={"unknown": {"to": "team_lead"}})
    assert result.divergence.how.endswith("{'to': 'user'} and is now {'to': 'team_lead'}")


def test_a_team_is_followed_in_another_order(memory):
    tasks = [fsm.Task(name, fails(1, "transient"), verify=[agree]) for name in "abc"]
    flow = fsm.Workflow("w", [fsm.Stage("team", tasks=tasks)], fsm.Policy(max_parallel=1))
    result = what_if(memory, flow, max_parallel=3)
    assert (result.divergence.then, result.divergence.task, result.ending) == (None, "b", "done")
    assert result.replayed == result.recorded


@pytest.mark.parametrize(
    "policy", ["ulw", {"attempts": 2}, {"max_attempts": 0}, {"recipes": {"logic": {"x": 1}}}]
)
def test_a_wrong_policy_is_refused(memory, policy):
    fsm.run(single(0), memory, run_id="r")
    with pytest.raises(fsm.DefinitionError):
        fsm.replay(memory, "r", policy=policy)


def test_a_survey_adds_up_what_is_known(default_store):
    optional = [fsm.Task("main", fails(0)), fsm.Task("extra", fails(2), critical=False)]
    lenient = fsm.Policy(yellow_from=65)
    flows = {
        "same": single(1),
        "lost": single(2),
        "sooner": single(9, "transient"),
        "unknown": single(1, policy=fsm.Policy(max_attempts=1)),
        "degraded": fsm.Workflow("w", [fsm.Stage("team", tasks=optional)]),
        "gained": single(0, policy=lenient, rate=self_rate),
    }
    for run_id, flow in flows.items():
        fsm.run(flow, default_store, run_id=run_id)
    put(default_store, "broken", ["{}"])

    policy = {"max_attempts": 2, "yellow_from": 50}
    found, text = json.loads(survey(policy, "--json")), survey(policy)

    assert (found["runs"], found["changed"].keys()) == (6, flows.keys() - {"same"})
    assert (found["successes_lost"], found["successes_gained"]) == (["lost"], ["gained"])
    assert (found["successes_degraded"], found["unknown"]) == (["degraded"], ["unknown"])
    assert found["attempts_saved"] == 4
    assert 8 <= found["waiting_saved"] <= 8.8
    assert "Successes lost: 1 (lost)" in text
    assert "Left out: the log of run 'broken' is damaged" in text


def test_a_survey_passes_over_a_run_that_is_deleted_meanwhile(default_store, monkeypatch):
    fsm.run(single(0), default_store, run_id="r")
    listing = default_store.list()
    default_store.delete("r")
    monkeypatch.setattr(fsm, "find", lambda _: listing)
    assert survey({}) == "0 of 0 runs would change.\n"


def chancy(seed):
    """A workflow whose handlers are functions of all that they are asked."""

    def dice(attempt, role):
        asked = attempt.stage, attempt.task, attempt.number, attempt.revision, attempt.approach
        told = attempt.tactic, attempt.feedback, attempt.timeout, attempt.assignee
        seen = attempt.output, dict(attempt.outputs), attempt.needs, attempt.forks
        return random.Random(repr((seed, role, asked, told, seen)))

    def work(attempt):
        luck = dice(attempt, "work")
        if luck.random() < 0.25:
            raise fsm.StageError(luck.choice(["transient", "logic", "context_drift"]), "no")
        return luck.randrange(3)

    def judge(attempt):
        luck = dice(attempt, "judge")
        return fsm.Verdict(luck.random() < 0.85, "weak", marginal=luck.random() < 0.5)

    def rate(attempt):
        return fsm.Rating(90, 90, dice(attempt, "rate").randrange(45, 100))

    tasks = [
        fsm.Task("x", work, rate=rate),
        fsm.Task("y", work, needs=["x"], verify=[judge]),
        fsm.Task("z", work, critical=False),
    ]
    return [
        fsm.Stage("a", work, verify=[judge], rate=rate, fallbacks=[fsm.Fallback("f", work)]),
        fsm.Stage("b", tasks=tasks, reviews=[fsm.Review("lead", judge)]),
        fsm.Stage("c", work, verify=[judge], rollback=fsm.Rollback(failures_above=0)),
    ]


def any_policy(dice):
    return fsm.Policy(
        max_attempts=dice.randint(2, 4),
        wait=dice.choice([1, 2]),
        revise_yellow=dice.random() < 0.3,
        yellow_from=dice.choice([40, 50, 60]),
        max_parallel=dice.choice([1, 8]),
    )


@pytest.mark.slow
def test_a_known_ending_is_the_one_that_a_real_run_under_that_policy_has():
    known = 0
    for seed in range(60):
        dice, stages = random.Random(seed), chancy(seed)
        first, second = any_policy(dice), any_policy(dice)
        with open_store("memory:") as then, open_store("memory:") as now:
            fsm.run(fsm.Workflow("w", stages, first), then, run_id="r")
            fsm.run(fsm.Workflow("w", stages, second), now, run_id="r")
            guess, truth = fsm.replay(then, "r", policy=second), fsm.replay(now, "r")
        assert not truth.diverged
        if guess.diverged and guess.ending:
            known += 1
            assert guess.replayed == truth.recorded, seed
    assert known > 15
