"""Files that are right, however they were saved."""

import json

import pytest
import yaml

import fsm
from fsm.adapters import open_store
from fsm.ports.handle import check
from support.command_line import invoke
from support.files import EVERYTHING, written


def test_every_key_arrives(load, tmp_path):
    flow = load(EVERYTHING)
    research, build, publish = flow.stages
    recipe = fsm.Recipe(
        retries=2, next_approach=True, tactics="constrain", signal="INPUT_REQUIRED", to="team_lead"
    )
    assert flow.policy == fsm.Policy(
        mode="ulw",
        max_attempts=4,
        wait=0.5,
        max_wait=300,
        revise_yellow=True,
        expert_review_after=6,
        verify_budget=7,
        review_budget=8,
        green_from=75,
        yellow_from=55,
        max_parallel=2,
        recipes={"invalid_input": recipe},
    )
    assert flow.rules == (fsm.ErrorRule("busy", "transient", "licen[cs]e server"),)
    assert flow.source == str(tmp_path / "flow.yaml")
    assert (research.timeout, research.max_attempts) == (90, 5)
    assert research.approaches == ("wide", "deep")
    assert research._plan.output_file == str(tmp_path / "notes.md")
    assert research._plan.checks == ("grep -q Assumptions", "sections")
    assert repr(research.rate.__wrapped__) == "<command './rate.sh'>"
    assert research.forks[0].alternative.command == "cat"
    assert research.reviews[0].second_opinion.command == "./other.sh"
    assert research._plan.fallbacks[0].impact == "high"
    assert research.fallbacks[0].run.__name__ == "cat cache.md"
    assert research.rollback == fsm.Rollback(
        "gate", score_below=30, failures_above=2, on_timeout=True
    )
    assert research.alternative.if_failed == ("research",)
    assert research.alternative.stages[0].name == "ask"
    text, charts = build.tasks
    assert (text.assignees, charts.needs, charts.critical) == (("writer",), ("text",), False)
    assert (publish.idempotent, publish.approval) == (False, "before")


SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "two marks": lambda text: ("\ufeff" + text).encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "comments": lambda text: "# about\n" + text.replace("\n", "  # why\n"),
    "document marks": lambda text: f"%YAML 1.2\n---\n{text}...\n---\n",
    "yes and no": lambda text: text.replace("true", "Yes").replace("false", "no"),
    "quoted flag": lambda text: text.replace("false", '"False"'),
    "enum case": lambda text: text.replace("ulw", "ULW").replace("INPUT_REQ", "input-req"),
    "kind case": lambda text: text.replace("invalid_input", "Invalid Input"),
    "quoted number": lambda text: text.replace(": 4", ': "4"').replace("0.5", "'0.5'"),
    "whole float": lambda text: text.replace(": 4", ": 4.0"),
    "leading zero": lambda text: text.replace(": 75", ": 075"),
    "other units": lambda text: text.replace("90s", "1m 30s").replace("0.5", "500MS"),
    "empty values": lambda text: text + "    timeout:\n    verify: ~\n    rate: ''\n",
    "empty item": lambda text: text + "  -\n",
    "one item": lambda text: text.replace("[text]", "text").replace("[constrain]", "constrain"),
    "tags": lambda text: text.replace("name: report", "name: !!str report"),
    "anchors": lambda text: (
        "x-shared: [&a {approval: before, run: no}, &b {approval: after}, &c publish]\n"
        + text.replace("approval: before", "<<: [*a, *b]").replace("name: publish", "name: *c")
    ),
    "anchor used twice": lambda text: "x-a: [&a 1, &a ulw]\n" + text.replace("ulw", "*a"),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    "flow style": lambda text: yaml.dump(yaml.safe_load(text), default_flow_style=True, width=1e6),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_means_the_same_however_it_is_saved(load, way):
    clean, saved = load(EVERYTHING), load(SAVED[way](EVERYTHING))
    assert (saved._plan, saved.rules) == (clean._plan, clean.rules)


@pytest.mark.parametrize("name", ["no", "1.10", "2024", "0x1F", "1e3", "2024-01-02", "12:30", "On"])
def test_a_name_stays_the_text_that_was_written(load, name):
    flow = load(f"name: {name}\nstages:\n- name: {name}\n  approaches:\n  - {name}\n  run: {name}")
    [stage] = flow.stages
    assert (flow.name, stage.name, stage.run.command, *stage.approaches) == (name,) * 4


