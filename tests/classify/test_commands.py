import subprocess
import sys

import pytest

from fsm import ErrorRule, classify
from fsm.ports.handle import CommandError


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (1, "unknown"),
        (65, "invalid_input"),
        (75, "transient"),
        (124, "transient"),
        (77, "permission"),
        (126, "permission"),
        (127, "tool_not_found"),
        (-9, "resource"),
        (137, "resource"),
        (-11, "unknown"),
        (255, "unknown"),
    ],
)
def test_exit_codes(code, kind):
    assert classify(CommandError(code, "")).kind == kind


def test_the_reason_says_how_it_ended():
    assert classify(CommandError(1, "")).reason == "CommandError: exit 1"
    assert classify(CommandError(-11, "oops\n")).reason == "CommandError: killed by SIGSEGV: oops"


def test_an_exit_code_outranks_the_text_and_keeps_its_wait():
    failure = classify(CommandError(75, "permission denied, try again in 5s"))
    assert (failure.kind, failure.rule, failure.retry_after) == ("transient", "exit-75", 5)


def test_a_last_line_of_json_says_it_outright():
    said = 'timed out\n{"kind": "logic", "reason": "wrong sum", "retry_after": 2}\n\n'
    failure = classify(CommandError(127, said))
    assert (failure.kind, failure.reason, failure.retry_after) == ("logic", "wrong sum", 2)


@pytest.mark.parametrize(
    "line", ['{"kind": "Pod"}', '{"kind": 3}', "[1]", "{", "[" * 5_000, '{"kind": "logic"}\nbye']
)
def test_other_json_declares_nothing(line):
    assert classify(CommandError(1, line)).kind == "unknown"


@pytest.mark.parametrize(
    ("stderr", "kind"),
    [
        ("warning: rate limit exceeded\n" * 500 + "fatal: permission denied", "permission"),
        ("warning: permission denied on the cache\nerror: connection reset", "transient"),
        ("WARNING: read timed out\nit went wrong", "unknown"),
        ("2027-01-01 12:00:00,123 WARN read timed out", "unknown"),
        ("npm warn network timed out\nnpm error 403 Forbidden", "permission"),
        ("error: connection reset\nRetrying in 2s\nit went wrong", "unknown"),
        ("error: HTTP 429, so wait before retrying\nbye", "transient"),
        ("error: connection reset\nValueError: boom", "unknown"),
        ("error: disk full\nINFO closing the connection", "resource"),
        ("connection timed out\npermission denied", "permission"),
        ("permission denied\nconnection timed out", "transient"),
        ("ssh: Connection timed out\nfatal: Could not read from remote.\n\nCheck it.", "transient"),
        ("cc: out of memory\nmake: *** [all] Error 1", "resource"),
        ("timed out\n" + "step done\n" * 20 + "error: odd", "unknown"),
        ("\x1b[31merror\x1b[0m: \x1b[1m503\x1b[0m", "transient"),
        ('HTTP 429\n{\n  "error": {\n    "code": "insufficient_quota"\n  }\n}', "resource"),
        ("Error: odd\n    at onConnectionReset (net.js:1:1)", "unknown"),
        ("Traceback (most recent call last):\n  File", "unknown"),
    ],
)
def test_the_final_error_counts(stderr, kind):
    assert classify(CommandError(1, stderr)).kind == kind


def test_a_wait_in_a_warning_is_not_the_final_errors():
    stderr = "warning: try again in 900s\nerror: HTTP 503"
    assert classify(CommandError(1, stderr)).retry_after is None


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("raise ConnectionResetError", "transient"),
        ("try: raise TimeoutError\nexcept OSError as e: raise RuntimeError from e", "transient"),
        ("try: raise TimeoutError\nexcept OSError: raise ValueError('boom')", "unknown"),
        ("connection_reset = 1 / 0", "unknown"),
        ("raise ExceptionGroup('g', [ExceptionGroup('h', [PermissionError()])])", "permission"),
        ("import os; os.kill(os.getpid(), 9)", "resource"),
    ],
)
def test_real_processes(program, kind, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(program)
    with pytest.raises(subprocess.CalledProcessError) as raised:
        subprocess.run([sys.executable, "-S", script], capture_output=True, check=True)
    assert classify(raised.value).kind == kind


@pytest.mark.parametrize("stderr", ["", "Reading the prompt...\nsettings file not found\n"])
@pytest.mark.parametrize(
    "stdout",
    [
        'API Error: 529 {"type": "overloaded_error"}\n',
        "a line of work\n" * 500 + "API Error: 529\nbye\n",
        '{"type": "start"}\n{"type": "result", "is_error": true, "result": "API Error: 529"}\n',
    ],
    ids=["alone", "after work", "as an event"],
)
def test_an_error_on_stdout_counts_and_is_kept(stdout, stderr):
    called = subprocess.CalledProcessError(1, ["agent"], stdout.encode(), stderr.encode())
    for error in CommandError(1, stderr, stdout), called:
        failure = classify(error)
        assert failure.kind == "transient"
        assert "API Error: 529" in failure.reason
        assert classify(error, rules=[ErrorRule("mine", "logic", "Error: 529")]).rule == "mine"


@pytest.mark.parametrize(
    ("stderr", "stdout", "kind"),
    [
        ("", "Credit balance is too low", "resource"),
        ("fatal: permission denied", "Error: 529", "permission"),
        ("make: *** [all] Error 1", "Error: 529", "transient"),
        ("Traceback (most recent call last):\nKeyError: 'n'", "Error: 529", "unknown"),
        ("", "# Essay\nOn networks.\nAn error such as a connection reset is common.", "unknown"),
        ("", "Error: 529\n" + "went on\n" * 20, "unknown"),
        ("", '{"kind": "logic"}', "unknown"),
    ],
)
def test_stdout_is_weaker_evidence_than_stderr(stderr, stdout, kind):
    assert classify(CommandError(1, stderr, stdout)).kind == kind


def test_what_a_command_printed_before_its_timeout():
    error = subprocess.TimeoutExpired(["tool"], 5, b"Type your PIN:", b"no tty")
    failure = classify(error)
    assert (failure.kind, failure.rule) == ("transient", "timeout")
    assert failure.reason.endswith("no tty\nafter printing: Type your PIN:")
    assert classify(error, rules=[ErrorRule("pin", "permission", "PIN")]).kind == "permission"
