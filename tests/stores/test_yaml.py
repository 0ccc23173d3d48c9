import errno
import fcntl
import json
import os
import shutil
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from fsm import ConflictError, CorruptRunError, RunNotFoundError, RunSummary, Status, StoreError
from fsm.adapters import open_store
from support.stores import add, contents, summary

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.fixture
def store(tmp_path):
    with open_store(f"yaml:{tmp_path}") as opened:
        yield opened


@pytest.fixture
def events(store):
    """Of the run "r", in three batches of two."""
    return [event for version in (0, 2, 4) for event in add(store, "r", version, 2)]


@pytest.fixture
def log(tmp_path, events):
    return tmp_path / "r/log.jsonl"


@contextmanager
def fresh():
    """A store and its folder, for each of Hypothesis's examples."""
    with tempfile.TemporaryDirectory() as folder, open_store(f"yaml:{folder}") as store:
        yield store, Path(folder)


def folder_name(run_id):
    with fresh() as (store, folder):
        add(store, run_id, 0)
        [log] = folder.glob("*/log.jsonl")
        return log.parent.name


def fail(*_):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def test_the_log_is_json_lines(log, events):
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [json.dumps(event) for line in lines for event in line["events"]] == events


@pytest.mark.slow
def test_a_log_torn_at_any_byte_opens_at_the_last_whole_batch_and_goes_on(store, log, events):
    whole = log.read_bytes()
    for size in range(len(whole)):
        log.write_bytes(whole[:size])
        kept = 2 * whole[:size].count(b"\n")
        assert store.list() == ([summary("r", kept)] if kept else [])
        if kept:
            assert store.read("r") == events[:kept]
            assert store.read("r", after=1) == events[1:kept]
        else:
            with pytest.raises(RunNotFoundError):
                store.read("r")
        assert log.stat().st_size == size
        more = add(store, "r", kept)
        assert store.read("r") == events[:kept] + more
        assert log.read_bytes().endswith(b"\n")


def test_zeros_left_by_a_power_cut_are_a_torn_write(store, log, events):
    log.write_bytes(log.read_bytes() + bytes(20_000))
    assert store.read("r") == events


@pytest.mark.slow
@pytest.mark.parametrize("change", [lambda byte: byte ^ 1, lambda byte: 10 if byte != 10 else 0])
def test_any_changed_byte_is_reported_at_its_batch(store, log, change):
    whole = log.read_bytes()
    for at, byte in enumerate(whole):
        log.write_bytes(whole[:at] + bytes([change(byte)]) + whole[at + 1 :])
        for after in 0, 1:
            with pytest.raises(CorruptRunError, match="run 'r' in yaml:") as caught:
                store.read("r", after=after)
            assert caught.value.position == 1 + 2 * whole[:at].count(b"\n")


@pytest.mark.parametrize(("order", "position"), [("12", 1), ("02", 3), ("021", 3), ("0112", 5)])
def test_lines_lost_moved_or_repeated_are_reported(store, log, order, position):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[int(number)] for number in order))
    for after in 0, 1:
        with pytest.raises(CorruptRunError, match="goes on from event") as caught:
            store.read("r", after=after)
        assert caught.value.position == position


@pytest.mark.parametrize("ending", [b"!\n", b"}!"])
def test_a_damaged_end_is_never_written_over(store, log, ending):
    log.write_bytes(broken := log.read_bytes()[:-2] + ending)
    for expected in 0, 4, 6:
        with pytest.raises(CorruptRunError):
            add(store, "r", expected)
    assert log.read_bytes() == broken


def test_a_damaged_run_is_listed_with_a_warning_and_can_be_deleted(store, log, caplog):
    add(store, "s", 0)
    log.write_bytes(log.read_bytes() + b"a note\n")
    assert store.list() == [summary("r", 6), summary("s", 1)]
    assert f"{log} is damaged" in caplog.text
    store.delete("r")
    assert store.list() == [summary("s", 1)]


def test_a_copied_folder_is_not_taken_for_another_run(tmp_path, store, log, caplog):
    shutil.copytree(log.parent, tmp_path / "copy")
    assert store.list() == [summary("r", 6)]
    assert "a copy of another run" in caplog.text
    with pytest.raises(CorruptRunError, match="belongs to run 'r'"):
        store.read("copy", after=5)


def test_listing_appending_and_catching_up_read_only_the_end(store, tmp_path):
    for version in range(50):
        add(store, "r", version)
    log = tmp_path / "r/log.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"damage that a reader would find\n" * 49 + lines[-1])
    assert [run.version for run in store.list()] == [50]
    assert add(store, "r", 50) == store.read("r", after=50)