def test_json_as_editors_write_it(load):
    flow = load(
        r"""
        { // the first
          "$schema": "workflow.schema.json", "name": 1.10, /* the
          second */ "stages": [{"name": "\ud83d\ude00", "run": "curl a:\/\/b/*,] \"//\"", },],
        }""",
        "flow.JSON",
    )
    assert (flow.name, flow.stages[0].name) == ("1.10", "\U0001f600")
    assert flow.stages[0].run.command == 'curl a://b/*,] "//"'


def test_json_that_a_yaml_parser_would_refuse(load):
    text = '{"x-%s": 1,\t"name"\n: "f", "stages": {"name": "s", "run": "a \x7f\u2028"}}'
    assert load(text % ("long" * 500), "flow.json").stages[0].run.command.startswith("a \x7f")


def test_a_stage_or_task_may_be_left_to_a_host(load):
    flow = load("{name: f, stages: [{name: a}, {name: b, tasks: {name: t}}]}")
    assert (flow.stages[0].run, flow.stages[1].tasks[0].run) == (None, None)


def test_a_policy_file(tmp_path):
    def work(attempt):
        if attempt.number == 1:
            raise fsm.StageError("unknown", "once")

    policy = fsm.Policy(wait=0, recipes={"unknown": {"retries": None}})
    with open_store(location := str(tmp_path / "runs.db")) as store:
        fsm.run(fsm.Workflow("w", [fsm.Stage("s", work)], policy), store, run_id="r")

    def replay(text, code):
        path = str(written(tmp_path, text))
        return invoke("replay", "r", "--store", location, "--policy", path, code=code).stderr

    replay("wait: 0s\nrecipes:\n  unknown: {retries: null}\n  logic:\n", 0)
    replay("recipes: {unknown: {retries: 0}}", 7)
    replay("recipes: {unknown: {retries: , waits: no}}", 0)  # an empty value changes nothing
    assert "line 2: unknown key 'wiat' in the policy; did you" in replay("mode: ulw\nwiat: 1", 2)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("0", 0),
        ("9ms", 0.009),
        ("1.5h", 5400),
        ("1h and 2s", 3602),
        ("7d", 604_800),
        (" 2 Min ", 120),
    ],
)
def test_durations(text, seconds):
    assert check.duration(text, "a duration") == seconds


@pytest.mark.parametrize("text", ["", "-1", "1:30", "1h30", "1,5s", "3w", "nan", "1e999", "1e99s"])
def test_what_is_no_duration(text):
    with pytest.raises(fsm.DefinitionError, match="a duration must be"):
        check.duration(text, "a duration")


@pytest.mark.parametrize(
    ("check", "passes", "fails"),
    [
        ("sections: Summary", "# Summary\nx", "# Other\nx"),
        ("sections: {names: [2024]}", "# 2024\nx", "x"),
        ("min_length: 3", "abc", "ab"),
        ("min_length: {length: 2, words: yes}", "a b", "abc"),
        ("{min_length: 2, words: yes}", "a b", "abc"),
        ("no_vague_terms", "plain", "modern"),
        ("no_vague_terms:", "plain", "modern"),
        ("no_vague_terms: true", "plain", "modern"),
        ("no_vague_terms: [plain]", "modern", "plain"),
        ("user_stories", "As a cook, I want salt, so that it tastes.", "salt"),
        ("json_schema: {enum: [no, 1.5, '2', true, null]}", '"no"', "2.0"),
        ("json_schema: {schema: {type: array, minItems: 1}}", "[1]", "[]"),
        ("min_score: {call: 'scoring:size', threshold: 2.5}", "abc", "ab"),
        ("min_score: {scorer: {call: 'scoring:size'}, threshold: 3}", "abc", "ab"),
    ],
)
def test_built_in_checks(load, tmp_path, check, passes, fails):
    written(tmp_path, "def size(attempt): return len(attempt.output)", "scoring.py")
    [judge] = load(f"name: f\nstages:\n- name: s\n  verify:\n  - {check}").stages[0].verify
    assert judge(fsm.Attempt(output=passes))
    assert not judge(fsm.Attempt(output=fails))


def test_a_check_may_be_marginal(load):
    flow = load("{name: f, stages: {name: s, verify: {min_length: 9, marginal: on}}}")
    [judge] = flow.stages[0].verify
    assert judge(fsm.Attempt(output="short")).marginal


def test_rules_classify_a_commands_error(load, memory):
    flow = load("""
        name: f
        rules: {name: seats, kind: resource, match: 'no seats? left'}
        stages: {name: s, run: echo no seat left >&2; exit 1}
    """)
    assert fsm.run(flow, memory).escalation.kind == "resource"
