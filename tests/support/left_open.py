"""Runs that release b23ff89 left open, besides those of `cut_short`. `record_open` made them.

The stores in specs/stores/format-2 name this module and its handlers, so rename nothing.
"""

import gzip
import json
from types import SimpleNamespace

import fsm
from fsm.testing import fake_clock

from . import cut_short, recorded
from .cut_short import APPROVALS, CASES, START, TRIP, Case, ask, email, ship, stage, trip, world

RECORDED = cut_short.RECORDED.parent
WAITING = RECORDED / "waiting"
SERVICE = fsm.Service("carrier", per_minute=60)
OUTAGE_ENDS = START + 600
carrier = SimpleNamespace(is_busy=False)  # it was, during the recording


def busy_at_first(attempt):
    made = [ask("why"), email("ann")]
    if carrier.is_busy:
        raise fsm.StageError("transient", "the carrier is busy", retry_after=120)
    return [*made, ship(7)]


def in_an_outage(attempt):
    """The context is the clock."""
    made = email("ann")
    if attempt.context.now() < OUTAGE_ENDS:
        raise RuntimeError("HTTP 503 Service Unavailable")
    return [made, ship(7)]


def page(escalation):
    world.add("page")


WAITS = {
    "retry": Case(stage(busy_at_first), None, ["ask why", "email ann", "ship 7"]),
    "outage": Case(stage(in_an_outage, uses=SERVICE), None, ["email ann", "ship 7"]),
}

# --- On Temporal

KILLED = [
    "lookup-happened",
    "lookup-not",
    "idempotent-happened",
    "neither-happened",
    "between",
    "async",
    "within-step",
    "undo-happened",
    "items-at-once",
    "child",
]
ON_TEMPORAL = {
    **{name: CASES[name] for name in KILLED},
    "handler-asks": APPROVALS["handler-asks"],
    "to-abort": APPROVALS["stage-asks"],
    "answered": APPROVALS["stage-asks"],  # with resume=False
    "notified": Case(stage(trip, approval="after"), None, [*TRIP], also=("page",)),
    "retry": WAITS["retry"],
}


def on_temporal(run_id):
    """The run's workflow. Its task queue is the run's id."""
    if run_id == "report":
        return recorded.report()
    if run_id == "reopened":  # it finished, so its rollback began a second execution
        return recorded.single(0, approval="after")
    flow = ON_TEMPORAL[run_id].workflow()
    return fsm.Workflow("shop", flow.stages, notify=page) if run_id == "notified" else flow


def temporal_runs():
    """By run id: its `history`, its `log` if the run rests, and the `world` that it left."""
    return json.loads(gzip.decompress((RECORDED / "temporal.json.gz").read_bytes()))


def assert_goes_on_after_its_wait(store, run_id, folder):
    then = json.loads((WAITING / "then.json").read_text())
    world.open(folder / "world.txt", then["worlds"][run_id])
    assert store.shared_records() == then["records"]

    with fake_clock(start=START + 100) as clock:
        [summary] = [run for run in fsm.find(store) if run.run_id == run_id]
        assert summary.status == "running"
        state = fsm.run(WAITS[run_id].workflow(), store, run_id=run_id, context=clock)
        assert clock.now() >= {"retry": START + 120, "outage": OUTAGE_ENDS}[run_id]
    cut_short.assert_done(WAITS[run_id], state)
