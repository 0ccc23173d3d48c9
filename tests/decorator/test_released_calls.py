"""The runs that release b23ff89 stored for `@fsm.stage` calls go on, with nothing made again."""

import gzip
import json
import re

import pytest

import fsm
from support import released_calls as calls
from support.recorded import put

LOGS = json.loads(gzip.decompress(calls.RECORDED.read_bytes()))


@pytest.fixture
def store(memory):
    for run_id, lines in LOGS.items():
        put(memory, run_id, lines, fsm.Status.RUNNING)
    calls.made.clear()
    yield memory
    assert (calls.made, len(memory.list())) == ([], len(LOGS))


def finishes_a_run_for_each(store, staged, arguments):
    assert [staged(each) for each in arguments * 2] == ["sent"] * len(arguments) * 2
    assert len(fsm.find(store, status="done")) == len(arguments)


@pytest.mark.parametrize(("function", "name"), calls.KEEP_THEIR_NAMES)
def test_the_same_call_finds_its_run(store, function, name):
    arguments = calls.ARGUMENTS + (calls.SECRETS if function is calls.work else [])
    finishes_a_run_for_each(store, fsm.stage(store, name=name)(function), arguments)


@pytest.mark.parametrize("function", calls.NEED_NAMES)
def test_the_error_gives_the_name_that_keeps_the_runs(store, function):
    with pytest.raises(fsm.DefinitionError, match="finished are made again") as raised:
        fsm.stage(store)(function)
    name = re.search(r'name="(.*)"\)$', str(raised.value))[1]

    finishes_a_run_for_each(store, fsm.stage(store, name=name)(function), calls.ARGUMENTS)


def test_a_run_that_may_have_had_another_secret_is_neither_taken_nor_repeated(store):
    with pytest.raises(fsm.RefusedError, match=r"may be this very call.*run_id="):
        fsm.stage(store)(calls.wrapped)(calls.SECRETS[0])


def test_a_spawned_process_finds_the_runs_that_it_stored_under_its_own_name(memory):
    for run_id, lines in json.loads(gzip.decompress(calls.SPAWNED.read_bytes())).items():
        put(memory, run_id, lines, fsm.Status.RUNNING)
    calls.made.clear()

    finishes_a_run_for_each(memory, *calls.in_a_spawned_process(memory))

    assert (calls.made, len(memory.list())) == ([], 3)
