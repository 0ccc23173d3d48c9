"""Each stated limit, at it and past it, under a cap. test_exhaustively.py has more."""

import re
from functools import reduce

import pytest

import fsm
from fsm.adapters import open_store
from support.caps import capped
from support.crashes import STORES_WITH_YAML_SLOW
from support.pages import DOCS

# As docs/guarantees.md states them, which the last test checks.
MAX_STAGES = 10_000
MAX_NAME = 200
MAX_VALUE = 16 * 2**20
MAX_DEPTH = 100
MAX_REASON = 4_000


@pytest.fixture(params=STORES_WITH_YAML_SLOW)
def location(request, tmp_path):
    return f"{request.param}:{tmp_path}/runs"


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 0)


def endless():
    loop = []
    loop.append(loop)
    return loop


def run(store, work, **options):
    return fsm.run(fsm.Workflow("flow", fsm.Stage("a", work)), store, run_id="r", **options)


AT = [
    pytest.param(lambda: "x" * MAX_VALUE, id="size"),
    pytest.param(lambda: "é" * (MAX_VALUE // 2), id="size in UTF-8", marks=pytest.mark.slow),
    pytest.param(lambda: nested(MAX_DEPTH), id="depth"),
]
PAST = {
    "size": lambda: "x" * (MAX_VALUE + 1),
    "size in UTF-8": lambda: "é" * (MAX_VALUE // 2 + 1),
    "a terabyte of shared parts": lambda: [["x" * 10**6] * 1000] * 1000,
    "gigabytes of long numbers": lambda: [10**2900] * 10**6,
    "depth": lambda: nested(MAX_DEPTH + 1),
    "depth past Python's own limit": lambda: nested(100_000),
    "a list that holds itself": endless,
}


@pytest.mark.parametrize("make", AT)
def test_an_output_at_a_limit_is_kept(location, make):
    def work():
        value = make()
        with open_store(location) as store:
            run(store, lambda _: value)
            intact = fsm.load(store, "r").outputs == {"a": value}
        assert intact

    capped(work)


@pytest.mark.parametrize("case", PAST)
def test_a_value_past_a_limit_is_refused_wherever_it_comes_in(location, case):
    def work():
        value = PAST[case]()
        with open_store(location) as store:
            with pytest.raises(fsm.DefinitionError, match="limit of"):
                run(store, bool, inputs={"given": value})
            assert not store.list()
            escalation = run(store, lambda _: value).escalation
            assert (escalation.kind, "limit of" in escalation.reason) == ("resource", True)
            before = store.read("r")
            with pytest.raises(fsm.DefinitionError, match="limit of"):
                fsm.resolve(store, "r", "accept", output=value)
            with pytest.raises(fsm.DefinitionError, match="limit of"):
                fsm.resolve(store, "r", "retry", inputs={"given": value})
            assert store.read("r") == before

    capped(work)


MANY = {
    "stages": lambda numbers: fsm.Workflow("flow", (fsm.Stage(f"s{n}", bool) for n in numbers)),
    "tasks": lambda numbers: fsm.Stage("team", tasks=(fsm.Task(f"t{n}", bool) for n in numbers)),
}


@pytest.mark.slow
@pytest.mark.parametrize("what", MANY)
def test_the_number_of_stages_and_of_tasks(what):
    def work():
        assert len(getattr(MANY[what](range(MAX_STAGES)), what)) == MAX_STAGES
        with pytest.raises(fsm.DefinitionError, match=f"limit is {MAX_STAGES:,}"):
            MANY[what](range(MAX_STAGES + 1))

    capped(work, megabytes=100)


NAMED = fsm.Stage, fsm.Task, fsm.Fork, fsm.Review, fsm.Fallback


def test_the_length_of_a_name(location):
    def work():
        name = "\U0001f600" * MAX_NAME
        flow = fsm.Workflow(name, fsm.Stage(name, tasks=fsm.Task(name, bool)))
        with open_store(location) as store:
            assert fsm.run(flow, store, run_id=name).outputs == {name: {name: True}}
            for use in (
                lambda name: fsm.run(flow, store, run_id=name),
                lambda name: fsm.Workflow(name, flow.stages),
                lambda name: fsm.Stage("a", bool, approaches=name),
                *(lambda name, sort=sort: sort(name, bool) for sort in NAMED),
            ):
                with pytest.raises(fsm.DefinitionError, match=f"limit is {MAX_NAME}"):
                    use(name + "x")

    capped(work)


@pytest.mark.parametrize(
    "length", [MAX_REASON, MAX_REASON + 1, pytest.param(4 * MAX_VALUE, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("place", ["run", "verify"])
def test_a_long_reason_loses_its_middle(location, place, length):
    def work():
        reason = "start" + "x" * (length - 9) + " end"  # a word that is cut goes whole

        def fails(attempt):
            raise fsm.StageError("unrecoverable", reason)

        def rejects(attempt):
            return fsm.Verdict(False, reason, kind="unrecoverable")

        handlers = {"run": fails} if place == "run" else {"run": bool, "verify": rejects}
        with open_store(location) as store:
            kept = fsm.run(
                fsm.Workflow("flow", fsm.Stage("a", **handlers)), store
            ).escalation.reason
        assert (kept[:5], kept[-3:], len(kept) <= MAX_REASON) == ("start", "end", True)
        assert (kept == reason) == (length == MAX_REASON)

    capped(work)


@pytest.mark.parametrize(
    ("subject", "limit"),
    [
        ("Stages in a workflow", f"{MAX_STAGES:,}"),
        ("A run id", f"{MAX_NAME:,} characters"),
        ("An output", f"{MAX_VALUE / 2**20:g} MB"),
        ("Nesting", f"{MAX_DEPTH:,} levels"),
        ("An error's or a verdict's reason", f"{MAX_REASON:,} characters"),
    ],
)
def test_the_docs_give_each_limit_in_its_own_row(subject, limit):
    page = (DOCS / "guarantees.md").read_text(encoding="utf-8")
    section = page.partition("\n## Limits\n")[2].partition("\n## ")[0]
    assert re.findall(rf"^\| {subject}[^|]*\| ([^|]*) \|", section, re.M) == [limit]
