"""Handlers in a file: a shell command, a Python function, a coding agent or a built-in check."""

import re
import shutil
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from attrs import evolve

from fsm import DefinitionError, checks

from .. import _shell as shell
from . import modules
from .agents import AGENT, is_agent
from .nodes import Mistake, Node, is_mapping, quoted, suggestion
from .scalars import DATA, FLAG, FLAGS, NUMBER, STAGE_OR_TASK, TEXT, WORDS, name_of, whole
from .shapes import Key, Reading, Record, Schema, Shape, converted, either

_QUOTE_IT = "if this is a command, put it in quotes"


def _function(reference: str, reading: Reading) -> Any:
    if (reference := reference.strip()) not in reading.functions:
        reading.functions[reference] = modules.find(reference, reading.path.parent)
    return reading.functions[reference]


_REFERENCE = Shape(
    converted(TEXT, _function).read, {"type": "string", "pattern": modules.REFERENCE}
)
_FUNCTION = Key(_REFERENCE, "A Python function, as module:function.")
CALL = Record("handler", lambda call: call, {"call": _FUNCTION._replace(required=True)})


def _read_type(node: Node, what: str, reading: Reading) -> Any:
    if not isinstance(node.value, str) or ":" not in node.value:
        cause = f"{what} must be a JSON Schema or a type as module:Name, not {node}"
        raise Mistake(node.line, cause)
    return _REFERENCE.read(node, what, reading)


RETURNS = either(DATA, Shape(_read_type, _REFERENCE.schema), lambda node: not is_mapping(node))


def _command(role: Callable[[str, Path], Any], wanted: str = "a command") -> Shape:
    command = converted(TEXT, lambda text, reading: role(text, reading.path.parent))

    def read(node: Node, what: str, reading: Reading) -> Any:
        # YAML reads `[ -f report.md ]` as a list that holds "-f report.md".
        if not isinstance(node.value, str) or node.value.startswith("-"):
            raise Mistake(node.line, f"{what} must be {wanted}, not {node}; {_QUOTE_IT}")
        return command.read(node, what, reading)

    return Shape(read, TEXT.schema)


def _command_or_call(role: Callable[[str, Path], Any]) -> Shape:
    return either(_command(role, "a command or {call: ...}"), CALL, is_mapping)


def handler(role: Callable[[str, Path], Any]) -> Shape:
    """`role` makes a handler of a command and its folder."""
    return either(_command_or_call(role), AGENT, is_agent)


WORK, FORK = handler(shell.Work), handler(shell.Fork)
JUDGE, RATER = handler(shell.Check), handler(shell.Rater)


def _min_score(*, scorer: Any = None, call: Any = None, run: Any = None, **options: Any) -> Any:
    if len(given := [each for each in (scorer, call, run) if each is not None]) != 1:
        raise DefinitionError(
            "min_score needs one function, as call: 'module:function', or one command, as run:"
        )
    return checks.min_score(given[0], **options)


def _tests(*, run: shell.Tests, marginal: bool = False) -> shell.Tests:
    """A command that runs tests. Every failing exit is a rejection."""
    run.marginal = marginal
    return run


_MARGINAL = Key(FLAG, "A failure is revised, and spends no attempt.")
# The first argument of each may stand by itself, as in `min_length: 200`.
_ARGUMENTS: dict[str, dict[str, Key]] = {
    "sections": {"names": Key(WORDS, required=True)},
    "min_length": {"length": Key(whole(1), required=True), "words": Key(FLAG)},
    "no_vague_terms": {"terms": Key(WORDS)},
    "cites_evidence": {"count": Key(whole(1))},
    "user_stories": {},
    "acceptance_criteria": {},
    "priorities": {"levels": Key(WORDS)},
    "covers_requirements": {
        "stage": Key(name_of(STAGE_OR_TASK), required=True),
        "pattern": Key(TEXT),
    },
    "json_schema": {"schema": Key(DATA, required=True)},
    "min_score": {
        "call": _FUNCTION,
        "run": Key(_command(shell.Scorer), "A command that prints the score."),
        "scorer": Key(_command_or_call(shell.Scorer)),
        "threshold": Key(NUMBER, required=True),
    },
    "tests": {"run": Key(_command(shell.Tests), required=True)},
}
_OUR_OWN: dict[str, Callable[..., Any]] = {"min_score": _min_score, "tests": _tests}
BUILT_IN = {
    name: Record(
        f"check {name}",
        _OUR_OWN.get(name) or getattr(checks, name),
        arguments | {"marginal": _MARGINAL},
    )
    for name, arguments in _ARGUMENTS.items()
}


