"""The generated parts of docs/recovery.md and of the README."""

from collections import Counter

from . import lines
from .faults import CLEAN, SETTINGS
from .model import CALLS

BEGIN, END = "<!-- python -m bench.recovery -->\n", "<!-- /python -m bench.recovery -->\n"
NAMES = {
    "ours": "recovery-fsm",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "pydantic_ai": "Pydantic AI",
}
_JOBS = "agent", "extraction"


def refreshed(page, generated):
    before, found, rest = page.partition(BEGIN)
    if not (found and END in rest):
        raise SystemExit(f"a page has no {BEGIN.strip()} and {END.strip()}")
    return before + BEGIN + generated + END + rest.partition(END)[2]


class Figures:
    """Those of one subject with one setting. A sum leaves out the batches that met no trouble."""

    def __init__(self, record, subject, setting):
        self.batches, self.lines = record["counts"][subject][setting], lines.of(subject, setting)

    def sum(self, *jobs):
        total = Counter()
        for job in jobs or _JOBS:
            for trouble in self.troubles(job):
                total.update(self.batches[job][trouble])
        return total

    def troubles(self, job):
        return [trouble for trouble in self.batches[job] if trouble != CLEAN]

    def right(self, *jobs):
        """Rounded down, so that 100 means all."""
        total = self.sum(*jobs)
        return 100 * total["right"] // total["possible"]

    def requests(self, job):
        total = self.sum(job)
        return total["requests"] / total["possible"]

    def cost(self, job, trouble=None):
        """The sound answers that a right job used, as a multiple of a clean job's requests."""
        clean = self.batches[job][CLEAN]
        total = self.batches[job][trouble] if trouble else self.sum(job)
        usual = total["right"] * clean["requests"] / clean["possible"]
        return total["answers"] / usual if usual else 0


def headline(record):
    """For the README."""

    def row(title, figure, *settings):
        return _row(record, title, figure, settings, " / ")

    def right(figures):
        return f"{figures.right('agent')}%"

    usual = SETTINGS[:2]
    rows = [
        row("Right and unattended, by default", right, "default"),
        row("The same, as its docs advise", right, "advised"),
        row("The same, with 100 tries", right, "raised"),
        row("Wrong results passed, default / advised", lambda f: f.sum("agent")["wrong"], *usual),
        row("Duplicate writes, default / advised", lambda f: f.sum("agent")["duplicates"], *usual),
        row("Requests a job, with 100 tries", lambda f: f"{f.requests('agent'):.0f}", "raised"),
        row("Lines of recovery code, advised", lambda f: f.lines, "advised"),
    ]
    jobs = Figures(record, "ours", "default").sum("agent")["possible"]
    caption = (
        "A support agent meets 500s, a rate limit, a 71-minute outage in simulated time, bad "
        "answers, lost replies and kill -9 ([method, and where we lose](docs/recovery.md)).\n\n"
    )
    return caption + _table(record, f"{jobs} jobs", rows)


def in_full(record):
    parts = _summary, _by_trouble, _aims, _circumstances
    return "\n".join(text for part in parts if (text := part(record)))


def _summary(record):
    measures = {
        "Agents right and unattended, %": lambda f: f.right("agent"),
        "Extractions right and unattended, %": lambda f: f.right("extraction"),
        "Wrong results passed": lambda f: f.sum()["wrong"],
        "Duplicate writes": lambda f: f.sum()["duplicates"],
        f"Requests an agent ({CALLS + 1} if clean)": lambda f: f"{f.requests('agent'):.0f}",
        "Requests an extraction (1)": lambda f: f"{f.requests('extraction'):.1f}",
        "Cost of a right agent": lambda f: f"{f.cost('agent'):.2f}",
        "Cost of a right extraction": lambda f: f"{f.cost('extraction'):.2f}",
        "Lines of recovery code": lambda f: f.lines,
    }
    rows = [_row(record, title, figure) for title, figure in measures.items()]
    return _table(record, "Default/advised/raised", rows)


def _by_trouble(record):
    def row(trouble):
        def failed(figures):
            counts = figures.batches["agent"][trouble]
            return counts["possible"] - counts["right"]

        return _row(record, trouble, failed)

    troubles = Figures(record, next(iter(record["counts"])), "default").troubles("agent")
    return _table(record, f"Agents that failed, of {record['sizes']['agent']}", map(row, troubles))


def _aims(record):
    if "ours" not in record["counts"]:
        return ""
    ours = Figures(record, "ours", "advised")
    total = ours.sum()
    dear = [
        f'{job}s under "{trouble}" ({cost:.2f})'
        for job in _JOBS
        for trouble in ours.troubles(job)
        if (cost := ours.cost(job, trouble)) > 1.15
    ]
    costs = f"The cost misses the aim for {' and '.join(dear)}" if dear else "No batch cost more"
    return (
        "We aim at 99% right and unattended, no duplicate write, and a cost of at most 1.15. "
        f"As advised, {total['right']} of our {total['possible']} jobs ended right, "
        f"with {total['duplicates']} duplicate writes. {costs}.\n"
    )


def _circumstances(record):
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return (
        f"The run of {record['date']} took {record['cpu_seconds']} CPU seconds "
        f"on {record['hardware']}, with {versions}.\n"
    )


def _row(record, title, figure, settings=SETTINGS, between="/"):
    def cell(subject):
        return between.join(str(figure(Figures(record, subject, each))) for each in settings)

    return [title, *map(cell, record["counts"])]


def _table(record, corner, rows):
    names = [NAMES[subject] for subject in record["counts"]]
    head = f"| {' | '.join([corner, *names])} |\n|---|{'--:|' * len(names)}\n"
    return head + "".join(f"| {' | '.join(row)} |\n" for row in rows)
