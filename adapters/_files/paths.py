"""Paths into a run's outputs, inputs or item, and the `when` and `each` handlers made of them."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from attrs import frozen

from fsm import Attempt, Kind, StageError
from fsm.ports.handle import read_json

from .._shell.handlers import items_in
from .nodes import FLAGS, Node, as_number, quoted, suggestion

ROOTS = "outputs", "inputs", "item"


@frozen
class DataPath:
    """`text` is as it was written, on `line` of `file`."""

    text: str
    file: str
    line: int

    @property
    def keys(self) -> list[str]:
        """The first is one of `ROOTS`. `outputs` need not be written."""
        keys = self.text.split(".")
        return keys if keys[0] in ROOTS else ["outputs", *keys]

    def follow(self, attempt: Attempt) -> Any:
        keys = self.keys
        value = getattr(attempt, keys[0])
        if keys[0] == "item" and value is None:
            self.fail("names nothing: only a workflow that runs under each has an item")
        for depth, key in enumerate(keys[1:], 1):
            if value is None and keys[0] == "outputs" and depth == 2:  # the stage was skipped
                return None
            value = self._under(value, key, ".".join(keys[:depth]))
        return value

    def _under(self, value: Any, key: str, reached: str) -> Any:
        if isinstance(value, str):
            try:
                value = read_json(value)
            except ValueError:
                self.fail(f"names nothing: {reached} is text that is not JSON: {quoted(value)}")
        if isinstance(value, list):
            if is_index(key) and int(key) < len(value):
                return value[int(key)]
            self.fail(f"names nothing: {reached} is a list of {len(value):,}")
        if not hasattr(value, "keys"):
            self.fail(f"names nothing: {reached} is {_shown(value)}")
        if key not in value:
            self.fail(f"names nothing: {reached} has no {quoted(key)}{suggestion(key, value)}")
        return value[key]

    def fail(self, cause: str) -> NoReturn:
        reason = f"{self.file}, line {self.line}: the path {quoted(self.text)} {cause}"
        raise StageError(Kind.INVALID_INPUT, reason)


def is_index(key: str) -> bool:
    return key.isdecimal() and len(key) < 10


def _shown(value: Any) -> str:
    sorts: dict[type, str] = {list: "a list", dict: "a mapping"}
    return sorts.get(type(value)) or f"{json.dumps(value, default=repr):.60}"


def matches(value: Any, written: Node) -> bool:
    """The value's own type says how to read what was written, since `3` may be text or a number."""
    text = str(written.value).strip()
    flag = FLAGS.get(text.lower())
    match value:
        case None:
            return written.is_null
        case bool():
            return value is flag
        case str() if written.plain and flag is not None:
            return FLAGS.get(_trimmed(value).lower()) is flag
        case str():
            return _trimmed(value) == text
    return bool(value == as_number(text))


def _trimmed(text: str) -> str:
    return text.lstrip("\ufeff").strip()


class Items:
    """`each: PATH`."""

    def __init__(self, path: DataPath) -> None:
        self.path, self.__name__ = path, path.text

    def __call__(self, attempt: Attempt) -> list[Any]:
        value = self.path.follow(attempt)
        if isinstance(value, str):
            try:
                return items_in(value)
            except ValueError as error:
                self.path.fail(f"gives {error}")
        if not isinstance(value, list):
            self.path.fail(f"gives {_shown(value)}, and each needs a list")
        return value


class Flag:
    """`when: PATH`."""

    def __init__(self, path: DataPath) -> None:
        self.path, self.__name__ = path, path.text

    def __call__(self, attempt: Attempt) -> bool:
        value = self.path.follow(attempt)
        flag = FLAGS.get(_trimmed(value).lower()) if isinstance(value, str) else value
        if value is not None and not isinstance(flag, bool):
            self.path.fail(f"gives {_shown(value)}, not true or false; {COMPARE}")
        return bool(flag)


COMPARE = "to compare it, write {PATH: VALUE}"


class Comparison:
    """`when: {PATH: VALUE}`. Every path must give one of its values."""

    def __init__(self, wanted: Sequence[tuple[DataPath, Sequence[Node]]]) -> None:
        self.wanted = wanted
        self.__name__ = " and ".join(
            f"{path.text} is {' or '.join(map(str, values))}" for path, values in wanted
        )

    def __call__(self, attempt: Attempt) -> bool:
        for path, values in self.wanted:
            if isinstance(value := path.follow(attempt), list | dict):
                path.fail(f"gives {_shown(value)}, and when compares single values")
            if not any(matches(value, written) for written in values):
                return False
        return True
