"""A value is kept whole or refused."""

import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID, uuid4

import attrs
import pydantic
import pytest
from hypothesis import given, settings, strategies as st
from pydantic import ConfigDict, Field, PlainSerializer, PrivateAttr, SecretStr, create_model

import fsm
from fsm.adapters import open_store

TAG = "$bytes:7c1e94b0d3a85f26"
PNG = b"\x89PNG\r\n\0\xff"
DAY = date(2030, 1, 2)
T = TypeVar("T")


def model(hint, default=..., **config):
    return create_model("Model", it=(hint, default), __config__=ConfigDict(**config))


class Message(pydantic.BaseModel, extra="allow"):
    text: str


class Reply(Message):
    tool_calls: list[str] = []


class Hidden(pydantic.BaseModel):
    _tenant: Any = PrivateAttr(None)
    _lock: Any = PrivateAttr(default_factory=threading.Lock)


class Priced(pydantic.BaseModel, extra="forbid"):
    net: int = Field(0, serialization_alias="Net")

    @pydantic.computed_field
    def gross(self) -> int:
        return self.net * 2


@dataclass
class Box(Generic[T]):
    it: T


@dataclass
class Thread:
    messages: list[Message]


@dataclass
class Counted:
    words: list[str]
    count: int = field(init=False, default=0)


@dataclass
class Cents:
    amount: int

    def __post_init__(self):
        self.amount *= 100


@attrs.define
class Image:
    _data: bytes


class Span(NamedTuple):
    start: date
    days: int = 1


class Row(TypedDict):
    day: date


Colour, Mode = Enum("Colour", "RED"), Flag("Mode", "READ WRITE")
REVEALED = Annotated[SecretStr, PlainSerializer(lambda it: f"Bearer {it.get_secret_value()}")]
ROUNDED = Annotated[float, PlainSerializer(round)]


def recovered(value, hint):
    """What a step with this annotation gives: live, and from its record after a failure."""
    given = []

    def make():
        assert not given
        return value

    make.__annotations__["return"] = hint
    step = fsm.step(make)

    def work(attempt):
        given.append(step())
        if len(given) == 1:
            raise ConnectionError

    with open_store("memory:") as store:
        fsm.run(fsm.Workflow("w", [fsm.Stage("a", work)], policy=fsm.Policy(wait=0)), store)
    assert len(given) == 2
    return given


def stored(value):
    """As a step with no annotation gives it from its record."""
    return recovered(value, Any)[1]


def changed(record, **attributes):
    for name, value in attributes.items():
        setattr(record, name, value)
    return record


@pytest.mark.parametrize(
    "value",
    [
        Hidden(),
        Message(text="a", more=[1]),
        Thread([Message(text="a")]),
        Priced(net=2),
        model(list[Priced] | None)(it=[Priced(net=2)]),
        model(int, Field(0, validation_alias="It"))(It=2),
        model(int, Field(0, exclude=True))(),
        model(list[Message | Reply])(it=[Message(text="a")]),
        model(tuple[timedelta, pydantic.HttpUrl, set[int]])(it=(5, "http://a.example", {1, 2})),
        model(datetime, strict=True)(it=datetime(2030, 1, 2)),
        model(tuple[bytes, date], strict=True)(it=(PNG, DAY)),
        model(bytes, ser_json_bytes="base64", val_json_bytes="base64")(it=PNG),
        model(dict[str, Any])(it={"a": b"text"}),
        model(Box[bytes])(it=Box(PNG)),
        changed(Counted(["a"]), count=1),
        Image(PNG),
    ],
    ids=repr,
)
def test_a_record_comes_back_the_same(value):
    for again in recovered(value, type(value)):
        assert (type(again), repr(again)) == (type(value), repr(value))


class Change(pydantic.BaseModel):
    kind: Literal["change"] = "change"
    id: UUID = Field(default_factory=uuid4)
    title: str | None = Field(None, alias="Title")
    body: str | None = None


def test_a_model_comes_back_with_the_same_fields_set():
    outer = model(dict[str, Change])
    value = Box([outer(it={"a": Change(Title=None)}), outer(it={"a": Change()})])

    for again in recovered(value, Box[list[outer]]):
        assert again == value
        assert [each.it["a"].model_fields_set for each in again.it] == [{"title"}, set()]


def test_a_result_is_shown_without_the_note_of_its_unset_fields():
    @fsm.effect
    def post() -> Reply:
        return Reply(text="a")

    def work(attempt):
        return [each.result for each in attempt.effects] or post().tool_calls

    with open_store("memory:") as store:
        flow = fsm.Workflow("w", [fsm.Stage("a", work, verify=lambda a: bool(a.output))])
        state = fsm.run(flow, store, run_id="r")
        assert state.outputs == {"a": [{"text": "a", "tool_calls": []}]}
        assert not any("$unset" in fsm.report(store, "r", format=f) for f in ("json", "html"))


