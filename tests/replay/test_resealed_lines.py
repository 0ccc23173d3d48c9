"""Lines whose hashes are right, though no writer of a log would have made them."""

import pytest

import fsm
from support.recorded import put, records, sealed, single


def stage_twice(events):
    plan = events[0]["input"]["plan"]
    changed = {"type": "changed", "plan": {**plan, "stages": plan["stages"] * 2}}
    events[-1] = {**events[-1], "input": changed, "steps": []}


def sets(**changes):
    return lambda events: events[-1]["steps"][0]["set"].update(changes)


@pytest.mark.parametrize("spoil", [stage_twice, sets(follower=1), sets(attempt=float("inf"))])
def test_loading_reports_them_as_damage(memory, spoil):
    fsm.run(single(0), memory, run_id="whole")
    events = records(memory.read("whole"))
    events[0]["input"]["run_id"] = "spoilt"
    spoil(events)
    put(memory, "spoilt", sealed(events))

    with pytest.raises(fsm.CorruptRunError) as raised:
        fsm.load(memory, "spoilt")

    assert raised.value.position == len(events)
