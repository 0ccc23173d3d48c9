"""Coding agents, such as Claude Code and Codex, as a stage's work or as a gate."""

from collections.abc import Awaitable, Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from fsm import Attempt, Verdict

from ._coding.handler import Agent
from ._shell.handlers import Tests, writing
from ._workspace.gates import must_change, must_keep, must_not_change

__all__ = ["agent", "must_change", "must_keep", "must_not_change", "tests"]


def agent(
    name: str,
    prompt: str | Callable[[Attempt], str],
    *,
    args: Sequence[str] = (),
    command: str | PathLike[str] | Sequence[str] | None = None,
    output: str | PathLike[str] | None = None,
) -> Callable[[Attempt], Awaitable[Any]]:
    """A handler that runs a coding agent in the current folder, or in the run's workspace.

    As work, a fallback or a fork it gives the agent's final message. As a check or a review it
    gives a verdict, and as a rater a rating. A gate that gives none is asked again. Under Claude
    Code's `--json-schema`, the output is the structured one.

    Without `uses`, the service is the program and its `--model`, such as `claude/opus`. A usage
    limit that names no time is tried every half hour. A resumed session that had made progress
    costs no attempt, up to 20 times, and each silence doubles the time allowed. After its result,
    the program has 3 seconds to exit.

    A call made just before a kill may be missing from Claude Code's session. The watchdog cannot
    see commands that Codex's sandbox stops. Codex's cost is worked out from its session log.

    Args:
        name: "claude" or "codex".
        prompt: The task, or a gate's criteria: text, or a function of the `Attempt` that gives it.
            The run's inputs, earlier outputs and the attempt's guidance are added.
        args: More arguments for the program, such as what it is allowed to do.
        command: The program, if it is not `name` on the PATH: a path, or a list of words.
        output: A file that the agent is to write. Its text is then the work's output.
    """
    handler = Agent(name, prompt, args=args, command=command, folder=Path.cwd())
    return handler if output is None else writing(Path.cwd() / output, handler)


def tests(command: str, *, marginal: bool = False) -> Callable[[Attempt], Awaitable[Verdict]]:
    """A check that runs your tests. In a workspace they see the commit, and are tried first.

    The feedback is about 3,000 characters at most of what it printed. Only exit 126 or 127, a
    signal or the stage's `timeout` is a broken gate, which keeps the work.

    Args:
        command: For the shell, in the current folder. Every failing exit is a rejection.
        marginal: A failure is revised, and spends no attempt.
    """
    return Tests(command, Path.cwd(), marginal=marginal)


vars(tests)["__test__"] = False  # or pytest would collect it from a module that imports it
