import json
import signal

import pytest
from support.command_line import (
    Turnstile,
    execute,
    finished,
    lines_in,
    offered,
    paste,
    started,
    write_workflow,
)

each_signal = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])


@pytest.fixture(autouse=True)
def ctrl_c_is_not_ignored():
    """A test run in a shell's background would hand an ignored SIGINT down to `fsm`."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt(number, *options, **stage):
    turnstile = Turnstile()
    # The pipeline makes the waiting process a grandchild, which only a group signal reaches.
    run = f"echo $FSM_ATTEMPT >> ran; test -e go || {turnstile.command} | cat"
    write_workflow({"name": "work", "run": run, **stage})
    with started("run", "flow.json", "--id", "r", *options) as process, turnstile.reached():
        process.send_signal(number)
        result = finished(process, 128 + number)
        assert turnstile.deserted()
    assert "Interrupted" in result.stderr
    assert "Traceback" not in result.stderr
    return result


@each_signal
def test_an_interruption_ends_the_process_group_spends_nothing_and_says_how_to_resume(
    number, tmp_path
):
    result = interrupt(number)
    (tmp_path / "go").touch()
    paste(offered(result.stdout)["resume"])
    assert lines_in("ran") == ["1", "1"]


@each_signal
def test_interrupted_work_that_must_not_be_repeated_is_escalated(number):
    result = interrupt(number, "--json", idempotent=False)
    assert json.loads(result.stdout)["escalation"]["signal"] == "OUTCOME_UNKNOWN"
    assert {"retry", "resume"} <= offered(result.stderr).keys()
    execute("resume", "r", code=3)
    assert lines_in("ran") == ["1"]


@each_signal
def test_a_wait_is_interrupted_at_once_and_what_is_left_of_it_stands(number):
    write_workflow({"name": "work", "run": "echo ran >> ran; exit 75"}, wait=250)
    for expected in "to try again", "waiting the remaining":
        with started("run", "flow.json", "--id", "r") as process:
            assert any(expected in line for line in process.stderr)
            process.send_signal(number)
            assert "resume" in offered(finished(process, 128 + number).stdout)
    assert lines_in("ran") == ["ran"]
