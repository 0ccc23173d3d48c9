"""`fsm replay`, `export`, `import` and `prune`."""

import json
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.recorded import command, put, records, report, sealed, single

DAY = 86_400


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    with open_store(".fsm/runs.db") as store:
        fsm.run(single(3, policy=fsm.Policy(max_attempts=4)), store, run_id="r")
        yield store


@pytest.fixture
def exported():
    Path("r.jsonl").write_bytes(command("export r").stdout_bytes)
    return Path("r.jsonl").read_text()


def run_ids(store):
    return {summary.run_id for summary in store.list()}


@pytest.mark.parametrize("source", ["r", "r.jsonl", "-"])
def test_replay_takes_an_id_a_file_or_stdin(source, exported):
    assert "the same decisions in 5 events" in command(f"replay {source}", stdin=exported).stdout


def test_keys_that_the_policy_file_leaves_out_stay_as_recorded():
    Path("p.yaml").write_text("wait: 1s")
    command("replay r --policy p.yaml")
    Path("p.yaml").write_text("max_attempts: 3")  # the default, but not this run's

    assert "now attempts_spent" in command("replay r --policy p.yaml", exits=7).stdout
    found = json.loads(command("replay r --policy p.yaml --json", exits=7).stdout)
    assert (found["diverged"], found["ending"]) == (True, "blocked")
    assert found["divergence"]["event"] == 4


def test_replay_of_a_whole_store(store):
    Path("p.yaml").write_text("max_attempts: 2")
    assert command("replay --all").stdout == "0 of 1 run would change.\n"
    found = json.loads(command("replay --all --policy p.yaml --json", exits=7).stdout)
    assert (found["successes_lost"], found["attempts_saved"]) == (["r"], 2)
    put(store, "broken", ["{}"])
    assert "Left out" in command("replay --all", exits=1).stdout


def test_stepping_and_the_state_at_an_event(store):
    assert "After event 2 of 5, run r was running" in command("replay r --at 2").stdout
    assert "3  failed    draft  RUNNING -> PENDING" in command("replay r --steps").stdout
    found = json.loads(command("replay r --at 2 --steps --json").stdout)
    assert found["state"]["stages"]["draft"]["attempts"] == 2
    assert found["steps"][1]["transitions"][0]["rule"] == "retry"
    fsm.run(single(9), store, run_id="stuck")
    assert "ATTEMPTS_EXHAUSTED" in command("replay stuck --at 4").stdout


@pytest.mark.parametrize(
    ("call", "exits", "message"),
    [
        ("replay", 2, "give a run's id"),
        ("replay r --all", 2, "give a run's id"),
        ("replay --all --steps", 2, "need one run"),
        ("replay r --at 9", 2, "from 1 to 5"),
        ("replay r --policy typo.yaml", 2, "typo.yaml, line 1: unknown key"),
        ("replay gone.jsonl", 2, "no such file"),
        ("replay gone", 1, "gone"),
        (f"replay {'x' * 300}", 2, "the limit is 200"),
        ("export gone", 1, "gone"),
        ("import list.json", 2, "not an exported run"),
        ("import typo.yaml", 2, "not an exported run"),
        ("replay typo.yaml", 2, "not an exported run"),
        ("import empty.jsonl", 1, "event 1: it is missing"),
        ("prune", 2, "--older-than"),
        ("prune --older-than soon", 2, "must be seconds"),
    ],
)
def test_mistakes(call, exits, message):
    for name, text in {"typo.yaml": "attempts: 2", "list.json": "[{", "empty.jsonl": ""}.items():
        Path(name).write_text(text)
    assert message in command(call, exits=exits).stderr


@pytest.mark.parametrize("option", ["", "--json"])
def test_a_run_moves_between_stores_byte_for_byte_and_carries_on(store, option):
    fsm.run(report(), store, run_id="é", inputs={"topic": "潮 \u2028", "n": 1e-7})
    first = command("export é").stdout_bytes
    source = ".fsm/runs.db"
    for target in "yaml:runs", "other.db":
        text = command(f"export é {option} --store {source}").stdout
        assert "Imported" in command(f"import - --store {target}", stdin=text).stdout
        assert command(f"export é --store {target}").stdout_bytes == first
        source = target
    with open_store(source) as other:
        assert other.list() == [summary for summary in store.list() if summary.run_id == "é"]
        fsm.resolve(other, "é", "approve")
        assert fsm.run(report(), other, run_id="é").status == "done"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_import_reads_a_file_as_windows_saves_it(exported, encoding):
    Path("saved").write_bytes(exported.replace("\n", " \r\n\r\n").encode(encoding))
    command("import saved --store new.db")
    assert command("export r --store new.db").stdout == exported


