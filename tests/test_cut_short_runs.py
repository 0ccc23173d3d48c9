"""A run that release b23ff89 left in the middle of its effects finishes with none repeated."""

import shutil

import pytest

from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.cut_short import RECORDED, START, TRIALS, restore_world


@pytest.mark.parametrize(("run_id", "trial"), TRIALS)
@pytest.mark.parametrize(
    ("sort", "path"), [("sqlite", "runs.db"), pytest.param("yaml", "runs", marks=pytest.mark.slow)]
)
def test_each_effect_happens_once_or_is_undone(sort, path, run_id, trial, tmp_path):
    copy = shutil.copytree if sort == "yaml" else shutil.copy
    copy(RECORDED / path, tmp_path / path)
    restore_world(sort, run_id, tmp_path)

    with fake_clock(start=START + 3600), open_store(f"{sort}:{tmp_path / path}") as store:
        trial(store, run_id)
