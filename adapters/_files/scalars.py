"""Single values, read from the text that was written, whether or not it has quotes."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fsm import DefinitionError
from fsm.ports.handle import check

from .nodes import Mistake, Node, located, quoted, refuse_bare_list, suggestion
from .shapes import Reading, Schema, Shape, many

_DECIMAL = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def as_number(text: str) -> Any:
    """An int where the number is whole, else a float; `None` if it is no number."""
    if not re.fullmatch(f"[-+]?{_DECIMAL}", text := text.strip()):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    number = float(text)
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def _number(text: str, what: str) -> Any:
    if (number := as_number(text)) is None:
        raise DefinitionError(f"{what} must be a number, not {quoted(text)}")
    return number


def _flag(text: str, what: str) -> bool:
    return check.flag(FLAGS.get(text.strip().lower(), text[:60]), what)


def _file_name(text: str, what: str) -> str:
    if not check.printable(text := text.strip()):
        raise DefinitionError(f"{what} must not hold control characters: {quoted(text)}")
    return text


def scalar(convert: Callable[[str, str], Any], schema: Schema) -> Shape:
    """`convert` takes the text and what to call it, and may raise `DefinitionError`."""

    def read(node: Node, what: str, reading: Reading) -> Any:
        if not isinstance(node.value, str):
            raise Mistake(node.line, f"{what} must be a single value, not {node}")
        if node.is_empty:
            raise Mistake(node.line, f"{what} must have a value; put {node} in quotes if it is one")
        with located(node):
            return convert(node.value, what)

    return Shape(read, schema)


TEXT = scalar(lambda text, _: text, {"type": "string", "minLength": 1})
NAME = scalar(lambda text, what: check.name(text.strip(), what), {"type": ["string", "number"]})
FILE_NAME = scalar(_file_name, TEXT.schema)
FLAG = scalar(_flag, {"type": "boolean"})
NUMBER = scalar(_number, {"type": "number"})
DURATION = scalar(
    check.duration,
    {"type": ["number", "string"], "minimum": 0, "pattern": r"^([0-9.]+ ?[a-z]* ?){1,5}$"},
)
TIMEOUT = scalar(partial(check.duration, zero=False), DURATION.schema | {"exclusiveMinimum": 0})


def whole(least: int, most: float = math.inf) -> Shape:
    def convert(text: str, what: str) -> int:
        number = as_number(text)
        return check.whole(text[:60] if number is None else number, what, least, most)

    bounds = {"minimum": least} | ({} if most == math.inf else {"maximum": most})
    return scalar(convert, {"type": "integer", **bounds})


def _score(text: str, what: str) -> int:
    number = as_number(text)
    if number is not None and "." in text and 0 < number <= 10:
        number = float(number)  # so that 6.0 is asked about
    return check.score(text[:60] if number is None else number, what)


SCORE = scalar(_score, whole(0, 100).schema)


def one_of(allowed: Iterable[str]) -> Shape:
    """Letter case does not matter, nor whether words are joined by `_`, `-` or a space."""
    spellings = {str(word).lower(): str(word) for word in allowed}

    def convert(text: str, what: str) -> str:
        if word := spellings.get(re.sub("[- ]", "_", text.strip().lower())):
            return word
        hint = suggestion(text, spellings.values())
        raise DefinitionError(f"{what} cannot be {quoted(text)}{hint}")

    return scalar(convert, {"enum": list(spellings.values())})


def _read_words(node: Node, what: str, reading: Reading) -> Any:
    refuse_bare_list(node, what)
    return many(NAME).read(node, what, reading)


WORDS = Shape(_read_words, many(NAME).schema)
STAGE_OR_TASK = "stage or task"  # a sort of name that is only mentioned


def new_name(sort: str) -> Shape:
    """The name that is given to a stage, a task or the like. No other of its sort may have it."""

    def read(node: Node, what: str, reading: Reading) -> Any:
        name = NAME.read(node, what, reading)
        if first := reading.names[sort].declared.get(name):
            raise Mistake(node.line, f"a {sort} on line {first.line} is named {node} too")
        reading.names[sort].declared[name] = node
        if sort in ("stage", "task"):
            reading.names[STAGE_OR_TASK].declared[name] = node
        return name

    return Shape(read, NAME.schema)


def name_of(sort: str) -> Shape:
    """A mention of a name, which must be given somewhere in the same workflow or stage."""

    def read(node: Node, what: str, reading: Reading) -> Any:
        name = NAME.read(node, what, reading)
        reading.names[sort].mentions.append((name, node))
        return name

    return Shape(read, NAME.schema)


def _as_data(node: Node) -> Any:
    """With no key to go by, a scalar's type is what YAML 1.2 says it is."""
    match node.value:
        case dict(entries):
            return {key: _as_data(item) for key, item in entries.items()}
        case list(items):
            return [_as_data(item) for item in items]
        case str(text) if node.is_null or not node.plain:
            return None if node.is_null else text
        case text if text.lower() in ("true", "false"):
            return FLAGS[text.lower()]
        case text:
            return text if (number := as_number(text)) is None else number


DATA = Shape(lambda node, *_: _as_data(node), {"type": "object"})
