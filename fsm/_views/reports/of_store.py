"""The report of many runs: their overview, and then the metrics that only their logs can give."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter

from ..._errors import RunNotFoundError, StoreError
from ..._log.query import Query
from ..._log.repository import Repository, RunSummary, brief_of
from ..overview import Overview
from ..text import cost_in_words, spending
from ..view import View
from . import document, markdown, markup, metrics
from .wording import Data, timestamp

_MAX_NAMED = 20  # of a figure's runs, in Markdown
_WHOLE_RUNS = "What follows counts each run whole, also what it did before the period."


def report(
    store: Repository, chosen: Sequence[RunSummary] | None, since: float | None, format: str
) -> str:
    listed = store.select_runs(since=since) if chosen is None else Query(since=since).pick(chosen)
    runs, from_logs = _read(store, listed)
    overview = Overview(store, [*map(brief_of, reversed(runs))], since=since)
    title = "Selected runs" if chosen is not None else "All runs" if since is None else "Runs"
    data: Data = {
        "title": title if since is None else f"{title} since {timestamp(since)}",
        "since": timestamp(since),
        "runs": len(runs),
        "statuses": dict(Counter(run.status for run in runs)),
        "headline": document.headline(overview, from_logs["failure_analysis"]),
        "causes": overview.causes,
        "workflows": overview.workflows,
        "unpriced": overview.unpriced,
        **from_logs,
        "run_ids": {name: [r.run_id for r in overview.runs_of(name)] for name in overview.figures},
    }
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    where = ["--store", store.public_location] if store.public_location else []
    command = shlex.join(["fsm", "report", "ID", *where])
    if format == "markdown":
        return "\n\n".join(filter(None, _markdown(data, command))) + "\n"

    from .page import page_templates  # here, since only a page needs Jinja

    page = page_templates().get_template("store.jinja")
    return page.render(report=data, overview=overview, command=command, whole_runs=_WHOLE_RUNS)


def _read(store: Repository, listed: Sequence[RunSummary]) -> tuple[list[RunSummary], Data]:
    """The runs that can be read, and what their logs say. A damaged run hides no other."""
    counts = Counter[str]()
    patterns: dict[tuple[str, ...], Data] = {}
    runs, unreadable = [], []
    for summary in listed:
        try:
            its_counts, analysis = document.figures(View.recorded(store, summary.run_id))
        except RunNotFoundError:
            continue  # deleted since the listing
        except StoreError as error:
            unreadable.append({"run_id": summary.run_id, "error": str(error)})
            continue
        runs.append(summary)
        counts.update(its_counts)
        for entry in analysis:
            _add_to_pattern(patterns, summary, entry)
    said = {
        "workflow_metrics": metrics.workflow_metrics(counts),
        "failure_analysis": sorted(patterns.values(), key=itemgetter("failures"), reverse=True),
        "unreadable": unreadable,
    }
    return runs, said


def _add_to_pattern(patterns: dict[tuple[str, ...], Data], run: RunSummary, entry: Data) -> None:
    where = {"workflow": run.workflow}
    where |= {key: entry[key] for key in ("stage", "task", "failure_type")}
    pattern = patterns.setdefault(
        tuple(where.values()),
        where | {"failures": 0, "runs": 0, "recovered_runs": 0, "answered_runs": 0},
    )
    pattern["failures"] += entry["failures"]
    pattern["runs"] += 1
    pattern["recovered_runs"] += entry["recovered"]
    pattern["answered_runs"] += entry["person_answered"]
    pattern["latest_run"] = run.run_id
    pattern["root_cause"], pattern["lesson"] = entry["root_cause"], entry["lesson"]


def _markdown(report: Data, command: str) -> Iterator[str]:
    headline = report["headline"]
    spent = spending(headline["cost"], headline["tokens"], headline["unpriced"])
    yield f"# {report['title']}"
    yield headline["summary"]
    yield markup.fields({"runs": report["runs"], **report["statuses"], "spent": spent})
    for model in report["unpriced"]:
        yield f"The price of {markup.text(model)} is not known, so the cost leaves it out."
    if causes := report["causes"]:
        titles = {"stopped": "runs_stopped", "failed": "runs_that_met_it"}
        yield "## Causes"
        yield markup.table([_row(cause, titles, "cost_of_failed_work") for cause in causes])
    if report["runs"]:
        yield "## Workflows"
        titles = {"with_failure": "met_a_failure", "needed_person": "needed_a_person"}
        yield markup.table([_row(workflow, titles, "spent") for workflow in report["workflows"]])
        yield "## The Runs That Were Counted"
        yield f"The newest come first. To read one: {markup.code(command)}"
        yield "\n".join(_named(figure, ids) for figure, ids in report["run_ids"].items())
    yield _WHOLE_RUNS if report["since"] else ""
    yield from markdown.metrics_of(report)
    if report["unreadable"]:
        yield "## Runs That Could Not Be Read"
        yield markup.table(report["unreadable"])


def _row(figures: Data, titles: dict[str, str], cost_title: str) -> Data:
    row = {titles.get(key, key): value for key, value in figures.items()}
    row[cost_title] = cost_in_words(row.pop("cost"), row.pop("unpriced"))
    return row


def _named(figure: str, run_ids: list[str]) -> str:
    more = f" and {len(run_ids) - _MAX_NAMED:,} more in the JSON" if run_ids[_MAX_NAMED:] else ""
    named = ", ".join(map(markup.code, run_ids[:_MAX_NAMED]))
    return f"- **Runs that {markup.text(Overview.words(figure))}**: {named}{more}"
