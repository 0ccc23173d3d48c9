"""A result that is not quite of its annotation is given back, unless that loses a part of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import pydantic
import pytest

import fsm

Size = StrEnum("Size", "small")
DAY = date(2030, 1, 2)


class Note(pydantic.BaseModel):
    text: str = ""


class Urgent(Note):
    level: int = 1


@dataclass
class Order:
    count: int
    note: str = None
    price: float = 0.0
    paid: bool = False


@dataclass
class Stock:
    count: pydantic.PositiveInt
    ordered: pydantic.PositiveInt | None = None


@dataclass
class Parcel:
    order: Order
    day: date = DAY
    size: Size = Size.small
    label: Note | None = None
    scan: bytes = b"\xff"


@dataclass
class Cents:
    amount: int

    def __post_init__(self):
        self.amount *= 100


@dataclass
class Tree:
    children: list["Tree"]

    def __post_init__(self):
        for child in self.children:
            child.parent = self


def staged(store, hint, result, **options):
    def get():
        return result

    get.__annotations__["return"] = hint
    return fsm.stage(store, name="get", run_id="r", **options)(get)


def store_data(store, data):
    fsm.run(fsm.Workflow("get", [fsm.Stage("get", lambda a: data)]), store, run_id="r")


@pytest.mark.parametrize(
    ("hint", "result", "expected"),
    [
        (Order, Order(1), Order(1)),
        (Order, Order("1", 7, "2.5", 1), Order(1, "7", 2.5, True)),
        (Order, Order(1, "n", 2), Order(1, "n", 2.0)),
        (Order, Order(2.9, ["n"], None, "no"), Order(2.9, ["n"], None, "no")),
        (Order, {"count": "1"}, Order(1)),
        (Parcel, Parcel(Order("1"), label=Note()), Parcel(Order(1), label=Note())),
        (Sequence[Order], [Order(1, "n")], (Order(1, "n"),)),
        (tuple[str, float], (1, 1), ("1", 1.0)),
        (dict[float, int], {"1.5": 1}, {1.5: 1}),
        (Tree, Tree([Tree([])]), Tree([Tree([])])),
        (Parcel, Parcel(None, None, None, scan="a"), Parcel(None, None, None, scan="a")),
        (str | Cents | Order, {"count": "1", "note": 7}, Order(1, "7")),
        (list[Stock | Order], [Order("1", paid=True)], [Order(1, paid=True)]),
        (Stock, Stock(-1, 0), Stock(-1, 0)),
        (tuple[str | None], [["n"]], (["n"],)),
        (object, [Cents(1)], [{"amount": 100}]),
        (object, fsm.Output(Cents(1), stage="get"), {"amount": 100}),
    ],
)
def test_a_result_is_converted_only_where_nothing_is_lost(memory, hint, result, expected):
    get = staged(memory, hint, result)
    assert repr(get()) == repr(get()) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "result", "place"),
    [
        (list[Parcel], [{"order": {"count": 1, "more": 2}}], r"\[0\]\['order'\]\['more'\]"),
        (Parcel, Parcel(Order("1"), label=Urgent()), "Urgent that would come back as a Note"),
        (Cents, Cents(1), "'amount'"),
    ],
)
def test_a_new_result_that_would_lose_a_part_is_not_done(memory, hint, result, place):
    with pytest.raises(fsm.EscalationError, match=place):
        staged(memory, hint, result)()


def test_a_stored_output_is_given_back_even_with_a_key_too_many(memory):
    store_data(memory, {"count": "1", "note": None, "more": 2})
    assert staged(memory, Order, None)() == Order(1)


def test_the_bare_base_model_is_named_as_the_mistake(memory):
    store_data(memory, {"text": "a"})
    with pytest.raises(fsm.DefinitionError, match="declare the model's own class"):
        staged(memory, pydantic.BaseModel, None)()
