"""A report as JSON data, of a run or of a store. Markdown and HTML are made from this."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..._errors import RunNotFoundError, StoreError
from ..._log import codec
from ..._log.repository import Repository, RunSummary
from ..._machine.queries import stages_in_play
from ..._machine.state import Unit
from ..batches import batch_of, not_taken, parts_of, parts_shown
from ..headline import Headline, headline_of
from ..history import History
from . import messages, metrics, state
from .decisions import DecisionLog
from .wording import Data

METRICS_NOTE = (
    "These count stages. They leave out failures that were never retried, "
    "and include retries that a person asked for."
)


def _read(store: Repository, run_id: str, decisions: DecisionLog | None = None) -> History:
    history = History(name := f"run {run_id!r}", decisions)
    if not (lines := store.read(run_id)):
        raise codec.damage(name, 1, "it is missing")
    history.read(lines)
    return history


def of_run(store: Repository, run_id: str) -> tuple[History, Data]:
    history = _read(store, run_id, decisions := DecisionLog())
    said = (message for past in history.pasts() for message in messages.team_messages(past))
    return history, state.heading(history.run) | {
        "escalation": messages.escalation(history),
        "headline": headline_of(history).as_data(),
        "steps": {stage.stage: _step(history, stage) for stage in stages_in_play(history.run)},
        "workflow_metrics": metrics.workflow_metrics(_counts(history)),
        "failure_analysis": _analysis(history),
        "decisions": decisions.entries(history),
        "team_messages": list(said),
    }


def _step(history: History, unit: Unit) -> Data:
    own, key = state.step(history[unit]), state.parts_key(unit)
    inner = {part.task or part.stage: _step(history, part) for part in parts_of(unit)}
    return own | {key: list(inner.values()) if key == "tasks" else inner} if inner else own


def rows(history: History) -> list[Data]:
    """What a person is shown of the steps. Routine items of a large batch are only counted."""
    return [
        {
            "past": past,
            "name": str(past.unit.address),
            "step": state.step(past),
            "outcome": "not taken" if not_taken(past.unit) else past.unit.outcome,
            "batch": batch_of(past.unit),
        }
        for past in history.pasts(parts_shown)
    ]


def _counts(history: History) -> Counter[str]:
    stages = (past for past in history.pasts() if past.unit.task is None)
    return sum((metrics.tally(history, stage) for stage in stages), Counter[str]())


def _analysis(history: History) -> list[Data]:
    pasts = history.pasts()
    return metrics.merged(entry for past in pasts for entry in metrics.failure_analysis(past))


def of_store(store: Repository, runs: Iterable[RunSummary] | None = None) -> Data:
    """Reads one run at a time. A damaged run is named, and does not hide the others."""
    counts: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    patterns: dict[tuple[str, ...], Data] = {}
    unreadable, headline = [], Headline()
    for summary in store.list() if runs is None else runs:
        try:
            history = _read(store, summary.run_id)
        except RunNotFoundError:
            continue  # deleted since the listing
        except StoreError as error:
            unreadable.append({"run_id": summary.run_id, "error": str(error)})
            continue
        counts.update(_counts(history))
        headline += headline_of(history)
        statuses[history.run.status] += 1
        for entry in _analysis(history):
            _add_to_pattern(patterns, history, entry)
    return {
        "runs": statuses.total(),
        "statuses": dict(statuses),
        "headline": headline.as_data(),
        "workflow_metrics": metrics.workflow_metrics(counts),
        "failure_analysis": sorted(patterns.values(), key=lambda pattern: -pattern["failures"]),
        "unreadable": unreadable,
    }


def _add_to_pattern(patterns: dict[tuple[str, ...], Data], history: History, entry: Data) -> None:
    where = {"workflow": history.run.plan.name}
    where |= {key: entry[key] for key in ("stage", "task", "failure_type")}
    pattern = patterns.setdefault(
        tuple(where.values()),
        where | {"failures": 0, "runs": 0, "recovered_runs": 0, "answered_runs": 0},
    )
    pattern["failures"] += entry["failures"]
    pattern["runs"] += 1
    pattern["recovered_runs"] += entry["recovered"]
    pattern["answered_runs"] += entry["person_answered"]
    pattern["latest_run"] = history.run.run_id
    pattern["root_cause"], pattern["lesson"] = entry["root_cause"], entry["lesson"]


def figures(report: Data) -> Data:
    """The metrics for a person, who needs the average only once."""
    recovery = report["workflow_metrics"]["failure_recovery"]
    return {key: value for key, value in recovery.items() if key != "average_retry_seconds"}


def tiles(report: Data) -> list[tuple[Any, str]]:
    """The figures at the top of a page, each with its caption."""
    headline, counts = report["headline"], figures(report)
    if "run_id" in report:
        numbers = {
            ("stage", "stages"): counts["total_stages"],
            ("failure", "failures"): sum(headline["failures"].values()),
            ("retry", "retries"): counts["total_retry_attempts"],
            ("escalation", "escalations"): counts["escalations"],
        }
        shown = [(f"{number:,}", nouns[number != 1]) for nouns, number in numbers.items()]
        return [*shown, (recovery(report), "recovery")]
    captions = {
        "with_failure": "met a failure",
        "recovered": "recovered without a person",
        "needed_person": "needed a person",
        "under_way": "still under way",
    }
    spent = [(f"{round(headline['cost'], 4):,}", "cost")] if headline["cost"] else []
    return [(f"{headline[key]:,}", caption) for key, caption in captions.items()] + spent


def recovery(report: Data) -> str:
    """The headline of one run."""
    words = {
        "needed_person": "needed a person",
        "recovered": "without a person",
        "under_way": "under way",
    }
    return next((words[key] for key in words if report["headline"][key]), "none needed")


def analysis_table(analysis: list[Data]) -> tuple[list[str], list[list[Any]]]:
    """The columns that say something, and the rows."""
    keys = [key for key in analysis[0] if any(entry[key] is not None for entry in analysis)]
    return keys, [["" if entry[key] is None else entry[key] for key in keys] for entry in analysis]
