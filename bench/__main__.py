"""Measures recovery-fsm beside its peers. A full run rewrites docs/performance.md and its chart."""

import argparse
import json
import time

from . import chart, page, printout
from .measures import FULL, GROWTH, QUICK, measures
from .results import Results, with_growth
from .runner import ROOT, circumstances, gather

RESULTS = ROOT / "bench" / "results.json"
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def arguments():
    names = list(measures(FULL))
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"only print these: {', '.join(names)}")
    add("--growth", action="store_true", help="measure growth alone, and merge it into the results")
    add("--quick", action="store_true", help="small sizes and one round; only prints")
    add("--rounds", type=int, metavar="N", help="this many rounds, however long they take")
    add("--publish", action="store_true", help="write the results and the page even if --quick")
    add("--redraw", action="store_true", help="measure nothing: write the page from the results")
    add("--check", action="store_true", help="measure nothing: fail if --redraw would change it")
    given = parser.parse_args()
    if unknown := [name for name in given.measures if name not in names]:
        parser.error(f"no measure is called {unknown[0]!r}: choose from {', '.join(names)}")
    if given.publish and (given.measures or given.growth):
        parser.error("--publish needs every measure")
    if given.growth and given.measures:
        parser.error("--growth chooses its own measures")
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return given


def measure(given):
    sizes = QUICK if given.quick else FULL
    wanted = GROWTH if given.growth else given.measures
    chosen = {name: m for name, m in measures(sizes).items() if not wanted or name in wanted}
    record, began = circumstances(), time.monotonic()
    samples = gather(chosen, rounds=given.rounds or (1 if given.quick else None))
    seconds = round(time.monotonic() - began)
    return record | {"seconds": seconds, "quick": given.quick, "sizes": sizes, "samples": samples}


def documents():
    results = Results(json.loads(RESULTS.read_text()))
    return {
        PAGE: page.refreshed(PAGE.read_text(), results),
        CHART: chart.render(results),
    }


def main():
    given = arguments()
    if given.check:
        if stale := [path.name for path, text in documents().items() if path.read_text() != text]:
            raise SystemExit(f"out of date: {', '.join(stale)}. Run `python -m bench --redraw`.")
        return
    if not given.redraw:
        record = measure(given)
        partial = given.measures or (given.quick and not given.publish)
        if not partial:
            whole = with_growth(json.loads(RESULTS.read_text()), record) if given.growth else record
            RESULTS.write_text(json.dumps(whole, indent=1) + "\n")
        print(printout.render(Results(record)))
        if partial:
            return
    for path, text in documents().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
