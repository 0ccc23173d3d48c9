"""A coding agent as a handler, in whichever role it is given."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from fsm import Attempt, DefinitionError, Kind, Rating, Role, StageError, Verdict
from fsm.ports.handle import Recorder

from .._frameworks.prompts import Prompt, Review, Scores, text_of
from . import briefing
from .claude import Claude
from .codex import Codex
from .program import Program
from .session import Session, SessionGone

PROGRAMS: dict[str, type[Program]] = {"claude": Claude, "codex": Codex}

_T = TypeVar("_T")


@dataclass
class _Review:
    """Nothing holds the agent to a schema, so only `passed` is required."""

    passed: bool
    reason: str | None = None
    marginal: bool | None = None
    score: int | None = None


class Agent:
    def __init__(self, name: str, prompt: Prompt, *, args: Any, command: Any, folder: Path) -> None:
        if not isinstance(name, str) or name not in PROGRAMS:
            raise DefinitionError(f"the agent must be {' or '.join(PROGRAMS)}, not {name!r:.60}")
        if not callable(prompt) and not (isinstance(prompt, str) and prompt.strip()):
            raise DefinitionError(
                f"a prompt must be text or a function of an Attempt, not {prompt!r:.60}"
            )
        self._program, self._prompt, self._folder = PROGRAMS[name], prompt, folder
        self._args = _words(args, "args")
        self._command = _command(name if command is None else command, folder)
        for word in self._args:
            if word.partition("=")[0] in self._program.reserved:
                raise DefinitionError(f"args cannot have {word}: fsm sets the format and session")
        self.__name__ = name

    def __repr__(self) -> str:
        return f"<agent {self.__name__}>"

    async def __call__(self, attempt: Attempt) -> Any:
        task = text_of(self._prompt, attempt)
        match attempt.role:
            case Role.CHECK | Role.REVIEW:
                said = await self._judgement(attempt, task, Review, _Review)
                reason, marginal = said.reason or "", bool(said.marginal)
                return Verdict(said.passed, reason, marginal=marginal, score=said.score)
            case Role.RATE:
                rated = await self._judgement(attempt, task, Scores, Scores)
                return Rating(rated.factual_grounding, rated.completeness, rated.logical_coherence)
            case Role.FORK:
                return await self._ask(attempt, task, briefing.for_fork(task, attempt))
        return await self._ask(attempt, task, briefing.for_work(task, attempt))

    async def _judgement(self, attempt: Attempt, task: str, asked: type, shape: type[_T]) -> _T:
        prompt = briefing.for_judge(task, attempt, asked)
        answer = await self._ask(attempt, task, prompt, judging=True)
        try:
            return Attempt(output=answer).output_as(shape)
        except ValueError as misfit:  # the gate's fault, so it must not read as a rejection
            reason = f"the agent's final message is not the JSON that was asked for: {misfit}"
        raise StageError(Kind.LOGIC, f"{reason}\nIt said: {answer:.500}")

    async def _ask(self, attempt: Attempt, task: str, prompt: str, judging: bool = False) -> str:
        # Checks share a key, and one handler may ask several agents.
        id = sha256(ascii([attempt.key, self.__name__, task]).encode()).hexdigest()[:24]
        id = recorder.number(id) if (recorder := Recorder.of(attempt)) else id

        async def start(*, fresh: bool) -> str:
            session = Session(attempt, id, self._program, self._args, fresh=fresh)
            answer = await session.answer(self._command, self._folder, prompt)
            session.calls.check_allowed(answer, judging=judging)
            return answer

        with suppress(SessionGone):
            return await start(fresh=False)
        return await start(fresh=True)


def _command(command: Any, folder: Path) -> list[str]:
    """Text is split as a shell would split it, unless it is the path of a file."""
    if isinstance(command, str) and not os.path.isfile(folder / command):  # noqa: PTH113
        try:
            command = shlex.split(command)
        except ValueError as error:
            raise DefinitionError(f"command cannot be split into words: {error}") from None
    words = _words([command] if isinstance(command, str | os.PathLike) else command, "command")
    if not words or not words[0]:
        raise DefinitionError("command must name a program")
    return words


def _words(words: Any, what: str) -> list[str]:
    is_list = isinstance(words, Sequence) and not isinstance(words, str | bytes)
    if not is_list or not all(isinstance(word, str | os.PathLike) for word in words):
        raise DefinitionError(f"{what} must be a list of texts, one for each word: {words!r:.60}")
    if any("\0" in os.fspath(word) for word in words):
        raise DefinitionError(f"{what} cannot hold a NUL character")
    return list(map(os.fspath, words))
