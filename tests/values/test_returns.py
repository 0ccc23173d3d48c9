import json
import subprocess
import sys
import threading
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import attrs
import jsonschema
import pydantic
import pytest
from hypothesis import given, settings, strategies as st

import fsm
from fsm.adapters import open_store


@dataclass
class Line:
    name: str
    count: int = 1


@attrs.define
class Order:
    day: date
    lines: list[Line]


class Invoice(pydantic.BaseModel):
    total: float = pydantic.Field(gt=0)
    lines: list[Line] = []


class Prefixed(pydantic.BaseModel):
    name: Annotated[str, pydantic.AfterValidator(lambda name: f"Dr {name}")]


class Keyed(pydantic.BaseModel):
    key: pydantic.SecretStr


class Row(TypedDict):
    id: int
    note: NotRequired[str]


class Pair(NamedTuple):
    left: int
    right: str


@dataclass
class Sum:
    parts: "list[Sum | Product]" = field(default_factory=list)


@dataclass
class Product:
    parts: "list[Sum | Product]"
    sign: int


@dataclass
class Chain:
    rest: "Chain | None"


@dataclass
class Locked:
    lock: threading.Event


Mood = Enum("Mood", {"GLAD": "glad"})
SCHEMA = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
LINE = '{"name": "a [b} </think> ```", "count": 2}'


def answered(returns, answer):
    stage = fsm.Stage("a", lambda a: answer, returns=returns, max_attempts=1)
    with open_store("memory:") as store:
        return fsm.run(fsm.Workflow("w", [stage]), store)


def kept(returns, answer):
    return answered(returns, answer).outputs["a"]


def misfit(returns, answer):
    escalation = answered(returns, answer).escalation
    assert escalation.kind == "logic"
    return escalation.reason


def built(returns, answer):
    """The typed value, and the schema that the work was shown."""
    schemas = []
    with open_store("memory:") as store:

        @fsm.stage(store, returns=returns, name="a")
        def ask():
            schemas.append(fsm.current_attempt().returns)
            return answer

        return ask(), schemas[0]


@pytest.mark.parametrize(
    ("returns", "given", "value"),
    [
        (Order, '{"day": "2030-01-02", "lines": []}', Order(date(2030, 1, 2), [])),
        (Invoice, {"total": "12"}, Invoice(total=12)),
        (Prefixed, {"name": "No"}, Prefixed(name="No")),
        (list[Invoice], '[{"total": 1}]', [Invoice(total=1)]),
        (Row, {"id": 1}, {"id": 1}),
        (TypedDict("Odd", {"it's": int}), {"it's": 1}, {"it's": 1}),
        (list[Annotated[int, {}]], [1], [1]),
        (Pair, '[1, "a"]', Pair(1, "a")),
        (Sum, {"parts": [{"parts": [], "sign": 1}]}, Sum([Product([], 1)])),
        (set[int], "They are [2, 1].", {1, 2}),
        (dict[int, bool], '{"1": true}', {1: True}),
        (Line | None, "null", None),
        (Literal["a.b", "1"], "1", "1"),
        (Mood, "<think>sad?</think>\nglad\n", Mood.GLAD),
        (Mood, 'It is:\n```json\n"glad"\n```', Mood.GLAD),
        (int, "<think>[3</think> 12\n", 12),
        (str, ' ```json\n"a"\n``` ', ' ```json\n"a"\n``` '),
        (SCHEMA, 'Here: {"name": "a"}', {"name": "a"}),
        ({"type": "string"}, "12", "12"),
    ],
)
def test_what_fits_is_kept_as_data_and_built(returns, given, value):
    data = kept(returns, given)
    again, schema = built(returns, data)
    assert again == built(returns, given)[0] == value
    assert kept(returns, data) == data == json.loads(json.dumps(data))
    jsonschema.validate(data, schema)