def _read_check(node: Node, what: str, reading: Reading) -> Any:
    """A handler, or a built-in check with its arguments under its name or beside it."""
    if isinstance(node.value, str) and node.value in checks.__all__:
        return BUILT_IN[node.value].read(evolve(node, value={}), what, reading)
    if isinstance(node.value, str):
        _refuse_near_miss(node.value, node.line)
    if not isinstance(node.value, dict) or is_agent(node):
        return JUDGE.read(node, what, reading)
    if name := next((key for key in node.value if key in BUILT_IN), None):
        arguments = _arguments(name, dict(node.value))
        return BUILT_IN[name].read(evolve(node, value=arguments), what, reading)
    if node.value and "call" not in node.value:
        name = next(iter(node.value))
        hint = f"; {_QUOTE_IT}" if " " in name else suggestion(name, [*BUILT_IN, "call", "agent"])
        raise Mistake(node.line, f"there is no built-in check {quoted(name)}{hint}")
    return CALL.read(node, what, reading)


CHECK = Shape(_read_check, {"$ref": "#/$defs/check"})


def _refuse_near_miss(command: str, line: int) -> None:
    """The shell would find no `user_story` or `min_length 300`, but only after the work is done."""
    if words := re.fullmatch(r"([\w-]{1,30})(?::\S*)?(?: [^\n(;|&]*)?", command):
        for name in get_close_matches(words[1].lower(), checks.__all__, 1, cutoff=0.8):
            if not shutil.which(words[1]):
                form = f"{name}: ..." if _ARGUMENTS[name] else name
                cause = f"there is no command {quoted(words[1])}; did you mean the check {form!r}?"
                raise Mistake(line, cause)


def _arguments(name: str, beside: dict[str, Node]) -> dict[str, Node]:
    given, first = beside.pop(name), next(iter(_ARGUMENTS[name]), None)
    flag = FLAGS.get(str(given.value).lower()) if given.plain else None
    if isinstance(given.value, dict) and (name != "json_schema" or "schema" in given.value):
        under = given.value
    elif name == "tests" and not given.is_empty:  # `true` and `false` are commands too
        under = {"run": given}
    elif given.is_empty or flag:
        under = {}
    elif first is None or flag is False:
        raise Mistake(given.line, f"{name} cannot be {given}; to turn a check off, take it out")
    else:
        under = {first: given}
    for key in beside:
        if key in under:
            raise Mistake(beside[key].key_line, f"{name} is given {quoted(key)} twice")
    return under | beside


def check_definition() -> Schema:
    """What the schema of `CHECK` refers to."""
    return {"anyOf": [*JUDGE.schema["anyOf"], *map(_built_in_schema, BUILT_IN)]}


def _built_in_schema(name: str) -> Schema:
    options = BUILT_IN[name].definition()["properties"]
    under = {"type": "object", "properties": options, "additionalProperties": False}
    alone = [options[first] for first in list(_ARGUMENTS[name])[:1]]
    about = str(getattr(checks, name, _tests).__doc__).partition("\n")[0]
    forms = {"description": about, "anyOf": [under, *alone, {"enum": [None, True]}]}
    return under | {"properties": {name: forms} | options, "required": [name]}
