"""Coding agents, such as Claude Code and Codex, as a stage's work or as a gate."""

from collections.abc import Awaitable, Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from fsm import Attempt

from ._coding import Agent

__all__ = ["agent"]


def agent(
    name: str,
    prompt: str | Callable[[Attempt], str],
    *,
    args: Sequence[str] = (),
    command: str | PathLike[str] | Sequence[str] | None = None,
) -> Callable[[Attempt], Awaitable[Any]]:
    """A handler that runs a coding agent in the current folder, or in the run's workspace.

    As work, a fallback or a fork it gives the agent's final message. As a check or a review it
    gives a verdict, and as a rater a rating.

    Args:
        name: "claude" or "codex".
        prompt: The task, or a gate's criteria: text, or a function of the `Attempt` that gives it.
            The run's inputs, earlier outputs and the attempt's guidance are added.
        args: More arguments for the program, such as what it is allowed to do.
        command: The program, if it is not `name` on the PATH: a path, or a list of words.
    """
    return Agent(name, prompt, args=args, command=command, folder=Path.cwd())
