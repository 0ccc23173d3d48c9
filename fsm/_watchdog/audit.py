"""Shows a recorded run to the watchdog's detector.

A live host declares which tools poll and which results are errors. A record does not, so this
module infers both, and reports nothing when in doubt.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from attrs import frozen

from .._machine.vocabulary import Kind
from .advice import Advice
from .detector import Detector, malformation
from .errors import meaning, refusal
from .values import as_text, brief, decoded

_SHORT = 300  # characters; a longer result is output, whatever words it holds
_WAITING_TOOL = re.compile(r"\b(?:poll|wait|await|sleep|watch|(?:bash|task) output)\b", re.I)
_STATUS_TOOL = re.compile(r"\b(?:status|progress|job)\b", re.I)
_WAITING_COMMAND = re.compile(r"(?:^|[;&] ?)(?:sleep|wait)\b|^$")
_UNFINISHED = re.compile(
    r"""(?:^|(?:status|state|phase)\W{1,6}|\b(?:still|is)[ ])
    (?:pending|running|queued|in[-_ ]progress|processing|waiting|not[ ]ready)\b""",
    re.I | re.X,
)
_ERROR = re.compile(
    r"\s*+(?:<tool_use_error>|\w{0,40}(?:error|exception)\b|\{\"error\": [\"{])", re.I
)


@frozen
class Finding:
    """A call, counted from 1, at which the watchdog would have stopped the run."""

    kind: Kind
    call: int
    tool: str
    reason: str
    calls_after: int


class _Call(NamedTuple):
    tool: str
    arguments: Any
    result: Any
    failed: bool | None  # None where the record does not say


def findings_in(recorded: Iterable[tuple[str, Any, Any, bool | None]]) -> tuple[Finding, ...]:
    """Where the watchdog would have stopped these calls, each with the fields of a `_Call`."""
    calls = [_Call(*call) for call in recorded]
    return tuple(
        Finding(kind, stop.call, brief(stop.tool), stop.reason, len(calls) - stop.call)
        for kind, stop in _without_repeats(_stops(calls))
    )


def _stops(calls: list[_Call]) -> Iterator[tuple[Kind, Advice]]:
    # No limit for polling: only its host knows how long a job should take.
    detector = Detector(polling_limit=len(calls) + 1)
    for made in calls:
        text = as_text(decoded(made.result))
        call = detector.begin(made.tool, made.arguments, polling=_is_polling(made, text))
        malformed = malformation(made.tool, made.arguments)
        failure = None if malformed else _failure_kind(made, text)
        for advice in (*detector.before(call, malformed), *detector.after(call, text, failure)):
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


def _is_polling(call: _Call, result: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", call.tool)
    arguments = decoded(call.arguments)
    command = arguments.get("command") if isinstance(arguments, dict) else None
    if _ERROR.match(result):
        return False
    # An empty command asks a shell for more of a running command's output.
    if _WAITING_TOOL.search(words) or (
        isinstance(command, str) and _WAITING_COMMAND.search(command)
    ):
        return True
    about_progress = len(result) <= _SHORT or bool(_STATUS_TOOL.search(words))
    return about_progress and bool(_UNFINISHED.search(result))


def _failure_kind(call: _Call, text: str) -> Kind | None:
    if call.failed is False:
        return None
    failed = call.failed or _ERROR.match(text)
    if (failed or len(text) <= _SHORT) and (refused := refusal(text)):
        return refused
    # A command that exits with "connection refused" was delivered, and did run.
    own_words = len(text) <= _SHORT and "\n" not in text.strip() and "exit code" not in text.lower()
    unreachable = failed and own_words and meaning(text)[0] is Kind.TRANSIENT_IPC
    return Kind.TRANSIENT_IPC if unreachable else None
