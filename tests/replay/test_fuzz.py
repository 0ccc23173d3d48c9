"""Whatever a log holds, it is replayed, or refused with the place of the damage."""

import copy
import os
import random
import re
from collections import Counter

import attrs
import pytest

import fsm
from fsm._machine.state import Unit
from fsm.adapters import open_store
from fsm.ports.read import View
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
def test_a_spoilt_log_is_replayed_or_refused_for_its_damage(logs, spoil):
    endings = Counter()
    for seed in range(ROUNDS):
        dice = random.Random(seed)
        text = spoil(lines := dice.choice(logs), dice)
        try:
            endings[ending_of(text, lines, forged=spoil is not spoil_text)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert endings["refused"]
    assert endings["replayed"] or spoil is spoil_text


def test_an_unspoilt_log_is_replayed(logs):
    assert [ending_of("\n".join(lines), lines, forged=False) for lines in logs] == ["replayed"] * 2


def ending_of(text, original, *, forged):
    """A `forged` log has the right hashes, so its nonsense may come out only in a replay."""
    lines = [line for line in text.split("\n") if line]
    same = [ours == theirs for ours, theirs in zip(lines, original, strict=False)]
    intact = [*same, False].index(False)

    def refused_for_damage(error):
        event = int(re.search(r"damaged at event (\d+)", str(error))[1])
        assert event > intact if forged else event == intact + 1, error
        assert lines != original[: len(lines)] or not lines, error
        return "refused"

    try:
        exported = View.of(text.encode(errors="replace"), "the export")
    except fsm.CorruptRunError as error:
        return refused_for_damage(error)
    except (fsm.DefinitionError, fsm.StoreError) as error:
        assert re.search("not an exported run|log format|newer release", str(error)), error
        assert intact < len(lines), error
        return "refused"

    assert forged or intact == len(lines), "a changed line went unnoticed"
    with open_store("memory:") as store:
        store.append(exported.summary, exported.lines, expected=0)
        fsm.diagram(state := fsm.load(store, exported.run_id))
        str(state.escalation)
        try:
            as_recorded = fsm.replay(store, state.run_id)
            what_if = fsm.replay(store, state.run_id, policy={"max_attempts": 2, "wait": 1})
        except fsm.CorruptRunError as error:
            assert forged, error
            return refused_for_damage(error)
    assert intact < len(lines) or not as_recorded.diverged
    for result in as_recorded, what_if:
        assert state.run_id in str(result) or not state.run_id.isalnum()
        assert len(list(result.steps())) == result.events
    return "replayed"
