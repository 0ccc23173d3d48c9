"""Recognises a file's format, and the signs of calls that no reader here takes."""

import re
from collections.abc import Iterator
from typing import Any

from fsm.ports.handle import as_text

from . import agents, claude, messages
from .entries import Entry, Format, parts, text_of, unwrapped

# The first that fits any entry decides.
FORMATS = (
    agents.OPENHANDS_V1,
    agents.OPENHANDS,
    agents.SWE_AGENT,
    agents.CODEX_EXEC,
    agents.GEMINI_CLI,
    messages.PYDANTIC_AI,
    messages.OPENTELEMETRY,
    messages.GEMINI,
    messages.LANGCHAIN,
    claude.ANTHROPIC,
    messages.OPENAI,
    messages.RESPONSES,
    agents.MINI_SWE_AGENT,
    messages.CHAT,
)

_CALL_KEY = re.compile(r"(?:tool|function)[-_]?(?:call|use|invocation|request)s?", re.I)
_CALL_TYPE = re.compile(
    rf".{{0,40}}(?:{_CALL_KEY.pattern}(?:event)?|_call)|(?:dynamic-)?tool(?:-\w+)?", re.I
)
# How models call tools, and get answers, in plain text.
_CALL_TEXT = {
    "assistant": re.compile(
        r"<(?:tool_call|tool_use|function_calls|execute_\w{1,20}|use_mcp_tool)>"
        r"|<function=|<invoke name=|^Action Input:",
        re.M,
    ),
    "user": re.compile(r"\A(?:Observation:|OBSERVATION:|EXECUTION RESULT|<returncode>|<tool_res)"),
}


def format_of(entries: list[Entry]) -> Format | None:
    return next((form for form in FORMATS if any(map(form.fits, entries))), None)


def call_sign(entry: Entry) -> str | None:
    """The key or type by which an entry, of whatever format, plainly calls a tool."""
    message = unwrapped(unwrapped(entry, "payload"))
    holders = (message, unwrapped(entry, "item"), *parts(message, "content"))
    return next(
        (sign for each in (*holders, *parts(entry, "parts")) for sign in _signs(each)), None
    )


def call_sign_within(data: Any) -> str | None:
    """The same at any depth, and in the text of messages too."""
    if isinstance(data, dict):
        pattern = _CALL_TEXT.get(str(data.get("role")))
        if written := pattern and pattern.search(as_text(text_of(data.get("content")))):
            return written[0]
        if data.get("role") == "assistant" and data.get("action"):
            return "action"
        return next(_signs(data), None) or call_sign_within(list(data.values()))
    items = data if isinstance(data, list) else ()
    return next(filter(None, map(call_sign_within, items)), None)


def _signs(holder: Entry) -> Iterator[str]:
    for kind in (holder.get("type"), holder.get("kind")):
        if isinstance(kind, str) and _CALL_TYPE.fullmatch(kind):
            yield kind
    for key, value in holder.items():
        if value and isinstance(value, dict | list | str) and _CALL_KEY.fullmatch(key):
            yield key
