"""A fork copies each lock as it stands, but not the thread that would release it."""

import ast
import asyncio
import threading
from contextlib import contextmanager
from pathlib import Path

import fsm
from fsm._locks import ForkSafeLock
from fsm._runtime import runtime_of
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


def test_a_child_runs_though_a_thread_of_its_parent_was_in_the_middle_of_a_run():
    store = open_store("memory:")
    flow = fsm.Workflow("flow", [fsm.Stage("a", bool, uses=fsm.Service("model"), timeout=60)])

    def run():
        assert asyncio.run(fsm.arun(flow, store)).status == fsm.run(flow, store).status == "done"

    run()  # so that there are threads for the child to lack
    with held_by_another_thread(runtime_of(store).lock):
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
