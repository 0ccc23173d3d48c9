import asyncio
import inspect
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TypeVar

import pydantic
import pytest

import fsm
from fsm import EscalationError, current_attempt, stage

pytestmark = pytest.mark.usefixtures("clock")


@dataclass
class Tide:
    day: date
    heights: tuple[float, ...]


class Port(pydantic.BaseModel):
    name: str


def escalation_of(call, *args):
    with pytest.raises(EscalationError) as raised:
        call(*args)
    return raised.value.escalation


def test_a_rejected_output_is_redone_with_feedback(memory):
    @stage(memory, verify=[lambda a: fsm.Verdict("more" in a.output, "say more")])
    def write(topic: str, *, loud: bool = False) -> str:
        """Writes."""
        attempt = current_attempt()
        return f"{topic} {attempt.number} {attempt.approach} {attempt.feedback}"

    assert write("tides") == "tides 2 B say more"
    assert (write.__name__, write.__doc__) == ("write", "Writes.")
    assert str(inspect.signature(write)) == "(topic: str, *, loud: bool = False) -> str"
    with pytest.raises(fsm.DefinitionError, match="outside"):
        current_attempt()


def test_async_calls_run_side_by_side_each_with_its_attempt(memory):
    @stage(memory, name="fetch")
    async def fetch(page):
        if current_attempt().number == 1:
            raise TimeoutError
        await both.wait()
        return current_attempt().inputs["page"]

    async def main():
        return await asyncio.gather(fetch(1), fetch(2))

    both = asyncio.Barrier(2)
    assert inspect.iscoroutinefunction(fetch)
    assert asyncio.run(main()) == [1, 2]


def test_equal_arguments_are_one_run(memory):
    calls = []

    @stage(memory, name="add")
    def add(a, b=2, **more):
        calls.append(a)
        return a + b

    assert [add(1, x=1, y=2), add(b=2, a=1, y=2, x=1), add(5)] == [3, 3, 7]
    assert calls == [1, 5]


def test_functions_of_one_name_are_apart_unless_named_alike(memory):
    class One:
        def get():
            return 1

    class Two:
        def get():
            return 2

    assert [stage(memory)(each.get)() for each in (One, Two)] == [1, 2]
    assert [stage(memory, name="get")(each.get)() for each in (One, Two)] == [1, 1]


def test_the_user_names_the_run(memory):
    calls = []

    def pay(order, lock):
        calls.append(order)

    by_order = stage(memory, run_id=lambda order, lock: f"order-{order}")(pay)
    by_order(7, threading.Lock())
    by_order(7, threading.Lock())
    assert (calls, fsm.load(memory, "order-7").status) == ([7], "done")

    always = stage(memory, run_id=lambda *_: None)(pay)
    always(8, None)
    always(8, None)
    assert calls == [7, 8, 8]
    with pytest.raises(fsm.RefusedError, match="other inputs"):
        stage(memory, run_id="order-7")(pay)(9, None)


def test_what_is_not_data_must_be_ignored_in_so_many_words(memory):
    def ask(client, question, missing=object()):  # noqa: B008
        return client is lock

    lock = threading.Lock()
    with pytest.raises(fsm.DefinitionError, match=r"'client' of ask.*ignore=\['client'\]"):
        stage(memory, name="ask")(ask)(lock, "why")
    assert not memory.list()

    def sees_the_client(attempt):
        return attempt.context["client"] is lock and attempt.inputs == {"question": "why"}

    staged = stage(memory, name="ask", ignore="client", verify=[sees_the_client])(ask)
    assert staged(lock, "why") is True


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        (Tide, Tide(date(2030, 1, 2), (1.5, 2.0))),
        ("list[Port]", [Port(name="Brest")]),
        (Port | None, None),
        (dict[int, date], {1: date(2030, 1, 2)}),
        (tuple[int, str], (1, "a")),
        (str | int, 3),
        (int, 2.9),
        (dict[str, object], {"a": 1}),
        (list[str] | dict[str, int], ["a"]),
        (Sequence[TypeVar("T")], ["a"]),
    ],
)
def test_the_return_type_is_the_same_live_and_from_the_log(memory, shape, value):
    def get(unseen: "OnlyForTypeCheckers" = None):  # noqa: F821
        return value

    get.__annotations__["return"] = shape
    staged = stage(memory, name="get")(get)
    assert [staged(), staged()] == [value, value]


