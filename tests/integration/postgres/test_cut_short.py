"""A run that release b23ff89 left in the middle of its effects finishes with none repeated."""

import pytest

from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.cut_short import RECORDED, START, TRIALS, restore_world
from support.postgres import sql


@pytest.mark.parametrize(("run_id", "trial"), TRIALS)
def test_each_effect_happens_once_or_is_undone(location, run_id, trial, tmp_path):
    sql(location, (RECORDED / "postgresql.sql").read_text())
    restore_world("postgresql", run_id, tmp_path)

    with fake_clock(start=START + 3600), open_store(location, create=False) as store:
        trial(store, run_id)
