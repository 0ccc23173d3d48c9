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

EXITS = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGHUP: 143}


@pytest.fixture(params=EXITS, ids=lambda number: number.name)
def number(request):
    """Tests in a shell's background, or under nohup, would hand an ignored signal down to `fsm`."""
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


def interrupt(number, *options, **stage):
    turnstile = Turnstile()
    # The pipeline makes the waiting process a grandchild, which only a group signal reaches.
    run = f"echo $FSM_ATTEMPT >> ran; test -e go || {turnstile.command} | cat"
    write_workflow({"name": "work", "run": run, **stage})
    with started("run", "flow.json", "--id", "r", *options) as process, turnstile.reached():
        process.send_signal(number)
        result = finished(process, EXITS[number])
        assert turnstile.deserted()
    assert "Interrupted" in result.stderr
    assert "Traceback" not in result.stderr
    return result


def test_an_interruption_ends_the_process_group_spends_nothing_and_says_how_to_resume(
    number, tmp_path
):
    result = interrupt(number)
    (tmp_path / "go").touch()
    paste(offered(result.stdout)["resume"])
    assert lines_in("ran") == ["1", "1"]


def test_interrupted_work_that_must_not_be_repeated_is_escalated(number):
    result = interrupt(number, "--json", idempotent=False)
    assert json.loads(result.stdout)["escalation"]["signal"] == "OUTCOME_UNKNOWN"
    assert {"retry", "resume"} <= offered(result.stderr).keys()
    execute("resume", "r", code=3)
    assert lines_in("ran") == ["1"]


def test_a_wait_is_interrupted_at_once_and_what_is_left_of_it_stands(number):
    write_workflow({"name": "work", "run": "echo ran >> ran; exit 75"}, wait=250)
    for expected in "to try again", "waits to try again at":
        with started("run", "flow.json", "--id", "r") as process:
            assert any(expected in line for line in process.stderr)
            process.send_signal(number)
            assert "resume" in offered(finished(process, EXITS[number]).stdout)
    assert lines_in("ran") == ["ran"]
