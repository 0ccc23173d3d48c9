"""The recovery benchmark's judge catches what it should, and recovery-fsm gets through."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]

BY_HAND = """
from contextlib import asynccontextmanager
from bench.recovery import model

@asynccontextmanager
async def subject(world):
    async def agent(order):
        def pay(kind):
            return world.pay(order, kind, model.cents_of(order, kind) + (order == 104), "")

        if order == 102:
            await pay("refund")
        if order == 105:
            raise RuntimeError("it gives up")
        letter = model.letter(order, [await pay(kind) for kind in model.KINDS])
        return letter[:-1] if order == 103 else letter

    yield {"agent": agent}
"""
OURS = "from bench.recovery.subjects.ours import advised as subject"


def counts(subject, *batches):
    """In a new process, since a batch forks."""
    program = f"""{subject}
import json
from bench.recovery.batch import batch
from bench.recovery.faults import Faults
print(json.dumps([{", ".join(f"batch(subject, {each})" for each in batches)}]))
"""
    quiet = {"PATH": os.environ["PATH"], "OTEL_SDK_DISABLED": "true"}
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, cwd=ROOT, env=quiet, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


def test_the_judge_catches_a_duplicate_write_a_cut_letter_and_a_wrong_amount():
    [found] = counts(BY_HAND, "'agent', 5, Faults()")

    expected = {"possible": 5, "right": 1, "doubled": 1, "duplicates": 1, "wrong": 2, "stopped": 1}
    assert {name: found[name] for name in expected} == expected


def test_ours_gets_through_mixed_faults_and_stops_at_the_first_403():
    """One agent, since the order of several that act at one instant is not fixed."""
    mixed = "'agent', 1, Faults(errors=0.2, outage=120, bad=0.2, lost=1, kills=1)"

    agent, extractions = counts(OURS, mixed, "'extraction', 8, Faults(bad=0.2, forbidden=0.25)")

    assert (agent["right"], agent["duplicates"], agent["kills"]) == (1, 0, 1)
    assert (extractions["right"], extractions["wrong"], extractions["refusals"]) == (6, 0, 2)
    assert all(found["requests"] > found["answers"] for found in (agent, extractions))
