"""Recovering from what a model really answers."""

import json
from dataclasses import dataclass

import pydantic
import pytest

import fsm
from fsm import core
from fsm.adapters import load_workflow, open_store
from support.command_line import invoke

GOOD, BAD = '{"total": 12}', '{"total": "twelve"}'


class Invoice(pydantic.BaseModel):
    total: int
    currency: str = "EUR"


@dataclass
class Total:
    total: int


def model(*answers, prompts=None):
    def ask(attempt):
        if prompts is not None:
            prompts.append(fsm.guidance(attempt))
        return answers[attempt.number - 1]

    return ask


def run(store, work, **options):
    return fsm.run(fsm.Workflow("w", [fsm.Stage("s", work, **options)]), store, run_id="r")


def test_what_is_kept_is_the_validated_data_and_the_model_hears_what_was_wrong(any_store):
    work = model(BAD, f"Sure!\n```json\n{GOOD}\n```", prompts=(prompts := []))

    state = run(any_store, work, returns=Invoice)

    assert state.outputs == {"s": {"total": 12, "currency": "EUR"}}
    assert prompts[0] == ""
    assert "$.total" in prompts[1]
    assert f"<previous_output>\n{BAD}\n</previous_output>" in prompts[1]
    assert not fsm.replay(any_store, "r").diverged


def test_a_task_has_returns_too(memory):
    team = fsm.Stage("s", tasks=[fsm.Task("t", model("none", '["a"]'), returns=list[str])])

    assert fsm.run(fsm.Workflow("w", [team]), memory).outputs == {"s": {"t": ["a"]}}


def test_a_decorated_function_gives_its_caller_the_type(memory):
    @fsm.stage(memory, returns=Invoice)
    def extract(document):
        return GOOD if "$.total" in fsm.guidance() else BAD

    assert extract("a bill") == Invoice(total=12)


def test_a_stepping_host_and_the_pure_core_are_held_to_returns(memory):
    flow = fsm.Workflow("w", [fsm.Stage("s", returns=Total)])
    host, decision = fsm.Stepper(flow, memory), core.start(flow, run_id="r", now=0)

    for answer in BAD, f"It is {GOOD}.":
        host.report(host.actions()[0], answer)
        snapshot = core.Snapshot(decision.snapshot.dump())
        decision = core.decide(snapshot, core.Result(decision.actions[0].id, answer), now=1)

    for state in host.state(), decision.snapshot.state():
        assert (state.outputs, state.stages["s"].attempts) == ({"s": {"total": 12}}, 2)


def test_an_accepted_text_is_read_if_it_fits_and_stands_as_it_is_otherwise(memory):
    run(memory, model(BAD), returns=Total, max_attempts=1)
    assert fsm.resolve(memory, "r", "accept", output=GOOD).outputs == {"s": {"total": 12}}

    memory.delete("r")
    run(memory, model(BAD), returns=Total, max_attempts=1)
    assert fsm.resolve(memory, "r", "accept", output="unreadable").outputs == {"s": "unreadable"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"returns": memoryview}, "returns needs a type or a JSON Schema"),
        ({"returns": {"type": "novel"}}, "returns"),
        ({"approaches": {"brief": 3}}, "approach 'brief' must be described by text"),
        ({"returns": int, "tasks": [fsm.Task("t", None)]}, "cannot declare returns"),
    ],
)
def test_a_mistake_is_refused_at_definition(options, message):
    with pytest.raises(fsm.DefinitionError, match=f"stage 's': .*{message}"):
        fsm.Stage("s", **options)


PARSERS = {
    "pydantic": Invoice.model_validate_json,
    "json": lambda text: json.loads(text.replace('"twelve"', "twelve")),
    "output_as": lambda text: fsm.Attempt(output=text).output_as(Total),
}


