from base64 import b32encode
from datetime import datetime, timedelta
from hashlib import sha256
from uuid import NAMESPACE_OID, uuid5

import pytest

from fsm import Watchdog


def stops_at(calls, **options):
    """Each call is a tool, its arguments and its result, which may be an exception."""
    dog = Watchdog(**options)
    for tool, arguments, result in calls:
        if dog.after(dog.before(tool, arguments), result).action == "stop":
            assert dog.stopped.kind == "loop_detected"
            return dog.stopped.call
    return None


def shell(command, result=""):
    return "shell", {"command": command}, result


def after_new_edits(call, times=20):
    return [each for n in range(times) for each in (("edit", {"line": n}, "done"), call)]


@pytest.mark.parametrize(
    "result", ["0 issues", "1 failed", RuntimeError("Exit code 1\n1 failed"), "Errors: 2"]
)
def test_checking_again_after_each_new_edit_is_work(result):
    assert stops_at(after_new_edits(("check", {}, result))) is None


@pytest.mark.parametrize(
    "error", [KeyError("seat"), "Error: no seats", {"error": "full"}, OSError("Exit code 127")]
)
def test_the_same_error_is_a_loop_whatever_comes_between(error):
    assert stops_at(after_new_edits(("book", {}, error))) == 6


@pytest.mark.parametrize(("length", "call"), [(1, 3), (2, 6), (3, 9), (4, 12)])
def test_going_round_the_same_calls_is_a_loop(length, call):
    assert stops_at([("edit", {"line": n}, "done") for n in range(length)] * 9) == call


def test_a_new_result_of_an_old_call_is_something_new():
    calls = [each for n in range(20) for each in (("next", {}, f"page {n}"), ("save", {}, "ok"))]
    assert stops_at(calls) is None


def test_an_edit_that_is_still_running_counts():
    dog = Watchdog()
    asked = [dog.before(tool, arguments) for tool, arguments, _ in after_new_edits(shell("l"), 3)]
    assert [dog.after(advice, "ok").action for advice in asked[1::2]] == ["proceed"] * 3


@pytest.mark.parametrize(
    "result",
    [
        lambda n: f"1 failed in 0.{n}s",
        lambda n: f"Running tests\n1 failed in {n}m{n}.5s",
        lambda n: RuntimeError(f"no seats (after {n + 98} ms)"),
        lambda n: f"Time: 00:0{n}.120, 1 failure",
        lambda n: f"2031-05-04T10:15:0{n}.{n}Z no seats",
        lambda n: f"[Sun, 04 May 2031 9:15:0{n} GMT] no seats",
        lambda n: f"Chunk ID: a{n}f\nWall time: 0.{n} seconds\nProcess exited with code 1",
        lambda n: f"no seats (x-request-id: {n}c1-77, req_0a1b2c{n})",
        lambda n: {"ok": False, "durationMs": n, "requestId": f"r{n}", "timestamp": 1.9e9 + n},
        lambda n: {"output": f"failed\n{n}ms", "metadata": {"duration_seconds": n / 7}},
        lambda n: {"body": f'{{"trace_id": "t{n}", "elapsed": {n}}}'},
        lambda n: {"at": datetime(2031, 5, 4, 1, n), "spent": timedelta(seconds=n + 1)},
    ],
)
def test_durations_timestamps_and_request_ids_do_not_hide_a_loop(result):
    assert stops_at(("test", {}, result(n)) for n in range(9)) == 3


@pytest.mark.parametrize(
    "result",
    [
        lambda n: f"{n} failed in 0.3s",
        lambda n: f"{n} stars, {n} messages",
        lambda n: f"a.py:{n}:12: unused",
        lambda n: f"next free day: 2031-05-0{n + 1}",
        lambda n: {"ticket_id": n, "request_id": "r"},
        lambda n: f"10:15:0{n}",
    ],
)
def test_other_differences_count(result):
    assert stops_at(("look", {}, result(n)) for n in range(9)) is None


every_kind_of_id = pytest.mark.parametrize(
    "new_id",
    [
        lambda n: str(uuid5(NAMESPACE_OID, str(n))),
        lambda n: str(uuid5(NAMESPACE_OID, str(n))).upper(),
        lambda n: uuid5(NAMESPACE_OID, str(n)).hex,
        lambda n: uuid5(NAMESPACE_OID, str(n)).hex[:8],
        lambda n: "call_01" + b32encode(sha256(bytes([n])).digest()).decode()[:24],
        lambda n: str(1_900_000_000_000_000 + n),
    ],
)


@every_kind_of_id
@pytest.mark.parametrize(
    "result",
    [
        RuntimeError,
        lambda id: RuntimeError(f"no seats ({id})"),
        lambda id: f"Error: no seats [{id}]",
        lambda id: f"Request {id} failed",
        lambda id: f"Exit code 1\n{id}",
        lambda id: {"error": "no seats", "at": id},
        lambda id: {"ok": False, "ref": id},
        lambda id: {"status": 503, "ref": id},
    ],
)
def test_a_bare_id_in_a_failure_does_not_hide_a_loop(result, new_id):
    assert stops_at(("book", {}, result(new_id(n))) for n in range(200)) == 3


@every_kind_of_id
@pytest.mark.parametrize(
    "result",
    [
        str,
        lambda id: f"Created ticket {id}: the login failed",
        lambda id: f"job {id}: 0 failed, no error",
        lambda id: {"error": None, "id": id},
        lambda id: {"ok": True, "id": id, "title": "an error page"},
    ],
)
def test_successes_that_each_give_a_new_id_are_work(result, new_id):
    assert stops_at(("create", {}, result(new_id(n))) for n in range(30)) is None


@pytest.mark.parametrize("length", [3_970, 7_970])
def test_a_stops_evidence_holds_no_part_of_a_secret_that_was_cut(length):
    padding = f"token={'a1' * (length // 2 - 3)}" if length > 4_000 else "x" * length
    result = f"{padding} postgresql://ann:{'Zq7' * 12}@db.test/app"
    dog = Watchdog()
    for _ in range(3):
        dog.after(dog.before("look", {}), result)
    assert dog.stopped.kind == "loop_detected"
    assert "Zq7" not in repr(dog.stopped)


@pytest.mark.parametrize(
    "call",
    [
        shell("cd .."),
        shell(["bash", "-lc", "cd ../.."]),
        ("scroll_down", {}, "ok"),
        shell("sleep 5 && tail log", "compiling"),
        ("get_job", {}, {"status": "running"}),
        ("write_stdin", {"chars": ""}, "Process running with session ID 7\nOutput:\n"),
    ],
)
def test_waiting_and_moving_on_have_the_higher_limit_which_new_work_resets(call):
    assert stops_at([call] * 50) == 30
    assert stops_at(after_new_edits(call, 50)) is None


def test_looking_again_after_each_wait_is_polling():
    assert stops_at([shell("sleep 5"), shell("cat log", "compiling")] * 50) == 61


@pytest.mark.parametrize("call", [shell("cd /src"), shell("cd ..", OSError("no"))])
def test_what_goes_nowhere_is_a_loop(call):
    assert stops_at([call] * 9) == 3


def test_the_count_and_the_window_can_be_set():
    assert stops_at([shell("ls")] * 30, repeats=2) == 2
    assert stops_at([shell("ls")] * 30, repeats=15, window=20) == 15
    round_of_six = [shell(f"cat {n}") for n in range(6)] * 9
    assert (stops_at(round_of_six), stops_at(round_of_six, window=13)) == (None, 18)
