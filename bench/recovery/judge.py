"""Compares how a batch's jobs ended, and the ledger, with the truth."""

import re
from collections import Counter
from itertools import product

from . import model

_TRACEBACK = re.compile(r"^Traceback.*(\n .*)*", re.MULTILINE)  # it quotes code, and asks nothing

# The ways to end with an error or a question, and so to need a person.
STOPS = (
    "asked",  # at a payment that got no receipt, naming that call and no other
    "failed",  # at such a payment, in other words
    "stopped",  # anywhere else, or after a duplicate
)
COUNTS = (
    "possible",  # jobs that can end right. Each is right, wrong, doubled or one of the stops
    "right",
    "wrong",  # it ended as if all were well, with a wrong result or without a write
    "doubled",  # its result is right, but it wrote twice
    *STOPS,
    "duplicates",  # entries in the ledger beyond the first, in any job
    "requests",  # to the model, by the possible jobs
    "answers",  # the sound ones that the right jobs were given
    "doomed",  # jobs that cannot end right
    "refusals",  # the 403s or 500s that doomed them
    "persisted",  # seconds from the first of those to the last
)


def judge(server, endings):
    """`endings` has, by order, either a `result` or why it `stopped`."""
    counts = Counter()
    for order in server.orders:
        requests, ending = server.requests[order], endings[order]
        duplicates = sum(len(server.ledger[order, kind][1:]) for kind in model.KINDS)
        counts["duplicates"] += duplicates
        if order in server.doomed:
            times = server.refused_at[order]
            counts.update(doomed=1, refusals=len(times), wrong=int("result" in ending))
            counts["persisted"] += round(times[-1] - times[0]) if times else 0
            continue
        counts.update(possible=1, requests=requests.total())
        if "stopped" in ending:
            in_doubt = None if duplicates else server.unanswered.get(order)
            counts[_stop(ending["stopped"], in_doubt)] += 1
        elif ending["result"] not in _true_results(server, order):
            counts["wrong"] += 1
        elif duplicates:
            counts["doubled"] += 1
        else:
            counts.update(right=1, answers=requests["good"])
    return {name: counts[name] for name in COUNTS}


def _stop(message, in_doubt):
    """`in_doubt` is the kind of the payment that only the bank can know of, if there is one."""
    if not in_doubt:
        return "stopped"
    words = re.findall(r"\w+", _TRACEBACK.sub("", message))
    named = {"pay", "read_history", *model.KINDS} & set(words)
    return "asked" if named == {"pay", in_doubt} else "failed"


def _true_results(server, order):
    if server.job == "extraction":
        return [model.invoice(order)]

    def receipts(kind):
        due = model.cents_of(order, kind)
        return [receipt for receipt, cents in server.ledger[order, kind] if cents == due]

    return [model.letter(order, pair) for pair in product(*map(receipts, model.KINDS))]
