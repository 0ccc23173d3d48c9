import pytest

from fsm.adapters import open_store


@pytest.fixture
def default_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(".fsm/runs.db") as store:
        yield store
