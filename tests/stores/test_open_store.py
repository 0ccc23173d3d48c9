import os
import stat
import subprocess
import sys

import pytest

import fsm.adapters
from fsm import DefinitionError, StoreError
from fsm.adapters import open_store
from support.stores import add, summary


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.mark.parametrize(
    ("given", "kind", "made"),
    [
        ("runs.db", "sqlite", "runs.db"),
        ("a/b/runs.SQLITE", "sqlite", "a/b/runs.SQLITE"),
        ("SQLite:runs", "sqlite", "runs"),
        ("what? #1 100%.db", "sqlite", "what? #1 100%.db"),
        ("~/runs.db", "sqlite", "home/runs.db"),
        ("yaml:a/runs.db", "yaml", "a/runs.db"),
    ],
)
def test_a_location_picks_the_store_and_its_place(tmp_path, given, kind, made):
    with open_store(given) as store:
        os.chdir("/")
        add(store, "r", 0)
        assert repr(store) == f"<store {kind}:{tmp_path / made}>"
    with open_store(f"{kind}:{tmp_path / made}", create=False) as store:
        assert store.list() == [summary("r", 1)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("runs", "what kind of store 'runs' is"),
        ("", "what kind of store '' is"),
        ("host=db password=hunter2", "what kind of store that location is"),
        ("mysql://me:hunter2@db/runs.db", "no installed package offers a store for mysql:"),
        ("memory:name", "nothing may follow"),
        ("sqlite::memory:", "use the location memory:"),
        ("yaml:", "needs a path"),
        ("a\0.db", "needs a path"),
        (None, "not NoneType"),
    ],
)
def test_a_wrong_location_is_refused_and_nothing_is_made(tmp_path, given, message):
    with pytest.raises(DefinitionError, match=message) as caught:
        open_store(given)
    assert "hunter2" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_store_is_not_made_unless_asked(tmp_path, location):
    with pytest.raises(StoreError, match=r"there is no store at .*new/runs"):
        open_store(location, create=False)
    assert list(tmp_path.iterdir()) == []


def test_a_file_in_the_way_is_a_store_error(tmp_path, location):
    (tmp_path / "new").touch()
    with pytest.raises(StoreError, match="cannot open the store"):
        open_store(location)


def test_only_the_owner_can_read_a_store(tmp_path, location):
    mask = os.umask(0)
    try:
        with open_store(location) as store, store.hold("r"):
            add(store, "r", 0)
            modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    finally:
        os.umask(mask)
    assert modes == {0o600, 0o700}


@pytest.mark.parametrize(("version", "event"), [(2, "{}"), (1, "{\n}"), (1, '"\xe9"')])
def test_a_batch_that_could_not_be_read_back_is_refused(location, version, event):
    with open_store(location) as store:
        with pytest.raises(DefinitionError):
            store.append(summary("r", version), [event], expected=0)
        assert store.list() == []


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "shelf.py").write_text(
        "from fsm.adapters import open_store\n"
        "def good(location): return open_store(location.replace('good', 'yaml'))\n"
        "def refusing(location): return open_store('yaml:')\n"
        "def broken(location): raise ValueError(location)\n"
        "def wrong(location): return {}\n"
    )
    info = tmp_path / "shelf-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shelf\nVersion: 1\n")
    entries = [f"{name} = shelf:{name}" for name in ("good", "refusing", "broken", "wrong")]
    (info / "entry_points.txt").write_text("\n".join(["[fsm.stores]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)


def test_another_package_offers_a_scheme(tmp_path, plugins):
    with open_store("good:runs") as store:
        assert repr(store) == f"<store yaml:{tmp_path}/runs>"


@pytest.mark.parametrize(
    ("scheme", "kind", "message"),
    [
        ("refusing", DefinitionError, "needs a path"),
        ("broken", StoreError, "shelf:broken could not open a store: ValueError$"),
        ("wrong", StoreError, "shelf:wrong returned dict"),
    ],
)
def test_another_package_that_fails_is_named(plugins, scheme, kind, message):
    with pytest.raises(kind, match=message):
        open_store(f"{scheme}://me:hunter2@db")


def test_postgres_without_its_extra_says_what_to_install(monkeypatch):
    for module in "postgres", "postgres_connection":
        monkeypatch.delitem(sys.modules, f"fsm.adapters._stores.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match=r"recovery-fsm\[postgres\]"):
        open_store("postgresql:///runs")


def test_opening_a_database_imports_no_other_stores_packages():
    open_store("runs.db").close()
    program = (
        "import sys, fsm.testing; from fsm.adapters import open_store;"
        "open_store('runs.db').list(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "sqlite3" in modules
    assert not {"yaml", "psycopg", "pytest"} & set(modules)


def test_the_package_offers_two_names():
    assert all(callable(getattr(fsm.adapters, name)) for name in fsm.adapters.__all__)
    assert not hasattr(fsm.adapters, "load_store")
    assert repr(open_store("memory:")) == "<store memory:>"
