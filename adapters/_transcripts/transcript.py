"""Finds the tool calls in a recorded run, each with its result."""

from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsm import DefinitionError

from .formats import FORMATS, BadEntry, Entry, Format, Request, Result, tool_word
from .reading import documents

# SWE-agent has both a trajectory and a history, and only the first holds the results.
_WRAPPERS = ("trajectory", "traj", "history", "messages", "events", "conversation")
_UNKNOWN = (
    "not a transcript in a known format: expected OpenAI chat messages or response items, "
    "Anthropic messages, OpenHands events or a SWE-agent trajectory"
)

_Placed = list[tuple[str, Entry]]


def read_calls(path: Path) -> tuple[str, list[tuple[Request, Result]]]:
    """The format's name, and the calls that have a result, in the order that they were made."""
    runs = [
        list(_entries(path, line, part))
        for line, document in documents(path)
        for part in (document if _is_batch(document) else [document])
    ]
    placed = [each for run in runs for each in run]
    form = _format_of([entry for _, entry in placed])
    if form is None:
        raise DefinitionError(f"{path}: {_UNKNOWN}")
    if (several := sum(len(run) > 2 for run in runs)) > 1:
        raise DefinitionError(f"{path}: holds {several:,} runs; audit one at a time")
    return form.name, _paired(form, placed)


def _is_batch(document: Any) -> bool:
    """Benchmarks save a list of runs, each wrapped in an object."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and _listed(first) is not None


def _format_of(entries: list[Entry]) -> Format | None:
    return next((form for form in FORMATS if any(map(form.fits, entries))), None)


def _entries(path: Path, line: int, document: Any) -> Iterator[tuple[str, Entry]]:
    place = f"{path}, line {line}"
    items = _listed(document)
    if items is None:
        if not isinstance(document, dict):
            raise DefinitionError(f"{place}: expected a JSON object or list")
        yield place, document
    for number, item in enumerate(items or (), 1):
        # Early OpenHands histories are pairs of an action and its observation.
        for entry in item if isinstance(item, list) else [item]:
            if not isinstance(entry, dict):
                raise DefinitionError(f"{place}, entry {number}: expected a JSON object")
            yield f"{place}, entry {number}", entry


def _listed(document: Any) -> list[Any] | None:
    """The entries of a whole run; None for a document that is itself one entry."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or _format_of([document]):
        return None
    for key in (*_WRAPPERS, *document):
        value = document.get(key)
        if isinstance(value, list) and value and (key in _WRAPPERS or _is_run(value)):
            return value
    return None


def _is_run(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items) and _format_of(items) is not None


def _paired(form: Format, placed: _Placed) -> list[tuple[Request, Result]]:
    """Ids get reused, so a result is for the latest entry that made a request with its id."""
    requests: list[Request] = []
    results: dict[int, Result] = {}
    waiting: dict[str, deque[int]] = {}
    stray = None  # the place of the first result that follows a request and answers none
    for place, entry in placed:
        asked: defaultdict[str, deque[int]] = defaultdict(deque)
        for event in _events(form, place, entry):
            if isinstance(event, Request):
                asked[event.id].append(len(requests))
                waiting[event.id] = asked[event.id]
                requests.append(event)
            elif waiting.get(event.id):
                results[waiting[event.id].popleft()] = event
            elif requests:
                stray = stray or place
    # A run whose calls could not be read must not pass for one that made none.
    if not requests:
        _refuse_foreign_calls(placed)
    if stray and not results:
        raise DefinitionError(f"{stray}: this result, like any other here, has no call's id")
    return [(requests[index], results[index]) for index in sorted(results)]


def _refuse_foreign_calls(placed: _Placed) -> None:
    for place, entry in placed:
        if word := tool_word(entry):
            raise DefinitionError(f"{place}: has {word!r}, so this is {_UNKNOWN}")


def _events(form: Format, place: str, entry: Entry) -> list[Request | Result]:
    try:
        return list(form.events(entry))
    except BadEntry as error:
        raise DefinitionError(f"{place}: {error}") from None
