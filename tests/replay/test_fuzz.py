"""Whatever a log holds, reading it gives a result or an `fsm.Error`."""

import copy
import os
import random
from contextlib import suppress

import attrs
import pytest

import fsm
from fsm._machine.state import Unit
from fsm._views.replay.api import replay_recording
from fsm._views.replay.keeping import import_run
from fsm._views.replay.recording import Recording
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.recorded import records, report, sealed, single

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
JUNK = [
    *(None, True, 0, -1, 2, 10**30, 10**400, 1.5, float("inf"), float("nan")),
    *("", "x", "\0", "\ud800", "a1", "plan", "text", "DONE", "PENDING", "started", "changed"),
    *([], [[]], ["x"], {}, {"x": 1}, {"name": "plan"}, {"id": "a1", "role": "wait"}),
]


@pytest.fixture(scope="module")
def logs():
    with fake_clock(start=1e9), open_store("memory:") as store:
        fsm.run(report(), store, run_id="long")
        fsm.resolve(store, "long", "approve")
        fsm.run(report(), store, run_id="long")
        fsm.rollback(store, "long", "polish")
        fsm.run(attrs.evolve(report(), policy=fsm.Policy(wait=1)), store, run_id="long")
        fsm.run(single(9, "transient"), store, run_id="short")
        fsm.resolve(store, "short", "accept", output="by hand")
        return [list(store.read(run_id)) for run_id in ("long", "short")]


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


def spoil_text(lines, dice):
    text = "\n".join(lines)
    start = dice.randrange(len(text))
    patch = dice.choice(["", "\n", '"', "}", "[" * 5000, "\0", "é", "9" * 5000, text[:40]])
    return text[:start] + patch + text[start + dice.choice([0, 1, 30, len(text)]) :]


def spoil_value(lines, dice):
    events = records(lines)
    last = dice.choice([1, dice.randint(1, len(events)), dice.randint(1, len(events))])
    event = events[last - 1]
    holder, key = dice.choice(list(places(event)))
    other, other_key = dice.choice(list(places(dice.choice([event, dice.choice(events)]))))
    if dice.random() < 0.2:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(dice.choice([dice.choice(JUNK), other[other_key]]))
    return "\n".join(sealed(events[: dice.choice([None, last])]))


def spoil_step(lines, dice):
    events = records(lines)
    step = dice.choice([step for event in events for step in event["steps"]])
    step.setdefault("set", {})[dice.choice(attrs.fields(Unit)).name] = dice.choice(JUNK)
    return "\n".join(sealed(events))


def spoil_order(lines, dice):
    events = records(lines)
    moved = events.pop(dice.randrange(len(events)))
    for _ in range(dice.randrange(3)):
        events.insert(dice.randrange(len(events)), moved)
    return "\n".join(sealed({**event, "seq": seq} for seq, event in enumerate(events, 1)))


@pytest.mark.parametrize("spoil", [spoil_text, spoil_value, spoil_step, spoil_order])
def test_only_our_own_errors_come_out(logs, spoil):
    refused = 0
    for seed in range(ROUNDS):
        dice = random.Random(seed)
        text = spoil(dice.choice(logs), dice)
        try:
            use(Recording.exported(text, "the export"))
        except fsm.Error:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < refused < ROUNDS


def use(recording):
    with open_store("memory:") as store:
        import_run(store, recording)
        fsm.diagram(state := fsm.load(store, recording.summary.run_id))
        str(state.escalation)
    for policy in None, {"max_attempts": 2, "wait": 1}:
        with suppress(fsm.Error):
            result = replay_recording(recording, policy)
            assert recording.summary.run_id in str(result) or not result.run_id.isalnum()
            assert len(list(result.steps())) == result.events
