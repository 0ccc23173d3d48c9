"""A fork copies each lock as it stands, but not the thread that would release it."""

import asyncio
import threading
from contextlib import contextmanager

import fsm
from fsm.adapters import open_store
from fsm.ports.store import ForkSafeLock
from support.stores import PATIENCE, forking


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


def test_a_child_gets_a_lock_that_a_thread_of_its_parent_holds():
    with held_by_another_thread(lock := ForkSafeLock()):
        assert exit_code_of_a_child(lock.__enter__) == 0


def test_a_child_runs_though_threads_of_its_parent_are_in_the_middle_of_runs():
    store, stop = open_store("memory:"), threading.Event()
    flow = fsm.Workflow("flow", [fsm.Stage("a", bool, uses=fsm.Service("model"), timeout=60)])

    def run():
        assert asyncio.run(fsm.arun(flow, store)).status == fsm.run(flow, store).status == "done"

    def keep_running():
        while not stop.is_set():
            run()

    run()  # so that there are threads for the child to lack
    (thread := threading.Thread(target=keep_running)).start()
    try:
        assert [exit_code_of_a_child(run) for _ in range(3)] == [0] * 3
    finally:
        stop.set()
        thread.join()


def test_the_thread_that_forked_keeps_its_lock():
    with (lock := ForkSafeLock()):
        assert exit_code_of_a_child(lock.__exit__) == 0
