import errno
import os
import re
import socket
import subprocess
import sys

import pytest

from fsm import DefinitionError, ErrorRule, StageError, classify
from fsm.ports.handle import CommandError


def caused(error, cause):
    error.__cause__ = cause
    return error


def during(error, context):
    error.__context__ = context
    return error


def os_error(number):
    return OSError(number, os.strerror(number))


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ValueError("boom"), "unknown"),
        (KeyError(503), "unknown"),
        (TimeoutError(), "transient"),
        (BrokenPipeError(), "transient"),
        (socket.gaierror(-3, "?"), "transient"),
        (subprocess.TimeoutExpired("sleep", 1), "transient"),
        (MemoryError(), "resource"),
        (OSError(errno.ENOSPC, "kein Platz"), "resource"),
        (os_error(errno.EMFILE), "resource"),
        (os_error(errno.EACCES), "permission"),
        (os_error(errno.EROFS), "permission"),
        (os_error(errno.EHOSTUNREACH), "transient"),
        (FileNotFoundError(errno.ENOENT, "No such file", "timed out.txt"), "unrecoverable"),
        (ModuleNotFoundError("No module named 'x'"), "tool_not_found"),
        (type("Mine", (ConnectionError,), {})(), "transient"),
        (type("Marked", (Exception,), {"is_retryable": True})(), "transient"),
        (type("Rpc", (Exception,), {"code": -32601})("no"), "tool_not_found"),
        (caused(RuntimeError("step"), caused(ValueError(), TimeoutError())), "transient"),
        (caused(ConnectionError(), PermissionError()), "permission"),
        (caused(RuntimeError(), CommandError(127, "")), "tool_not_found"),
        (caused(RuntimeError(), StageError("logic", "timed out")), "logic"),
        (caused(PermissionError(), CommandError(1, "")), "permission"),
        (during(RuntimeError("step"), TimeoutError()), "transient"),
        (during(KeyError("x"), TimeoutError()), "unknown"),
        (during(PermissionError(), MemoryError()), "permission"),
        (caused(during(RuntimeError(), TimeoutError()), None), "unknown"),
        (ExceptionGroup("g", [ExceptionGroup("h", [TimeoutError()])]), "transient"),
        (ExceptionGroup("g", [TimeoutError(), ValueError()]), "unknown"),
        (ExceptionGroup("g", [TimeoutError(), ValueError(), PermissionError()]), "permission"),
        (ExceptionGroup("g", [TimeoutError()] * 2_000 + [PermissionError()]), "permission"),
        (ExceptionGroup("g", [TimeoutError(f"item {n}") for n in range(399)] * 5), "transient"),
        (ExceptionGroup("g", [TimeoutError()] * 5_001), "unknown"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_kinds(error, kind):
    assert classify(error).kind == kind


def test_a_group_waits_for_its_slowest_member_and_names_it():
    members = [OSError(f"HTTP 429: retry in {wait}s") for wait in (1, 9, 3)]
    failure = classify(ExceptionGroup("all", members))
    assert failure.retry_after == 9
    assert failure.reason == (
        "ExceptionGroup: all (3 sub-exceptions)\ncaused by OSError: HTTP 429: retry in 9s"
    )


def test_a_stage_error_outranks_every_rule():
    error = StageError("contradiction", "HTTP 503 with password=hunter22", retry_after=4)
    failure = classify(error, rules=[ErrorRule("all", "logic", Exception)])
    assert (failure.kind, failure.rule, failure.retry_after) == ("contradiction", "declared", 4)
    assert failure.reason == "HTTP 503 with password=[redacted]"


def test_causes_in_a_circle():
    first, second = RuntimeError("a"), RuntimeError("b")
    assert classify(caused(first, caused(second, first))).kind == "unknown"
    first, second = RuntimeError("a"), RuntimeError("b")
    assert classify(during(first, during(second, first))).reason.startswith("RuntimeError: a")


def test_a_very_long_chain():
    error = RuntimeError()
    for _ in range(2_000):
        error = caused(RuntimeError(), error)
    assert classify(caused(TimeoutError(), error)).kind == "transient"


def huge_errors():
    body = "lorem ipsum " * 100_000
    chain = RuntimeError(body)
    for _ in range(100):
        chain = caused(RuntimeError(body), chain)
    tree = RuntimeError("leaf")
    for _ in range(40):
        tree = ExceptionGroup("twice", [tree, tree])
    distinct = [RuntimeError("z" * (n % 200) + " a" * (n // 200)) for n in range(9_000)]
    groups = [[chain] * 500, distinct, [CommandError(1, body)] * 500]
    return [body, chain, tree, *(ExceptionGroup("many", members) for members in groups)]


@pytest.mark.parametrize("error", huge_errors(), ids=lambda error: type(error).__name__)
@pytest.mark.slow
def test_only_so_much_is_read_however_much_there_is(error):
    read = []
    assert classify(error, rules=[ErrorRule("spy", "logic", read.append)]).kind == "unknown"
    assert 0 < len(read) < 600


def test_both_ends_of_a_huge_error_are_read():
    body = "lorem ipsum " * 100_000
    assert classify(RuntimeError(f"HTTP 429 {body}")).kind == "transient"
    assert classify(RuntimeError(f"HTTP 429 {body} insufficient_quota")).kind == "resource"


@pytest.mark.parametrize("fault", [RuntimeError, SystemExit])
def test_an_exception_that_cannot_be_read_is_known_by_its_type(fault):
    class Sulky(TimeoutError):
        def __str__(self):
            raise fault

        def __getattr__(self, name):
            raise fault

    failure = classify(Sulky())
    assert (failure.kind, failure.reason) == ("transient", "Sulky")


def test_a_stage_error_that_was_never_set_up():
    class Careless(StageError):
        def __init__(self):
            pass

    assert classify(Careless()).kind == "unknown"


@pytest.mark.parametrize(
    "match", [r"seat \d+", re.compile("SEAT", re.I), TimeoutError, lambda error: error.args[0]]
)
def test_users_rules_come_first_and_see_causes_and_members(match):
    rules = [ErrorRule("never", "resource", "xyz"), ErrorRule("seats", "logic", match)]
    error = TimeoutError("seat 4, try again in 2s")
    for wrapped in (error, caused(RuntimeError(), error), ExceptionGroup("", [error])):
        failure = classify(wrapped, rules=rules)
        assert (failure.kind, failure.rule, failure.retry_after) == ("logic", "seats", 2)


def test_users_rules_see_text_and_commands():
    rules = [ErrorRule("seats", "transient", "^no seats")]
    assert classify("no seats", rules=rules).rule == "seats"
    assert classify(CommandError(127, "no seats"), rules=rules).rule == "seats"


@pytest.mark.parametrize(
    ("name", "kind", "match", "complaint"),
    [
        ("", "logic", "x", "name"),
        ("r", "flaky", "x", "kind must be one of"),
        ("r", "logic", "(", "not a regular expression"),
        ("r", "logic", re.compile(b"x"), "not a regular expression"),
        ("r", "logic", 503, "not 503"),
        ("r", "logic", int, "exception type"),
    ],
)
def test_a_mistaken_rule_is_refused(name, kind, match, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        ErrorRule(name, kind, match)


def test_importing_loads_no_client():
    program = "import sys, fsm; fsm.classify('x'); print({'requests', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("message", "reason"), [("no", "Refused: no (HTTP 403)"), ("403: no", "Refused: 403: no")]
)
def test_the_status_is_in_the_reason_once(message, reason):
    assert classify(type("Refused", (Exception,), {"status_code": 403})(message)).reason == reason
