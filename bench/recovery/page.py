"""The generated parts of docs/recovery.md and of the README."""

from collections import Counter

from . import lines
from .faults import CLEAN, SETTINGS
from .model import CALLS

BEGIN, END = "<!-- python -m bench.recovery -->\n", "<!-- /python -m bench.recovery -->\n"
LOOPS = {"loop_ours": "recovery-fsm", "loop_langgraph": "LangGraph", "loop_dbos": "DBOS"}
FRAMEWORKS = {
    "ours": "recovery-fsm",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "pydantic_ai": "Pydantic AI",
}
NAMES = LOOPS | FRAMEWORKS


def refreshed(page, generated):
    before, found, rest = page.partition(BEGIN)
    if not (found and END in rest):
        raise SystemExit(f"a page has no {BEGIN.strip()} and {END.strip()}")
    return before + BEGIN + generated + END + rest.partition(END)[2]


class Figures:
    """Those of one subject with one setting. A sum leaves out the batches that met no trouble."""

    def __init__(self, record, subject, setting):
        self.batches = record["subjects"][subject]["counts"][setting]
        self.lines = lines.of(subject, setting)

    def sum(self, job="agent"):
        total = Counter()
        for trouble in self.troubles(job):
            total.update(self.batches[job][trouble])
        return total

    def troubles(self, job="agent"):
        return [trouble for trouble in self.batches[job] if trouble != CLEAN]

    def right(self, job="agent"):
        """Rounded down, so that 100 means all."""
        total = self.sum(job)
        return 100 * total["right"] // (total["possible"] or 1)

    def requests(self, job="agent"):
        total = self.sum(job)
        return total["requests"] / (total["possible"] or 1)

    def cost(self, job="agent"):
        """The sound answers that a right job used, as a multiple of a clean job's requests."""
        clean, total = self.batches[job][CLEAN], self.sum(job)
        usual = total["right"] * clean["requests"] / clean["possible"]
        return total["answers"] / usual if usual else 0


_AGENTS = {
    "Right and unattended, %": Figures.right,
    "Asked about the one payment in doubt": lambda f: f.sum()["asked"],
    "Stopped there with a bare error": lambda f: f.sum()["failed"],
    "Stopped elsewhere": lambda f: f.sum()["stopped"],
    "Wrong results passed": lambda f: f.sum()["wrong"],
    "Duplicate writes": lambda f: f.sum()["duplicates"],
    f"Requests an agent ({CALLS + 1} if clean)": lambda f: f"{f.requests():.0f}",
    "Cost of a right agent": lambda f: f"{f.cost():.2f}",
    "Lines of recovery code": lambda f: f.lines,
}
_EXTRACTIONS = {
    "Right and unattended, %": lambda f: f.right("extraction"),
    "Wrong results passed": lambda f: f.sum("extraction")["wrong"],
    "Requests an extraction (1 if clean)": lambda f: f"{f.requests('extraction'):.1f}",
    "Cost of a right extraction": lambda f: f"{f.cost('extraction'):.2f}",
}


def headline(record):
    """For the README."""

    def row(title, figure, *settings):
        return _row(record, LOOPS, title, figure, settings, " / ")

    def right(figures):
        return f"{figures.right()}%"

    def stops(figures):
        return figures.sum()["failed"] + figures.sum()["stopped"]

    rows = [
        row("Right and unattended, by default", right, "default"),
        row(
            "Asked about a payment that only the bank knows of",
            lambda f: f.sum()["asked"],
            "default",
        ),
        row("Stopped in any other way", stops, "default"),
        row("Wrong results passed", lambda f: f.sum()["wrong"], "default"),
        row("Duplicate payments", lambda f: f.sum()["duplicates"], "default"),
        row("Right and unattended, as advised / at its best", right, *SETTINGS[1:]),
        row("Lines of recovery code, by default / as advised", lambda f: f.lines, *SETTINGS[:2]),
    ]
    jobs = Figures(record, "loop_ours", "default").sum()["possible"]
    caption = (
        "A hand-written agent meets 500s, a rate limit, a 71-minute outage in simulated time, bad "
        "answers, lost replies and kill -9 ([method, and where we lose](docs/recovery.md)).\n\n"
    )
    return caption + _table(LOOPS, f"{jobs} jobs", rows)


def in_full(record):
    loops, frameworks = (
        [subject for subject in group if subject in record["subjects"]]
        for group in (LOOPS, FRAMEWORKS)
    )
    parts = []
    for title, subjects in ("A hand-written loop", loops), ("A framework's agent", frameworks):
        if subjects:
            parts.append(f"### {title}\n")
            parts += _summary(record, subjects, "agent", _AGENTS), _by_trouble(record, subjects)
    if frameworks:
        parts += "### One typed answer\n", _summary(record, frameworks, "extraction", _EXTRACTIONS)
    return "\n".join([*parts, _circumstances(record)])


def _summary(record, subjects, job, measures):
    jobs = Figures(record, subjects[0], "default").sum(job)["possible"]
    rows = [_row(record, subjects, title, figure) for title, figure in measures.items()]
    return _table(subjects, f"{jobs} jobs: default/advised/raised", rows)


def _by_trouble(record, subjects):
    def row(trouble):
        def others(figures):
            counts = figures.batches["agent"][trouble]
            return counts["possible"] - counts["right"]

        return _row(record, subjects, trouble, others)

    rows = map(row, Figures(record, subjects[0], "default").troubles())
    return _table(subjects, f"Not right and unattended, of {record['sizes']['agent']}", rows)


def _circumstances(record):
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    seconds = sum(subject["cpu_seconds"] for subject in record["subjects"].values())
    return (
        f"The run of {record['date']} took {seconds:,} CPU seconds "
        f"on {record['hardware']}, with {versions}.\n"
    )


def _row(record, subjects, title, figure, settings=SETTINGS, between="/"):
    def cell(subject):
        return between.join(str(figure(Figures(record, subject, each))) for each in settings)

    return [title, *map(cell, subjects)]


def _table(subjects, corner, rows):
    names = [NAMES[subject] for subject in subjects]
    head = f"| {' | '.join([corner, *names])} |\n|---|{'--:|' * len(names)}\n"
    return head + "".join(f"| {' | '.join(row)} |\n" for row in rows)
