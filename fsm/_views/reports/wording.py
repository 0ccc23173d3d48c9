"""Times, names and users' text, as every report writes them."""

import json
from datetime import UTC, datetime
from typing import Any

from ..._machine.state import Reference
from ..text import MAX_OUTPUT, as_text, masked
from ..view import Part, View

Data = dict[str, Any]


METRICS_NOTE = (
    "These count stages. They leave out failures that were never retried, "
    "and include retries that a person asked for."
)

_LABELS = {
    "pacs_score": "pACS score",
    "self_rating": "Self-rating",
    "id": "ID",
    "sisyphus_budget_exhaustion": "Times that the attempts ran out",
}
_RECOVERY = {
    "needed_person": "needed a person",
    "recovered": "without a person",
    "under_way": "under way",
}
_UNITS = ("day", 86_400), ("hour", 3_600), ("minute", 60)


def timestamp(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def duration(seconds: float) -> str:
    name, length = next((unit for unit in _UNITS if seconds >= unit[1]), ("second", 1))
    amount = round(max(seconds, 0) / length, 1 if seconds >= 1 else 3)
    return f"{amount:g} {name}{'' if amount == 1 else 's'}"


def label(key: str) -> str:
    return _LABELS.get(key) or key.replace("_", " ").capitalize()


def pointer(part: Part) -> str:
    """The path to a stage, task or item within the JSON report and `state.yaml`."""
    outer = f"{pointer(parent)}." if (parent := part.view.parent) else ""
    inner = f".{'items' if part.is_item else 'tasks'}[{part.index}]" if part.address.task else ""
    return f"{outer}steps[{part.address.stage}]{inner}"


def in_words(value: Any) -> str:
    """A field's value, for a person."""
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def masked_data(value: Any, length: int = 4 * MAX_OUTPUT) -> Any:
    """The value as JSON data, or else text if it holds a secret or is too long."""
    text = masked(value, length)
    return json.loads(text) if text == as_text(value) and not isinstance(value, str) else text


def excerpt(run: View, output: Reference) -> Any:
    """An output, or if it is long its start and where to find the rest."""
    value = run.value(output)
    if (size := len(as_text(value))) <= MAX_OUTPUT:
        return masked_data(value)
    source = f"event {output}" if isinstance(output, int) else "each part's output_event"
    return f"{masked(value)} [cut from {size:,} characters: see {source} of the log]"


def recovery(headline: Data) -> str:
    """Who got one run past its failures."""
    return next((words for name, words in _RECOVERY.items() if headline[name]), "none needed")


def figures(report: Data) -> Data:
    """The metrics for a person, who needs the average only once."""
    recovery = report["workflow_metrics"]["failure_recovery"]
    return {key: value for key, value in recovery.items() if key != "average_retry_seconds"}


def table_of(records: list[Data]) -> tuple[list[str], list[list[Any]]]:
    """The columns that say something, and the rows."""
    keys = [key for key in records[0] if any(entry[key] is not None for entry in records)]
    return keys, [["" if entry[key] is None else entry[key] for key in keys] for entry in records]
