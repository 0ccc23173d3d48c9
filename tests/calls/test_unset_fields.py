"""`Patch()` leaves a name alone, and `Patch(name=None)` clears it. They are two calls."""

import gzip
import json

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import rerun
from support.recorded import put
from support.released_patches import RECORDED, Patch, edit, made, preview, sent, update


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


@pytest.mark.parametrize("call", [preview, update])
def test_one_does_not_get_the_others_result(go, call):
    def work(attempt):
        if not attempt.history:
            call(Patch())
            raise TimeoutError
        return [call(Patch(name=None)), call(Patch())]

    state = go(work)
    if call is preview:
        assert state.outputs == {"s": [{"name": None}, {}]}
    else:  # it may be the first in other words
        assert (state.status, made) == ("escalated", [{}])


def test_a_key_goes_by_its_values(go):
    once = fsm.effect(sent, key=lambda patch: patch)
    go(lambda attempt: [once(Patch()), once(Patch(name=None))])
    assert made == [{}]


@fsm.effect(undo=lambda result, patch: sent(patch))
def rename(patch: Patch) -> None:
    pass


def test_an_undo_in_another_process_gets_the_same_fields(memory, tmp_path):
    flow = fsm.Workflow("w", fsm.Stage("s", lambda attempt: rename(Patch()), approval="after"))
    fsm.run(flow, memory, run_id="r")
    with open_store(tmp_path / "runs.db") as copy:  # where only the log has the call
        put(copy, "r", memory.read("r"), fsm.Status.BLOCKED)
        fsm.resolve(copy, "r", "abort")
        assert (fsm.run(flow, copy, run_id="r").status, made) == ("aborted", [{}])
    assert '"asked":{"patch":{}}' in "".join(memory.read("r"))


def test_a_decorated_function_has_a_run_for_each(memory):
    def cleared(patch: Patch = Patch(name=None)) -> dict:  # noqa: B008
        return sent(patch)

    for function in sent, cleared:
        staged = fsm.stage(memory, name=function.__name__)(function)
        assert [staged(Patch()), staged(Patch(name=None)), staged(Patch())] == [
            {},
            {"name": None},
            {},
        ]
    assert len(made) == 4


def test_the_calls_of_an_earlier_release_are_found(memory):
    [(run_id, lines)] = json.loads(gzip.decompress(RECORDED.read_bytes())).items()
    put(memory, run_id, lines, fsm.Status.RUNNING)
    assert (fsm.stage(memory)(edit)(Patch()), made, len(memory.list())) == ([{}, {}], [], 1)


def test_an_export_of_an_earlier_release_is_rerun(memory, tmp_path):
    [lines] = json.loads(gzip.decompress(RECORDED.read_bytes())).values()
    (path := tmp_path / "r.jsonl").write_text("\n".join(lines))
    state = rerun(fsm.stage(memory)(edit), path, context={"patch": Patch()})
    assert (state.outputs, made) == ({"edit": [{}, {}]}, [])
