"""Running a program with arguments, and hearing its lines as they come."""

import asyncio
import os

import pytest

import fsm
from fsm.adapters._shell.process import execute


@pytest.fixture
def run(tmp_path):
    def run(command, stdin="", **options):
        (tmp_path / "stdin").write_bytes(stdin.encode())
        given = {"folder": tmp_path, "environment": os.environ, "stdin": tmp_path / "stdin"}
        return asyncio.run(execute(command, **given, **options))

    return run


def test_no_shell_reads_the_arguments(run):
    assert run(["printf", "%s|", "$(echo a); b", "*", ""]).stdout == "$(echo a); b|*||"
    assert run(["no-such-program"]).exit_code == 127


def test_each_line_is_heard_whole(run):
    heard = []
    run("printf 'a\\n\\n'; cat; printf '\\nlast'", "é" * 200_000, on_line=heard.append)
    assert heard == ["a", "", "é" * 200_000, "last"]


def test_an_error_from_the_listener_ends_the_command(run):
    def refuse(line):
        raise LookupError(line)

    with pytest.raises(LookupError) as caught:
        run("echo $$; echo more; exec sleep 600", on_line=refuse)
    with pytest.raises(ProcessLookupError):
        os.kill(int(caught.value.args[0]), 0)


def test_with_a_listener_the_limit_is_for_each_line(run):
    many = "head -c 17000000 /dev/zero"
    options = {"on_line": lambda line: None, "whole_stdout": False}
    assert run(f"{many} | fold -b -w 100000", **options).exit_code == 0
    with pytest.raises(fsm.StageError, match="limit of 16 MB"):
        run(many, **options)
