"""A fork copies each lock as it stands, but not the thread that would release it."""

import ast
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import fsm
from fsm._drivers import aborts
from fsm._locks import ForkSafeLock
from fsm._services import line
from fsm.adapters import open_store
from support.stores import PATIENCE, forking

ROOT = Path(__file__).parents[2]


@contextmanager
def held_by_another_thread(lock):
    held, done = threading.Event(), threading.Event()

    def hold():
        with lock:
            held.set()
            done.wait()

    (thread := threading.Thread(target=hold)).start()
    held.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


def exit_code_of_a_child(work):
    (child := forking.Process(target=work)).start()
    child.join(PATIENCE)
    child.kill()
    child.join()
    return child.exitcode


@pytest.mark.parametrize("module", [aborts, line], ids=["aborts", "services"])
def test_a_child_runs_though_a_thread_of_its_parent_was_in_the_middle_of_a_run(module):
    def run():
        flow = fsm.Workflow("flow", [fsm.Stage("a", bool, uses=fsm.Service("model"))])
        assert fsm.run(flow, open_store("memory:")).status == "done"

    with held_by_another_thread(module._lock):
        assert exit_code_of_a_child(run) == 0


def test_the_thread_that_forked_keeps_its_lock():
    with (lock := ForkSafeLock()):
        assert exit_code_of_a_child(lock.__exit__) == 0


def test_only_locks_that_a_fork_waits_for_are_plain_and_global():
    plain = {
        path.name
        for path in [*ROOT.glob("fsm/**/*.py"), *ROOT.glob("adapters/**/*.py")]
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.Assign | ast.AnnAssign) and "threading." in ast.unparse(node)
        if "Lock(" in ast.unparse(node)
    }

    assert plain == {"forking.py", "holds.py", "sqlite_connection.py", "yaml_folder.py"}
