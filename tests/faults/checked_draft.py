"""A plain program for the trials: its first draft fails a check."""

import fsm
from fsm.adapters import open_store


def research(attempt):
    return f"Tides follow the moon. {attempt.feedback}"


def has_sources(attempt):
    return fsm.Verdict("Sources" in attempt.output, "list your Sources")


flow = fsm.Workflow("report", [fsm.Stage("research", research, verify=[has_sources])])
with open_store("runs.db") as store:
    print(fsm.run(flow, store, run_id="r1").outputs)
