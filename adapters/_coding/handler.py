"""A coding agent as a handler, in whichever role it is given."""

import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from fsm import Attempt, DefinitionError, Kind, Rating, Role, StageError, Verdict
from fsm.ports.handle import Recorder

from .._frameworks.prompts import Prompt, text_of
from .._shell.context import own_part
from . import briefing
from .claude import Claude
from .codex import Codex
from .program import Program
from .session import Launch, Session

PROGRAMS: dict[str, type[Program]] = {"claude": Claude, "codex": Codex}

_T = TypeVar("_T")
_DIMENSIONS = {"factual_grounding": "f", "completeness": "c", "logical_coherence": "l"}


@dataclass
class _Review:
    """Nothing holds the agent to a schema, so only `passed` is required."""

    passed: bool
    reason: str | None = None
    marginal: bool | None = None
    score: int | None = None
    tasks: list[str] | str | None = None


@dataclass
class _Rating:
    f: int
    c: int
    l: int  # noqa: E741


@dataclass
class _Score:
    score: float


class Agent:
    def __init__(self, name: str, prompt: Prompt, *, args: Any, command: Any, folder: Path) -> None:
        if not isinstance(name, str) or name not in PROGRAMS:
            raise DefinitionError(f"the agent must be {' or '.join(PROGRAMS)}, not {name!r:.60}")
        if not callable(prompt) and not (isinstance(prompt, str) and prompt.strip()):
            raise DefinitionError(
                f"a prompt must be text or a function of an Attempt, not {prompt!r:.60}"
            )
        args, command = _words(args, "args"), _command(name if command is None else command, folder)
        for word in args:
            if word.partition("=")[0] in PROGRAMS[name].reserved:
                raise DefinitionError(f"args cannot have {word}: fsm sets the format and session")
        self._prompt, self._launch = prompt, Launch(name, PROGRAMS[name], command, args, folder)
        self.__name__ = name

    def __repr__(self) -> str:
        return f"<agent {self.__name__}>"

    async def __call__(self, attempt: Attempt) -> Any:
        match attempt.role:
            case Role.CHECK | Role.REVIEW:
                return await self._review(attempt)
            case Role.RATE:
                rated = await self._judge(attempt, briefing.RATE, _Rating)
                return Rating(rated.f, rated.c, rated.l)
        brief = briefing.for_fork if attempt.role is Role.FORK else briefing.for_work
        return await self._ask(attempt, brief)

    @property
    def as_scorer(self) -> Callable[[Attempt], Awaitable[float]]:
        """What `min_score` calls, since a check would otherwise give a verdict."""

        async def score(attempt: Attempt) -> float:
            return (await self._judge(attempt, briefing.SCORE, _Score)).score

        score.__name__ = self.__name__
        return score

    async def _review(self, attempt: Attempt) -> Verdict:
        team = [task.name for task in part.definition.tasks] if (part := own_part(attempt)) else []
        said = await self._judge(attempt, briefing.review(team), _Review)
        redo = said.tasks if said.tasks and team and not said.passed else ()
        reason, marginal = said.reason or "", bool(said.marginal)
        return Verdict(said.passed, reason, marginal=marginal, score=said.score, tasks=redo)

    async def _judge(self, attempt: Attempt, task: str, shape: type[_T]) -> _T:
        answer = await self._ask(attempt, partial(briefing.for_judge, task=task))
        try:
            said = Attempt(output=answer).output_as(dict[str, Any])
            named = {_DIMENSIONS.get(key, key.lower()): value for key, value in said.items()}
            return Attempt(output=named).output_as(shape)
        except ValueError as misfit:  # the gate's fault, so it must not read as a rejection
            reason = f"the agent's final message is not the JSON that was asked for: {misfit}"
        raise StageError(Kind.LOGIC, f"{reason}\nIt said: {answer:.500}")

    async def _ask(self, attempt: Attempt, brief: Callable[[str, Attempt], str]) -> str:
        task = text_of(self._prompt, attempt)
        # Checks share a key, and one handler may ask several agents.
        id = sha256(ascii([attempt.key, self.__name__, task]).encode()).hexdigest()[:24]
        id = recorder.number(id) if (recorder := Recorder.of(attempt)) else id
        return await Session(attempt, id, self._launch).answer(brief(task, attempt))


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
