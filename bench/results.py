"""The results file, and the medians that the page and the chart are made from."""

import statistics

NAMES = {
    "ours": "recovery-fsm",
    "langgraph": "LangGraph",
    "burr": "Burr",
    "dbos": "DBOS",
    "raw": "Raw `sqlite3` commits",
}
_SETTINGS = {"default": "default", "best": "at its best", "unsaved": "saving nothing"}


class Results:
    def __init__(self, record):
        self.record = record
        self.sizes, self.samples = record["sizes"], record["samples"]

    def median(self, measure, case, figure):
        return statistics.median(self.samples[measure][case][figure])

    def rate(self, measure, case):
        return self.median(measure, case, "rate")

    def figures(self, measure, case):
        return {name: self.median(measure, case, name) for name in self.samples[measure][case]}

    def rounds(self, measure):
        first_case = next(iter(self.samples[measure].values()))
        return len(next(iter(first_case.values())))

    def stores(self):
        cases = (case.split("/") for case in self.samples["lengths"])
        return [store for store, size in cases if size == "short"]


def merged(record, later):
    """A full run's `record`, with the samples of a later run of some measures in their place."""
    if record["quick"] or later["quick"]:
        raise SystemExit("figures from --quick and full-sized ones cannot be merged")
    sitting = {name: later[name] for name in later if name not in ("sizes", "samples")}
    again = record.get("again", {}) | dict.fromkeys(later["samples"], sitting)
    both = {name: record[name] | later[name] for name in ("sizes", "samples")}
    return record | both | {"again": again}


def label(case):
    """`burr/best` as people read it."""
    subject, _, setting = case.partition("/")
    plain = subject == "ours" or setting not in _SETTINGS
    return NAMES[subject] if plain else f"{NAMES[subject]}, {_SETTINGS[setting]}"
