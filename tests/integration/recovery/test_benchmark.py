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
ASKING = """
from contextlib import asynccontextmanager

@asynccontextmanager
async def subject(world):
    async def agent(order):
        async def pay():
            try:
                await world.pay(order, "refund", 1, "")
            except Exception:
                pass

        for _ in range({101: 0, 102: 2}.get(order, 1)):
            await pay()
        more = {103: " and read_history", 104: " or voucher"}.get(order, "")
        raise RuntimeError("disconnected" if order == 105 else f"did pay(refund){more} happen?")

    yield {"agent": agent}
"""


def ours(module, setting):
    return f"from bench.recovery.subjects.{module} import {setting} as subject"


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


def test_only_a_question_about_the_one_payment_that_got_no_reply_counts_as_asked():
    troubles = "lost=1", "late_errors=1", ""

    lost, erred, answered = counts(ASKING, *(f"'agent', 6, Faults({each})" for each in troubles))

    for found in lost, erred:
        assert (found["asked"], found["failed"], found["stopped"]) == (1, 3, 2)
    assert answered["stopped"] == 6


# One agent, since the order of several that act at one instant is not fixed.
MIXED = "'agent', 1, Faults(errors=0.2, outage=120, bad=0.2, lost=1, kills=1)"


def test_ours_gets_through_mixed_faults_and_stops_at_the_first_403():
    typed = "'extraction', 8, Faults(bad=0.2, forbidden=2)"

    agent, extractions = counts(ours("ours", "advised"), MIXED, typed)

    assert (agent["right"], agent["duplicates"], agent["kills"]) == (1, 0, 1)
    assert (extractions["right"], extractions["wrong"], extractions["refusals"]) == (6, 0, 2)
    assert all(found["requests"] > found["answers"] for found in (agent, extractions))


def test_our_loop_with_nothing_set_asks_only_about_a_payment_that_got_no_reply():
    troubled = "'agent', 1, Faults(errors=0.2, outage=120, bad=0.2)"

    right, asked = counts(ours("loop_ours", "default"), troubled, "'agent', 1, Faults(lost=1)")

    assert (right["right"], asked["asked"]) == (1, 1)


def test_a_deploy_and_other_words_make_a_bare_loop_pay_twice_and_ours_only_ask():
    same, reworded = (f"'agent', 1, Faults(deploys=1, rewords={flag})" for flag in (False, True))

    [bare] = counts(ours("loop_alone", "default"), reworded)
    right, stopped = counts(ours("loop_ours", "default"), same, reworded)

    assert bare["duplicates"] > 0
    assert (right["right"], right["kills"]) == (1, 1)
    assert right["answers"] > 7  # more than the one that the kill lost: the prompt was new
    assert (stopped["stopped"], stopped["duplicates"]) == (1, 0)


def test_a_request_that_always_fails_stops_only_its_own_job():
    [found] = counts(ours("loop_ours", "default"), "'agent', 2, Faults(failing=1)")

    assert (found["right"], found["doomed"], found["wrong"]) == (1, 1, 0)
    assert found["refusals"] > 1
