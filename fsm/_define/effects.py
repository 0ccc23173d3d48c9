"""`@fsm.effect`: a call that changes the world, which is recorded before and after it is made."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, ParamSpec, TypeVar, overload

from attrs import evolve

from .. import _arguments as check
from .._classify import clean
from .._errors import DefinitionError
from .._machine.inputs import EffectBegun
from .._procedures import Procedure
from .._values import NotData, bare_result
from . import bound_effects, calls, top_level
from .asked import shown
from .attempt import Attempt
from .bound_effects import BoundEffect, Definition
from .effect_call import EffectCall
from .ledger import Frame, Ledger
from .steps import Marked

_P = ParamSpec("_P")
_R = TypeVar("_R")

_SUMMARY, _ARGUMENT = 200, 80  # characters


def _call(
    definition: Definition, attempt: Attempt, ledger: Ledger, args: Any, kwargs: Any
) -> Procedure:
    marked, bound = definition.marked, BoundEffect(definition, args, kwargs)
    arguments = marked.arguments(args, kwargs)
    outer = ledger.frames
    identity = arguments if definition.key is None else {"key": bound.partial(definition.key)()}
    # Within an effect that has an undo, it is undone with that one, and then made anew.
    scope = next(({"within ": f.undone_with} for f in outer if f.undone_with), {})
    call = marked.digest(identity | scope, ledger, is_key=definition.key is not None)[:24]
    call = ledger.ids.new(call) if definition.key is None else call
    if any(frame.call == call for frame in outer):
        raise DefinitionError(f"{marked.name} calls itself with its own key")
    if ledger.shown:
        ledger.match_shown(call, marked.name, arguments)
        ledger.pass_over_answers()
    entry = ledger.effects.entry(call)
    other = entry and top_level.find(entry.begun.module, entry.begun.name)
    if other and definition.module not in ("", other.module):
        raise marked.name_taken()

    def announce() -> EffectBegun:
        safe = definition.idempotent or definition.lookup is not None
        is_needed = safe or definition.undo
        stored = bound_effects.stored_arguments(bound, arguments) if is_needed else None
        about = call, marked.name, summary_of(marked.name, arguments)
        undoable = definition.undo is not None
        begun = EffectBegun(ledger.notes.action, *about, safe, undoable, definition.module, stored)
        is_readable = stored is not None and all(bare_result(v) is v for v in stored.values())
        return begun if is_readable else evolve(begun, asked=shown(arguments))

    # One key may come with other arguments, which an approval does not cover.
    approval = call if definition.key is None else f"{call}:{_fingerprint(arguments)}"
    frame = Frame(ledger, call, approval, is_effect=True)
    return EffectCall(attempt, bound, frame, announce).result()


def _fingerprint(arguments: dict[str, Any]) -> str:
    """Beside a key, arguments need not be data."""
    digests = []
    for name, value in arguments.items():
        with suppress(NotData):
            digests.append(calls.digest(name, {name: value}))
    return calls.hashed(digests)[:16]


def summary_of(name: str, arguments: dict[str, Any]) -> str:
    """Each argument is redacted before it is cut, since half a secret cannot be recognised."""
    shown = (clean(f"{k}={v!r:.8000}")[: len(k) + 1 + _ARGUMENT] for k, v in arguments.items())
    return f"{name}({', '.join(shown)})"[:_SUMMARY]


@overload
def effect(function: Callable[_P, _R], /) -> Callable[_P, _R]: ...
@overload
def effect(
    *,
    key: Callable[..., Any] | None = None,
    lookup: Callable[..., Any] | None = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | None = None,
    approval: bool | Callable[..., Any] = False,
    ignore: Iterable[str] = (),
    name: str | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def effect(
    function: Any = None,
    /,
    *,
    key: Callable[..., Any] | None = None,
    lookup: Callable[..., Any] | None = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | None = None,
    approval: bool | Callable[..., Any] = False,
    ignore: Iterable[str] = (),
    name: str | None = None,
) -> Any:
    """Makes a function that changes the world, such as a refund, happen once in a stage.

    Its result is reused by every later attempt. If it is cut short, or raises an error that does
    not prove that nothing was done, it is in doubt: `lookup` settles that, `idempotent` allows the
    same call again, and otherwise a person is asked. Inside it, `fsm.current_attempt().key` is the
    call's own idempotency key.

    The log shows its arguments, with secrets masked and long values shortened. For a lookup or an
    undo in another process it has them whole, unless they hold a secret. An undo that a crash cuts
    short is called again, unless `lookup` no longer finds the effect. An effect inside another
    belongs to that one, and is not undone by itself while that one stands.

    Args:
        function: A plain or `async` function.
        key: `key(*args, **kwargs)` says which effect it is, in place of the arguments. Calls with
            one key are one effect, however often they are made.
        lookup: `lookup(*args, **kwargs)` gives the result if it has happened, or else `None` or
            `False`. With `key`, it is asked before every call that has no record.
        idempotent: Calling it twice does no harm.
        undo: `undo(result, *args, **kwargs)` takes it back. It is called before the work starts
            afresh, and on a rollback, `skip` or `abort`.
        approval: A person must approve each call, or each for which `approval(*args, **kwargs)`
            is true. If they deny it, the call raises `fsm.Denied`.
        ignore: Arguments that neither say which call it is nor are recorded.
        name: What its calls are known by. The default is the function's own name.
    """
    for what, given in ("key", key), ("lookup", lookup), ("undo", undo):
        if given is not None and not callable(given):
            raise DefinitionError(f"an effect's {what} must be a function, not {given!r:.60}")

    options = key, lookup, check.flag(idempotent, "idempotent"), undo
    approval = approval if callable(approval) else check.flag(approval, "approval")

    def decorate(function: Any, where: FrameType | None = None) -> Any:
        marked = Marked.of(function, "an effect", name, ignore)
        where = where or sys._getframe(1)
        definition = Definition(marked, *options, top_level.home_for(where, marked.name), approval)
        if definition.module:
            top_level.add(where, marked.name, definition)
        return marked.recording(partial(_call, definition))

    return decorate if function is None else decorate(function, sys._getframe(1))