def test_a_type_that_cannot_be_met_is_named(memory):
    def lost() -> "Nowhere":  # noqa: F821
        raise AssertionError

    def wrong() -> Port:
        return 3

    with pytest.raises(fsm.DefinitionError, match="'Nowhere' of lost"):
        stage(memory)(lost)()
    with pytest.raises(fsm.DefinitionError, match=r"output of run 'wrong-.*Port"):
        stage(memory)(wrong)()


def test_an_escalation_is_answered_and_the_call_made_again(memory):
    @stage(memory)
    def visit(port: Port, *days: int) -> str:
        if port.name == "Atlantis":
            raise fsm.StageError("invalid_input", "no such port")
        return f"{port.name} {days}"

    stop = escalation_of(visit, Port(name="Atlantis"), 1)
    assert stop == escalation_of(visit, Port(name="Atlantis"), 1)
    fsm.resolve(memory, stop.run_id, "retry", inputs={"port": {"name": "Brest"}, "days": [2, 3]})
    assert visit(Port(name="Atlantis"), 1) == "Brest (2, 3)"


@pytest.mark.parametrize(
    ("choice", "options", "expected"),
    [("accept", {"output": {"name": "Brest"}}, Port(name="Brest")), ("skip", {}, None)],
)
def test_answers_that_stand_in_for_the_output(memory, choice, options, expected):
    @stage(memory)
    def find() -> Port:
        raise PermissionError

    fsm.resolve(memory, escalation_of(find).run_id, choice, **options)
    assert find() == expected


@pytest.mark.parametrize("awaited", [False, True])
def test_the_functions_last_exception_is_the_errors_cause(memory, awaited):
    def divide(by):
        if current_attempt().number == 1:
            raise TimeoutError
        return 1 / by

    async def later(by):
        return divide(by)

    staged = stage(memory, name="divide", verify=[lambda a: False])(later if awaited else divide)

    def cause(by):
        with pytest.raises(EscalationError) as raised:
            asyncio.run(staged(by)) if awaited else staged(by)
        return raised.value.__cause__

    assert isinstance(cause(0), ZeroDivisionError)
    assert cause(1) is None  # it was the check that failed


def test_an_aborted_run_raises_an_error_that_crosses_processes(memory):
    publish = stage(memory, approval="before", name="publish")(lambda: "out")
    fsm.resolve(memory, escalation_of(publish).run_id, "abort")
    with pytest.raises(EscalationError, match="aborted") as raised:
        publish()
    assert pickle.loads(pickle.dumps(raised.value)).escalation == raised.value.escalation


def test_methods_partials_and_plain_functions_that_give_awaitables(memory):
    class Desk:
        @stage(memory, ignore="self")
        def double(self, n):
            return 2 * n

    async def number():
        return current_attempt().number

    assert Desk().double(2) == 4
    assert stage(memory, name="cube")(partial(pow, exp=3))(2) == 8
    assert stage(memory, name="number")(lambda: number())() == 1


def yields():
    yield


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda store: stage(yields), r"@fsm.stage\(store\)"),
        (lambda store: stage("runs.db")(lambda: 1), "open_store"),
        (lambda store: stage(store)(yields), "function that returns"),
        (lambda store: stage(store, name="f", ignore=["b"])(lambda a: 1), "no argument 'b'"),
        (lambda store: stage(store, max_attempts=0)(lambda: 1), "max_attempts"),
    ],
)
def test_mistakes_fail_at_definition(memory, define, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        define(memory)


CRASHES = """
import os, fsm
from fsm import current_attempt, stage
from fsm.adapters import open_store

@stage(open_store("runs.db"), policy=fsm.Policy(wait=0))
def crash(topic):
    print(current_attempt().number, flush=True)
    os._exit(9)

crash("tides")
"""


@pytest.mark.slow
def test_the_retry_count_survives_crashes(tmp_path):
    command = [sys.executable, "-c", CRASHES]
    runs = [subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(4)]
    assert [each.stdout.strip() for each in runs] == ["1", "2", "3", ""]
    assert "EscalationError: ATTEMPTS_EXHAUSTED" in runs[-1].stderr
