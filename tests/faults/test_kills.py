"""Real kills. test_exhaustively.py has every boundary, and soak.py the thousand at random."""

import os
import random
import signal
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.crashes import STORES, Ledger, Trial, kill_at, kill_at_random, usual
from support.stores import forking

each_store = pytest.mark.parametrize("scheme", STORES)


def test_the_workflow_uses_every_feature():
    features = """
        retry_after_wait revise green fork_received review_received gate_retry_after_wait
        approval_before approval_after approval_asked score_rolls_back attempts_spent fall_back
        replaced team_formed deferred sent_back need_changed work_interrupted noted retried reopened
    """
    assert set(features.split()) <= usual().rules.keys()


@pytest.mark.slow
@each_store
@pytest.mark.parametrize("tenths", [0, 3, 7])
def test_a_kill_at_a_boundary_and_two_more_during_the_recovery(scheme, tmp_path, tenths):
    boundary = usual().boundaries * tenths // 10 + STORES.index(scheme)
    assert kill_at(scheme, tmp_path, [boundary, 0, 1], awaited=tenths == 7) == 3


@pytest.mark.slow
@each_store
def test_kills_at_random_moments(scheme):
    assert sum(kills for _, kills in kill_at_random(scheme, 8, random.Random(1))) == 8


@each_store
@pytest.mark.parametrize(
    ("place", "idempotent", "executions", "signal_given"),
    [
        ("run", True, 3, "ATTEMPTS_EXHAUSTED"),
        ("run", False, 1, "OUTCOME_UNKNOWN"),
        ("verify", False, 3, "GATE_BROKEN"),
    ],
)
def test_a_crash_loop_ends(scheme, tmp_path, clock, place, idempotent, executions, signal_given):
    ledger, location = Ledger(tmp_path / "ledger"), f"{scheme}:{tmp_path}/runs"

    def fatal(attempt):
        ledger.add("executed")
        os.kill(os.getpid(), signal.SIGKILL)

    def life():
        stage = fsm.Stage("a", **{"run": lambda _: 1, place: fatal}, idempotent=idempotent)
        with open_store(location) as store:
            fsm.run(fsm.Workflow("flow", stage), store, run_id="r")

    for _ in range(5):
        child = forking.Process(target=life)
        child.start()
        child.join()
    with open_store(location) as store:
        assert fsm.load(store, "r").escalation.signal == signal_given
    assert len(ledger.read()) == executions


def test_the_check_notices_a_store_that_forgets(tmp_path):
    trial = Trial("yaml", tmp_path)
    trial.killed_at(3)
    log = Path(tmp_path, "runs", "r", "log.jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    trial.drive()
    with pytest.raises(AssertionError, match="acknowledged write is lost"):
        trial.check()


def test_the_check_notices_a_second_execution(tmp_path):
    trial = Trial("sqlite", tmp_path)
    trial.drive()
    trial.ledger.add("executed", name=["detour", None, "work", None], charged=True)
    with pytest.raises(AssertionError, match="no action recorded"):
        trial.check()
