"""Reads handlers: shell commands, Python functions, coding agents, built-in checks and channels."""

import os
import re
import shutil
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from fsm import DefinitionError, checks

from .._shell import handlers as shell
from .._shell.notifier import Notifier
from .._text import read_text
from . import modules
from .definitions import CHECKS, DEFINITIONS, OF_CHANGES, first_argument, ref
from .nodes import FLAGS, Mistake, Node, quoted, suggestion
from .reader import File, Reader
from .syntax import MAX_SIZE

Role = Callable[[str, Path], Any]  # makes a handler of a command and its folder

_BY_NAME = [name for name in CHECKS if name != "tests"]  # which by itself is a command
_QUOTE_IT = "; if this is a command, put it in quotes"
# Capitals only, so that the `$` in a password is seldom taken for a variable.
_VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)|\$\{(\w+)\}")
# One slash is enough: the shell would print a mistyped URL in its error.
_URL = re.compile(r"[A-Za-z][\w+.-]*:/")


def _command(node: Node, file: File) -> str:
    # YAML reads `[ -f report.md ]` as a list that holds "-f report.md".
    if not isinstance(node.value, str) or node.value.startswith("-") or node.is_empty:
        raise node.mistake(f"cannot be {node}{_QUOTE_IT}")
    return node.value


def handler(definition: str, role: Role, node: Node, file: File) -> Any:
    found = file.read(node, DEFINITIONS[definition])
    found = found["run"] if isinstance(found, dict) else found
    return role(found, file.path.parent) if isinstance(found, str) else found


def _function(node: Node, file: File) -> Any:
    if (reference := node.text.strip()) not in file.functions:
        file.functions[reference] = modules.find(reference, file.path.parent)
    return file.functions[reference]


def _type(node: Node, file: File) -> Any:
    if isinstance(node.value, dict):
        return file.read(node, ref("data"))
    if ":" not in node.value:
        raise node.must_be("a JSON Schema or a type as module:Name")
    return _function(node, file)


def _agent(node: Node, file: File) -> Any:
    from .._coding.handler import Agent

    keys = file.read(node, DEFINITIONS["agent"])
    prompts = [keys[key] for key in ("prompt", "prompt_file") if key in keys]
    if len(prompts) != 1:
        raise DefinitionError("an agent needs either prompt or prompt_file")
    args, command = keys.get("args", ()), keys.get("command")
    return Agent(keys["agent"], prompts[0], args=args, command=command, folder=file.path.parent)


def _prompt_file(node: Node, file: File) -> str:
    name = file.read(node, ref("file"))
    if not (text := read_text(file.given.parent / name, limit=MAX_SIZE)).strip():
        raise node.mistake(f"{node} is empty")
    return text


def _check(node: Node, file: File) -> Any:
    """A handler, or a built-in check with its arguments under its name or beside it."""
    if isinstance(node.value, str):
        if node.value in _BY_NAME:
            return _built_in(node.value, evolve(node, value={}), file)
        _refuse_near_miss(node.value)
    elif isinstance(node.value, dict) and node.value:
        if name := next((key for key in node.value if key in CHECKS), None):
            return _built_in(name, evolve(node, value=_arguments(name, dict(node.value))), file)
        if node.value.keys().isdisjoint(["call", *DEFINITIONS["agent"]["properties"]]):
            name = next(iter(node.value))
            hint = _QUOTE_IT if " " in name else suggestion(name, [*CHECKS, "call", "agent"])
            raise DefinitionError(f"there is no built-in check {quoted(name)}{hint}")
    return file.read(node, ref("judge"))


def _refuse_near_miss(command: str) -> None:
    """The shell would find no `user_story` or `min_length 300`, but only after the work is done."""
    if words := re.fullmatch(r"([\w-]{1,30})(?::\S*)?(?: [^\n(;|&]*)?", command):
        for name in get_close_matches(words[1].lower(), _BY_NAME, 1, cutoff=0.8):
            if not shutil.which(words[1]):
                form = f"{name}: ..." if first_argument(name) else name
                raise DefinitionError(
                    f"there is no command {quoted(words[1])}; did you mean the check {form!r}?"
                )


def _arguments(name: str, beside: dict[str, Node]) -> dict[str, Node]:
    given, first = beside.pop(name), first_argument(name)
    # To `tests`, `true` and `false` are commands.
    flag = FLAGS.get(str(given.value).lower()) if given.plain and name != "tests" else None
    if isinstance(given.value, dict) and (name != "json_schema" or "schema" in given.value):
        under = given.value
    elif given.is_empty or flag:
        under = {}
    elif first is None or flag is False:
        raise given.mistake(f"cannot be {given}; to turn a check off, take it out")
    else:
        under = {first: given}
    for key in beside:
        if key in under:
            raise Mistake(beside[key].key_line, f"{name} is given {quoted(key)} twice")
    return under | beside


def _built_in(name: str, node: Node, file: File) -> Any:
    arguments = file.read(node, CHECKS[name])
    if name == "tests":
        arguments["run"].marginal = arguments.get("marginal", False)
        return arguments["run"]
    if name in OF_CHANGES:
        from .._workspace import gates

        file.of_changes.append(f"{name} ({file.given}, line {node.line})")
        keeping = partial(gates.keeping, file.path.parent)
        return (keeping if name == "must_keep" else getattr(gates, name))(**arguments)
    scorers = [arguments.pop(key) for key in ("scorer", "call", "run") if key in arguments]
    if name == "min_score" and len(scorers) != 1:
        raise DefinitionError(
            "min_score needs one function, as call: 'module:function', or one command, as run:"
        )
    return getattr(checks, name)(*scorers, **arguments)


def _channel(node: Node, file: File) -> Any:
    """A command, an Apprise URL or a function. No message here quotes a URL."""
    if isinstance(node.value, dict) and "call" in node.value:
        return file.read(node, ref("call"))
    if not isinstance(node.value, str) or node.is_empty:
        raise node.must_be("a URL, a command or {call: ...}", _QUOTE_IT)
    if not (_URL.match(text := node.value.strip()) or _VARIABLE.fullmatch(text)):
        return Notifier(text, file.path.parent)
    url = _VARIABLE.sub(_from_environment, text)
    from .._apprise import channel_for

    return channel_for(url)


def _from_environment(variable: re.Match[str]) -> str:
    name = variable[1] or variable[2]
    if not (value := os.environ.get(name, "").strip()):
        raise DefinitionError(f"notify needs the environment variable {name}, which is not set")
    return value


_ROLES: dict[str, Role] = {
    "work": shell.Work,
    "work_or_child": shell.Work,
    "derivation": shell.Fork,
    "judge": shell.Check,
    "rater": shell.Rater,
    "scorer": shell.Scorer,
    "tests": shell.Tests,
}
READERS: dict[str, Reader] = {
    **{name: partial(handler, name, role) for name, role in _ROLES.items()},
    "command": _command,
    "call": lambda node, file: file.read(node, DEFINITIONS["call"])["call"],
    "function": _function,
    "type": _type,
    "agent": _agent,
    "prompt_file": _prompt_file,
    "check": _check,
    "channel": _channel,
}
