"""Replay under the recorded policy: agreement, divergence, damage and stepping."""

import json

import pytest

import fsm
from fsm.testing import assert_replays
from support.recorded import fails, put, records, report, sealed, single

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def lines(memory):
    """Starts, fails, fails, and passes."""
    fsm.run(single(2), memory, run_id="r")
    lines = list(memory.read("r"))
    memory.delete("r")
    return lines


def test_a_run_with_every_feature_replays_and_is_left_as_it_was(any_store):
    fsm.run(report(), any_store, run_id="r")
    fsm.resolve(any_store, "r", "approve")
    fsm.run(report(), any_store, run_id="r")
    fsm.rollback(any_store, "r", "polish")
    fsm.run(report(), any_store, run_id="r")
    before = list(any_store.read("r"))

    result = fsm.replay(any_store, "r")

    assert (result.diverged, result.divergence, result.ending) == (False, None, "escalated")
    assert result.followed == result.events == len(before)
    assert result.recorded == result.replayed
    assert result.recorded.not_passed == ("research", "model", "write")
    assert str(result).startswith(f"Run 'r': the same decisions in {len(before)} events")
    assert list(any_store.read("r")) == before


def test_a_rule_that_has_changed_is_named_then_and_now(memory, lines):
    events = records(lines)
    events[2]["steps"][0]["rule"] = "try_again"
    put(memory, "r", sealed(events))

    result = fsm.replay(memory, "r")

    found = result.divergence
    assert (found.event, found.stage, found.then, found.now) == (3, "draft", "try_again", "retry")
    assert "event 3 (draft): then try_again (to PENDING), now retry (to PENDING)" in str(result)
    assert result.ending == "done"


def test_the_same_rule_with_other_changes_diverges(memory, lines):
    events = records(lines)
    events[1]["steps"][0]["set"]["feedback"] = "something else"
    del events[1]["steps"][0]["set"]["tactic"]
    put(memory, "r", sealed(events))

    assert fsm.replay(memory, "r").divergence.how == (
        "retry both times, but feedback was something else and is now attempt 1 failed; "
        "tactic was unchanged and is now constrain"
    )


@pytest.mark.parametrize("position", [0, 2])
def test_a_log_that_a_later_release_began_or_carried_on_asks_for_an_upgrade(
    memory, lines, position
):
    events = records(lines)
    events[position] |= {"format": 99, "input": {"type": "unheard of"}}
    put(memory, "r", sealed(events))

    with pytest.raises(fsm.StoreError, match=r"log format 99.*upgrade"):
        fsm.load(memory, "r")


def test_an_input_that_is_now_refused_diverges(memory, lines):
    resumed = {"seq": 5, "at": 1.0, "input": {"type": "resumed"}, "steps": []}
    put(memory, "r", sealed([*records(lines), resumed]))

    result = fsm.replay(memory, "r")

    assert str(result.divergence) == (
        "event 5: then no rule, now it is refused: run 'r' is not paused"
    )
    assert result.followed == 4


@pytest.mark.parametrize(
    ("spoil", "position", "why"),
    [
        (lambda x: [*x[:2], x[2].replace("attempt 2", "attempt 7"), x[3]], 3, "edited"),
        (lambda x: [x[0], *x[2:]], 2, "missing"),
        (lambda x: [x[0], x[2], x[1], x[3]], 2, "out of order"),
        (lambda x: [*x[:3], x[3][:50]], 4, "cut short"),
        (lambda x: sealed(records([x[0].replace('"attempt_started"', "7")])), 1, "not a"),
        (lambda x: sealed([records(x)[0] | {"at": float("nan")}]), 1, "no time|not an event"),
    ],
)
def test_damage_is_an_error_with_its_position_even_after_a_divergence(
    memory, lines, spoil, position, why
):
    put(memory, "r", spoil(lines))
    with pytest.raises(fsm.CorruptRunError, match=why) as caught:
        fsm.replay(memory, "r", policy={"max_attempts": 1})
    assert caught.value.position == position


def test_a_log_under_another_id_is_damage(memory, lines):
    put(memory, "other", lines)
    with pytest.raises(fsm.CorruptRunError, match="it is of run 'r'"):
        fsm.replay(memory, "other")


def test_a_log_cut_at_its_end_reads_as_a_run_that_stopped_there(memory, lines):
    put(memory, "r", lines[:2])
    result = fsm.replay(memory, "r")
    assert (result.diverged, result.ending) == (False, None)


def test_wrong_arguments(memory):
    with pytest.raises(fsm.RunNotFoundError):
        fsm.replay(memory, "r")
    with pytest.raises(fsm.DefinitionError, match="open_store"):
        fsm.replay("runs.db", "r")


def test_stepping_shows_each_event_and_the_state_after_it(memory):
    told = []
    final = fsm.run(single(2), memory, run_id="r", on_transition=told.append)
    result = fsm.replay(memory, "r")

    moments = list(result.steps())

    assert [moment.input for moment in moments] == ["started", "failed", "failed", "produced"]
    assert [step for moment in moments for step in moment.transitions] == told
    assert [result.state_at(m.event).stages["draft"].attempts for m in moments] == [1, 2, 3, 3]
    assert result.state_at(3).outputs == {}
    assert result.state_at(4) == final
    for event in 0, 5, "1":
        with pytest.raises(fsm.DefinitionError, match="from 1 to 4"):
            result.state_at(event)


def test_each_output_is_digested_once_however_long_the_run(memory, monkeypatch):
    stages = [fsm.Stage(f"s{n}", fails(1, "transient", then="text")) for n in range(50)]
    fsm.run(fsm.Workflow("long", stages), memory, run_id="r")
    dumped, dumps = [], json.dumps
    monkeypatch.setattr(
        json, "dumps", lambda value, **how: dumped.append(value) or dumps(value, **how)
    )

    assert fsm.replay(memory, "r", policy={"wait": 0}).ending == "done"
    assert len(dumps(dumped)) < 50 * 500


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_one_line_makes_an_export_a_regression_test(tmp_path, lines, encoding):
    path = tmp_path / "run.jsonl"
    path.write_bytes("\r\n".join([*lines, ""]).encode(encoding))

    assert_replays(path)
    with pytest.raises(AssertionError, match=r"event 3 .* then retry .* now attempts_spent"):
        assert_replays(path, policy=fsm.Policy(max_attempts=2))
    with pytest.raises(fsm.DefinitionError, match="cannot be read"):
        assert_replays(tmp_path / "gone.jsonl")
