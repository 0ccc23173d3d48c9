"""Whether a function's own name says which function it is. If not, `@fsm.stage` needs one."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator
from functools import reduce
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .._errors import DefinitionError
from .._values.records import SCALARS, built_in


class Name(NamedTuple):
    stage: str
    in_full: str  # keeps functions of one name apart in a store


def name_of(function: Callable[..., Any], stated: str | None = None) -> Name:
    """`"refund (was shop.refund)"` states the name that a function has by itself."""
    if stated is None:
        own = getattr(function, "__name__", type(function).__name__)
        module = getattr(function, "__module__", None)
        return Name(own, f"{module}.{getattr(function, '__qualname__', own)}")
    both = isinstance(stated, str) and re.fullmatch(r"(.+) \(was (\S+\.\S+)\)", stated)
    return Name(both[1], both[2]) if both else Name(stated, stated)


def as_stated(name: Name) -> str:
    return f'name="{name.stage} (was {name.in_full})"'


def check_own_name(function: Callable[..., Any], ignore: Collection[str]) -> None:
    if reason := next(_reasons_to_share(function, ignore), None):
        own = name_of(function)
        raise DefinitionError(
            f"{own.stage} {reason}, so other functions may have its name, and would get its "
            "results. Give each a name of its own, or give run_id=:\n"
            f'    fsm.stage(store, name=f"{own.stage.strip("<>")}-{{whose}}")\n'
            "A new name begins new runs, so calls that have finished are made again. If the store "
            "has runs of this function, and of no other with its name, keep them with:\n"
            f"    fsm.stage(store, {as_stated(own)})"
        )


def _reasons_to_share(function: Any, ignore: Collection[str]) -> Iterator[str]:
    inner = inspect.unwrap(function, stop=inspect.ismethod)
    if inspect.ismethod(inner):
        yield "is a bound method"
    elif not inspect.isfunction(inner):
        yield "is not a plain function"
    elif inner.__name__ == "<lambda>":
        yield "is a lambda"
    elif captured := [name for name in inner.__code__.co_freevars if name != "__class__"]:
        yield f"captures {', '.join(captured)}"
    elif _count_defs(inner.__code__.co_qualname, _code_of(_outermost(inner))) > 1:
        yield "is defined twice in one function"
    elif _may_be_one_of_several(function, inner):
        if inner is not function:
            yield "is wrapped by a function whose settings may differ"
        for name, parameter in inspect.signature(inner).parameters.items():
            default = parameter.default
            if name not in ignore and default is not parameter.empty and not _is_simple(default):
                yield f"holds an object as the default of {name!r}"


def _may_be_one_of_several(function: Any, inner: FunctionType) -> bool:
    """Whether its `def` is in a function, or its name already leads to another from that `def`."""
    named = _outermost(inner)
    is_twin = named is not function and _code_of(named) is inner.__code__
    return is_twin or "<locals>" in inner.__qualname__


def _outermost(function: FunctionType) -> Any:
    """What the module has under the name of the function, or of the function round it."""
    first, *rest = function.__qualname__.partition(".<locals>")[0].split(".")
    return reduce(lambda it, name: getattr(it, name, None), rest, function.__globals__.get(first))


def _code_of(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _count_defs(name: str, within: CodeType | None) -> int:
    codes = filter(inspect.iscode, within.co_consts if within else ())
    return sum((code.co_qualname == name) + _count_defs(name, code) for code in codes)


def _is_simple(default: Any) -> bool:
    """Whether a run's inputs show all of it, so that they tell two defaults apart."""
    if type(default) in (list, tuple, dict):
        return all(map(_is_simple, default.items() if type(default) is dict else default))
    return type(built_in(default)) in SCALARS
