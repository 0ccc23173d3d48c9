"""What every store must do, as tests that any store can be put through."""

import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

from .._errors import ConflictError, RunBusyError, RunNotFoundError
from .._limits import MAX_NAME, MAX_VALUE
from .._machine.vocabulary import Status
from .repository import Repository, RunSummary

# pytest explains a failed `assert` only in test modules, and `python -O` removes it.
_same, _raises = TestCase().assertEqual, TestCase().assertRaises

_AWKWARD_IDS = (
    *("r", "R", "r ", "r.", ".", "..", "../r", "/r", "r/s", "r\\s", "r%2Fs", "%", "_", "*", "-r"),
    *("'; DROP TABLE log; --", '"', "1", "01", "1.0", "NUL", ".format", "\xe9", "e\u0301", "运行"),
    *("x" * MAX_NAME, "x" * (MAX_NAME - 1) + "y", "\U0001f600" * MAX_NAME),
)


class RepositoryContract(ABC):
    """The tests that a `Repository` must pass. Subclass it where pytest will collect it:

    class TestMyStore(RepositoryContract):
        def make_store(self, folder):
            return MyStore(folder / "runs")
    """

    @abstractmethod
    def make_store(self, folder: Path) -> Repository:
        """A new store with no runs. `folder` is empty, and is removed after the test."""

    def setup_method(self) -> None:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(TemporaryDirectory()))
            self._store = cleanup.enter_context(self.make_store(folder))
            self._cleanup = cleanup.pop_all()

    def teardown_method(self) -> None:
        self._cleanup.close()

    def test_a_new_store_has_no_runs(self) -> None:
        _same([*self._store.list()], [])
        with _raises(RunNotFoundError):
            self._store.read("r")
        with _raises(RunNotFoundError):
            self._store.delete("r")

    def test_batches_are_read_in_order_from_any_point(self) -> None:
        events = self._add("r", 0, 3) + self._add("r", 3, 1) + self._add("r", 4, 8)
        for after in range(len(events) + 2):
            _same(self._read("r", after), events[after:])

    def test_events_come_back_exactly(self) -> None:
        events = [
            '{"b": 1,\t"a":1.0, "a":1e400} ',
            json.dumps({"text": "\0 \ud800 \U0001f600 \\ ' \" %s ? \n", "events": [[], {}]}),
            json.dumps({"large": "x" * MAX_VALUE}),
        ]
        self._store.append(_summary("r", 3), events, expected=0)
        if self._read("r") != events:
            raise AssertionError("the events that were read differ from those appended")

    def test_an_append_at_another_version_changes_nothing(self) -> None:
        events = self._add("r", 0, 2)
        for run_id, expected in ("r", 0), ("r", 1), ("r", 3), ("new", 1):
            with _raises(ConflictError):
                self._add(run_id, expected, 2)
        _same(self._read("r"), events)
        _same([*self._store.list()], [_summary("r", 2)])

    def test_the_listing_has_the_latest_summaries_oldest_run_first(self) -> None:
        middle, oldest, newest = (
            RunSummary(run_id, "fl\xf6w", Status.RUNNING, 1, started, started)
            for run_id, started in (("a", 20.5), ("c", 3.25), ("b", 1766640000.123))
        )
        for summary in middle, oldest, newest:
            self._store.append(summary, ["{}"], expected=0)
        oldest = RunSummary("c", "renamed", Status.DONE, 2, 3.25, 1766640001.456)
        self._store.append(oldest, ["{}"], expected=1)
        _same([*self._store.list()], [oldest, middle, newest])
        _same({type(summary.status) for summary in self._store.list()}, {Status})

    def test_a_deleted_run_is_gone_and_its_id_is_free(self) -> None:
        self._add("r", 0, 3)
        kept = self._add("r2", 0, 2)
        self._store.delete("r")
        _same([*self._store.list()], [_summary("r2", 2)])
        with _raises(RunNotFoundError):
            self._store.read("r")
        with _raises(ConflictError):
            self._add("r", 3, 1)
        again = self._add("r", 0, 1)
        _same((self._read("r"), self._read("r2")), (again, kept))

    def test_every_run_id_is_a_run_of_its_own(self) -> None:
        with ExitStack() as held:
            for run_id in _AWKWARD_IDS:
                held.enter_context(self._store.hold(run_id))
            logs = {run_id: self._add(run_id, 0, 1) for run_id in _AWKWARD_IDS}
        _same(sorted(summary.run_id for summary in self._store.list()), sorted(logs))
        for run_id, events in logs.items():
            _same(self._read(run_id), events)
            self._store.delete(run_id)

    def test_of_writers_at_one_version_one_wins(self) -> None:
        def write(version: int, number: int) -> str | None:
            event = json.dumps({"writer": number})
            try:
                self._store.append(_summary("r", version + 1), [event], expected=version)
            except ConflictError:
                return None
            return event

        winners: list[str] = []
        for version in range(5):
            winners += _race(partial(write, version))
            _same(len(winners), version + 1)
        _same(self._read("r"), winners)

    def test_a_held_run_is_busy_until_the_block_ends(self) -> None:
        with _raises(KeyError), self._store.hold("r"):
            for _ in range(2):  # being refused must not free it
                with _raises(RunBusyError), self._store.hold("r"):
                    pass
            raise KeyError
        with self._store.hold("r"):
            _same([*self._store.list()], [])

    def test_a_hold_outlasts_deleting_the_run(self) -> None:
        with self._store.hold("r"):
            self._add("r", 0, 1)
            self._store.delete("r")
            with _raises(RunBusyError), self._store.hold("r"):
                pass

    def test_of_threads_that_want_one_run_one_gets_it_and_another_can_free_it(self) -> None:
        def take(number: int) -> str | None:
            try:
                held.enter_context(self._store.hold("r"))
            except RunBusyError:
                return None
            return f"thread {number}"

        for _ in range(2):
            with ExitStack() as held:
                _same(len(_race(take)), 1)

    def test_hundreds_of_runs_are_held_at_once_and_written_by_a_few_threads(self) -> None:
        run_ids = [f"run-{number}" for number in range(500)]
        with ExitStack() as held, ThreadPoolExecutor(4) as pool:
            for run_id in run_ids:
                held.enter_context(self._store.hold(run_id))
            logs = [*pool.map(lambda run_id: self._add(run_id, 0, 2), run_ids)]
        _same([self._read(run_id) for run_id in run_ids], logs)

    def test_a_run_is_seen_to_be_held_for_as_long_as_the_block_lasts(self) -> None:
        for run_id in _AWKWARD_IDS:
            with self._store.hold(run_id):
                _same([self._store.is_held(run_id), self._store.is_held("other")], [True, False])
            _same(self._store.is_held(run_id), False)
        _same([*self._store.list()], [])

    def test_a_selection_passes_every_filter_and_has_the_oldest_run_first(self) -> None:
        new, done, old = runs = [
            RunSummary("a", "flow", Status.RUNNING, 1, 3.0, 3.0),
            RunSummary("b", "flow", Status.DONE, 1, 2.0, 5.0),
            RunSummary("c", "%", Status.RUNNING, 1, 1.0, 4.0),
        ]
        for run in runs:
            self._store.append(run, ["{}"], expected=0)
        select = self._store.select_runs
        _same([*select()], [old, done, new])
        _same([*select(status=("running", "blocked"))], [old, new])
        _same([*select(status=("running",), workflow=("flow",))], [new])
        _same([*select(workflow=("%",))], [old])
        _same([*select(since=4.0)], [old, done])
        _same([*select(workflow=("flow",), limit=1)], [done])
        _same([*select(status=())], [])
        _same([*select(before=(9.0, ""), limit=2)], [new, done])
        _same([*select(before=(2.0, "b"), limit=2)], [old])
        _same([*select(before=(2.0, "c"), workflow=("flow",), limit=2)], [done])

    def test_records_are_made_changed_and_removed(self) -> None:
        texts = {name: f"{name}\0\ud800\n" for name in _AWKWARD_IDS} | {"empty": ""}
        for name, text in texts.items():
            self._store.update_record(name, partial(_unless_there, text))
        _same(dict(self._store.shared_records()), texts)
        self._store.update_record("r", lambda old: f"{old}!")
        self._store.update_record("R", lambda old: old)
        for name in "empty", "absent":
            self._store.update_record(name, lambda _: None)
        with _raises(ZeroDivisionError):
            self._store.update_record("r", lambda _: str(1 / 0))
        del texts["empty"]
        _same(dict(self._store.shared_records()), texts | {"r": f"{texts['r']}!"})
        _same([*self._store.list()], [])

    def test_no_update_of_a_record_is_lost(self) -> None:
        def count(_: int) -> None:
            for _ in range(10):
                self._store.update_record("count", lambda old: str(int(old or 0) + 1))

        _race(count)
        _same(dict(self._store.shared_records()), {"count": "80"})

    def _add(self, run_id: str, expected: int, count: int) -> list[str]:
        version = expected + count
        events = [json.dumps({"seq": seq + 1, "run": run_id}) for seq in range(expected, version)]
        self._store.append(_summary(run_id, version), events, expected=expected)
        return events

    def _read(self, run_id: str, after: int = 0) -> list[str]:
        return [*self._store.read(run_id, after=after)]


def _summary(run_id: str, version: int) -> RunSummary:
    return RunSummary(run_id, "flow", Status.RUNNING, version, 1.0, 1.0 + version)


def _unless_there(text: str, old: str | None) -> str:
    return text if old is None else old


def _race(contender: Callable[[int], str | None]) -> list[str]:
    """Lets eight threads go at once, and returns what the winners returned."""
    start = threading.Barrier(8)

    def contend(number: int) -> str | None:
        start.wait()
        return contender(number)

    with ThreadPoolExecutor(start.parties) as pool:
        return [result for result in pool.map(contend, range(start.parties)) if result]