@pytest.mark.parametrize("ending", ["\n", "\r"])
@pytest.mark.parametrize("marks", [0, 1, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_an_export_is_the_same_from_stdin_and_as_a_file(exported, encoding, marks, ending):
    data = ("\ufeff" * marks + exported.replace("\n", ending)).encode(encoding)
    Path("saved").write_bytes(data)
    assert command("replay saved").stdout == command("replay r.jsonl").stdout
    assert command("replay -", stdin=data).stdout == command("replay r.jsonl").stdout


def test_a_byte_that_is_no_text_is_damage_from_stdin_and_as_a_file(exported):
    data = exported.encode().replace(b'"seq":2,', b'"seq":2,\xff')
    Path("saved").write_bytes(data)
    assert "event 2" in command("import saved", exits=1).stderr
    assert "event 2" in command("import -", stdin=data, exits=1).stderr


def test_import_adds_only_what_the_store_lacks(exported):
    start = "".join(exported.splitlines(keepends=True)[:2])
    added = [
        json.loads(command("import - --store new.db --json", stdin=text).stdout)["added"]
        for text in (start, exported, exported, start)
    ]
    assert added == [2, 3, 0, 0]
    assert "already has" in command("import r.jsonl --store new.db").stdout
    assert command("export r --store new.db").stdout == exported


def test_import_never_overwrites_and_respects_the_hold(exported):
    with open_store("new.db") as other:
        with other.hold("r"):
            command("import r.jsonl --store new.db", exits=6)
        kept = fsm.run(single(0), other, run_id="r")
        assert "another run 'r'" in command("import r.jsonl --store new.db", exits=1).stderr
        assert fsm.load(other, "r") == kept


def test_a_damaged_export_leaves_no_trace(exported):
    Path("r.jsonl").write_text(exported.replace('"fine"', '"good"'))
    for call in "import r.jsonl --store new.db", "replay r.jsonl":
        assert "r.jsonl is damaged at event 5" in command(call, exits=1).stderr
    assert not Path("new.db").exists()


def test_import_refuses_what_no_store_may_hold(exported, monkeypatch):
    first = records(exported.splitlines())[0]
    first["input"]["run_id"] = "a\nb"
    assert "control characters" in command("import -", stdin=sealed([first])[0], exits=1).stderr
    first["input"]["run_id"] = "é"
    compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    monkeypatch.setattr("fsm._log.codec.dump", compact.encode)
    assert "ASCII" in command("import -", stdin=sealed([first])[0], exits=1).stderr


def test_prune_deletes_only_old_finished_runs_and_only_when_told(store, clock):
    for run_id, kind in ("blocked", "logic"), ("escalated", "permission"), ("aborted", "logic"):
        fsm.run(single(9, kind), store, run_id=run_id)
    fsm.resolve(store, "aborted", "abort")
    fsm.Stepper(single(0), store, run_id="running")
    late = fsm.Stepper(single(0), store, run_id="finished late")
    clock.advance(8 * DAY)
    late.report(late.actions()[0], "fine")
    before = run_ids(store)

    assert "Would delete 2 runs" in command("prune --older-than 7d").stdout
    assert command("prune --older-than 9d --yes").stdout == "Nothing to delete.\n"
    assert run_ids(store) == before
    assert "Deleted 2 runs" in command("prune --older-than 7d --yes").stdout
    assert before - run_ids(store) == {"r", "aborted"}


def test_prune_keeps_a_busy_run_and_a_damaged_one(store, clock):
    put(store, "broken", ["{}"])
    clock.advance(DAY)
    fsm.run(single(0), store, run_id="old")
    clock.advance(DAY)
    with store.hold("r"):
        found = json.loads(command("prune --older-than 1h --yes --json").stdout)
    assert [run["run_id"] for run in found["runs"]] == ["old"]
    assert found["kept"].keys() == run_ids(store) == {"r", "broken"}


def test_prune_looks_again_before_it_deletes(store, clock, monkeypatch):
    for run_id in "reopened", "gone":
        clock.advance(1)
        fsm.run(single(0), store, run_id=run_id)
    clock.advance(DAY)
    listing = store.list()
    monkeypatch.setattr(type(store), "list", lambda _: listing)
    fsm.rollback(store, "reopened", "draft")
    store.delete("gone")

    found = json.loads(command("prune --older-than 1m --yes --json").stdout)

    assert ([run["run_id"] for run in found["runs"]], found["kept"]) == (["r"], {})
    assert fsm.load(store, "reopened").status == "running"


def test_the_log_of_a_yaml_store_is_no_export_and_is_not_called_damaged(store):
    fsm.run(single(0), store, run_id="r")
    command("import - --store yaml:runs", stdin=command("export r").stdout)
    assert "`fsm export ID` writes one" in command("replay runs/r/log.jsonl", exits=2).stderr
