"""Pairs the tool calls of a recorded run with their results, and shows them to the watchdog."""

from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from attrs import frozen

from fsm import DefinitionError
from fsm.ports.read import findings_in, visible

from . import spans
from .entries import MAIN, NO_ID, Entry, Located, Request, Result
from .formats import FORMATS, Format, call_sign, call_sign_within, format_of
from .reading import documents, entries_in

_UNKNOWN = f"not a transcript in a known format ({', '.join(sorted(FORMATS))})"
# Codex reports a call's progress too, beside the entry that records it.
_ECHOES = "item.started", "item.updated", "event_msg"


@frozen
class Audit:
    format: str
    calls: int  # of all agents; only those that have a result
    sub_agents: int  # that made such calls
    findings: list[dict[str, Any]]  # a sub-agent's has `agent`, and counts only that one's calls


def audit(path: Path, **loop_rule: int) -> Audit:
    """Every call at which the watchdog would have stopped an agent of the run at `path`.

    `loop_rule` may set the watchdog's `repeats` and `window`.
    """
    whole = list(documents(path))
    in_spans = spans.messages_in(whole)
    name, located = ("opentelemetry", in_spans) if in_spans else _one_run(path, whole)
    form = FORMATS[name]
    agents = {agent: _paired(form, own) for agent, own in form.by_agent(located).items()}
    if not any(agents.values()):
        _refuse_hidden_calls(form, located, [] if in_spans else whole)
    findings = []
    for agent, calls in agents.items():
        whose = {} if agent == MAIN else {"agent": visible(agent[:100])}
        findings += [found | whose for found in findings_in(calls, **loop_rule)]
    sub_agents = sum(bool(calls) for agent, calls in agents.items() if agent != MAIN)
    return Audit(name, sum(map(len, agents.values())), sub_agents, findings)


def _one_run(path: Path, whole: list[tuple[str, Any]]) -> tuple[str, Located]:
    """Its format, and its entries."""
    runs = [list(entries_in(where, document)) for where, document in whole]
    located = [each for run in runs for each in run]
    name = format_of([entry for _, entry in located])
    if name is None:
        raise DefinitionError(f"{path}: {_UNKNOWN}")
    if name == "chat" and _says_mini_swe_agent(whole[0][1]):
        name = "mini-swe-agent"
    if (several := sum(len(run) > 2 for run in runs)) > 1:
        raise DefinitionError(f"{path}: holds {several:,} runs; audit one at a time")
    return name, located


def _says_mini_swe_agent(document: Any) -> bool:
    """Its messages follow templates that a user can change, but the file's label stays."""
    label = document.get("trajectory_format") if isinstance(document, dict) else None
    return str(label).startswith("mini-swe-agent")


def _paired(form: Format, located: Located) -> list[tuple[str, Any, Any, bool | None]]:
    """The calls that have a result, in the order of making, as `findings_in` takes them.

    Ids get reused, so a result is for the latest entry that made a request with its id.
    """
    requests: list[tuple[str, Request]] = []
    results: dict[int, Result] = {}
    waiting: dict[str, deque[int]] = {}
    for where, entry in located:
        asked: defaultdict[str, deque[int]] = defaultdict(deque)
        events = _events(form, where, entry)
        if not events and (sign := call_sign(entry)) and entry.get("type") not in _ECHOES:
            raise _unreadable(where, sign)
        for event in events:
            if isinstance(event, Request):
                asked[event.id].append(len(requests))
                waiting[event.id] = asked[event.id]
                requests.append((where, event))
            elif waiting.get(event.id):
                results[waiting[event.id].popleft()] = event
            elif event.id == NO_ID and any(waiting.values()):
                raise DefinitionError(f"{where}: this result has no call's id")
    for index, (where, request) in enumerate(requests):
        if request.id == NO_ID and index not in results:
            raise DefinitionError(f"{where}: this call has no id, so its result cannot be found")
    calls = ((requests[index][1], results[index]) for index in sorted(results))
    return [(call.tool, call.arguments, got.content, got.failed) for call, got in calls]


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
    except DefinitionError as error:
        raise DefinitionError(f"{where}: {error}") from None
