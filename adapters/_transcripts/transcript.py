"""Finds the tool calls in a recorded run, each with its result.

The file holds a list of entries, a list inside an object, or an entry a line. Where ids are reused,
a result belongs to the latest call with its id. Each of Claude Code's sub-agents is counted apart.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsm import DefinitionError

from .agents import MINI_SWE_AGENT
from .entries import BadEntry, Entry, Format, Located, Request, Result
from .formats import FORMATS, call_sign, call_sign_within, format_of
from .messages import CHAT
from .reading import documents

# SWE-agent has both a trajectory and a history, and only the first holds the results.
_WRAPPERS = ("trajectory", "traj", "history", "messages", "events", "conversation")
_KNOWN = ", ".join(sorted(form.name for form in FORMATS))
_UNKNOWN = f"not a transcript in a known format ({_KNOWN})"

Calls = list[tuple[Request, Result]]


def read_calls(path: Path) -> tuple[str, dict[str, Calls]]:
    """The format's name, and each agent's calls that have a result, in the order of making."""
    found = [
        (line, part)
        for line, document in documents(path)
        for part in (document if _is_batch(document) else [document])
    ]
    runs = [list(_entries(path, line, document)) for line, document in found]
    located = [each for run in runs for each in run]
    form = format_of([entry for _, entry in located])
    if form is None:
        raise DefinitionError(f"{path}: {_UNKNOWN}")
    if form is CHAT and _says_mini_swe_agent(found[0][1]):
        form = MINI_SWE_AGENT
    if (several := sum(len(run) > 2 for run in runs)) > 1:
        raise DefinitionError(f"{path}: holds {several:,} runs; audit one at a time")
    agents = {agent: _paired(form, own) for agent, own in form.by_agent(located).items()}
    if not any(agents.values()):
        _refuse_hidden_calls(form, located, [(f"{path}, line {n}", data) for n, data in found])
    return form.name, agents


def _says_mini_swe_agent(document: Any) -> bool:
    """Its messages follow templates that a user can change, but the file's label stays."""
    label = document.get("trajectory_format") if isinstance(document, dict) else None
    return str(label).startswith("mini-swe-agent")


def _is_batch(document: Any) -> bool:
    """Benchmarks save a list of runs, each wrapped in an object."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and _listed(first) is not None


def _entries(path: Path, line: int, document: Any) -> Iterator[tuple[str, Entry]]:
    where = f"{path}, line {line}"
    items = _listed(document)
    if items is None:
        if not isinstance(document, dict):
            raise DefinitionError(f"{where}: expected a JSON object or list")
        yield where, document
    for number, item in enumerate(items or (), 1):
        # Early OpenHands histories are pairs of an action and its observation.
        for entry in item if isinstance(item, list) else [item]:
            if not isinstance(entry, dict):
                raise DefinitionError(f"{where}, entry {number}: expected a JSON object")
            yield f"{where}, entry {number}", entry


def _listed(document: Any) -> list[Any] | None:
    """The entries of a whole run; None for a document that is itself one entry."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or format_of([document]):
        return None
    for key in (*_WRAPPERS, *document):
        value = document.get(key)
        if isinstance(value, list) and value and (key in _WRAPPERS or _is_run(value)):
            return value
    return None


def _is_run(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items) and format_of(items) is not None


def _paired(form: Format, located: Located) -> Calls:
    """Ids get reused, so a result is for the latest entry that made a request with its id."""
    requests: list[Request] = []
    results: dict[int, Result] = {}
    waiting: dict[str, deque[int]] = {}
    for where, entry in located:
        asked: defaultdict[str, deque[int]] = defaultdict(deque)
        events = _events(form, where, entry)
        if not events and (sign := call_sign(entry)) and not _is_echo(entry):
            raise _unreadable(where, sign)
        for event in events:
            if isinstance(event, Request):
                asked[event.id].append(len(requests))
                waiting[event.id] = asked[event.id]
                requests.append(event)
            elif waiting.get(event.id):
                results[waiting[event.id].popleft()] = event
    return [(requests[index], results[index]) for index in sorted(results)]


def _is_echo(entry: Entry) -> bool:
    """Codex tells of a call's progress too, beside the entry that records it."""
    return entry.get("type") in ("item.started", "item.updated", "event_msg")


def _refuse_hidden_calls(form: Format, located: Located, whole: list[tuple[str, Any]]) -> None:
    """A run whose calls could not be read must not pass for one that made none."""
    asked: list[str] = []
    for where, entry in located:
        for event in _events(form, where, entry):
            if isinstance(event, Request):
                asked.append(where)
            elif asked:
                raise DefinitionError(
                    f"{where}: this result, like any other here, has no call's id"
                )
    # A run may have been cut short in its first turn.
    if len(set(asked)) > 1:
        raise DefinitionError(f"{asked[0]}: this call, like any other here, has no known result")
    for where, data in () if asked else (*located, *whole):
        if sign := call_sign_within(data):
            raise _unreadable(where, sign)


def _unreadable(where: str, sign: str) -> DefinitionError:
    return DefinitionError(f"{where}: has {sign!r}, so this is {_UNKNOWN}")


def _events(form: Format, where: str, entry: Entry) -> list[Request | Result]:
    try:
        return list(form.events(entry))
    except BadEntry as error:
        raise DefinitionError(f"{where}: {error}") from None
