"""What earlier releases stored must open, and go on.

After raising the log's format, record it beside the others: `PYTHONPATH=tests python` this file.
"""

import json
import shutil
from pathlib import Path

import pytest

import fsm
from fsm._log.format import FORMAT
from fsm._views.state import as_json
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support import recorded

STORES = Path(__file__).parents[1] / "specs" / "stores"
LOCATIONS = "sqlite:{}/runs.db", "yaml:{}/runs"


def states(store):
    runs = {summary.run_id: as_json(fsm.load(store, summary.run_id)) for summary in store.list()}
    return json.loads(json.dumps(runs))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("location", LOCATIONS)
def test_a_recorded_store_opens_whole_and_goes_on(version, location, tmp_path, clock):
    folder = shutil.copytree(STORES / f"format-{version}", tmp_path / "copy")

    with open_store(location.format(folder), create=False) as store:
        assert states(store) == json.loads((folder / "states.json").read_text())
        fsm.resolve(store, "report", "approve")
        assert fsm.run(recorded.report(), store, run_id="report").status == "done"
        assert fsm.run(recorded.single(0), store, run_id="crashed").stages["draft"].attempts == 2


def record(folder):
    for location in LOCATIONS:
        with fake_clock(start=1_766_620_800.0), open_store(location.format(folder)) as store:
            fsm.run(recorded.report(), store, run_id="report", inputs={"topic": "tides"})
            fsm.Stepper(recorded.single(0), store, run_id="crashed")
            fsm.run(recorded.single(9), store, run_id="answered")
            fsm.resolve(store, "answered", "accept", output={"by": "hand"})
            fsm.rollback(store, "answered", "draft", note="once more")
            fsm.run(recorded.single(9, policy=fsm.Policy(max_attempts=1)), store, run_id="answered")
            fsm.resolve(store, "answered", "abort")
            (folder / "states.json").write_text(json.dumps(states(store), indent=1) + "\n")


if __name__ == "__main__":
    (STORES / f"format-{FORMAT}").mkdir(parents=True)
    record(STORES / f"format-{FORMAT}")
