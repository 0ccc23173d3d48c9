"""Two different calls never share a run, and runs of release 0.1 are found again."""

import asyncio
import json
import threading
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from hashlib import sha256
from pathlib import Path

import pydantic
import pytest

import fsm
from fsm import stage


@dataclass
class Port:
    name: str


class Login(pydantic.BaseModel):
    key: pydantic.SecretStr = pydantic.SecretStr("")
    tenant: str = pydantic.Field("", exclude=True)
    _region: str = ""


class Note(pydantic.BaseModel):
    text: str


class Urgent(Note):
    level: int = 1


class Inbox(pydantic.BaseModel):
    notes: list[Note]


def in_region(region):
    login = Login()
    login._region = region
    return login


def different_values():
    return [
        *(1, 1.0, True, "1", Decimal(1), b"1", b"2", Path("1"), [1], (1,), {1: 2}, {"1": 2}),
        *(date(2030, 1, 2), "2030-01-02", {"name": "a"}, Port("a")),
        make_dataclass("Ship", ["name"])("a"),
        *(Login(), Login(key="hunter2"), Login(key="hunter3"), Login(tenant="a"), in_region("eu")),
        *(
            Inbox(notes=[note])
            for note in (Note(text=""), Urgent(text=""), Urgent(text="", level=2))
        ),
    ]


@pytest.mark.parametrize("annotation", [object, Port, date])
def test_each_different_argument_has_its_own_run(memory, annotation):
    numbers = iter(range(999))

    @stage(memory)
    def ask(it: annotation):
        return next(numbers)

    for _ in range(2):
        answers = [ask(value) for value in different_values()]
        assert answers == list(range(len(answers)))
    assert "hunter" not in str([list(memory.read(run.run_id)) for run in memory.list()])


def test_a_default_is_not_the_data_that_spells_it(memory):
    @stage(memory)
    def kind(tags=("a",)):
        return type(tags).__name__

    assert [kind(), kind(["a"]), kind(tuple("a"))] == ["tuple", "list", "tuple"]
    assert len(memory.list()) == 2


class Tenant:
    def __init__(self, name):
        self._name, self.lock = name, threading.Lock()

    def __call__(self, question):
        return self._name


def closure(held):
    def ask(question):
        return held(question)

    return ask


@pytest.mark.parametrize(
    "make",
    [
        Tenant,
        lambda name: Tenant(name).__call__,
        lambda name: closure(Tenant(name)),
        lambda name: closure(lambda question: name),
        lambda name: partial(lambda who, question: who["name"], {"name": name}),
        lambda name: {"a": lambda question: "a", "b": lambda question: "b"}[name],
    ],
)
def test_what_a_function_carries_tells_it_apart(memory, make):
    assert [stage(memory)(make(name))("who") for name in "aba"] == ["a", "b", "a"]
    assert len(memory.list()) == 2


def test_a_closures_own_notes_and_ignored_variables_do_not_count(memory):
    made = []

    def make(started):
        def ask():
            made.append(started)

        return stage(memory, ignore="started")(ask)

    make(1)()
    make(2)()
    assert made == [1]


def as_release_0_1(store, name, inputs, work, **options):
    """Writes a run as 0.1 did, for a function decorated with `name=`."""
    digest = sha256(json.dumps([name, inputs], sort_keys=True).encode()).hexdigest()
    work.__name__ = name
    flow = fsm.Workflow(name, [fsm.Stage(name, work, **options)])
    return fsm.run(flow, store, run_id=f"{name}-{digest[:20]}", inputs=inputs).run_id


def test_plain_arguments_keep_their_id(memory):
    stage(memory, name="f")(lambda a, *more, tags=(), raw=b"", **named: 1)({"b": [1.5]}, 2, c=None)
    inputs = {"a": {"b": [1.5]}, "more": [2], "tags": [], "named": {"c": None}}
    assert [as_release_0_1(memory, "f", inputs, lambda a: 2)] == [r.run_id for r in memory.list()]


@pytest.mark.parametrize("awaited", [False, True])
def test_an_annotated_argument_takes_up_its_earlier_run(memory, awaited):
    def visit(port: Port):
        return "anew"

    async def later(port: Port):
        return "anew"

    def call(port):
        staged = stage(memory, name="f", approval="after")(later if awaited else visit)
        return asyncio.run(staged(port)) if awaited else staged(port)

    inputs = {"port": {"name": "a"}}
    fsm.resolve(
        memory, as_release_0_1(memory, "f", inputs, lambda a: 1, approval="after"), "approve"
    )
    assert [call(Port("a")), call(Port("a"))] == [1, 1]
    with pytest.raises(fsm.EscalationError):
        call(make_dataclass("Ship", ["name"])("a"))


def test_an_earlier_run_that_may_be_anothers_is_neither_taken_nor_repeated_unasked(memory):
    run_id = as_release_0_1(memory, "f", {"login": {"key": "**********"}}, lambda a: "theirs")

    def ask(login: Login):
        return "mine"

    with pytest.raises(fsm.RefusedError, match=run_id):
        stage(memory, name="f", idempotent=False)(ask)(Login(key="hunter2"))
    assert stage(memory, name="f")(ask)(Login(key="hunter2")) == "mine"


def test_a_result_that_its_annotation_would_change_is_refused(memory):
    @stage(memory)
    def notes() -> list[Note]:
        return [Urgent(text="a")]

    with pytest.raises(fsm.EscalationError, match="Urgent that would come back as a Note"):
        notes()


def test_bytes_go_in_and_come_out(memory):
    @dataclass
    class Picture:
        data: bytes

    @stage(memory)
    def flip(data: bytes) -> list[Picture]:
        return [Picture(data[::-1])]

    assert flip(b"\xff\0") == flip(b"\xff\0") == [Picture(b"\0\xff")]