@pytest.mark.parametrize(
    ("value", "place"),
    [
        (SecretStr("hunter2"), "a secret"),
        (model(SecretStr)(it="hunter2"), r"a secret.*\['it'\]"),
        (Box({"a": [model(pydantic.SecretBytes)(it=b"hunter2")]}), r"\['it'\]\['a'\]\[0\]\['it'\]"),
        (model(REVEALED)(it="hunter2"), "a secret"),
        (model(SecretStr, Field("", exclude=True))(it="hunter2"), "'it'"),
        (model(int, Field(0, exclude=True))(it=1), "'it'"),
        (model(int, Field(exclude=True))(it=1), "'it'"),
        (changed(Hidden(), _tenant="a"), "'_tenant'"),
        (changed(Hidden(), _tenant=object()), "'_tenant'"),
        (model(Any)(it=changed(Hidden(), _tenant="a")), "'_tenant'"),
        (model(list[Message])(it=[Reply(text="a", tool_calls=["b"])]), "Reply .* as a Message"),
        (Thread([Reply(text="a")]), r"Reply .* at \['messages'\]\[0\]"),
        (model(ROUNDED)(it=2.9), "'it'"),
        (model(str | date)(it=DAY), "'it'"),
        (Cents(1), "'amount'"),
        ([1, {"a": Box([None, Box(object())])}], r"object at \[1\]\['a'\]\['it'\]\[1\]\['it'\]$"),
        (changed(Box(1), note="mine"), "'note'"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_record_that_would_change_is_refused(memory, value, place):
    def make() -> type(value):
        return value

    def work(attempt):
        with pytest.raises(fsm.DefinitionError, match=place) as refusal:
            fsm.step(make)()
        return "hunter2" in str(refusal.value)

    assert fsm.run(fsm.Workflow("w", [fsm.Stage("a", work)]), memory).outputs == {"a": False}


def test_where_no_type_is_declared_a_value_is_kept_as_its_data():
    held = {"when": (DAY, 1), "reply": Reply(text="a", tool_calls=["b"])}
    data = {"it": {"when": ["2030-01-02", 1], "reply": {"text": "a", "tool_calls": ["b"]}}}
    assert stored(Box(held)) == stored(model(dict)(it=held)) == data


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Box[Span], Box(Span(DAY))),
        (Row, {"day": DAY, "more": 1}),
        (dict[int, Decimal], {1: Decimal("1.10")}),
        (defaultdict[str, list], defaultdict(list, a=[1])),
        (tuple[UUID, Path, Colour, Mode], (UUID(int=1), Path("a"), Colour.RED, Mode(3))),
        (list[Box[int] | Thread | None], [Thread([]), Box(1), None]),
        (NewType("Days", tuple[date, ...]), (DAY,)),
    ],
)
def test_declared_types_are_rebuilt(hint, value):
    assert repr(recovered(value, hint)) == repr([value, value])


@pytest.mark.parametrize(
    ("hint", "data"),
    [
        *[(int, data) for data in (2.9, "2", True)],
        (str, None),
        (bool, "no"),
        (bytes, "text"),
        (Literal[1], True),
        (list[str], "abc"),
        (deque[str], {"a": 1}),
        (set[int], [1, 1]),
        (tuple[int, int], [1, 2, 3]),
        (dict[int, int], {"01": 1}),
        (dict[UUID, int], {"0" * 32: 1, str(UUID(int=0)): 2}),
        (Box[int], {"it": 1, "more": 2}),
        (Cents, {}),
        (Span, ["2030-01-02", 1, 2]),
        (date, "2030-01-02T10:00:00"),
    ],
)
def test_rebuilding_neither_coerces_nor_drops(memory, hint, data):
    stage = fsm.Stage("a", lambda a: [data], returns=list[hint], max_attempts=1)
    assert "fit its schema" in fsm.run(fsm.Workflow("w", [stage]), memory).escalation.reason


@settings(derandomize=True, deadline=None)
@given(
    st.recursive(
        st.binary(max_size=4) | st.sampled_from(["", "AA==", None]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from([TAG, f"{TAG}_", "$bytes"]), inner, max_size=2)
        ),
        max_leaves=4,
    )
)
def test_bytes_and_data_that_looks_like_them_stay_apart(value):
    assert stored(value) == value


@pytest.mark.parametrize("location", ["runs.db", "yaml:runs"])
def test_bytes_reach_every_reader_live_and_after_a_restart(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    made = {"all": [PNG, Image(PNG), model(bytes)(it=b"text")], "like": {TAG: "AA=="}}
    kept = {"all": [PNG, {"_data": PNG}, {"it": b"text"}], "like": {TAG: "AA=="}}
    checks = [lambda a: a.output == kept] * 2
    stages = [
        fsm.Stage("draw", lambda a: made, verify=checks, approval="after"),
        fsm.Stage("send", lambda a: a.outputs["draw"]["all"][0] + a.inputs["end"]),
    ]
    with open_store(location) as store:
        stop = fsm.run(
            fsm.Workflow("w", stages), store, run_id="r", inputs={"end": b"!"}
        ).escalation
        assert stop.output == kept
        assert "iVBORw0KAP8=" in str(stop)
        fsm.resolve(store, "r", "approve")
    with open_store(location) as store:
        state = fsm.run(fsm.Workflow("w", stages), store, run_id="r", inputs={"end": b"!"})
        assert state.outputs == {"draw": kept, "send": PNG + b"!"}
        assert "iVBORw0KAP8=" in fsm.report(store, "r", format="json")
        assert all("draw" in fsm.report(store, "r", format=form) for form in ("markdown", "html"))
        assert not fsm.replay(store, "r").diverged
