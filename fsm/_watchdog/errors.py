"""Decides what a tool's error means to the watchdog.

It leaves to the host an error about one argument, such as a denied path, and a person's "no" to one
call. It also leaves an error that names a wait, since calling again at once would not fix it.
"""

import re

from .. import _classify
from .._classify import classify
from .._machine.vocabulary import Kind
from .._results import StageError
from .results import SHORT

# How agent harnesses say that they did not run a call. These are about the call, so they come at
# the start of its result; the same words further on are the tool's own output.
_REFUSALS = (
    (
        Kind.TOOL_NOT_FOUND,
        r"no such tool|unknown tool|tool not found|\S{1,200} is not a valid tool"
        r"|(?:(?:the )?tool )?(?:\S{1,200} )?(?:is )?not in (?:the |your )?toolset"
        r"|(?:the )?tool \S{1,200} (?:is |was )?not (?:found|registered|available|allowed)"
        r"|\w{1,20} requested permissions? to use \S{1,200}, but"
        r"|permission to use [\w.-]{1,200} (?:has been |was |is )?(?:auto-)?denied"
        r"|tool execution (?:for \S{1,200} )?denied by policy"
        r"|(?:permission|access) denied\.?$",
    ),
    (
        Kind.INVALID_INPUT,
        r"InputValidationError|invalid (?:json input|tool (?:parameters|arguments|input))"
        r"|error (?:invoking|validating) tool|parameter \S{1,80} is (?:required|expected)"
        r"|missing required (?:argument|parameter)",
    ),
)
_PREAMBLE = r"\s*+(?:<tool_use_error>)?(?:error:\s*+)?"

# An error that `classify` takes for bad output means, from a tool, that the arguments were bad.
_BAD_ARGUMENTS = (
    r"(?i)valid(?:ation|ating)|zod|(?<!\.)json|\btool.s action|\b(?:tool|function) (?:call|input)"
    r"|action input|argument|parameter|invalid.?tool"
)

# Something is missing or denied. That is the tool only if the error says so, and names neither
# an argument nor a person's answer: the model can try another path, import or edit.
_LACKS = (Kind.TOOL_NOT_FOUND, Kind.PERMISSION)
_WRAPPER = r"(?i)(?:executing|running|calling|in) (?:the )?(?:mcp )?tool|tool \S+ failed|tool error"
_THE_TOOL = r"(?i)\btool(?:s|set)?\b|\bpolicy\b|\b(?:allowed|permitted|authori[sz]ed) to use\b"
_ONE_CALL = (
    r"(?i)[/\\]|(?<!tool )(?<!tool ')\b\w+\.[a-z]{1,4}\b"
    r"|\b(?:path|file|folder|directory|errno|module|import|package|command|table|bucket|url)s?\b"
    r"|\b(?:(?:the|by) user|user denied|declined|rejected|approv|tool call was)"
)

_MEANINGS = {
    Kind.TRANSIENT: Kind.TRANSIENT_IPC,
    Kind.TRANSIENT_IPC: Kind.TRANSIENT_IPC,
    Kind.INVALID_INPUT: Kind.INVALID_INPUT,
}


def refusal(text: str) -> Kind | None:
    """`tool_not_found` if the harness lacks or denies the tool, `invalid_input` for a bad call."""
    found = (kind for kind, words in _REFUSALS if re.match(f"{_PREAMBLE}(?:{words})", text, re.I))
    return next(found, None)


def meaning(error: BaseException | str) -> tuple[Kind | None, str]:
    """The kind that the watchdog acts on, if any, and the error as text."""
    failure = classify(error)
    text = error if isinstance(error, str) else failure.reason
    # A rate limit that names its wait is not fixed by calling again at once.
    if failure.retry_after and failure.kind is Kind.TRANSIENT:
        return None, text
    if failure.kind is Kind.LOGIC and re.search(_BAD_ARGUMENTS, text.partition("\n")[0]):
        return Kind.INVALID_INPUT, text
    words = text.removeprefix(f"{type(error).__name__}: ")
    if failure.kind in _LACKS and _is_about_the_tool(error, words):
        return Kind.TOOL_NOT_FOUND, text
    return refusal(words) or _MEANINGS.get(failure.kind), text


def is_transient(error: BaseException | None) -> bool:
    return error is not None and meaning(error)[0] is Kind.TRANSIENT_IPC


def was_cut_off(error: object) -> bool:
    """Whether it timed out, lost its connection or got a 5xx, and is no tool's own `StageError`."""
    if not isinstance(error, Exception) or isinstance(error, StageError):
        return False
    return _classify.was_cut_off(error)


def _is_about_the_tool(error: BaseException | str, words: str) -> bool:
    line = re.sub(_WRAPPER, "", words[:SHORT].strip().partition("\n")[0])
    # A kind that the words do not give by themselves was chosen by the tool's author.
    declared = isinstance(error, StageError) and classify(words).kind not in _LACKS
    return bool(declared or re.search(_THE_TOOL, line)) and not re.search(_ONE_CALL, line)
