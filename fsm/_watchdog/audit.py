"""Shows a recorded run to the watchdog's detector.

A live host says which results are errors. A record often does not, so this module infers it, and
reports nothing when in doubt.

* A loop is reported once, even if several calls take turns in it. Polling never is.
* `tool_not_found` is reported once a tool, when the harness says that it is unknown or denied.
  "Permission denied" within a command's output does not count, nor does one declined call.
* `transient_ipc` is reported once a tool, when the same call twice gives a one-line timeout or
  transport error.
* `model_confusion` is reported once for each run of three or more malformed calls.
"""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._machine.vocabulary import Kind
from .advice import Advice
from .detector import Detector, malformation
from .errors import meaning, refusal
from .loops import REPEATS, WINDOW, Loops
from .results import SHORT
from .values import as_text, brief, decoded

_ERROR = re.compile(
    r"\s*+(?:<tool_use_error>|\w{0,40}(?:error|exception)\b|\{\"error\": [\"{])", re.I
)


_Call = tuple[str, Any, Any, bool | None]


def findings_in(
    calls: Sequence[_Call], repeats: int = REPEATS, window: int = WINDOW
) -> Iterator[dict[str, Any]]:
    """Each call, counted from 1, at which the watchdog would have stopped one agent.

    A call is its tool, its arguments, its result, and whether it failed, or None if that is not
    recorded. A finding is as `fsm audit --json` prints it.
    """
    # No limit for polling: only its host knows how long a job should take.
    detector = Detector(loops=Loops(repeats, window, polling_limit=sys.maxsize))
    for kind, stop in _without_repeats(_stops(detector, calls)):
        yield {
            "kind": kind,
            "call": stop.call,
            "tool": brief(stop.tool),
            "reason": stop.reason,
            "calls_after": len(calls) - stop.call,
        }


def _stops(detector: Detector, calls: Sequence[_Call]) -> Iterator[tuple[Kind, Advice]]:
    for tool, arguments, result, failed in calls:
        text = as_text(decoded(result))
        call = detector.begin(tool, arguments, polling=False)
        malformed = malformation(tool, arguments)
        failure = None if malformed or failed is False else _failure_kind(text, failed)
        found = detector.before(call, malformed)
        found += detector.after(call, text, failure, failed=bool(failed or failure))
        for advice in found:
            if advice.action == "stop" and advice.kind:
                yield advice.kind, advice


def _without_repeats(stops: Iterable[tuple[Kind, Advice]]) -> Iterator[tuple[Kind, Advice]]:
    """One finding for each looping call, each run of confused calls, and otherwise each tool."""
    reported: set[object] = set()
    latest: dict[Kind, int] = {}
    for kind, stop in stops:
        subject: object = kind, stop.tool
        began = math.inf
        if kind is Kind.LOOP_DETECTED:
            subject, began = stop._about.fingerprint, stop.evidence["pattern"]["calls"][0]
        elif kind is Kind.MODEL_CONFUSION:
            subject, began = stop.call, stop.call - 1
        # A stop that overlaps the last of its kind is the same finding: A, B, A, B is one loop.
        if subject not in reported and began > latest.get(kind, 0):
            yield kind, stop
        reported.add(subject)
        latest[kind] = stop.call


def _failure_kind(text: str, marked: bool | None) -> Kind | None:
    failed = marked or _ERROR.match(text)
    if (failed or len(text) <= SHORT) and (refused := refusal(text)):
        return refused
    # A command that exits with "connection refused" was delivered, and did run.
    own_words = len(text) <= SHORT and "\n" not in text.strip() and "exit code" not in text.lower()
    unreachable = failed and own_words and meaning(text)[0] is Kind.TRANSIENT_IPC
    return Kind.TRANSIENT_IPC if unreachable else None
