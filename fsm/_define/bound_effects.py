"""Finds the function and arguments of an earlier effect, for its lookup or its undo.

The process that made it has them. Another has them only if the effect is defined at the top level
of a module, and its arguments are in the log. Nothing is matched by name alone: two closures of one
factory have the same name, and may belong to two tenants.
"""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from attrs import frozen

from .._classify import redact
from .._errors import DefinitionError
from .._locks import ForkSafeLock
from .._machine.state import Effect
from .._values import NotData, copy, to_data, with_unset
from . import calls, top_level
from .guidance import as_text
from .ledger import Ledger
from .steps import Marked

MAX_LIVE = 20_000  # the latest effects whose functions and arguments a process keeps
MAX_ARGUMENTS = 100_000  # characters that are stored for a lookup

_lock = ForkSafeLock()
_live: OrderedDict[tuple[object, ...], "BoundEffect"] = OrderedDict()


@frozen(eq=False)
class Definition:
    """What `@fsm.effect` was given. `module` is empty unless another process can find it there."""

    marked: Marked
    key: Callable[..., Any] | None = None
    lookup: Callable[..., Any] | None = None
    idempotent: bool = False
    undo: Callable[..., Any] | None = None
    module: str = ""
    approval: bool | Callable[..., Any] = False


class BoundEffect(NamedTuple):
    """An effect with the arguments of one call."""

    definition: Definition
    args: Any
    kwargs: Any

    def partial(self, function: Callable[..., Any], *first: Any) -> Callable[[], Any]:
        return partial(function, *first, *self.args, **self.kwargs)

    def snapshot(self) -> "BoundEffect":
        """With copies of its plain data, which the caller may go on to change."""

        def kept(value: Any) -> Any:
            return deepcopy(value) if calls.is_plain(value) else value

        named = {name: kept(value) for name, value in self.kwargs.items()}
        return BoundEffect(self.definition, tuple(map(kept, self.args)), named)


def remember(ledger: Ledger, key: str, bound: BoundEffect | None) -> None:
    with _lock:
        _live.pop(cache_key := _cache_key(ledger, key), None)
        if bound:
            _live[cache_key] = bound
        if len(_live) > MAX_LIVE:
            _live.popitem(last=False)


def _cache_key(ledger: Ledger, key: str) -> tuple[object, ...]:
    """Runs of two stores may have the same keys."""
    store = ledger.store
    return store and (store.public_location or id(store)), ledger.run.started, key


def find(ledger: Ledger, effect: Effect, called: Definition | None = None) -> BoundEffect | None:
    """`called` is the effect that the work is calling now. It serves for that work's own calls."""
    if bound := _live.get(_cache_key(ledger, effect.key)):
        return bound
    begun = effect.begun
    is_same = called and effect.unit is ledger.unit and called.marked.name == begun.name
    definition = called if is_same else top_level.find(begun.module, begun.name)
    if definition is None or begun.arguments is None:
        return None
    return _rebuilt(definition, copy(begun.arguments))


def stored_arguments(bound: BoundEffect, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments for the log, if they hold no secret and the call can be rebuilt from them."""
    marked = bound.definition.marked
    with suppress(NotData):
        data: dict[str, Any] = to_data(arguments, "the arguments")
        text = as_text(data)
        if (len(text) > MAX_ARGUMENTS and not bound.definition.undo) or redact(text) != text:
            return None
        data = {name: with_unset(arguments[name], part) for name, part in data.items()}
        again = _rebuilt(bound.definition, copy(data))
        ours, theirs = (marked.bind(m.args, m.kwargs) for m in (bound, again or bound))
        if again and all(ours[name] is theirs[name] for name in ours.keys() - arguments.keys()):
            digests = {calls.digest("", {n: each[n] for n in arguments}) for each in (ours, theirs)}
            return data if len(digests) == 1 else None
    return None


def _rebuilt(definition: Definition, recorded: dict[str, Any]) -> BoundEffect | None:
    """`None` if the function now needs an argument that was not recorded, or lacks one that was."""
    marked = definition.marked
    with suppress(DefinitionError):
        arguments = marked.rebuilt(recorded, {})
        if recorded.keys() <= arguments.keys() == marked.signature.parameters.keys():
            return BoundEffect(definition, *marked.unbind(arguments))
    return None


def not_found(effect: Effect) -> DefinitionError:
    """Says why `find` gave nothing, and how to avoid that."""
    begun = effect.begun
    if not begun.module:
        why = "was made by another process, and is not defined at the top level of a module"
    elif top_level.find(begun.module, begun.name) is None:
        why = f"is not at the top level of {begun.module}: import the module before running"
    else:
        why = (
            "was made by another process, and the log does not have all its arguments. At the top "
            "level, give it only data that holds no secret, or defaults"
        )
    return DefinitionError(f"the effect {begun.name} {why}")
