"""What earlier releases stored must open, go on, and replay as it was decided.

Until it is released, record the current format with `PYTHONPATH=tests python` this file.
"""

import gzip
import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import attrs
import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support import recorded
from support.engines import RUN, StoreEngine
from support.scenarios import load_scenarios, play

STORES = Path(__file__).parents[1] / "specs" / "stores"
LOCATIONS = "sqlite:{}/runs.db", "yaml:{}/runs"
FORMAT = 3  # the current one
START = 1_766_620_800.0
every_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def states(store):
    def is_public(field, value):
        is_derived = field.name in ("address", "options", "request")  # from the other fields
        return not (field.name[0] == "_" or is_derived or (field.name, value) == ("traceback", ""))

    runs = (fsm.load(store, summary.run_id) for summary in store.list())
    return {run.run_id: attrs.asdict(run, filter=is_public) for run in runs}


@every_format
@pytest.mark.parametrize("location", LOCATIONS)
def test_a_recorded_store_opens_whole_and_goes_on(version, location, tmp_path, clock):
    folder = shutil.copytree(STORES / f"format-{version}", tmp_path / "copy")

    with open_store(location.format(folder), create=False) as store:
        recorded.assert_states(store, folder)
        before = list(store.read("report"))
        fsm.resolve(store, "report", "approve")
        assert fsm.run(recorded.report(), store, run_id="report").status == "done"
        assert fsm.run(recorded.single(0), store, run_id="crashed").stages["draft"].attempts == 2

        after = list(store.read("report"))
        marks = {e["seq"]: e["format"] for e in recorded.records(after) if "format" in e}
        assert after[: len(before)] == before
        assert marks == (
            {1: FORMAT} if version == FORMAT else {1: version, len(before) + 1: FORMAT}
        )
        assert not [run.run_id for run in store.list() if fsm.replay(store, run.run_id).diverged]


@pytest.mark.slow
@every_format
def test_the_recorded_log_of_every_scenario_is_replayed_by_todays_rules(version):
    logs = json.loads(
        gzip.decompress((STORES / f"format-{version}/scenarios.json.gz").read_bytes())
    )

    diverged = []
    for name, lines in logs.items():
        with open_store("memory:") as store:
            recorded.put(store, RUN, lines)
            if (replay := fsm.replay(store, RUN)).diverged:
                diverged.append(f"{name}: {replay.divergence}")

    assert len(logs) > 180
    # Revisions had no limit of their own before format 3, and format 1 had other fallback rules.
    revising = [line for line in diverged if "now revisions_spent" in line]
    others = [line.partition(":")[0] for line in diverged if line not in revising]
    assert len(revising) == (3 if version < 3 else 0), diverged
    assert others == ["degrading"] * (4 if version == 1 else 0), diverged


def record(folder):
    for location in LOCATIONS:
        with fake_clock(start=START), open_store(location.format(folder)) as store:
            recorded.fill(store)
            (folder / "states.json").write_text(json.dumps(states(store), indent=1) + "\n")
    logs = {}
    for scenario in load_scenarios():
        with fake_clock(start=START) as clock, open_store("memory:") as store:
            with TemporaryDirectory() as scratch, chdir(scratch):
                play(scenario, engine := StoreEngine(store, clock), ".")
            logs[str(scenario)] = list(engine.log())
    (folder / "scenarios.json.gz").write_bytes(gzip.compress(json.dumps(logs).encode(), mtime=0))
    for lock in [*folder.glob("runs.db?*"), folder / "runs/.holds", folder / "runs/.changed"]:
        lock.unlink()


if __name__ == "__main__":
    shutil.rmtree(current := STORES / f"format-{FORMAT}", ignore_errors=True)
    current.mkdir()
    with patch("fsm._session.errors._frames", return_value=recorded.FRAMES):
        record(current)
