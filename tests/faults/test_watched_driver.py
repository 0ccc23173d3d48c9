"""The check that trials.py makes of a run can fail."""

import pytest

from support.ledger import Ledger
from support.watched_driver import check, note_log

LOG = ["started", "produced"]


@pytest.fixture
def ledger(tmp_path):
    """Of a driver whose handler has returned, and whose result is not yet stored."""
    ledger = Ledger(tmp_path / "ledger")
    note_log(ledger, 0, LOG[:1])
    ledger.add("called", name=["a", "work"])
    ledger.add("returned", name=["a", "work"], rejects=False)
    return ledger


@pytest.mark.parametrize("log", [LOG[:1], ["started", "crashed"]])
def test_it_notices_a_lost_write(ledger, log):
    note_log(ledger, 1, LOG[1:])
    check(ledger, LOG)
    with pytest.raises(AssertionError, match="write is lost"):
        check(ledger, log)


def test_work_may_be_done_again_only_until_its_result_is_stored(ledger):
    ledger.add("started")
    note_log(ledger, 0, LOG[:1])
    ledger.add("called", name=["a", "work"])
    ledger.add("returned", name=["a", "work"], rejects=False)
    note_log(ledger, 1, LOG[1:])
    check(ledger, LOG)

    ledger.add("started")
    ledger.add("called", name=["a", "work"])
    with pytest.raises(AssertionError, match="was redone"):
        check(ledger, LOG)
