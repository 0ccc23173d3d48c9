"""What the records of a definition share: their fields, and the checks of what is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import CO_VARARGS, iscoroutinefunction, isfunction
from types import FunctionType
from typing import Any

from attrs import field

from .. import _arguments as check
from .._errors import DefinitionError
from .._limits import MAX_INSTRUCTIONS, MAX_STAGES
from .._machine.plan import APPROACHES
from .._machine.service import Service
from .attempt import Attempt

Handler = Callable[[Attempt], Any]
Channel = Callable[[Any], object]  # of an `Escalation`


def list_field(default: tuple[Any, ...] = (), *, kw_only: bool = True) -> Any:
    return field(default=default, converter=check.several, kw_only=kw_only)


def approaches_field() -> Any:
    """Names, or a mapping from names to descriptions."""

    def convert(given: Any) -> Any:
        return dict(given) if isinstance(given, Mapping) else check.several(given)

    return field(default=APPROACHES, converter=convert, kw_only=True, hash=False)


def option(default: Any = None) -> Any:
    return field(default=default, kw_only=True)


def derived() -> Any:
    return field(init=False, repr=False, eq=False)


@contextmanager
def defining(record: Any) -> Iterator[None]:
    """Checks the record's name, and puts it in front of any other mistake."""
    sort = type(record).__name__.lower()
    check.name(record.name, f"a {sort}'s name")
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{sort} {record.name!r}: {error}") from None


def label_of(handler: Any, what: str) -> str:
    """What the log calls a handler."""
    if not callable(handler):
        raise DefinitionError(f"{what} must be a function of an Attempt, not {handler!r:.60}")
    if isinstance(handler, FunctionType) and not takes_one_argument(handler):
        raise DefinitionError(
            f"{what} must take one argument, the Attempt, and {handler.__name__} does not"
        )
    named = getattr(handler, "func", handler)
    return str(getattr(named, "__name__", type(named).__name__))


def takes_one_argument(function: FunctionType) -> bool:
    """Read from its code, since `inspect.signature` would double the cost of a definition."""
    code = function.__code__
    required = code.co_argcount - len(function.__defaults__ or ())
    keywords_optional = code.co_kwonlyargcount == len(function.__kwdefaults__ or ())
    takes_any = code.co_argcount > 0 or bool(code.co_flags & CO_VARARGS)
    return takes_any and required <= 1 and keywords_optional


def is_async(handler: Callable[..., Any]) -> bool:
    if iscoroutinefunction(handler):
        return True
    return not isfunction(handler) and iscoroutinefunction(type(handler).__call__)


def optional_label(handler: Any, what: str) -> str | None:
    return None if handler is None else label_of(handler, what)


def check_service(uses: Any) -> Service | None:
    if uses is not None and not isinstance(uses, Service):
        raise DefinitionError(f"uses must be an fsm.Service, not {uses!r:.60}")
    return uses


def plans_of(items: Iterable[Any], sort: type, what: str) -> tuple[Any, ...]:
    for item in items:
        if not isinstance(item, sort):
            raise DefinitionError(f"{what} must hold {sort.__name__}s, not {item!r:.60}")
    return tuple(item._plan for item in items)


def names_of(items: Iterable[Any], what: str) -> tuple[str, ...]:
    return tuple(check.name(item, f"each of {what}") for item in items)


def distinct(names: Iterable[str], what: str) -> set[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise DefinitionError(f"two {what} are named {name!r}")
        seen.add(name)
    if len(seen) > MAX_STAGES:
        raise DefinitionError(f"there are {len(seen):,} {what}; the limit is {MAX_STAGES:,}")
    return seen


def keep(record: Any, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(record, name, value)


def check_instructions(text: Any) -> str:
    if not isinstance(text, str) or len(text) > MAX_INSTRUCTIONS:
        raise DefinitionError(
            f"instructions must be text of up to {MAX_INSTRUCTIONS:,} characters, not {text!r:.60}"
        )
    return text
