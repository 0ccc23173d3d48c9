import sqlite3

import pytest


@pytest.fixture(params=["sqlite", "yaml"])
def location(request, tmp_path):
    """Of each store on disk, not yet made, inside `tmp_path`."""
    return f"{request.param}:{tmp_path}/new/runs"


@pytest.fixture
def traced():
    """The statements of `connections`."""
    return []


@pytest.fixture
def connections(monkeypatch, traced):
    """Those made to SQLite from now on."""
    made, connect = [], sqlite3.connect

    def tracing(*arguments, **options):
        made.append(db := connect(*arguments, **options))
        db.set_trace_callback(traced.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", tracing)
    return made
