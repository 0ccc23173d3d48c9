"""Prints how often the classifier takes the right action: `python specs/errors/score.py [-v]`."""

import sys
from pathlib import Path

import fsm

NOW = 1_800_000_000  # fixed, since some errors name a time of day
ACTIONS = {"transient": "wait", "logic": "try differently"}  # every other kind stops


def labelled(part):
    """The (kind, text) pairs of one part of the data."""
    for line in Path(__file__).with_name(f"{part}.txt").read_text("utf-8").splitlines():
        if line.startswith("[") and line[1:-1].isidentifier():
            kind = line[1:-1]
        elif line and not line.startswith("#"):
            yield kind, line.removeprefix("! ").replace("\\n", "\n")


def action(text):
    """What the default policy does, which stops rather than wait longer than `max_wait`."""
    failure = fsm.classify(text, now=NOW)
    too_long = (failure.retry_after or 0) > fsm.Policy().max_wait
    return "stop" if too_long else ACTIONS.get(failure.kind, "stop")


def results(part):
    return [(ACTIONS.get(kind, "stop"), action(text), text) for kind, text in labelled(part)]


def figures(part):
    found = results(part)
    shares = [
        [right == taken for right, taken, _ in found],
        [taken == "stop" for right, taken, _ in found if right == "wait"],
        [taken != "stop" for right, taken, _ in found if right == "stop"],
    ]
    cells = [f"{sum(share)} of {len(share)} ({sum(share) / len(share):.0%})" for share in shares]
    return f"| `{part}` | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Part | Right action | Transient errors stopped | Hopeless errors retried |")
    print("|---|---|---|---|", figures("held_out"), figures("tuning"), sep="\n")
    if "-v" in sys.argv:
        for right, taken, text in results("held_out") + results("tuning"):
            if right != taken:
                print(f"{taken}, not {right}: {text!r}")
