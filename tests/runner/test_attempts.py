import json
import pickle

import pytest

import fsm
from fsm import Stage, Workflow
from fsm.adapters import open_store


def padding(stages):
    return [Stage(f"s{n}", lambda a: 0) for n in range(stages)]


@pytest.mark.parametrize("earlier", [0, 101])
def test_what_a_handler_changes_reaches_nobody_else(drive, earlier):
    def spoil(attempt):
        intact = attempt.inputs == {"list": [1]} and attempt.outputs["first"] == [1]
        attempt.inputs["list"].append(2)
        attempt.outputs["first"].append(2)
        attempt.outputs["extra"] = 1
        intact &= len(attempt.outputs) == earlier + 2 and attempt.outputs["first"] == [1, 2]
        del attempt.outputs["first"]
        if attempt.output:
            attempt.output.append(2)
            return intact and len(attempt.output) == 2
        return [intact]

    stages = Stage("first", lambda a: [1]), Stage("b", spoil, verify=[spoil, spoil])
    state = drive(*padding(earlier), *stages, inputs={"list": [1]})

    assert (state.outputs["first"], state.outputs["b"]) == ([1], [True])


@pytest.mark.parametrize("earlier", [0, 101])
def test_an_attempt_keeps_the_outputs_of_its_own_moment(drive, earlier):
    kept = []
    drive(*padding(earlier), *(Stage(name, kept.append) for name in "abc"))

    assert [list(attempt.outputs)[earlier:] for attempt in kept] == [[], ["a"], ["a", "b"]]
    outputs = kept[1].outputs
    assert "b" not in outputs
    assert repr(pickle.loads(pickle.dumps(outputs))) == repr(outputs) == repr(dict(outputs))


def test_the_outputs_of_a_usual_run_are_a_plain_dict(drive):
    state = drive(*padding(2), Stage("last", lambda a: json.dumps(a.outputs)))

    assert state.outputs["last"] == '{"s0": 0, "s1": 0}'


def test_a_key_depends_on_how_the_run_began_and_not_on_the_store():
    def key(name="flow", run_id="r", **inputs):
        flow = Workflow(name, Stage("a", lambda attempt: attempt.key))
        return fsm.run(flow, open_store("memory:"), run_id=run_id, inputs=inputs).outputs["a"]

    assert key(x=1, y=2) == key(y=2, x=1)
    assert len({key(), key("other"), key(run_id="other"), key(x=1)}) == 4


def test_inputs_that_only_python_calls_equal_are_other_inputs(drive):
    drive(*padding(1), inputs={"n": 1, "same": {"a": 1, "b": 2}})

    with pytest.raises(fsm.RefusedError, match=r"other inputs \('n'\)"):
        drive(*padding(1), inputs={"n": True, "same": {"b": 2, "a": 1}})
