"""Recognises a file's format, and the signs of calls that no reader here takes."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fsm.ports.handle import as_text

from . import agents, messages
from .entries import MAIN, Entry, Events, Located, parts, text_of, unwrapped


class Format(NamedTuple):
    fits: Callable[[Entry], bool]  # whether this entry shows that the file is of this format
    events: Callable[[Entry], Events]
    by_agent: Callable[[Located], dict[str, Located]] = lambda located: {MAIN: located}


# The first that fits any entry decides.
FORMATS = {
    "openhands-v1": Format(agents.is_openhands_v1, agents.openhands_v1),
    "openhands": Format(agents.is_openhands, agents.openhands),
    "swe-agent": Format(agents.is_swe_agent, agents.swe_agent),
    "codex-exec": Format(agents.is_codex_exec, agents.codex_exec),
    "gemini-cli": Format(agents.is_gemini_cli, agents.gemini_cli, agents.latest_versions),
    "pydantic-ai": Format(messages.is_pydantic_ai, messages.pydantic_ai),
    "opentelemetry": Format(messages.is_opentelemetry, messages.opentelemetry),
    "gemini": Format(messages.is_gemini, messages.gemini),
    "langchain": Format(messages.is_langchain, messages.langchain),
    "anthropic": Format(messages.is_anthropic, messages.anthropic, agents.claude_agents),
    "openai": Format(messages.is_openai, messages.openai),
    "openai-responses": Format(messages.is_responses, messages.responses),
    "mini-swe-agent": Format(agents.is_mini_swe_agent, agents.mini_swe_agent),
    "chat": Format(messages.is_chat, messages.openai),
}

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


def format_of(entries: list[Entry]) -> str | None:
    return next((name for name, form in FORMATS.items() if any(map(form.fits, entries))), None)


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
