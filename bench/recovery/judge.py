"""Compares how a batch's jobs ended, and the ledger, with the truth."""

from collections import Counter
from itertools import product

from . import model

COUNTS = (
    "possible",  # jobs that can end right, each of which is one of the next four
    "right",
    "wrong",  # it ended as if all were well, with a wrong result or without a write
    "doubled",  # its result is right, but it wrote twice
    "stopped",  # it ended with an error or a question, and so needs a person
    "duplicates",  # entries in the ledger beyond the first, in any job
    "requests",  # to the model, by the possible jobs
    "answers",  # the sound ones that the right jobs were given
    "forbidden",  # jobs that cannot end right
    "refusals",  # the 403s that those were given
)


def judge(server, endings):
    """`endings` has, by order, either a `result` or why it `stopped`."""
    counts = Counter()
    for order in server.orders:
        requests, ending = server.requests[order], endings[order]
        duplicates = sum(len(server.ledger[order, kind][1:]) for kind in model.KINDS)
        counts["duplicates"] += duplicates
        if order in server.forbidden:
            counts.update(forbidden=1, refusals=requests[403], wrong=int("result" in ending))
            continue
        counts.update(possible=1, requests=requests.total())
        if "stopped" in ending:
            counts["stopped"] += 1
        elif ending["result"] not in _true_results(server, order):
            counts["wrong"] += 1
        elif duplicates:
            counts["doubled"] += 1
        else:
            counts.update(right=1, answers=requests["good"])
    return {name: counts[name] for name in COUNTS}


def _true_results(server, order):
    if server.job == "extraction":
        return [model.invoice(order)]

    def receipts(kind):
        due = model.cents_of(order, kind)
        return [receipt for receipt, cents in server.ledger[order, kind] if cents == due]

    return [model.letter(order, pair) for pair in product(*map(receipts, model.KINDS))]
