"""Two different calls never share a run, and runs of release 0.1 are found again."""

import asyncio
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from functools import partial, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import pydantic
import pytest

import fsm
from fsm import stage
from fsm._define.calls import digest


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


def for_tenant(tenant):
    started = uuid4()

    def ask(question):
        return started and tenant

    return ask


class Desk:
    @staticmethod
    def for_tenant(*, tenant="", **_):
        def middle():
            return lambda question: tenant

        return middle()


def closure(held):
    def ask(question):
        return held(question)

    return ask


@pytest.mark.parametrize(
    "make",
    [
        for_tenant,
        lambda name: Desk.for_tenant(tenant=name),
        lambda name: closure(Tenant(name)),
        lambda name: closure(lambda question: name),
        lambda name: partial(lambda who, question: who["name"], {"name": name}),
        lambda name: {"a": lambda question: "a", "b": lambda question: "b"}[name],
    ],
)
def test_what_a_factory_was_given_tells_it_apart(memory, make):
    assert [stage(memory)(make(name))("who") for name in "aba"] == ["a", "b", "a"]
    assert len(memory.list()) == 2


def test_ignored_and_growing_parameters_do_not_count(memory):
    def make(started, made):
        def ask():
            made.append(started)

        return stage(memory, ignore="started", idempotent=False)(ask)

    made = []
    make(1, made)()
    make(2, made)()
    assert made == [1]


def test_the_first_function_has_the_released_id_and_each_keeps_its_run(memory):
    def ask(tenant):
        return stage(memory, idempotent=False)(for_tenant(tenant))("who")

    assert [ask(tenant) for tenant in "abcab"] == list("abcab")
    first = id_in_0_1("ask", {"question": "who"}, f"{__name__}.for_tenant.<locals>.ask")
    assert len(memory.list()) == 3
    others = [run.run_id for run in memory.list() if run.run_id != first]
    assert len(others) == 2
    memory.delete(first)
    assert ask("b") == "b"
    assert [run.run_id for run in memory.list()] == others


def test_a_closure_takes_up_its_run_of_the_release(memory):
    identity = f"{__name__}.for_tenant.<locals>.ask"
    as_release_0_1(memory, "ask", {"question": "who"}, lambda a: "then", identity)
    assert stage(memory, idempotent=False)(for_tenant("a"))("who") == "then"


@pytest.mark.parametrize("awaited", [False, True])
def test_functions_that_race_for_an_id_each_get_their_own_answer(memory, awaited):
    tenants = list("abcdefgh")
    staged = [stage(memory)(for_tenant(tenant)) for tenant in tenants]

    def later(tenant):
        async def ask():
            return tenant

        return stage(memory)(ask)()

    async def together():
        return await asyncio.gather(*map(later, tenants))

    with ThreadPoolExecutor(len(tenants)) as pool:
        answers = asyncio.run(together()) if awaited else pool.map(lambda ask: ask(1), staged)
    assert list(answers) == tenants


def test_a_run_that_appears_after_the_look_is_not_taken(memory, monkeypatch):
    def overtaken(run_id):
        monkeypatch.undo()
        assert stage(memory)(for_tenant("a"))("who") == "a"
        return memory.hold(run_id)

    monkeypatch.setattr(memory, "hold", overtaken)
    assert stage(memory)(for_tenant("b"))("who") == "b"


class Till:
    def __init__(self, charges):
        self.opened, self.charges = uuid4(), charges

    def charge(self, order):
        self.charges.append(order)

    __call__ = charge

    def closure(self):
        return lambda order: self.charge(order)


def with_locals(till):
    charge, started, made = till.charge, time.time_ns(), Till([])
    return lambda order: started and made and charge(order)


@pytest.mark.parametrize("make", [with_locals, Till.closure, lambda t: t.charge, lambda t: t])
def test_what_differs_at_each_start_repeats_nothing(memory, make):
    charges = []
    for _ in range(2):
        stage(memory, idempotent=False)(make(Till(charges)))(1)
    assert charges == [1]


def retrying(times):
    def decorate(function):
        return wraps(function)(lambda *args: times and function(*args))

    return decorate


class Stamped(pydantic.BaseModel):
    _made: Any = pydantic.PrivateAttr(default_factory=uuid4)


@pytest.mark.parametrize(
    "call",
    [
        lambda staged, n: staged(for_tenant("a"))(Stamped()),
        lambda staged, n: staged(for_tenant("a"))([Login(key=f"token {n}")]),
        lambda staged, n: staged(for_tenant("a"))(Login(tenant=str(n))),
        lambda staged, n: staged(closure(Till([])))(1),
        lambda staged, n: staged(retrying(n)(for_tenant("a")))(1),
    ],
)
def test_a_call_that_differs_only_in_hidden_parts_is_not_repeated_unasked(memory, call):
    call(stage(memory, idempotent=False), 1)
    (first,) = memory.list()
    with pytest.raises(fsm.RefusedError, match=f"{first.run_id}.*run_id="):
        call(stage(memory, idempotent=False), 2)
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
    ask = stage(memory, idempotent=False)(lambda job: next(numbers))
    assert [ask(make(number)) for number in (5, 6, 5)] == [0, 1, 0]


def test_the_digest_of_a_step_is_the_same_after_a_restart():
    def digests():
        values = Stamped(), Job(1), connected(1), Login(key="a"), Login(tenant="a"), Login()
        return [digest("step", {"it": value}) for value in values]

    assert digests() == digests()
    assert len(set(digests())) == 6


def id_in_0_1(name, inputs, identity=None):
    text = json.dumps([identity or name, inputs], sort_keys=True)
    return f"{name}-{sha256(text.encode()).hexdigest()[:20]}"


def as_release_0_1(store, name, inputs, work, identity=None, **options):
    """Writes a run as 0.1 did. Without `identity`, for a function decorated with `name=`."""
    work.__name__ = name
    flow = fsm.Workflow(name, [fsm.Stage(name, work, **options)])
    return fsm.run(flow, store, run_id=id_in_0_1(name, inputs, identity), inputs=inputs).run_id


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

    @stage(memory)
    def flip(data: bytes) -> list[Picture]:
        return [Picture(data[::-1])]

    assert flip(b"\xff\0") == flip(b"\xff\0") == [Picture(b"\0\xff")]
