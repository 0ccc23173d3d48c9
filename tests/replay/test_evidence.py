"""What-ifs that go by later tries, by new rules, and through outages."""

import json

import pytest

import fsm
from fsm import ErrorRule, Stage, Workflow
from fsm.adapters import open_store
from support.outages import LLM, down_for
from support.recorded import agree, command, fails, single, survey
from support.reported import script

pytestmark = pytest.mark.usefixtures("clock")
MORE = {"max_attempts": 5}


def retried(store, clock, flow, run_id="r", **answer):
    assert fsm.run(flow, store, run_id=run_id).escalation
    clock.advance(7200)
    fsm.resolve(store, run_id, "retry", **answer)
    assert fsm.run(flow, store, run_id=run_id).status == "done"


@pytest.mark.parametrize("kind", ["logic", "transient"])
def test_a_later_try_is_evidence_and_is_marked_so(memory, clock, kind):
    flow = Workflow("w", [Stage("a", fails(4, kind), verify=agree), Stage("b", fails(0))])
    retried(memory, clock, flow, by="ana")

    result = fsm.replay(memory, "r", policy=MORE)

    assert (result.ending, result.replayed.attempts) == ("done", 6)
    assert (result.recorded.answers, result.replayed.answers) == (1, 0)
    assert result.evidence[0].startswith("a: work, attempt 4")
    assert result.evidence[0].endswith("after a retry by ana")
    assert not any(used.startswith("b") for used in result.evidence)
    assert "rests on evidence from later tries" in str(result)
    assert fsm.replay(memory, "r", policy={"wait": 1}).evidence == ()


@pytest.mark.parametrize(
    ("kind", "answer", "ending"),
    [
        ("logic", {"note": "use table 3"}, None),
        ("transient", {"inputs": {"mirror": "eu"}}, None),
        ("transient", {"note": "it is back"}, "done"),
    ],
)
def test_a_try_that_a_person_guided_is_no_evidence(memory, clock, kind, answer, ending):
    flow = Workflow("w", Stage("a", fails(3, kind), approaches=["only"]))
    retried(memory, clock, flow, **answer)
    assert fsm.replay(memory, "r", policy=MORE).ending == ending


def test_the_time_that_a_person_took_is_not_the_new_courses(memory, clock):
    retried(memory, clock, single(3, verify=agree))
    assert fsm.replay(memory, "r", policy=MORE | {"max_time": 600}).ending == "done"


def test_items_and_children_have_evidence_too(memory, clock):
    flows = {
        "items": Workflow("w", Stage("a", fails(3), each=lambda _: range(12))),
        "child": Workflow("w", Stage("a", single(3))),
    }
    for run_id, flow in flows.items():
        retried(memory, clock, flow, run_id)
        assert fsm.replay(memory, run_id, policy=MORE).ending == "done"
    assert "and 2 more" in str(fsm.replay(memory, "items", policy=MORE))


def test_a_survey_says_who_would_no_longer_need_a_person(default_store, clock):
    retried(default_store, clock, single(3), "soon")
    retried(default_store, clock, single(5), "late")

    found, text = json.loads(survey(MORE, "--json")), survey(MORE)

    assert (found["no_longer_need_a_person"], found["still_need_a_person"]) == (["soon"], ["late"])
    assert (sorted(found["by_evidence"]), found["unknown"], found["successes_lost"]) == (
        ["late", "soon"],
        [],
        [],
    )
    assert "No longer need a person: 1 (soon)" in text


class Jammed(Exception):
    pass


def jams():
    return Workflow("w", Stage("a", script(Jammed("the widget is jammed"), "fine")))


@pytest.mark.parametrize("match", ["widget is \\w+", Jammed])
def test_a_new_rule_is_tried_on_recorded_errors(memory, clock, match):
    retried(memory, clock, jams())

    result = fsm.replay(memory, "r", rules=[ErrorRule("jam", "transient", match)])

    assert (result.divergence.now, result.ending) == ("retry_after_wait", "done")
    assert not fsm.replay(memory, "r", rules=[ErrorRule("jam", "transient", "other")]).diverged


def test_a_rule_does_not_overrule_a_declared_kind(memory):
    fsm.run(single(1), memory, run_id="r")
    assert not fsm.replay(memory, "r", rules=[ErrorRule("all", "permission", ".")]).diverged


@pytest.mark.parametrize("rules", ["jam", [ErrorRule("jam", "transient", agree)]])
def test_rules_that_cannot_be_tried_are_refused(memory, rules):
    fsm.run(single(0), memory, run_id="r")
    with pytest.raises(fsm.DefinitionError, match="rule"):
        fsm.replay(memory, "r", rules=rules)


def test_a_policy_file_takes_rules(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    with open_store("runs.db") as store:
        retried(store, clock, jams())
    (tmp_path / "new.yaml").write_text("rules: [{name: jam, kind: transient, match: jammed}]")
    said = command("replay --all --policy new.yaml --store runs.db --json", exits=7)
    assert json.loads(said.stdout)["no_longer_need_a_person"] == ["r"]


@pytest.mark.slow
@pytest.mark.parametrize("policy", [{"wait": 1}, {"max_attempts": 1}, {"max_attempts": 2}, MORE])
@pytest.mark.parametrize("part", ["work", "review", "items"])
def test_an_outage_is_outlasted_under_any_policy_as_it_really_is(memory, clock, policy, part):
    def flow(**policy):
        call = down_for(clock, 300)
        stages = {
            "work": Stage("a", call, uses=LLM, approval="after"),
            "review": Stage(
                "a", agree, reviews=fsm.Review("judge", call, uses=LLM), approval="after"
            ),
            "items": Stage("a", call, each=lambda _: range(3), uses=LLM, approval="after"),
        }
        return Workflow("w", stages[part], fsm.Policy(max_parallel=1, **policy), notify=agree)

    fsm.start(recorded := flow(), memory, run_id="r")
    fsm.Worker(memory, recorded).run(until_idle=True)
    fsm.resolve(memory, "r", "approve", by="ana")
    fsm.run(recorded, memory, run_id="r")

    result = fsm.replay(memory, "r", policy=policy)

    assert result.ending == "done", result
    assert len(result.evidence) <= (3 if part == "items" else 1)
    assert {"told", "answered"} <= {moment.input for moment in result.steps()}
    assert {t.by for moment in result.steps() for t in moment.transitions} == {None, "ana"}
    with open_store("memory:") as other:
        assert fsm.run(flow(**policy), other).escalation.signal == "APPROVAL_REQUIRED"
