"""What tells two functions of one name apart: what their factory, or `partial`, was given.

Other variables that a closure uses do not count, nor does a method's object. They hold counters,
start times and temporary folders, which would make finished work look new.
"""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache, partial, reduce
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from .._values.records import full_name
from .calls import Detail, hashed, spelling

# By a closure's code: the object that each variable last held, and its hash when first seen.
# A list of calls or a cache changes as the function runs, and is still the same object.
_last_seen: WeakKeyDictionary[CodeType, dict[Any, tuple[Any, str]]] = WeakKeyDictionary()


def captured(function: Callable[..., Any], ignore: Collection[str], detail: Detail) -> list[Any]:
    """The name and hash of each value that the function was given. Empty for a module's function.

    What may change while the function stays the same shows only at `Detail.ALL`: the attributes
    of objects that are not data, the settings of decorators, and a lambda's code.
    """
    return _Reader(_package(getattr(function, "func", function)), ignore, detail).given(function)


def variables(function: Callable[..., Any]) -> set[str]:
    """The closure's variables, which `ignore` may name."""
    codes = [getattr(each, "__code__", None) for each in (function, inspect.unwrap(function))]
    return {name for code in codes if code for name in code.co_freevars}


class _Reader:
    def __init__(self, package: str, ignore: Collection[str], detail: Detail) -> None:
        self._package, self._ignore, self._detail = package, ignore, detail
        self._met: dict[int, Any] = {}  # objects may hold each other

    def given(self, function: Any) -> list[Any]:
        seen = _last_seen.setdefault(function.__code__, {}) if inspect.isfunction(function) else {}
        hashes = []
        for name, value in self._values(function):
            if name not in self._ignore:
                key = name, self._detail
                if key not in seen or seen[key][0] is not value:
                    seen[key] = value, hashed(self._spelled(value))
                hashes.append([name, seen[key][1]])
        return hashes

    def _values(self, function: Any) -> Iterator[tuple[str, Any]]:
        wrapped, in_full = getattr(function, "__wrapped__", None), self._detail is Detail.ALL
        if isinstance(function, partial):  # its keywords are defaults, so they count as arguments
            yield from {"func": function.func, "args": function.args}.items()
        elif inspect.ismethod(function):
            yield from self._values(function.__func__)
        elif inspect.isfunction(function) and (in_full or not wrapped):
            code, names = function.__code__, _factory_parameters(function)
            if names is None:
                names = code.co_freevars if in_full else ()
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # it has no value yet
                    if name in names and name != "self":
                        yield name, cell.cell_contents
            if in_full and code.co_name == "<lambda>":  # all the lambdas of a scope have one name
                yield "<lambda>", _instructions(code)
        if wrapped:
            yield from self._values(wrapped)

    def _spelled(self, value: Any) -> Any:
        with suppress(Exception):  # it is not all data, or its own code raised
            return spelling(value, self._detail)
        if id(value) in self._met:
            return None
        self._met[id(value)] = value
        if inspect.ismodule(value):
            return value.__name__
        if inspect.isclass(value) or inspect.isroutine(value):
            return [getattr(value, "__module__", None), value.__qualname__, self.given(value)]
        if isinstance(value, partial):
            return [self.given(value), self._spelled(value.keywords)]
        if isinstance(value, list | tuple):
            return [self._spelled(part) for part in value]
        parts = value if isinstance(value, dict) else self._attributes(value)
        return {str(name): self._spelled(part) for name, part in parts.items()}

    def _attributes(self, value: Any) -> dict[str, Any]:
        """A library's object counts by its public text and numbers, since the rest is volatile."""
        if self._detail is not Detail.ALL or _package(type(value)) == "fsm":  # as the store
            return {}
        state: Any = object.__getstate__(value) or {}
        own, slots = state if isinstance(state, tuple) else (state, {})
        return {"__class__": full_name(type(value))} | {
            name: part
            for name, part in ((own or {}) | slots).items()
            if _package(type(value)) == self._package
            or (not name.startswith("_") and isinstance(part, str | int | float))
        }


def _factory_parameters(function: FunctionType) -> Collection[str] | None:
    """The parameters of the functions around this one. `None` if their code cannot be found."""
    code = function.__code__
    if not code.co_freevars:
        return ()
    for outer in _outer_codes(function):
        if (names := _parameters_in_scope(outer, code)) is not None:
            return names
    return None


def _outer_codes(function: FunctionType) -> Iterator[CodeType]:
    """Code has no link to the code around it, so look that up by name, or among the callers."""
    code = function.__code__
    first, *rest = code.co_qualname.partition(".<locals>")[0].split(".")
    with suppress(KeyError, AttributeError):
        yield inspect.unwrap(reduce(getattr, rest, function.__globals__[first])).__code__
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is function.__globals__ and not frame.f_code.co_freevars:
            yield frame.f_code


@lru_cache(1024)
def _parameters_in_scope(outer: CodeType, code: CodeType) -> frozenset[str] | None:
    """The parameters that `code` can see, from `outer` inwards. `None` if it is not in there."""
    for inner in filter(inspect.iscode, outer.co_consts):
        names = frozenset() if inner == code else _parameters_in_scope(inner, code)
        if names is not None:
            named, *starred = inspect.getargs(outer)
            return names | {name for name in inner.co_freevars if name in (*named, *starred)}
    return None


def _instructions(code: CodeType) -> tuple[Any, ...]:
    constants = [_instructions(each) if inspect.iscode(each) else each for each in code.co_consts]
    return code.co_code, code.co_names, [each for each in constants if each is not ...]


def _package(defined: Any) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]
