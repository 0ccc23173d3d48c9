"""What tells two functions of one name apart: a closure's variables, a method's object."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from .._values.records import full_name
from .calls import hashed, spelling

# By a closure's code: the object that each variable last held, and its hash when first seen.
# A list of calls or a cache changes as the function runs, and is still the same object.
_last_seen: WeakKeyDictionary[CodeType, dict[str, tuple[Any, str | None]]] = WeakKeyDictionary()


def captured(function: Callable[..., Any], ignore: Collection[str] = ()) -> dict[str, Any]:
    """A hash of each value that the function carries, by name. Empty for a module's function."""
    return _Reader(function).carried(function, ignore)


def carried_names(function: Callable[..., Any]) -> set[str]:
    """What `ignore` may name."""
    closed_over = getattr(getattr(function, "__code__", None), "co_freevars", ())
    return {*closed_over, *(name for name, _ in _carried(function))}


def _carried(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, partial):
        yield from {"func": function.func, "args": function.args, **function.keywords}.items()
    elif inspect.ismethod(function):
        yield "self", function.__self__
        yield from _carried(function.__func__)
    elif inspect.isfunction(function):
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is assigned further down
                if name != "__class__":  # which `super()` uses
                    yield name, cell.cell_contents
        if code.co_name == "<lambda>":  # all the lambdas of a scope have one name
            yield "<lambda>", _instructions(code)
    elif not inspect.isroutine(function) and not inspect.isclass(function):
        yield "self", function


def _instructions(code: CodeType) -> tuple[Any, ...]:
    constants = [_instructions(each) if inspect.iscode(each) else each for each in code.co_consts]
    return code.co_code, code.co_names, [each for each in constants if each is not ...]


class _Reader:
    def __init__(self, function: Any) -> None:
        self._package = _package(getattr(function, "func", function))
        self._met: dict[int, Any] = {}  # objects may hold each other

    def carried(self, function: Any, ignore: Collection[str] = ()) -> dict[str, Any]:
        code = function.__code__ if inspect.isfunction(function) else None
        seen = _last_seen.setdefault(code, {}) if code else {}
        hashes = {}
        for name, value in _carried(function):
            if name in ignore:
                continue
            if (known := seen.get(name)) is None or known[0] is not value:
                spelled = self._spelled(value)
                known = seen[name] = value, None if spelled is None else hashed(spelled)
            if known[1]:
                hashes[name] = known[1]
        return hashes

    def _spelled(self, value: Any) -> Any:
        """The data in a value. `None` if it has none, as an empty list or a lock."""
        if type(value) in (list, dict, set) and not value:
            return None
        with suppress(Exception):  # it is not all data, or its own code raised
            return [spelling(value)]
        if id(value) in self._met:
            return None
        self._met[id(value)] = value
        if inspect.ismodule(value):
            return value.__name__
        if inspect.isclass(value) or inspect.isroutine(value):
            return [getattr(value, "__module__", None), value.__qualname__, self.carried(value)]
        if isinstance(value, partial):
            return self.carried(value)
        if isinstance(value, list | tuple):
            return [self._spelled(part) for part in value]
        parts = value if isinstance(value, dict) else self._attributes(value)
        spelled = {str(name): self._spelled(part) for name, part in parts.items()}
        if parts or _package(type(value)) == self._package:
            return [full_name(type(value)), spelled]
        return None

    def _attributes(self, value: Any) -> dict[str, Any]:
        """A library's object counts by its public text and numbers, since the rest is volatile."""
        state: Any = object.__getstate__(value) or {}
        own, slots = state if isinstance(state, tuple) else (state, {})
        held: dict[str, Any] = (own or {}) | slots
        if _package(type(value)) == self._package:
            return held
        return {
            name: part
            for name, part in held.items()
            if not name.startswith("_") and isinstance(part, str | int | float)
        }


def _package(defined: Any) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]
