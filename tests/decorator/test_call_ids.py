"""Two different calls never share a run, and stored runs are found again."""

import asyncio
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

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

    @stage(memory, name="ask")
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


def region_of(login):
    return login._region


@pytest.mark.parametrize("awaited", [False, True])
def test_calls_that_race_for_an_id_each_get_their_own_answer(memory, awaited):
    regions = list("abcdefgh") * 2

    @stage(memory)
    async def later(login):
        return login._region

    async def together():
        return await asyncio.gather(*map(later, logins))

    logins = map(in_region, regions)
    with ThreadPoolExecutor(len(regions)) as pool:
        answers = asyncio.run(together()) if awaited else pool.map(stage(memory)(region_of), logins)
    assert (list(answers), len(memory.list())) == (regions, 8)


def test_a_run_that_appears_after_the_look_is_not_taken(memory, monkeypatch):
    def overtaken(run_id):
        monkeypatch.undo()
        assert stage(memory)(region_of)(in_region("a")) == "a"
        return memory.hold(run_id)

    monkeypatch.setattr(memory, "hold", overtaken)
    assert stage(memory)(region_of)(in_region("b")) == "b"


def test_a_call_keeps_its_run_when_the_one_that_took_the_id_is_deleted(memory):
    ask = stage(memory)(region_of)
    assert [ask(in_region(region)) for region in "abc"] == list("abc")
    first, *others = memory.list()
    memory.delete(first.run_id)
    assert [ask(in_region(region)) for region in "bc"] == list("bc")
    assert memory.list() == others


class Stamped(pydantic.BaseModel):
    _made: Any = pydantic.PrivateAttr(default_factory=uuid4)


@pytest.mark.parametrize(
    "make",
    [lambda n: Stamped(), lambda n: [Login(key=f"token {n}")], lambda n: Login(tenant=str(n))],
)
def test_a_call_that_differs_only_in_hidden_parts_is_not_repeated_unasked(memory, make):
    send = stage(memory, name="send", idempotent=False)(lambda it: "sent")
    send(make(1))
    (first,) = memory.list()
    with pytest.raises(fsm.RefusedError, match=f"{first.run_id}.*run_id="):
        send(make(2))
    assert memory.list() == [first]


@dataclass
class Job:
    number: int

    def __post_init__(self):
        self._log, self._tools = logging.getLogger(uuid4().hex), {"lock": threading.Lock()}
        self._owner = self


class Connected(pydantic.BaseModel):
    number: int
    client: Any = pydantic.Field(default_factory=object, exclude=True)
    _peers: list = []


def connected(number):
    peers = [Connected(number=number) for _ in range(20)]
    for peer in peers:
        peer._peers = peers
    return peers[0]


@pytest.mark.parametrize("make", [Job, connected])
def test_hidden_parts_that_are_not_data_do_not_count(memory, make):
    numbers = iter(range(9))
    ask = stage(memory, name="ask", idempotent=False)(lambda job: next(numbers))
    assert [ask(make(number)) for number in (5, 6, 5)] == [0, 1, 0]


def test_a_step_knows_its_arguments_again_after_a_failure(memory, clock):
    made, given = [], []
    ask = fsm.step(lambda it: made.append(it) or len(made))

    def work(attempt):
        values = [Stamped(), Job(1), connected(1), Login(key="a"), Login(tenant="a"), Login()]
        given.append([ask(value) for value in values[:: -1 if given else 1]])
        if len(given) == 1:
            raise ConnectionError

    fsm.run(fsm.Workflow("w", [fsm.Stage("s", work)]), memory)
    assert given == [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1]]


def as_release_0_1(store, name, inputs, work, **options):
    """Writes a run as the release of format 1 did, for a function decorated with `name=`."""
    work.__name__ = name
    digest = sha256(json.dumps([name, inputs], sort_keys=True).encode()).hexdigest()
    flow = fsm.Workflow(name, [fsm.Stage(name, work, **options)])
    return fsm.run(flow, store, run_id=f"{name}-{digest[:20]}", inputs=inputs).run_id


def test_plain_arguments_keep_their_id(memory):
    stage(memory, name="f")(lambda a, *more, tags=(), raw=b"", **named: 1)({"b": [1.5]}, 2, c=None)
    inputs = {"a": {"b": [1.5]}, "more": [2], "tags": [], "named": {"c": None}}
    assert [as_release_0_1(memory, "f", inputs, lambda a: 2)] == [r.run_id for r in memory.list()]


@pytest.mark.parametrize("awaited", [False, True])
def test_an_argument_that_hides_nothing_takes_up_its_earlier_run(memory, awaited):
    def visit(port):
        return "anew"

    async def later(port):
        return "anew"

    def call(port):
        staged = stage(memory, name="f", approval="after")(later if awaited else visit)
        return asyncio.run(staged(port)) if awaited else staged(port)

    inputs = {"port": {"name": "a"}}
    fsm.resolve(
        memory, as_release_0_1(memory, "f", inputs, lambda a: 1, approval="after"), "approve"
    )
    assert [call(Port("a")), call(Port("a"))] == [1, 1]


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

    @stage(memory, name="flip")
    def flip(data: bytes) -> list[Picture]:
        return [Picture(data[::-1])]

    assert flip(b"\xff\0") == flip(b"\xff\0") == [Picture(b"\0\xff")]
