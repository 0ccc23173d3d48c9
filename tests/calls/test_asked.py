"""The log says what each call asked, what it cost or raised, and which calls were reused."""

import dataclasses
import json
from datetime import date

import attrs
import pydantic
import pytest

import fsm


def logged(store, sort):
    inputs = (json.loads(line)["input"] for line in store.read("r"))
    return [each for each in inputs if sort in (each["type"], each.get("topic"))]


@pytest.fixture
def asked(memory):
    """What the log shows of a call with these arguments."""

    def asked(**arguments):
        tool = fsm.effect(lambda **given: None, key=lambda **given: 1, name="tool")
        flow = fsm.Workflow("w", [fsm.Stage("s", lambda a: tool(**arguments))])
        assert fsm.run(flow, memory, run_id="r").status == "done"
        [begun] = logged(memory, "effect_begun")
        return begun["asked"]["given"]

    return asked


class Login(pydantic.BaseModel):
    user: str
    phrase: pydantic.SecretStr
    pin: str = pydantic.Field("1234", repr=False)
    otp: str = pydantic.Field("5678", exclude=True)


@dataclasses.dataclass
class Card:
    owner: str
    number: str = dataclasses.field(repr=False)


@attrs.define
class Box:
    size: int
    label: str | None = None


KEY = "sk-proj-" + "a1B2" * 10


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"ok": True, "n": 1.5, "none": None}, {"ok": True, "n": 1.5, "none": None}),
        ((date(2026, 1, 2), b"abc", {2, 1}), ["2026-01-02", "[3 bytes]", [1, 2]]),
        ([float("nan"), 10**400, object()], ["nan", "[a long number]", "[a object]"]),
        (Login(user="ann", phrase="open sesame"), {"user": "ann", "phrase": "[redacted]"}),
        ([Card("ann", "4242"), Box(3)], [{"owner": "ann"}, {"size": 3}]),
        ({"password": "two words", "tokens": 5}, {"password": "[redacted]", "tokens": 5}),
        (["mysql", "--password", "hunter2"], ["mysql", "--password", "[redacted]"]),
        (f"use {KEY} \ud800", "use [redacted] ?"),
    ],
)
def test_arguments_are_shown_as_data_with_no_secret(asked, value, shown):
    assert asked(value=value) == {"value": shown}


@pytest.mark.parametrize("before", [1_490, 5_000, 15_990, 100_000])
def test_a_text_is_masked_before_it_is_cut(asked, before):
    text = asked(text=f"{'x' * before} {KEY} {'y' * 480}")["text"]
    assert "a1B2" not in text
    assert len(text) < 2_050


def test_a_call_is_bounded_and_keeps_the_ends_of_a_list(asked):
    rows, wide = [{"n": n, "text": "x" * 99} for n in range(9_999)], dict.fromkeys(range(9_999))
    shown = asked(deep=json.loads("[" * 50 + "]" * 50), rows=rows, wide=wide)
    assert len(json.dumps(shown)) < 8_000
    assert (shown["rows"][0]["n"], shown["rows"][-1]["n"]) == (0, 9_998)
    assert shown["rows"][1].endswith(" more]")


def test_a_conversation_is_kept_once(go, memory):
    @fsm.step(ignore=["client"])
    def ask(rules, talk, client):
        talk[0]["seen"] = len(talk) > 3
        return "ok"

    def chat(attempt):
        talk = []
        for turn in range(5):
            talk.append({"seen": False, "text": f"{turn} " * 150})
            ask("Be brief. " * 50, talk, "a client")

    go(chat)
    first, _, third, _, changed = (step["asked"] for step in logged(memory, "stepped"))
    assert first == {"rules": "Be brief. " * 50, "talk": [{"seen": False, "text": "0 " * 150}]}
    assert third == {
        "rules": "[as before]",
        "talk": ["[2 as before]", {"seen": False, "text": "2 " * 150}],
    }
    assert len(changed["talk"]) == 5


def test_spending_names_its_call_and_a_step_its_time(go, memory, clock):
    @fsm.step
    def inner():
        clock.advance(2.5)
        fsm.current_attempt().spend(cost=1)

    @fsm.effect
    def outer():
        inner()
        fsm.current_attempt().spend(cost=2)

    go(lambda attempt: [outer(), attempt.spend(cost=3)])
    [step], [effect] = logged(memory, "stepped"), logged(memory, "effect_begun")
    paid = {spent["cost"]: spent.get("call") for spent in logged(memory, "spent")}
    assert (paid, step["seconds"]) == ({1: step["call"], 2: effect["call"], 3: None}, 2.5)


def test_a_call_that_raises_is_logged_and_made_again(go, memory):
    errors = [ConnectionResetError(f"lost {KEY}")]

    @fsm.step
    def fetch(page):
        if errors:
            raise errors.pop()
        return "text"

    assert go(lambda attempt: fetch(7)).outputs == {"s": "text"}
    failed, finished = logged(memory, "stepped")
    assert (failed["asked"], failed["call"]) == ({"page": 7}, finished["call"])
    assert failed["error"]["classes"][0] == "builtins.ConnectionResetError"
    assert (failed["error"]["text"], failed["error"]["fields"]) == ("lost [redacted]", {})


def test_a_later_try_says_which_calls_it_reused(go, memory):
    step, effect = fsm.step(lambda n: n, name="step"), fsm.effect(lambda n: n, name="effect")

    def work(attempt):
        is_first = not attempt.history
        for n in range(5):
            if is_first or n != 3:
                (effect if n == 1 else step)(n)
        if is_first:
            raise TimeoutError
        fsm.sleep(1)

    assert go(work).status == "done"
    inputs = {e["seq"]: e["input"] for e in map(json.loads, memory.read("r"))}
    ranges = [pair for note in logged(memory, "reused") for pair in note["data"]]
    assert [[inputs[event]["asked"]["n"] for event in pair] for pair in ranges] == [[0, 2], [4, 4]]