def test_a_batch_whose_sync_failed_is_never_read(store, events, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="Input/output error"):
        patch.setattr(os, "fsync", fail)
        add(store, "r", 6)
    assert store.read("r") == events
    assert add(store, "r", 6, again=True) == store.read("r", after=6)


def test_nor_is_it_read_when_it_cannot_be_taken_back(store, events, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(os, "fsync", fail)
        patch.setattr(os, "ftruncate", fail)
        add(store, "r", 6)
    with pytest.raises(StoreError, match="could not be undone"):
        store.read("r", after=6)


def test_a_writer_that_waited_for_a_run_being_deleted_is_refused(store, events, monkeypatch):
    def delete_first(descriptor, operation):
        monkeypatch.undo()
        store.delete("r")
        fcntl.flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", delete_first)
    with pytest.raises(ConflictError):
        add(store, "r", 6)


@pytest.mark.parametrize("name", ["notes", "notes/todo.txt", "notes/log.jsonl"])
@pytest.mark.parametrize("text", ['{"theirs": 1}', '{"theirs": 1}\n'])
def test_someone_elses_files_are_left_alone(tmp_path, store, name, text):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    assert store.list() == []
    with pytest.raises(StoreError):
        add(store, "notes", 0)
    with pytest.raises(RunNotFoundError):
        store.delete("notes")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("marker", "message"), [("recovery-fsm 2\n", "has format 2"), ("tabs", "not a store of runs")]
)
def test_a_newer_or_foreign_format_is_refused_untouched(tmp_path, marker, message):
    (tmp_path / ".format").write_text(marker)
    with pytest.raises(StoreError, match=message):
        open_store(f"yaml:{tmp_path}")
    assert contents(tmp_path) == {tmp_path / ".format": marker.encode()}


def test_plain_ids_name_their_folders():
    assert [folder_name(name) for name in ("r1", "a-b_c.1")] == ["r1", "a-b_c.1"]
    assert folder_name("Team/Report 7").startswith("Team-Report-7~")


@pytest.mark.slow
@seeded
@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=200))
def test_any_id_has_a_safe_folder_that_no_change_of_case_shares(run_id):
    name = folder_name(run_id)
    assert name.isascii() and len(name) <= 255 and "/" not in name and name[0] not in ".-"
    for other in {run_id.swapcase(), name} - {run_id}:
        assert folder_name(other).lower() != name.lower()


pieces = st.sampled_from([',"events":[', '"', "\\", "]}", "\r", "\0", "x"])
awkward = st.lists(pieces).map("".join)


@pytest.mark.slow
@seeded
@given(awkward, st.lists(awkward, min_size=1))
def test_a_batch_comes_back_whatever_it_holds(name, events):
    written = RunSummary("r", name, Status.DONE, len(events), 0.1, 1e9)
    with fresh() as (store, _):
        store.append(written, events, expected=0)
        assert (store.list(), store.read("r")) == ([written], events)


@pytest.mark.slow
@seeded
@given(st.sampled_from(["run", "sizes"]), st.lists(st.none() | st.floats() | st.text(), max_size=7))
def test_nonsense_with_a_right_checksum_is_damage(field, value):
    fields = {"run": ["r", "flow", "done", 1, 0, 0], "sizes": [2], field: [*value, None]}
    body = f'{json.dumps(fields)[1:-1]},"events":[{{}}]}}\n'.encode()
    with fresh() as (store, folder), pytest.raises(CorruptRunError):
        (folder / "r").mkdir()
        (folder / "r/log.jsonl").write_bytes(b'{"crc":"%08x",' % zlib.crc32(body) + body)
        store.read("r")


edits = st.tuples(st.integers(0, 500), st.integers(0, 200), st.binary(max_size=8) | st.just(b"\n"))


@pytest.mark.slow
@seeded
@given(st.lists(edits, min_size=1, max_size=3), st.integers(0, 7))
def test_a_mangled_log_gives_true_events_or_an_error_and_is_not_changed(changes, after):
    with fresh() as (store, folder):
        events = [event for version in (0, 2, 4) for event in add(store, "r", version, 2)]
        data = bytearray((log := folder / "r/log.jsonl").read_bytes())
        for at, removed, inserted in changes:
            data[at : at + removed] = inserted
        log.write_bytes(data)
        assert {listed.version for listed in store.list()} <= {2, 4, 6}
        try:
            found = store.read("r", after=after)
        except (CorruptRunError, RunNotFoundError):
            found = []
        assert found == events[after : after + len(found)]
        assert log.read_bytes() == data
