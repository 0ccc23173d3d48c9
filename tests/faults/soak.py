"""Kills runs at random moments, half on each store, and checks every run against its ledger.

Meanwhile a thread of the driver keeps copying the store's folder, another keeps forking workers
that use the store, and so do two other processes. Their runs are checked too.
"""

import argparse
import random
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.crashes import STORES, kill_at_random


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    half = options.kills // 2
    for scheme, share in zip(STORES, (options.kills - half, half), strict=True):
        began, totals = time.monotonic(), Counter()
        for books, kills in kill_at_random(scheme, share, chance, disturbed=True):
            totals.update(runs=1, kills=kills, lost_actions=books.lost)
            totals.update(outcome_unknown=books.rules["outcome_unknown"])
            totals.update(neighbours_runs=books.neighbours)
        print(f"{scheme}: {dict(totals)}, all sound, in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
