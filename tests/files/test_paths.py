"""`when` and `each` in a file."""

import json

import pytest

import fsm

CLOSED = "{type: object, additionalProperties: false, properties: %s}"
PLAN = CLOSED % "{steps: {type: array}, size: {type: integer}, kind: {enum: [bug, idea]}}"


@pytest.fixture
def flow(load, tmp_path):
    """The key under test is on line 6. The stage `first` gives the input `first`."""
    (tmp_path / "work.py").write_text(
        "import dataclasses\n"
        "def first(a): return a.inputs.get('first')\n"
        "def item(a): return a.item\n"
        "def two(a): return [1, 2]\n"
        "@dataclasses.dataclass\nclass Plan: steps: list[str]\n"
    )
    return lambda key, first="": load(f"""\
        name: flow
        policy: {{wait: 0}}
        stages:
          - {{name: first, run: {{call: "work:first"}}, {first}}}
          - name: second
            {key}
            run: {{call: "work:item"}}
          - {{name: third, run: {{call: "work:item"}}}}
        """)


@pytest.mark.parametrize(
    ("each", "first", "items"),
    [
        ("first", [1, None, {"a": 2}], [1, None, {"a": 2}]),
        ("first", '\ufeff["a", 2]\n', ["a", 2]),
        ("first", "a b\r\n\n  2\n", ["a b", "2"]),
        ("first", "\n", []),
        ("outputs.first.steps.1", '{"steps": [0, ["x"]]}', ["x"]),
        ("inputs.first", '["a"]', ["a"]),
        ("sort -r", "a\nb\n", ["b", "a"]),
        ("{run: cat}", [1], [1]),
        ('{call: "work:two"}', None, [1, 2]),
    ],
)
def test_each(flow, memory, each, first, items):
    state = fsm.run(flow(f"each: {each}"), memory, inputs={"first": first})
    assert state.outputs["second"] == items


@pytest.mark.parametrize(
    ("when", "wanted", "unwanted"),
    [
        ("{first: billing}", "billing\r\n", "Billing"),
        ("{first: [a, b]}", "b", "c"),
        ("{inputs.first: 3}", "3", "30"),
        ("{first: '3'}", 3.0, 4),
        ("{first: 1.10}", "1.10", "1.1"),
        ("{first: 1}", 1, True),
        ("{first: true}", "True\n", 1),
        ("{first: no}", "no", "yes"),
        ("{first: null}", None, ""),
        ("{first.a: x, first.b: y}", '{"a": "x", "b": "y"}', {"a": "x", "b": "z"}),
        ("{first.a: x}", {"a": "x"}, None),
        ("inputs.first", "yes", "false"),
        ("first", True, None),
        ("grep -q x", "x", "y"),
        ("{run: cat}", True, False),
    ],
)
def test_when(flow, memory, when, wanted, unwanted):
    workflow = flow(f"when: {when}")
    states = [fsm.run(workflow, memory, inputs={"first": first}) for first in (wanted, unwanted)]
    assert [state.stages["second"].outcome for state in states] == ["passed", "skipped"]


def test_a_stage_can_be_turned_off(flow, memory):
    assert fsm.run(flow("when: False"), memory).stages["second"].outcome == "skipped"


@pytest.mark.parametrize(
    ("key", "first", "cause"),
    [
        ("each: inputs.frist", [], "inputs has no 'frist'; did you mean 'first'?"),
        ("each: first.a", "prose", "outputs.first is text that is not JSON: 'prose'"),
        ("each: first.2", [1], "outputs.first is a list of 1"),
        ("each: first.a.b", {"a": 5}, "outputs.first.a is 5"),
        ("each: first", {"a": 5}, "gives a mapping, and each needs a list"),
        ("each: first", json.dumps({"a": 5}), "gives a JSON object"),
        ("each: first", 'Here:\n["a"]', "is not one JSON list"),
        ("each: first", '["a",\n"b"', "is not one JSON list"),
        ("each: item.parts", None, "only a workflow that runs under each has an item"),
        ("when: first", "maybe", "not true or false"),
        ("when: {first: a}", ["a"], "when compares single values"),
    ],
)
def test_a_path_that_does_not_fit_stops_the_run(flow, memory, key, first, cause):
    stop = fsm.run(flow(key), memory, inputs={"first": first}).escalation
    assert stop.stage == "second"
    assert "flow.yaml, line 6: the path" in stop.reason
    assert cause in stop.reason


