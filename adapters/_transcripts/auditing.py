"""Shows a recorded run to the watchdog's detector.

A live host declares which tools poll and which results are errors. A record does not, so this
module infers both, and reports nothing when in doubt.
"""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import frozen

from fsm._machine.vocabulary import Kind
from fsm._watchdog.advice import Advice
from fsm._watchdog.detector import Detector, malformation
from fsm._watchdog.errors import meaning, refusal
from fsm._watchdog.values import as_text, brief, decoded

from .formats import Request, Result
from .transcript import read_calls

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


@frozen
class Audit:
    format: str
    calls: int  # only those that have a result
    findings: tuple[Finding, ...]


def audit(path: Path) -> Audit:
    """Every place at which the watchdog would have stopped the run recorded at `path`."""
    name, calls = read_calls(path)
    findings = (
        Finding(kind, stop.call, brief(stop.tool), stop.reason, len(calls) - stop.call)
        for kind, stop in _without_repeats(_stops(calls))
    )
    return Audit(name, len(calls), tuple(findings))


def _stops(calls: list[tuple[Request, Result]]) -> Iterator[tuple[Kind, Advice]]:
    # No limit for polling: only its host knows how long a job should take.
    detector = Detector(polling_limit=len(calls) + 1)
    for request, result in calls:
        text = as_text(decoded(result.content))
        call = detector.begin(request.tool, request.arguments, polling=_is_polling(request, text))
        malformed = malformation(request.tool, request.arguments)
        failure = None if malformed else _failure_kind(result, text)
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


def _is_polling(request: Request, result: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", request.tool)
    arguments = decoded(request.arguments)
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


def _failure_kind(result: Result, text: str) -> Kind | None:
    if result.failed is False:
        return None
    failed = result.failed or _ERROR.match(text)
    if (failed or len(text) <= _SHORT) and (refused := refusal(text)):
        return refused
    # A command that exits with "connection refused" was delivered, and did run.
    own_words = len(text) <= _SHORT and "\n" not in text.strip() and "exit code" not in text.lower()
    unreachable = failed and own_words and meaning(text)[0] is Kind.TRANSIENT_IPC
    return Kind.TRANSIENT_IPC if unreachable else None
