"""Appends that report a failure, whether or not they took effect."""

from contextlib import suppress

import pytest

import fsm
from support.crashes import STORES, Trial, usual

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("scheme", STORES)]


@pytest.mark.parametrize("error", [fsm.StoreError, OSError])
def test_a_write_that_succeeded_but_reported_failure_costs_nothing(scheme, tmp_path, error):
    def lie(store, boundary):
        if boundary % 2:
            raise error("no acknowledgement")

    trial = Trial(scheme, tmp_path, awaited=error is OSError)
    trial.drive(lie)
    assert trial.check().rules == usual().rules


@pytest.mark.parametrize("boundary", [14, 15], ids=["not written", "written"])
def test_a_run_goes_on_after_each_failed_write_that_cannot_be_looked_up(scheme, tmp_path, boundary):
    faults = []

    def fail(store, reached):
        def unreadable(*_, **__):
            del store.read
            raise fsm.StoreError("cannot read")

        if reached == boundary:
            faults.append(reached)
            store.read = unreadable
            raise fsm.StoreError("cannot write")

    trial = Trial(scheme, tmp_path)
    for _ in range(100):
        with suppress(fsm.StoreError):
            trial.drive(fail)
            break
    trial.check()
    assert len(faults) > 3