def test_a_missing_input_can_be_given_with_the_answer(flow, memory):
    workflow = flow("each: inputs.documents")
    fsm.run(workflow, memory, run_id="r")
    fsm.resolve(memory, "r", "retry", inputs={"documents": ["a"]})
    assert fsm.run(workflow, memory, run_id="r").outputs["second"] == ["a"]


@pytest.mark.parametrize(
    ("key", "first", "cause"),
    [
        ("each: frist", "", "no earlier stage is named 'frist'; did you mean 'first'"),
        ("each: ls", "", "{run: COMMAND}"),
        ("each: second", "", "'second' has not finished by then"),
        ("when: {third: a}", "", "'third' has not finished by then"),
        ("each: inputs", "", "is not a path"),
        ("each: first..a", "", "is not a path"),
        ("when: first == a", "", "{PATH: VALUE}"),
        ("when: inputs.a != 2", "", "{PATH: VALUE}"),
        ("each: first[0].a", "", "only dots"),
        ("each: ${{ first }}", "", "stands by itself"),
        ("each: योजना", "", "no earlier stage"),
        ("each: [a, b]", "", "cannot be a list"),
        ("when: {first: {a: b}}", "", "first.FIELD"),
        ("when: {first: }", "", "must be compared with a value"),
        ("each: first", f"returns: {PLAN}", "it gives type object, and each needs a list"),
        ("each: first.step", f"returns: {PLAN}", "has no 'step'; did you mean 'steps'?"),
        ("each: first.step", "returns: 'work:Plan'", "has no 'step'"),
        ("each: first.steps.0", "returns: 'work:Plan'", "it gives type string"),
        ("when: first.size", f"returns: {PLAN}", "not true or false"),
        ("when: {first.size: big}", f"returns: {PLAN}", "and never 'big'"),
        ("when: {first.kind: [bug, idae]}", f"returns: {PLAN}", "'bug' or 'idea', and never"),
        ("each: first.a", "each: inputs.a", "has no 'a'"),
    ],
)
def test_a_path_that_can_never_fit_is_refused(flow, key, first, cause):
    with pytest.raises(fsm.DefinitionError, match=r"flow\.yaml, line 6: ") as refusal:
        flow(key, first)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "first"),
    [
        ("each: first.steps", f"returns: {PLAN}"),
        ("when: {first.kind: bug, first.size: 3}", f"returns: {PLAN}"),
        ("each: first.other", "returns: {type: object, properties: {a: {}}}"),
        ("each: first", "returns: {anyOf: [{type: array}, {type: 'null'}]}"),
        ("each: first", "each: inputs.a, returns: {type: object}"),
        ("each: first", "returns: {type: object}, alternative: {stages: {name: b, run: ls}}"),
    ],
)
def test_a_path_that_may_fit_is_taken(flow, key, first):
    assert len(flow(key, first).stages) == 3


@pytest.mark.parametrize(
    ("name", "key"),
    [("make plan", "each: make plan"), ("run", "when: {run: ok}"), ("item", "each: item")],
)
def test_what_could_be_read_in_two_ways_is_refused(load, name, key):
    with pytest.raises(fsm.DefinitionError, match=rf"write outputs\.{name}"):
        load(f"name: f\nstages:\n- {{name: {name}, run: ls}}\n- {{name: b, run: ls, {key}}}")
