"""An agent's session, which lasts for as long as the attempt's key stays the same.

The log has a note of its id and of how much of its use is counted. So a later execution of the
same work resumes it, and pays only for what is new.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fsm import Attempt, Kind, StageError
from fsm.ports.handle import CommandError, Recorder, as_text, blocking, read_json

from .._shell.handlers import run_for
from .._shell.process import Ended
from .._transcripts.entries import Request, Result
from .briefing import GO_ON
from .calls import Calls
from .program import Happenings, Program, Spent, load_prices

TOPIC = "coding.session"
_STRAY_KEPT = 2_000  # characters, of what it printed that is no event


class SessionGone(Exception):
    """The program no longer has the session, or was killed before it had saved any of it."""


class Session:
    """One start of the program. `call` identifies this work among that of its stage."""

    def __init__(
        self,
        attempt: Attempt,
        call: str,
        program: type[Program],
        args: Sequence[str],
        *,
        fresh: bool,
    ) -> None:
        notes = [data for data in attempt.notes(TOPIC) if data["place"] == call]
        note = notes[-1] if notes and not fresh else None
        self._attempt, self._call, self._resumed = attempt, call, note is not None
        self._recorder = Recorder.of(attempt)
        self._noted: str | None = note["id"] if note else None
        self._counted = Spent(note["cost"], note["tokens"]) if note else Spent()
        self._headway: int = note["headway"] if note else 0  # starts that got further, then failed
        self._stray = ""
        self.program = program(args, self._noted, self._counted)
        self.calls = Calls(attempt, self.program)

    async def answer(self, command: Sequence[str], folder: Path, prompt: str) -> str:
        """The agent's final message. Raises its failure."""
        words, stdin = [*command, *self.program.arguments()], GO_ON if self._resumed else prompt
        await blocking(load_prices)
        await blocking(self._save)
        try:
            ended = await run_for(self._attempt, words, folder, stdin, on_line=self._on_line)
        finally:
            last = list(self.program.after_exit())
            self._spend(final=True)
        self._follow(last, "")
        if (error := self._failure(ended, command[0])) is None:
            return self.program.answer or ""
        if self._resumed and self.program.no_session in f"{error}\n{ended.stderr}":
            raise SessionGone
        await blocking(self._note_headway)
        raise error

    def _on_line(self, line: str) -> str | None:
        try:
            event = read_json(line)
        except ValueError:
            event = None
        if not isinstance(event, dict) or not self.program.started:
            self._stray = f"{self._stray}{line}\n"[-_STRAY_KEPT:]
        if not isinstance(event, dict):
            return line
        try:
            happenings = list(self.program.read(event))
            self._spend()
        except (ValueError, TypeError, AttributeError) as error:
            reason = f"the agent printed an event that cannot be read ({error}): {line:.300}"
            raise StageError(Kind.UNKNOWN, reason) from None
        return self._follow(happenings, self.program.agent_of(event)) or None

    def _follow(self, happenings: Happenings, agent: str) -> str:
        shown = []
        for happening in happenings:
            match happening:
                case Request():
                    shown.append(self.calls.asked(happening, agent))
                case Result():
                    shown.append(self.calls.answered(happening))
                    if self._recorder and self.program.answer is None:
                        self._recorder.check_limits()  # between calls, so none is cut short
                case _:
                    shown.append(as_text(happening))
        return "\n".join(filter(None, shown))

    def _spend(self, *, final: bool = False) -> None:
        """A price that we lack is reported last, since the program may yet state the cost."""
        spent, counted = self.program.spent, self._counted
        cost, tokens = max(spent.cost - counted.cost, 0), max(spent.tokens - counted.tokens, 0)
        unpriced = spent.unpriced if final else None
        if cost or tokens or unpriced:
            self._counted = Spent(counted.cost + cost, counted.tokens + tokens)
            self._note("later")  # in the same commit, so that neither is stored without the other
            self._attempt.spend(cost, tokens, unpriced=unpriced)
        self._save()

    def _save(self) -> None:
        if self.program.session != self._noted:
            self._note("now")

    def _note(self, save: Literal["now", "later"]) -> None:
        self._noted = self.program.session
        cost, tokens, _ = self._counted
        note = {"place": self._call, "id": self._noted, "cost": cost, "tokens": tokens}
        self._attempt.note(TOPIC, note | {"headway": self._headway}, save=save)

    def _note_headway(self) -> None:
        """One more step than before, so that a transient failure after real work is free."""
        if self._recorder and self.calls.succeeded and self._noted:
            self._headway += 1
            self._note("later")
            for _ in range(self._headway):
                self._recorder.step("agent", self._call, lambda: None).run()

    def _failure(self, ended: Ended, program: str) -> Exception | None:
        answer, code = self.program.answer, ended.exit_code
        if self.program.error:
            return self.program.error
        if answer is not None and not code:
            empty = StageError(Kind.TRANSIENT, "the agent's final message is empty")
            return None if answer.strip() else empty
        if self.program.started and answer is None:
            ending = CommandError(code, ended.stderr)
            return StageError(Kind.TRANSIENT, f"the agent ended before it had finished: {ending}")
        if code == 127:
            hint = "install it, or say where it is with `command`"
            reason = f"the agent's program {program!r} cannot be started: {hint}"
            return StageError(Kind.TOOL_NOT_FOUND, f"{reason}\n{ended.stderr.strip()}")
        if code:
            return CommandError(code, ended.stderr, "" if self.program.started else self._stray)
        printed = self._stray.strip() or ended.stderr.strip()
        what = (
            f"printed none of the agent's events, but: {printed}" if printed else "printed nothing"
        )
        return StageError(Kind.UNKNOWN, f"{program!r} {what}")
