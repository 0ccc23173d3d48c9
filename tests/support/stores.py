"""Writing to a store directly, and checks across processes that every durable store must pass."""

import json
import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import attrs
import pytest

from fsm import ConflictError, Repository, RunBusyError, RunNotFoundError, RunSummary, Status
from fsm.adapters import open_store

forking = multiprocessing.get_context("fork")
PATIENCE = 120  # seconds before a test gives up on a child


def summary(run_id, version):
    return RunSummary(run_id, "flow", Status.RUNNING, version, 1.0, 2.0, stage="s")


def add(store, run_id, expected, count=1, **fields):
    """Appends `count` events, and returns them."""
    events = [json.dumps({"seq": expected + n + 1, **fields}) for n in range(count)]
    store.append(summary(run_id, expected + count), events, expected=expected)
    return events


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def in_children(count, work):
    """What `work(number)` returns in each of `count` forked processes."""
    results = forking.Queue()

    def main(number):
        try:
            results.put((number, work(number), None))
        except BaseException:
            results.put((number, None, traceback.format_exc()))

    children = [forking.Process(target=main, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    try:
        returned = {}
        for _ in children:
            number, returned[number], failure = results.get(timeout=PATIENCE)
            assert failure is None, failure
        return [returned[number] for number in range(count)]
    finally:
        for child in children:
            child.kill()
            child.join()


def is_busy(location, run_id):
    with open_store(location) as store:
        try:
            with store.hold(run_id):
                return False
        except RunBusyError:
            return True


def is_held(location, run_id):
    with open_store(location) as store:
        return store.is_held(run_id)


class Released(Repository):
    """A store written from docs/stores.md, which keeps only the six required fields."""

    def __init__(self):
        self.rows, self.logs, self.held, self.reads = {}, {}, set(), 0
        self.records = self.update = self.select = None  # such names were free for its own use
        self.mutex = threading.Lock()

    def append(self, summary, events, *, expected):
        run_id, row = summary.run_id, attrs.astuple(summary)[:6]
        with self.mutex:
            if len(self.logs.get(run_id, [])) != expected:
                raise ConflictError(run_id)
            self.rows[run_id], self.logs[run_id] = row, [*self.logs.get(run_id, []), *events]

    def read(self, run_id, *, after=0):
        self.reads += 1
        if run_id not in self.logs:
            raise RunNotFoundError(run_id)
        return self.logs[run_id][after:]

    def list(self):
        return sorted((RunSummary(*row) for row in self.rows.values()), key=lambda run: run.started)

    def delete(self, run_id):
        self.read(run_id)
        del self.rows[run_id], self.logs[run_id]

    @contextmanager
    def hold(self, run_id):
        with self.mutex:
            if run_id in self.held:
                raise RunBusyError(run_id)
            self.held.add(run_id)
        try:
            yield
        finally:
            self.held.remove(run_id)


@contextmanager
def killed_afterwards(work):
    """Runs `work(pause)` in a child, up to its call of `pause(value)`, and yields that value."""
    ours, theirs = forking.Pipe()

    def pause(value=None):
        theirs.send(value)
        signal.pause()

    child = forking.Process(target=work, args=(pause,))
    child.start()
    try:
        assert ours.poll(PATIENCE)
        yield ours.recv()
    finally:
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        child.join()


class AcrossProcesses:
    """A subclass's module supplies the fixture `location`, of a store that is not yet made."""

    def settle(self, location):
        """Waits until the store can know that a killed process is dead."""

    def test_eight_processes_create_and_write_one_store(self, location):
        start = forking.Barrier(8)

        def write(number):
            start.wait()
            with open_store(location) as store:
                seen = 0
                for turn in range(200):
                    add(store, f"own-{number}", turn)
                    while turn % 10 == 0:
                        try:
                            add(store, "shared", seen, by=number, turn=turn)
                            break
                        except ConflictError:
                            seen += len(store.read("shared", after=seen))

        in_children(8, write)
        with open_store(location) as store:
            assert [len(store.read(f"own-{number}")) for number in range(8)] == [200] * 8
            shared = [json.loads(event) for event in store.read("shared")]
        assert [event["seq"] for event in shared] == list(range(1, 161))
        assert len({(event["by"], event["turn"]) for event in shared}) == 160

    def test_of_eight_processes_one_gets_the_hold(self, location):
        together = forking.Barrier(8)

        def contend(store):
            together.wait()
            try:
                with store.hold("r"):
                    together.wait()
                    return True
            except RunBusyError:
                together.wait()
                return False

        def race(_):
            with open_store(location) as store:
                return [contend(store) for _ in range(20)]

        assert [sum(won) for won in zip(*in_children(8, race), strict=True)] == [1] * 20

    def test_a_hold_ends_with_its_process_though_a_forked_child_lives_on(self, location):
        def drive(pause):
            with open_store(location) as store, store.hold("r"):
                add(store, "r", 0)
                running = forking.Event()
                if (orphan := os.fork()) == 0:
                    running.set()
                    signal.pause()
                running.wait()
                pause(orphan)

        with killed_afterwards(drive) as orphan:
            was_busy = is_busy(location, "r"), is_busy(location, "other")
        try:
            self.settle(location)
            assert was_busy == (True, False)
            assert not is_busy(location, "r")
        finally:
            os.kill(orphan, signal.SIGKILL)

    def test_a_hold_is_seen_until_its_process_is_killed(self, location):
        def drive(pause):
            with open_store(location) as store, store.hold("r"):
                pause()

        with killed_afterwards(drive), open_store(location) as store:
            assert (store.is_held("r"), store.is_held("other")) == (True, False)
            with store.hold("ours"):
                assert (store.is_held("r"), store.is_held("other")) == (True, False)
                assert store.is_held("ours")
                assert in_children(1, lambda _: is_busy(location, "ours")) == [True]
        self.settle(location)
        assert not is_held(location, "r")

    def test_looking_at_a_hold_never_makes_a_driver_fail(self, location):
        with open_store(location) as store, meanwhile(lambda: store.is_held("r")):
            for _ in range(100):
                with store.hold("r"):
                    pass

    def test_four_processes_lose_no_update_of_a_record(self, location):
        start = forking.Barrier(4)

        def count(_):
            with open_store(location) as store:
                start.wait()
                for _ in range(50):
                    store.update_record("count", lambda old: str(int(old or 0) + 1))

        in_children(4, count)
        with open_store(location) as store:
            assert store.shared_records() == {"count": "200"}

    def test_a_forked_child_that_leaves_the_block_frees_nothing(self, location):
        with open_store(location) as store:
            hold = store.hold("r")
            with hold:
                in_children(1, lambda _: hold.__exit__(None, None, None))
                assert in_children(1, lambda _: is_busy(location, "r")) == [True]

    def test_two_openings_in_one_process_share_runs_and_holds(self, location):
        with open_store(location) as first, open_store(location, create=False) as second:
            with first.hold("r"):
                assert is_busy(location, "r")
                events = add(first, "r", 0) + add(second, "r", 1) + add(first, "r", 2)
                assert second.read("r") == events
            second.delete("r")
            with pytest.raises(RunNotFoundError):
                first.read("r")


def touch_every_file(folder):
    """Opens and closes each, as a search or a backup does. That drops the process's POSIX locks."""
    for path in folder.iterdir():
        with suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))


@contextmanager
def meanwhile(action):
    """Repeats `action` in another thread for as long as the block lasts."""
    over = threading.Event()

    def repeat():
        while not over.is_set():
            action()

    with ThreadPoolExecutor(1) as thread:
        repeating = thread.submit(repeat)
        try:
            yield
        finally:
            over.set()
        repeating.result()


def write_while_touching(path, *, processes, turns, reopen_every):
    """Each process writes and reads its own run, while one of its threads keeps dropping locks."""

    def write(number):
        sys.setswitchinterval(0.0001)
        events = []
        with meanwhile(lambda: touch_every_file(path.parent)):
            while len(events) < turns:
                with open_store(path) as store:
                    for _ in range(reopen_every):
                        events += add(store, f"r{number}", len(events), by=number, pad="x" * 3000)
                        if len(events) % 5 == 0:
                            assert store.read(f"r{number}") == events
        return events

    open_store(path).close()
    acknowledged = in_children(processes, write)
    with open_store(path) as store:
        assert [store.read(f"r{number}") for number in range(processes)] == acknowledged
    assert_intact(path)


def assert_intact(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
