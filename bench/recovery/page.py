"""The generated parts of docs/recovery.md and of the README."""

from collections import Counter
from itertools import product

from . import lines
from .faults import FAILING, SEEDS, SETTINGS, TROUBLES
from .model import CALLS

BEGIN, END = "<!-- python -m bench.recovery -->\n", "<!-- /python -m bench.recovery -->\n"
LOOPS = {
    "loop_ours": "recovery-fsm",
    "loop_langgraph": "LangGraph",
    "loop_dbos": "DBOS",
    "loop_alone": "no library",
}
FRAMEWORKS = {
    "ours": "recovery-fsm",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "pydantic_ai": "Pydantic AI",
}
NAMES = {subject: f"Loop, {name}" for subject, name in LOOPS.items()}
NAMES |= {subject: f"Agent, {name}" for subject, name in FRAMEWORKS.items()}


def refreshed(page, generated):
    before, found, rest = page.partition(BEGIN)
    if not (found and END in rest):
        raise SystemExit(f"a page has no {BEGIN.strip()} and {END.strip()}")
    return before + BEGIN + generated + END + rest.partition(END)[2]


class Figures:
    """Those of one subject with one setting."""

    def __init__(self, records, subject, setting):
        kept = records[subject]["seeds"]
        self._seeds = {seed: kept[seed][setting] for seed in _shared_seeds(records, setting)}
        self.lines = lines.of(subject, setting)

    def sum(self, job="agent", troubles=TROUBLES, seeds=None):
        total = Counter()
        for seed in seeds or self._seeds:
            for trouble in troubles:
                total.update(self._seeds[seed].get(job, {}).get(trouble))
        return total

    def share(self, job="agent", seeds=None):
        """Of jobs that ended right. It is rounded down, so that 100 means all."""
        total = self.sum(job, seeds=seeds)
        return 100 * total["right"] // total["possible"]

    def spread(self, job="agent"):
        if not self.sum(job):
            return ""
        shares = [self.share(job, [seed]) for seed in self._seeds]
        between = f" ({min(shares)}-{max(shares)})" if min(shares) < max(shares) else ""
        return f"{self.share(job)}%{between}"

    def missed(self, trouble):
        total = self.sum(troubles=[trouble])
        return total["possible"] - total["right"]

    def cost(self):
        """The sound answers that a right agent used, as a multiple of those that it needs."""
        total = self.sum()
        return f"{total['answers'] / total['right'] / (CALLS + 1):.2f}"

    def wasted(self):
        total = self.sum(troubles=[FAILING])
        tries, seconds = (total[name] / total["doomed"] for name in ("refusals", "persisted"))
        return f"{tries:.0f} in {_time(seconds)}"


def _shared_seeds(records, setting):
    """Those that every subject has, so that a run that was cut short still compares fairly."""
    kept = [record["seeds"] for record in records.values()]
    shared = [seed for seed in map(str, SEEDS) if all(setting in k.get(seed, ()) for k in kept)]
    if not shared:
        raise SystemExit(f"no seed has been measured as {setting} for all. Run with --resume.")
    return shared


def _time(seconds):
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size:.0f} {unit}"


def _count(*names):
    return lambda figures: sum(figures.sum()[name] for name in names)


def _lines(figures):
    return figures.lines


_BY_DEFAULT = {
    "**Right and unattended**": Figures.spread,
    "**Wrong results passed**": _count("wrong"),
    "**Duplicate payments**": _count("duplicates"),
    "Asked about the payment in doubt": _count("asked"),
    "Stopped there with a bare error": _count("failed"),
    "Stopped elsewhere": _count("stopped"),
    "Cost of a right job": Figures.cost,
    "Tries of a request that always fails": Figures.wasted,
    "Lines of recovery code": _lines,
    "Extractions right": lambda figures: figures.spread("extraction"),
}
_TUNED = [
    ("**Right, as advised**", Figures.spread, "advised"),
    ("**Right, raised**", Figures.spread, "raised"),
    ("Wrong results and duplicates, as advised", _count("wrong", "duplicates"), "advised"),
    ("Tries of a request that always fails, as advised", Figures.wasted, "advised"),
    ("Lines of recovery code, as advised", _lines, "advised"),
    ("Extractions right, as advised", lambda figures: figures.spread("extraction"), "advised"),
]


def headline(records):
    """For the README."""
    rows = [
        ("Right and unattended, by default", Figures.spread, "default"),
        ("Wrong results passed", _count("wrong"), "default"),
        ("Duplicate payments", _count("duplicates"), "default"),
        ("Asked about a payment in doubt", _count("asked"), "default"),
        ("Stopped in another way", _count("failed", "stopped"), "default"),
        (f"Right, as advised ({_size(records, 'advised')})", Figures.spread, "advised"),
        ("Right, at its best (the same jobs)", Figures.spread, "raised"),
    ]
    caption = (
        "A hand-written agent meets 500s, a simulated outage, bad answers, lost replies, kill -9 "
        "and deploys. Brackets give the range over seeds "
        "([method, and where we lose](docs/recovery.md)).\n\n"
    )
    return caption + _table(records, LOOPS, _size(records, "default"), rows)


def in_full(records):
    def missed(trouble):
        return trouble, lambda figures: figures.missed(trouble), "default"

    by_default = [(title, figure, "default") for title, figure in _BY_DEFAULT.items()]
    parts = [
        "## With the defaults\n",
        _table(records, NAMES, _size(records, "default"), by_default),
        _table(records, NAMES, "Jobs not right and unattended", map(missed, TROUBLES)),
        "## Tuned\n",
        _table(records, NAMES, _size(records, "advised"), _TUNED),
        _circumstances(records),
    ]
    return "\n".join(parts)


def _size(records, setting):
    jobs = Figures(records, "loop_ours", setting).sum()["possible"]
    seeds = len(_shared_seeds(records, setting))
    return f"{jobs} jobs, {seeds} seed{'s' * (seeds > 1)}"


def _circumstances(records):
    def all_of(values):
        return ", ".join(dict.fromkeys(values))

    kept = records.values()
    versions = (f"{name} {number}" for each in kept for name, number in each["versions"].items())
    seconds = sum(
        Figures(records, subject, setting).sum(job)["cpu_seconds"]
        for subject, setting, job in product(records, SETTINGS, ["agent", "extraction"])
    )
    return (
        f"Measured on {all_of(each['date'] for each in kept)} in {seconds:,.0f} CPU seconds, "
        f"on {all_of(each['hardware'] for each in kept)}, with {all_of(versions)}.\n"
    )


def _table(records, columns, corner, rows):
    """`columns` has a heading by subject, and a row is a title, a figure and a setting."""
    text = f"| {' | '.join([corner, *columns.values()])} |\n|---|{'--:|' * len(columns)}\n"
    for title, figure, setting in rows:
        cells = (str(figure(Figures(records, subject, setting))) for subject in columns)
        text += f"| {' | '.join([title, *cells])} |\n"
    return text
