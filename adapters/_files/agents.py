"""A coding agent in a file: `{agent: claude, prompt: ...}`."""

from pathlib import Path
from typing import Any

from fsm import DefinitionError

from .._text import read_text
from .nodes import Mistake, Node, quoted
from .scalars import FILE_NAME, TEXT, one_of
from .shapes import Key, Reading, Record, Shape, converted, either
from .syntax import MAX_SIZE

NAMES = "claude", "codex"  # the keys of `_coding.PROGRAMS`, which is imported only if it is used


def _agent(
    path: Path,
    agent: str,
    prompt: str = "",
    prompt_file: str = "",
    args: Any = (),
    command: Any = None,
) -> Any:
    from .._coding import Agent

    if bool(prompt) == bool(prompt_file):
        raise DefinitionError("an agent needs either prompt or prompt_file")
    return Agent(agent, prompt or prompt_file, args=args, command=command, folder=path.parent)


def _prompt_in(name: str, reading: Reading) -> str:
    if not (text := read_text(reading.given.parent / name, limit=MAX_SIZE)).strip():
        raise DefinitionError(f"prompt_file {quoted(name)} is empty")
    return text


def _read_words(node: Node, what: str, reading: Reading) -> list[str]:
    if not isinstance(node.value, list):
        raise Mistake(node.line, f"{what} must be a list, with an item for each word, not {node}")
    # An empty word has its uses, as in `[--tools, ""]`.
    return [
        "" if word.value == "" and not word.plain else TEXT.read(word, f"each of {what}", reading)
        for word in node.value
    ]


_WORDS = Shape(_read_words, {"type": "array", "items": {"type": ["string", "number", "boolean"]}})
_COMMAND = either(TEXT, _WORDS, lambda node: isinstance(node.value, list))

AGENT = Record(
    "agent",
    _agent,
    {
        "agent": Key(one_of(NAMES), "Which coding agent.", required=True),
        "prompt": Key(TEXT, "Its task, or for a gate its criteria."),
        "prompt_file": Key(converted(FILE_NAME, _prompt_in), "A file that holds the prompt."),
        "args": Key(_WORDS, "More arguments for its program, such as what it may do."),
        "command": Key(_COMMAND, "Its program, if that is not on the PATH under the agent's name."),
    },
    needs_path=True,
)


def is_agent(node: Node) -> bool:
    """Any of its keys will do, so that a missing or misspelt `agent` gets its own message."""
    return isinstance(node.value, dict) and not AGENT.keys.keys().isdisjoint(node.value)
