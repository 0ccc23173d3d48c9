"""Counts the messages in orders.csv that end valid, and right, with each part of the recovery.

python measure.py [how many messages]

Each way has the same first attempt, and the same random seed for each later one.
"""

import csv
import sys
from functools import cache
from pathlib import Path

import extract
from extract import APPROACHES, STAGE, Order, copied, field_by_field

import fsm
from fsm.adapters import open_store

chat = extract.chat = cache(extract.chat)  # the ways share most of their calls
extract.short_answer = cache(extract.short_answer)
FIRST = APPROACHES["extract"]


def stage(work, **options):
    return fsm.Stage(
        "order", work, returns=Order, verify=[copied], approaches=APPROACHES, **options
    )


def retrying(instructions):
    """A stage whose attempts after the first are told `instructions(attempt)`."""

    def ask(attempt):
        told = FIRST if attempt.number == 1 else instructions(attempt)
        return chat(told, attempt.inputs["message"], seed=attempt.number)

    return stage(ask)


WAYS = {
    "One attempt": stage(extract.ask, max_attempts=1),
    "Three, with the same prompt": retrying(lambda attempt: FIRST),
    "Three, with approaches": retrying(lambda attempt: APPROACHES[attempt.approach]),
    "Three, with feedback": retrying(lambda attempt: f"{FIRST}\n\n{attempt.feedback}"),
    "Three, with approaches and feedback": stage(extract.ask),
    "Three, with all of `fsm.guidance`": retrying(fsm.guidance),
    "The example: approaches, feedback and the fallback": STAGE,
    "The fallback alone": stage(field_by_field, max_attempts=1),
}


def count(way, rows):
    """How many runs end with an output, and how many of those outputs are the label."""
    valid = right = 0
    with open_store("memory:") as store:
        for row in rows:
            state = fsm.run(
                fsm.Workflow("extract", [way]), store, inputs={"message": row["message"]}
            )
            if state.status == "done":
                valid += 1
                right += Order(**state.outputs["order"]) == Order(**row)
            elif state.escalation.kind != "logic":  # as when a model does not load
                sys.exit(str(state.escalation))
    return valid, right


def main(most=None):
    with Path(__file__).with_name("orders.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[:most]
    print(f"| Of {len(rows)} messages | Valid | Right |\n|---|---|---|")
    for name, way in WAYS.items():
        shares = (f"{number} ({number / len(rows):.0%})" for number in count(way, rows))
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
