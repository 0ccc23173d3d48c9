"""Tells what a tool's error means to the watchdog."""

import re

from .._classify import classify
from .._machine.vocabulary import Kind

# How agent harnesses say that they did not run a call. These are about the call, so they come at
# the start of its result; the same words further on are the tool's own output.
_REFUSALS = (
    (
        Kind.TOOL_NOT_FOUND,
        r"no such tool|unknown tool|tool not found|\S{1,200} is not a valid tool"
        r"|(?:(?:the )?tool )?(?:\S{1,200} )?(?:is )?not in (?:the |your )?toolset"
        r"|(?:the )?tool \S{1,200} (?:is |was )?not (?:found|registered|available|allowed)"
        r"|\w{1,20} requested permissions? to|permission to use \S{1,200} .{0,300}denied"
        r"|(?:this )?(?:\w{1,20} )?command (?:contains multiple .{0,80})?requires? approval"
        r"|.{1,300} was blocked\. for security|tool execution was not approved"
        r"|the user doesn't want to proceed with this tool"
        r"|(?:permission|access) denied(?:\.?$|.{0,80}\btool\b)",
    ),
    (
        Kind.INVALID_INPUT,
        r"InputValidationError|invalid (?:json input|tool (?:parameters|arguments|input))"
        r"|error invoking tool|parameter \S{1,80} is (?:required|expected)"
        r"|missing required (?:argument|parameter)",
    ),
)
_PREAMBLE = r"\s*+(?:<tool_use_error>)?(?:error:\s*+)?"

# What is bad output from a model is, from a tool, its complaint about the call's arguments.
_BAD_ARGUMENTS = r"(?i)valid(?:ation|ating)|zod|(?<!\.)json"

_MEANINGS = {
    Kind.TRANSIENT: Kind.TRANSIENT_IPC,
    Kind.TRANSIENT_IPC: Kind.TRANSIENT_IPC,
    Kind.TOOL_NOT_FOUND: Kind.TOOL_NOT_FOUND,
    Kind.PERMISSION: Kind.TOOL_NOT_FOUND,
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
    # A rate limit that names its wait is not cured by calling again at once.
    if failure.retry_after and failure.kind is Kind.TRANSIENT:
        return None, text
    if failure.kind is Kind.LOGIC and re.search(_BAD_ARGUMENTS, text.partition("\n")[0]):
        return Kind.INVALID_INPUT, text
    words = text.removeprefix(f"{type(error).__name__}: ")
    return refusal(words) or _MEANINGS.get(failure.kind), text
