from contextlib import nullcontext

import pytest

from fsm.adapters import open_store
from fsm.testing import RepositoryContract
from support.stores import AcrossProcesses, Released


class TestMemory(RepositoryContract):
    def make_store(self, folder):
        return open_store("memory:")


class TestSqlite(RepositoryContract):
    def make_store(self, folder):
        return open_store(folder / "runs.db")


class TestYaml(RepositoryContract):
    def make_store(self, folder):
        return open_store(f"yaml:{folder}")


class TestReleased(RepositoryContract):
    def make_store(self, folder):
        return Released()


@pytest.mark.slow
class TestOnDisk(AcrossProcesses):
    pass


class NeverBusy(Released):
    def hold(self, run_id):
        return nullcontext()


class Trimming(Released):
    def read(self, run_id, *, after=0):
        return [event.strip() for event in super().read(run_id, after=after)]


class NewestFirst(Released):
    def list(self):
        return super().list()[::-1]


@pytest.mark.parametrize(
    ("faulty", "test"),
    [
        (NeverBusy, "test_a_held_run_is_busy_until_the_block_ends"),
        (Trimming, "test_events_come_back_exactly"),
        (NewestFirst, "test_the_listing_has_the_latest_summaries_oldest_run_first"),
    ],
)
def test_the_contract_fails_a_faulty_store(faulty, test):
    class Suite(RepositoryContract):
        def make_store(self, folder):
            return faulty()

    suite = Suite()
    suite.setup_method()
    with pytest.raises(AssertionError):
        getattr(suite, test)()
    suite.teardown_method()
