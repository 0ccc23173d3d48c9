import re
from pathlib import Path

import fsm
from fsm.adapters import open_store

PAGE = Path(__file__).parents[3] / "docs" / "integrations" / "temporal.md"


def test_the_examples_run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    namespace = {}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M):
        exec(compile(block, str(PAGE), "exec"), namespace)
    with open_store("runs.db") as store:
        assert fsm.load(store, "r1").status == "done"