@pytest.mark.parametrize("parse", PARSERS.values(), ids=PARSERS)
def test_work_that_cannot_parse_its_answer_is_tried_again_with_the_error(memory, parse):
    ask = model(BAD, GOOD, prompts=(prompts := []))

    assert run(memory, lambda a: bool(parse(ask(a)))).stages["s"].attempts == 2
    assert "Feedback on the last try" in prompts[1]


@pytest.mark.parametrize("parse", PARSERS.values(), ids=PARSERS)
def test_a_check_that_cannot_parse_the_output_rejects_it_and_the_others_still_run(memory, parse):
    checks = [lambda a: bool(parse(a.output)), lambda a: fsm.Verdict(a.number > 1, "say more")]

    state = run(memory, model(BAD, GOOD, prompts=(prompts := [])), verify=checks)

    assert (state.outputs, state.stages["s"].attempts) == ({"s": GOOD}, 2)
    assert "say more" in prompts[1]


def test_a_check_that_cannot_parse_its_own_judge_is_a_broken_gate(memory):
    state = run(memory, model(GOOD), verify=[lambda a: json.loads("Looks fine to me")])

    assert (state.escalation.signal, state.stages["s"].attempts) == ("GATE_BROKEN", 1)


def test_output_as_reads_text_and_may_pick_a_part():
    assert fsm.Attempt(output=f"```json\n{GOOD}\n```").output_as(Total) == Total(12)
    assert fsm.Attempt(output={"total": "12", "more": 1}).output_as(Total) == Total(12)


def test_output_as_names_the_field_that_does_not_fit_a_model():
    for output in {}, BAD:
        with pytest.raises(ValueError, match="total"):
            fsm.Attempt(output=output).output_as(Invoice)


def test_an_approach_is_described_from_the_first_attempt_on(memory):
    approaches = {"brief": "Keep it short.", "full": "Leave nothing out."}
    work = model("a", "b", prompts=(prompts := []))

    run(memory, work, approaches=approaches, verify=[lambda a: a.number > 1])

    assert prompts[0] == "Approach: brief. Keep it short."
    assert prompts[1].startswith("Approach: full. Leave nothing out.")


def test_a_workflow_file_has_the_same_keys_and_its_command_gets_the_guidance(tmp_path, memory):
    (path := tmp_path / "w.yaml").write_text("""
name: w
stages:
  - name: s
    returns: {type: array, items: {type: integer}}
    approaches: {quick: Guess., careful: Count them.}
    run: case "$FSM_GUIDANCE" in *"Count them."*) echo "It is [1, 2].";; *) echo "[1, 2";; esac
""")

    state = fsm.run(load_workflow(path), memory)

    assert (state.outputs, state.stages["s"].attempts) == ({"s": [1, 2]}, 2)


def look_up(table):
    return table["total"], "password=hunter2hunter2"


def test_a_traceback_is_recorded_redacted_and_shown_with_the_failure(tmp_path):
    with open_store(path := tmp_path / "runs.db") as store:
        run(store, lambda a: look_up({}))
        shown = [str(fsm.load(store, "r").escalation)]
        shown += [fsm.report(store, "r", format=form) for form in ("json", "html")]
        assert "hunter2" not in "".join(store.read("r"))
    shown.append(invoke("log", "r", "--store", str(path)).output)

    for text in shown:
        assert f"line {look_up.__code__.co_firstlineno + 1}, in look_up" in text
        assert "_drivers" not in text


def test_a_traceback_is_bounded(memory):
    def down(attempt):
        return down(attempt)

    assert 0 < len(run(memory, down).escalation.history[0].traceback) <= 4_000


def test_an_unknown_failure_shows_a_rule_that_classifies_it_next_time(memory, clock):
    def work(attempt):
        if attempt.number == 1:
            raise RuntimeError("the flux capacitor is sulking")

    message = str(run(memory, work).escalation)
    [rule] = [line.strip() for line in message.splitlines() if "fsm.ErrorRule" in line]

    flow = fsm.Workflow("w", [fsm.Stage("s", work)], rules=[eval(rule)])
    assert fsm.run(flow, memory).status == "done"
