"""An agent's tool calls, watched as they come."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fsm import Advice, Attempt, Kind, Role, StageError, Watchdog
from fsm.ports.handle import as_text, redact

from .._shell.handlers import one_line
from .._transcripts.entries import Request, Result
from .program import Program

MOST_DENIALS = 10  # in a row
_LONGEST_SHOWN = 300
_LONGEST_KEPT, _LONGEST_PROMPT = 2_000, 8_000
_ASKS_FOR_PERMISSION = re.compile(
    r"\b(?:need|requir|grant|await|waiting|without|lack|please|(?:do not|don.t) have)"
    r"[^.\n]{0,60}?\b(?:permission|approv|write access)"
    r"|\b(?:cannot|can.t|could not|couldn.t|unable|not able)\b"
    r"[^.\n]{0,120}?\b(?:permission|approv|denied|read-only|sandbox)",
    re.I,
)


class Calls:
    def __init__(self, attempt: Attempt, program: Program) -> None:
        self._attempt, self._program = attempt, program
        self._watchdogs: defaultdict[str, Watchdog] = defaultdict(lambda: Watchdog(attempt))
        self._open: dict[str, tuple[Watchdog, Advice, Request]] = {}
        self._latest: str | None = None  # the id of the call that ended last
        self._denials = 0
        self._edited = False
        self.succeeded = 0

    def asked(self, call: Request, agent: str) -> str:
        """Gives the line to show, unless the call has been shown already."""
        if call.id in self._open:
            return ""
        watchdog = self._watchdogs[agent]
        self._open[call.id] = watchdog, watchdog.before(call.tool, call.arguments or {}), call
        return _line(f"> {call.tool}: {_subject(call.arguments)}")

    def answered(self, result: Result) -> str:
        """Gives the line to show. Raises if the agent is stuck."""
        self._latest, text = result.id, as_text(result.content or "")
        watchdog, advice, call = self._open.pop(result.id, (None, None, None))
        if call:
            note_call(
                self._attempt, call.tool, asked=call.arguments, result=text, failed=result.failed
            )
        if result.id in self._program.denied:
            self._denials += 1
            if self._denials >= MOST_DENIALS and self._program.answer is None:
                raise self._denial()
        elif watchdog and advice:
            self._denials = 0
            self.succeeded += not result.failed
            self._edited |= not result.failed and advice.tool in self._program.editing_tools
            # Not as `error`: the program has its own retries, and only a loop is ours to end.
            watchdog.after(advice, f"Error: {text}" if result.failed else text).raise_for_stop()
        return _line(f"! {text}") if result.failed else ""

    def check_allowed(self, answer: str) -> None:
        """An agent that is denied a tool says so and ends well, as does one that got round it."""
        denied = self._program.denied
        if self._attempt.role in (Role.CHECK, Role.REVIEW, Role.RATE):
            hindered = not self.succeeded
        else:
            gave_up = self._latest in denied and not self._edited
            hindered = gave_up or bool(denied and _ASKS_FOR_PERMISSION.search(answer))
        if denied and hindered:
            raise self._denial(answer)

    def _denial(self, answer: str = "") -> StageError:
        calls = list(dict.fromkeys(self._program.denied.values()))[-3:]
        reason = (
            f"the agent was denied {'; '.join(map(_line, calls))}\n"
            f"Allow it in args, as with {self._program.how_to_allow}."
        )
        return StageError(Kind.PERMISSION, f"{reason}\nIt said: {answer}" if answer else reason)


def note_call(attempt: Attempt, name: str, **said: Any) -> None:
    """For the run's page: what the model or a tool was `asked`, and its `result`."""
    longest = _LONGEST_PROMPT if name == "model" else _LONGEST_KEPT
    attempt.note("call", _cut({"name": name, **said}, longest), save="later")


def _cut(data: Any, longest: int) -> Any:
    """Redacted before it is cut, since half a secret would not be recognised."""
    if isinstance(data, Mapping):
        return {key: _cut(value, longest) for key, value in data.items()}
    if isinstance(data, str | list):
        text = redact(as_text(data)[: 2 * longest])
        return text if len(text) <= longest else f"{text[:longest]}..."
    return data


def _subject(arguments: Any) -> str:
    """What a person wants to see of a call: its command or file, if it has one."""
    named = arguments if isinstance(arguments, Mapping) else {}
    keys = "command", "file_path", "changes", "pattern", "url", "query", "description"
    return as_text(next((named[key] for key in keys if named.get(key)), arguments))


def _line(text: str) -> str:
    return one_line(text, _LONGEST_SHOWN)
