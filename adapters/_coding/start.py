"""One start of an agent's program: follows its events, and says how it ended."""

import asyncio
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path

from fsm import Attempt, Kind, StageError
from fsm.ports.handle import CommandError, Recorder, as_text, read_json

from .._shell.handlers import run_for
from .._shell.process import Ended
from .._transcripts.entries import Request, Result
from .calls import Calls, note_call
from .program import Happenings, Program

GRACE = 3.0  # seconds that it has to exit, once it has given its result
_STRAY_KEPT = 2_000  # characters, of what it printed that is no event


class Start:
    """`count` is called whenever `program` may have spent more, and is told if that is all."""

    def __init__(
        self, attempt: Attempt, program: Program, count: Callable[[bool], None], silence: float
    ) -> None:
        self._attempt, self._count, self._silence = attempt, count, silence
        self._recorder = Recorder.of(attempt)
        self._grace = min(GRACE, (attempt.timeout or inf) / 10)
        self._stray = ""
        self.program, self.calls = program, Calls(attempt, program)
        self.stderr = ""
        self.was_silent = False

    async def run(self, command: Sequence[str], folder: Path, prompt: str) -> Exception | None:
        """Gives its failure. With none, `program.answer` is its final message."""
        words, ended = [*command, *self.program.arguments()], Ended(0, "", "", None)
        note_call(self._attempt, "model", asked=prompt)
        try:
            async with asyncio.timeout(self._silence) as self._timer:
                ended = await run_for(self._attempt, words, folder, prompt, on_line=self._on_line)
        except TimeoutError:
            if not self._timer.expired():
                raise
            self.was_silent = not self.program.is_over
        finally:
            last = list(self.program.after_exit())
            self._count(True)
        self._follow(last, "")
        self.stderr = ended.stderr
        return self._failure(ended, command[0])

    def _on_line(self, line: str) -> str | None:
        if self._timer.expired():  # what it says as we end it is not its result
            return None
        was_over, shown = self.program.is_over, self._read(line)
        if not (was_over and self.program.is_over):
            wait = self._grace if self.program.is_over else self._silence
            self._timer.reschedule(asyncio.get_running_loop().time() + wait)
        return shown

    def _read(self, line: str) -> str | None:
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
            self._count(False)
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
                    note_call(self._attempt, "model", result=happening)
        return "\n".join(filter(None, shown))

    def _failure(self, ended: Ended, program: str) -> Exception | None:
        answer, code = self.program.answer, ended.exit_code
        if self.was_silent:
            return StageError(Kind.TRANSIENT, f"the agent was silent for {self._silence:g} s")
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
