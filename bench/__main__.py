"""Measures recovery-fsm beside its peers. A full run rewrites docs/performance.md and its chart."""

import argparse
import json
import time

from . import chart, page, printout
from .measures import FULL, QUICK, measures
from .results import Results, merged
from .runner import ROOT, circumstances, gather

RESULTS = ROOT / "bench" / "results.json"
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def arguments():
    names = list(measures(FULL))
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help=f"only print these: {', '.join(names)}")
    add("--quick", action="store_true", help="small sizes and one round; only prints")
    add("--rounds", type=int, metavar="N", help="this many rounds, however long they take")
    add("--publish", action="store_true", help="write even named measures, or --quick, to the page")
    add("--redraw", action="store_true", help="measure nothing: write the page from the results")
    add("--check", action="store_true", help="measure nothing: fail if --redraw would change it")
    given = parser.parse_args()
    if unknown := [name for name in given.measures if name not in names]:
        parser.error(f"no measure is called {unknown[0]!r}: choose from {', '.join(names)}")
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return given


def measure(given):
    sizes = QUICK if given.quick else FULL
    wanted = given.measures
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
        print(printout.render(Results(record)))
        if (given.measures or given.quick) and not given.publish:
            return
        whole = merged(json.loads(RESULTS.read_text()), record) if given.measures else record
        RESULTS.write_text(json.dumps(whole, indent=1) + "\n")
    for path, text in documents().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
