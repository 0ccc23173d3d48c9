"""A host that keeps the log itself, as Temporal does."""

import asyncio
import gzip
import json
from pathlib import Path

import pytest

import fsm
from fsm.core import Answer
from fsm.ports.drive import Replica

FORMAT_1 = Path(__file__).parents[2] / "specs/stores/format-1/scenarios.json.gz"


def test_one_copy_decides_while_another_does_the_work():
    @fsm.effect
    def pay(order):
        assert [json.loads(line)["input"]["type"] for line in log][-1] == "effect_begun"
        return "paid"

    flow = fsm.Workflow("shop", [fsm.Stage("pay", lambda attempt: pay(7), approval="after")])
    decider, worker, log = Replica("r"), Replica("r", flow), []

    def record(inputs):
        lines = [decider.decide(json.loads(json.dumps(each)), now=0) for each in inputs]
        log.extend(lines)
        worker.read(lines)

    record(worker.opening())
    [action] = decider.open
    record(asyncio.run(worker.perform(action, record)))
    assert decider.view().state.escalation.signal == "APPROVAL_REQUIRED"

    record(worker.answering(Answer("approve")))
    assert decider.view().state.outputs == {"pay": "paid"}


@pytest.mark.parametrize("nonsense", [{}, {"type": "novel"}, {"type": "waited", "novel": 1}])
def test_what_is_no_input_is_refused(nonsense):
    run = Replica("r", fsm.Workflow("flow", [fsm.Stage("a")]))
    run.decide(*run.opening(), now=0)

    with pytest.raises(fsm.RefusedError, match="not an input"):
        run.decide(nonsense, now=1)


def test_the_inputs_of_each_recorded_log_of_format_1_give_that_very_log_again():
    for name, lines in json.loads(gzip.decompress(FORMAT_1.read_bytes())).items():
        events = list(map(json.loads, lines))
        run = Replica(events[0]["input"]["run_id"])

        assert [run.decide(e["input"], e["at"], format=1) for e in events] == lines, name
