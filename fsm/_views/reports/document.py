"""A report as JSON data, of a run or of a store. Markdown and HTML are made from this."""

from collections import Counter
from collections.abc import Iterable

from ..._errors import RunNotFoundError, StoreError
from ..._log.repository import Repository, RunSummary
from ..headline import Headline
from ..view import Part, View
from . import messages, metrics, steps
from .decisions import decisions
from .wording import Data


def of_run(run: View) -> Data:
    counts, analysis = _figures(run)
    return steps.heading(run) | {
        "escalation": messages.escalation(run),
        "headline": run.headline.as_data(),
        "shortfalls": run.shortfalls,
        "steps": {stage.name: _step(stage) for stage in run.stages},
        "workflow_metrics": metrics.workflow_metrics(counts),
        "failure_analysis": analysis,
        "decisions": decisions(run),
        "team_messages": [said for part in run.walk() for said in messages.team_messages(part)],
    }


def _step(part: Part) -> Data:
    own, key = steps.step(part), steps.parts_key(part)
    inner = {each.name: _step(each) for each in part.parts}
    return own | {key: list(inner.values()) if key == "tasks" else inner} if inner else own


def _figures(run: View) -> tuple[Counter[str], list[Data]]:
    return metrics.total(
        [*map(metrics.figures_of, run.walk()), *map(metrics.figures_of_gone, run.gone)]
    )


def of_store(store: Repository, runs: Iterable[RunSummary] | None = None) -> tuple[Headline, Data]:
    """Reads one run at a time. A damaged run is named, and does not hide the others."""
    counts: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    patterns: dict[tuple[str, ...], Data] = {}
    unreadable, headline = [], Headline()
    for summary in store.list() if runs is None else runs:
        try:
            run = View.recorded(store, summary.run_id, history=True)
        except RunNotFoundError:
            continue  # deleted since the listing
        except StoreError as error:
            unreadable.append({"run_id": summary.run_id, "error": str(error)})
            continue
        its_counts, analysis = _figures(run)
        counts.update(its_counts)
        headline += run.headline
        statuses[run.status] += 1
        for entry in analysis:
            _add_to_pattern(patterns, run, entry)
    return headline, {
        "runs": statuses.total(),
        "statuses": dict(statuses),
        "headline": headline.as_data(),
        "workflow_metrics": metrics.workflow_metrics(counts),
        "failure_analysis": sorted(patterns.values(), key=lambda pattern: -pattern["failures"]),
        "unreadable": unreadable,
    }


def _add_to_pattern(patterns: dict[tuple[str, ...], Data], run: View, entry: Data) -> None:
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
