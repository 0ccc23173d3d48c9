"""Judges an agent's tool calls: a loop, or a call that lacks a permission."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import fsm
from fsm import Kind
from fsm.ports.drive import loop_after
from fsm.ports.handle import as_text, redact

from .protected import READING_TOOLS, not_reading
from .protocol import Call
from .session import Agent

_SHORT = 800  # characters; a longer result is output, whatever words it holds
_MOST_DENIED = 10  # calls that are remembered

_MAY_BE_DENIED = re.compile(r"deni|permi|approv|forbid|auth|read-only|\b40[13]\b", re.I)
_NOT_APPROVED = re.compile(r"\b(?:needs|requires?) approval\b|^Permission to use .* denied", re.M)
_SANDBOX = re.compile(r"Read-only file system|Operation not permitted")


class Trouble(NamedTuple):
    kind: Kind
    reason: str
    evidence: Any = None


def answered(agent: Agent, call: Call) -> Trouble | None:
    """Takes note of the call, and gives the loop that it completes."""
    arguments = call.arguments
    if isinstance(arguments, dict) and "command" in arguments:
        # Claude Code's shell takes a caption, which a model in a loop words anew each time.
        arguments = {key: value for key, value in arguments.items() if key != "description"}
    if call.tool in READING_TOOLS:
        pass
    elif _is_denial(call):
        asked, said = redact(as_text(arguments)[:5_000]), redact(call.result)
        denial = [_subject(call), f"{call.tool} {asked:.300} was not allowed: {said}"]
        agent.denied = [*agent.denied, denial][-_MOST_DENIED:]
    else:
        agent.denied = []  # this call may have mended the cause
    stop = loop_after(agent.watchdog, call.tool, arguments, call.result)
    return Trouble(Kind.LOOP_DETECTED, stop.reason, stop.evidence) if stop else None


def retried(agent: Agent, call: Call) -> Trouble | None:
    """The permission that this very call has lacked, with nothing done about it since.

    After a sandbox has stopped a command, the same command may ask a person to run outside it.
    """
    same = [reason for subject, reason in agent.denied if subject == _subject(call)]
    if same and (same[1:] or not _SANDBOX.search(same[0])):
        return Trouble(Kind.PERMISSION, same[-1])
    return None


def _is_denial(call: Call) -> bool:
    """`classify` is slow to start, so it is asked only if there is a sign."""
    result = call.result.strip()
    if len(result) > _SHORT or not _MAY_BE_DENIED.search(result):
        return False
    match call.arguments:
        case {"command": str(command)} if ">" not in command and not not_reading(command):
            return result.endswith(": Permission denied")  # any other words are a file's
    last_line = result.rpartition("\n")[2]
    return bool(_NOT_APPROVED.search(result)) or fsm.classify(last_line).kind is Kind.PERMISSION


def _subject(call: Call) -> str:
    """Claude Code spells a call's arguments differently before it and after it."""
    match call.arguments:
        case {"command": command}:
            about = command
        case {"file_path": str(path)}:
            about = Path(path).name
        case _:
            about = call.arguments
    return sha256(ascii([call.tool, about]).encode()).hexdigest()