def test_defaults_and_bytes_are_kept():
    assert kept(Line, '{"name": "a"}') == {"name": "a", "count": 1}
    assert built(list[bytes], [b"\xff"])[0] == [b"\xff"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff%s",
        "```json\r\n%s\r\n```",
        "As [1], [1, 3-5] and [2, 3] say (see [the docs](x), {name}, [[wiki]]): %s. In [0, 1).",
        '<think>Perhaps {"name": "x"} or {"na</think>\n%s',
        'The template opened it. {"name": "x"} [ ]] {\n</think>\n\n```\n%s\n```',
        "- [ ] check\n- [x] done\n%s\n[1] A source",
        f"%s\nOnce more: {LINE}",
    ],
)
def test_the_document_is_found_among_prose(text):
    assert kept(Line, text % LINE) == json.loads(LINE)
    assert fsm.checks.json_schema(SCHEMA)(fsm.Attempt(output=text % LINE))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("I cannot.", "it is plain text"),
        ("<think>Hm.</think>\n", "it is empty"),
        ('{"name": "a\nb"}', 'line break or tab that is not escaped, after `{"name": "a`'),
        ('{"name": "a\n', "cut off"),
        ('Here:\n\n{\n  "name": "a" // why\n}', 'delimiter, after `{ "name": "a" `'),
        ('{"name": "a"} or {"name": "b"}', "2 that differ"),
        ('Like {"name": "a"}. Mine: {"name": "b', "cut off"),
        ('<think>It is {"name": "a"}', "cut off"),
        ('{"name": "a",}', "not JSON"),
        ('{outer: {"name": "a"}}', "double quotes"),
        ('[first, {"name": "a"}]', "not JSON"),
        ('"line": {"name": "a"}}', "closes nothing"),
        ("{'name': 'a'}", "double quotes"),
        ('{"name": "a", "name": "b"}', "'name' is given twice"),
        ('{"name": "a", "count": 1e999}', "1e999"),
        ("[" * 200_000 + "]" * 200_000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_nothing_is_guessed_or_repaired(text, why):
    assert why in misfit(Line, text)
    assert why in misfit(SCHEMA, text)
    assert why in fsm.checks.json_schema(SCHEMA)(fsm.Attempt(output=text)).reason


@pytest.mark.parametrize(
    ("returns", "wanted"),
    [
        (int, "must be an integer"),
        (bool, "must be true or false"),
        (Literal["a", "b"] | None, 'must be one of "a", "b" or null'),
        ({"type": "number"}, "not of type 'number'"),
        ({"anyOf": [{"type": "array"}, False]}, "not JSON"),
    ],
)
def test_prose_in_place_of_a_single_value_is_told_which_value(returns, wanted):
    assert wanted in misfit(returns, "Yes, three.")


def test_an_answer_that_is_not_json_is_told_the_keys():
    assert 'Give an object with the keys "name", "count"' in misfit(Line, "I cannot.")
    assert len(misfit({"properties": {f"key{n}": {} for n in range(1000)}}, "I cannot.")) < 1000


def test_a_citation_is_no_list():
    assert "not JSON" in misfit(list[int], "As [1] says, there are none.")
    assert kept(list[int], "As [2, 3] say:\n[1]") == [1]


DATA = st.recursive(
    st.integers(0, 9) | st.text('[]{}"\\a', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(DATA, st.sampled_from([None, 1]))
@pytest.mark.slow
def test_no_start_of_a_document_passes(data, indent):
    text = json.dumps([data, {}], indent=indent)
    assert kept(list | dict, f"Here: {text} Done.") == [data, {}]
    for length in range(len(text)):
        with pytest.raises(ValueError, match="JSON"):
            fsm.Attempt(output=f"Here [1]:\n```json\n{text[:length]}").output_as(list | dict)


def test_feedback_names_each_field():
    found = misfit(Order, {"day": "soon", "lines": [{"count": "2", "colour": 1}]})
    assert '$.day: must be a date such as "2030-01-31", not "soon"' in found
    assert "$.lines[0].name: is missing" in found
    assert "$.lines[0].colour: is not a field" in found
    assert '$.lines[0].count: must be an integer, not "2"' in found
    assert "$.total: Input should be a valid number" in misfit(Invoice, '{"total": "twelve"}')
    assert 'must be one of "glad", not "sad"' in misfit(Mood, "sad")
    assert "must be an object or null, not 3" in misfit(Line | None, 3)
    assert "'name' is a required property" in misfit(SCHEMA, {})


def test_feedback_names_each_item_and_key():
    assert misfit(tuple[int, dict[int, str]], ["1", {"a": "b", "2": 3}]).endswith(
        '$[0]: must be an integer, not "1"; $[1].a: must be an integer, not "a"; '
        "$[1].2: must be a string, not 3."
    )


def test_a_bug_in_a_type_is_no_misfit():
    buggy = make_dataclass("Buggy", [("it", int)], namespace={"__post_init__": lambda _: {}["it"]})
    with pytest.raises(KeyError):
        fsm.Attempt(output={"it": {"it": 1}}).output_as(TypedDict("Outer", {"it": buggy}))


def test_the_order_of_a_union_counts_at_any_depth():
    assert built(list[Mood | Literal["glad"]], ["glad"])[0] == [Mood.GLAD]
    assert built(list[Literal["glad"] | Mood], ["glad"])[0] == ["glad"]


def test_a_reader_gets_the_arm_that_leaves_out_least():
    attempt = fsm.Attempt(output='{"parts": [], "sign": "1", "more": 0}')
    assert attempt.output_as(Sum | Product) == Product([], 1)


def test_a_value_may_be_as_deep_as_the_limit():
    data = None
    for _ in range(99):
        data = {"rest": data}
    assert kept(Chain, data) == data


def test_a_reader_takes_numbers_as_text_and_flags():
    attempt = fsm.Attempt(output=[1, 2, "3"])
    assert attempt.output_as(tuple[bool, str, int]) == (True, "2", 3)
    with pytest.raises(ValueError, match=r"\$\[1\]: must be true or false, not 2"):
        attempt.output_as(tuple[bool, bool, int])
    with pytest.raises(fsm.DefinitionError, match="Event cannot be rebuilt"):
        attempt.output_as(threading.Event)


def test_feedback_is_bounded():
    found = misfit(dict[str, int], {f"{n}{'k' * 999}": "v" * 999 for n in range(500)})
    assert len(found) < 4000
    assert found.endswith("and 480 more.")


def test_nested_unions_do_not_take_exponential_time():
    data = {"parts": "none"}
    for _ in range(40):
        data = {"parts": [data]}
    assert "must be an array" in misfit(Sum, data)


@pytest.mark.parametrize(
    ("returns", "why"),
    [
        (Locked, "Locked.lock"),
        (list[Keyed], "secret"),
        (make_dataclass("Salted", [("salt", InitVar[str])]), "'salt'"),
        (dict[Line, int], "cannot be rebuilt"),
        ("Line", "cannot be rebuilt"),
        (Line("a"), "cannot be rebuilt"),
        ({"type": "text"}, "returns: bad schema"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_at_definition(returns, why):
    with pytest.raises(fsm.DefinitionError, match=why):
        fsm.Stage("a", str, returns=returns)


def test_a_plain_type_needs_neither_pydantic_nor_jsonschema():
    code = """import sys
sys.modules.update(pydantic=None, pydantic_core=None, jsonschema=None)
import fsm, fsm.adapters
flow = fsm.Workflow("w", [fsm.Stage("a", lambda a: "[1, 2]", returns=list[int])])
assert fsm.run(flow, fsm.adapters.open_store("memory:")).outputs == {"a": [1, 2]}"""
    subprocess.run([sys.executable, "-c", code], check=True)
