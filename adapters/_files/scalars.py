"""Single values, read from the text that was written, whether or not it has quotes."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from attrs import frozen

from fsm import _arguments as check
from fsm._errors import DefinitionError

from .shapes import Many, Reading, Schema
from .tree import Mistake, Node, located, quoted, suggestion

_DECIMAL = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}
_SPAN = rf"({_DECIMAL}) ?([a-z]+) ?"


def parse_duration(text: str) -> float:
    """The seconds in `90`, `500ms`, `90s`, `5m`, `1h30m` or `7d`."""
    return _duration(text, "a duration")


def _duration(text: str, what: str, *, zero: bool = True) -> float:
    written = text.strip().lower()
    spans = re.findall(_SPAN, written) if re.fullmatch(f"(?:{_SPAN}){{1,5}}", written) else []
    if spans and all(unit in _UNITS for _, unit in spans):
        seconds = round(sum(float(count) * _UNITS[unit] for count, unit in spans), 9)
    elif (seconds := _as_number(written)) is None:
        raise DefinitionError(
            f"{what} must be seconds, or have a unit (500ms, 90s, 5m, 1h, 7d), not {quoted(text)}"
        )
    return check.seconds(seconds, what, zero=zero)


def _as_number(text: str) -> Any:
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
    if (number := _as_number(text)) is None:
        raise DefinitionError(f"{what} must be a number, not {quoted(text)}")
    return number


def _flag(text: str, what: str) -> bool:
    return check.flag(_FLAGS.get(text.strip().lower(), text[:60]), what)


@frozen
class Scalar:
    convert: Callable[[str, str], Any]
    json: Schema

    def read(self, node: Node, what: str, reading: Reading) -> Any:
        if not isinstance(node.value, str):
            raise Mistake(node.line, f"{what} must be a single value, not {node}")
        if node.is_empty:
            raise Mistake(node.line, f"{what} must have a value; put {node} in quotes if it is one")
        with located(node):
            return self.convert(node.value, what)

    def schema(self, definitions: Schema) -> Schema:
        return self.json


TEXT = Scalar(lambda text, _: text, {"type": "string", "minLength": 1})
NAME = Scalar(lambda text, what: check.name(text.strip(), what), {"type": ["string", "number"]})
FLAG = Scalar(_flag, {"type": "boolean"})
NUMBER = Scalar(_number, {"type": "number"})
DURATION = Scalar(
    _duration,
    {"type": ["number", "string"], "minimum": 0, "pattern": r"^([0-9.]+ ?[a-z]* ?){1,5}$"},
)
TIMEOUT = Scalar(partial(_duration, zero=False), DURATION.json | {"exclusiveMinimum": 0})


def whole(least: int, most: float = math.inf) -> Scalar:
    def convert(text: str, what: str) -> int:
        number = _as_number(text)
        return check.whole(text[:60] if number is None else number, what, least, most)

    bounds = {"minimum": least} | ({} if most == math.inf else {"maximum": most})
    return Scalar(convert, {"type": "integer", **bounds})


def one_of(allowed: Iterable[str]) -> Scalar:
    """Letter case does not matter, nor whether words are joined by `_`, `-` or a space."""
    spellings = {str(word).lower(): str(word) for word in allowed}

    def convert(text: str, what: str) -> str:
        if word := spellings.get(re.sub("[- ]", "_", text.strip().lower())):
            return word
        hint = suggestion(text, spellings.values())
        raise DefinitionError(f"{what} cannot be {quoted(text)}{hint}")

    return Scalar(convert, {"enum": list(spellings.values())})


class Words(Many):
    """Names. Without brackets, `a, b` could be meant as one of them or as two."""

    def read(self, node: Node, what: str, reading: Reading) -> list[Any]:
        if node.plain and "," in node.value:
            cause = f"{what} is {node}: put it in [brackets] if it is a list, or else in quotes"
            raise Mistake(node.line, cause)
        return super().read(node, what, reading)


WORDS = Words(NAME)
STAGE_OR_TASK = "stage or task"  # a sort of name that is only mentioned


@frozen
class Name:
    """The name of a stage, a task or the like: where it is declared, or where it is mentioned."""

    sort: str
    declares: bool = True

    def read(self, node: Node, what: str, reading: Reading) -> str:
        name: str = NAME.read(node, what, reading)
        names = reading.names[self.sort]
        if self.sort in ("stage", "task") and self.declares:
            reading.names[STAGE_OR_TASK].declared[name] = node
        if not self.declares:
            names.mentions.append((name, node))
        elif first := names.declared.get(name):
            raise Mistake(node.line, f"a {self.sort} on line {first.line} is named {node} too")
        else:
            names.declared[name] = node
        return name

    def schema(self, definitions: Schema) -> Schema:
        return NAME.json


class Data:
    """Any JSON object. With no key to go by, a scalar's type is what YAML 1.2 says it is."""

    def read(self, node: Node, what: str, reading: Reading) -> Any:
        match node.value:
            case dict(entries):
                return {key: self.read(item, what, reading) for key, item in entries.items()}
            case list(items):
                return [self.read(item, what, reading) for item in items]
            case str(text) if node.is_null or not node.plain:
                return None if node.is_null else text
            case text if text.lower() in ("true", "false"):
                return _FLAGS[text.lower()]
            case text:
                return text if (number := _as_number(text)) is None else number

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "object"}
