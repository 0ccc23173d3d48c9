"""`@fsm.effect`: a call that changes the world, which is recorded before and after it is made."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar, overload

from attrs import evolve, frozen

from .. import _arguments as check, _classify
from .._classify import clean
from .._errors import DefinitionError
from .._machine.inputs import EffectBegun, EffectEnded
from .._machine.state import Effect, Run, Unit
from .._machine.vocabulary import Kind
from .._procedures import Do, Procedure, arun_calls, run_calls
from .._results import Halt
from .._values import copy, to_data
from . import calls
from .attempt import Attempt, running
from .declaring import Handler
from .ledger import Ledger, key_of
from .steps import Durable
from .workflow import is_async

_P = ParamSpec("_P")
_R = TypeVar("_R")

_OPEN, _NEW = object(), object()
_SUMMARY = 200  # characters
_LIVE = 1_000

_defined: dict[tuple[str, str], "_Effect"] = {}  # by module and name
# These two go by idempotency key.
_in_flight: dict[str, Future[None]] = {}  # also those of a handler that has been abandoned
_live: dict[str, tuple["_Effect", dict[str, Any]]] = {}  # ignored arguments, which an undo may need

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_flight.clear)


class _Call(NamedTuple):
    args: Any
    kwargs: Any

    def of(self, function: Callable[..., Any], *first: Any) -> Callable[[], Any]:
        return partial(function, *first, *self.args, **self.kwargs)


@frozen
class _Effect:
    durable: Durable
    key: Callable[..., Any] | None
    lookup: Callable[..., Any] | None
    idempotent: bool
    undo: Callable[..., Any] | None

    def begin(self, attempt: Attempt, ledger: Ledger, args: Any, kwargs: Any) -> Procedure:
        made, arguments = _Call(args, kwargs), self.durable.arguments(args, kwargs)
        identity = arguments if self.key is None else {"key": made.of(self.key)()}
        # Within an effect that has an undo, it is undone with that one, and then made anew.
        scope = {"within ": attempt._undone_with} if attempt._undone_with else {}
        call = self.durable.digest(identity | scope, ledger)[:24]
        call = ledger.take_turn(call) if self.key is None else call
        key = key_of(ledger.unit, call)
        if key == attempt.key:
            raise DefinitionError(f"{self.durable.name} calls itself with its own key")
        while (other := _in_flight.setdefault(key, turn := Future[None]())) is not turn:
            yield other  # never beside another try of the same effect
        ledger.under_way[call] = turn
        try:
            return (yield from self._once(attempt, ledger, call, made, arguments))
        except BaseException as error:
            if ledger.known.get(call, (_NEW,))[0] is _OPEN and not isinstance(error, Halt):
                cut_off = TimeoutError(f"{self.durable.name} was cancelled")
                ledger.unsettled[call] = error if isinstance(error, Exception) else cut_off
            ledger.give_back(call)
            raise
        finally:
            del ledger.under_way[call]
            _in_flight.pop(key, None)
            turn.set_result(None)

    def _once(
        self, attempt: Attempt, ledger: Ledger, call: str, made: _Call, arguments: dict[str, Any]
    ) -> Procedure:
        durable, action = self.durable, ledger.notes.action
        known, inner = ledger.known[call] = ledger.known.get(call) or self._recorded(ledger, call)
        if known is not _OPEN and known is not _NEW:
            try:
                result = durable.restore(copy(known))
            except DefinitionError:
                if ledger.unit.calls.effects[call].told:  # so that the person is asked again
                    yield ledger.saving(self._announcement(action, call, arguments, attempt))
                    ledger.known[call] = _OPEN, ()
                raise
            ledger.finish(call, inner)
            return result
        begun = self._announcement(action, call, arguments, attempt)
        if known is _OPEN and not begun.safe:
            raise Halt(Kind.TRANSIENT, "an earlier try of it has not ended")
        ledger.check_may_begin(call)
        key = key_of(ledger.unit, call)
        if begun.undoable:
            given = durable.signature.bind(*made.args, **made.kwargs).arguments
            _keep_live(key, self, {k: v for k, v in given.items() if k not in arguments})
        with _under(attempt, key, key if self.undo else attempt._undone_with):
            result = (yield Do(made.of(self.lookup))) if known is _OPEN and self.lookup else None
            if result is None:
                yield ledger.saving(begun)
                ledger.known[call] = _OPEN, ()
                try:
                    result, inner = yield from ledger.within(made.of(durable.function))
                except Exception as error:
                    # An earlier try may have happened, and a halt comes from a call within it.
                    midway = known is _OPEN or isinstance(error, Halt)
                    if not (midway or _classify.leaves_open(error, ledger.rules)):
                        ledger.known[call] = _NEW, ()
                        yield ledger.saving(EffectEnded(action, call, happened=False))
                    raise
        data = to_data(durable.keep(result), f"the result of {durable.name}")
        ledger.known[call] = data, inner
        ledger.unsettled.pop(call, None)
        yield ledger.saving(EffectEnded(action, call, data, ledger.finish(call, inner), inner))
        return durable.restore(copy(data))

    def _recorded(self, ledger: Ledger, call: str) -> tuple[Any, tuple[str, ...]]:
        effect = ledger.unit.calls.effects.get(call) if ledger.unit.has_calls else None
        if effect is None:
            return _NEW, ()
        maker = _defined.get((effect.begun.module, effect.begun.name), self)
        if _file_of(maker) != _file_of(self):
            raise self.durable.name_taken()
        return (
            (_OPEN, ())
            if effect.result is None
            else (ledger.run.value(effect.result), effect.inner)
        )

    def _announcement(
        self, action: str, call: str, arguments: dict[str, Any], attempt: Attempt
    ) -> EffectBegun:
        name, safe = self.durable.name, self.idempotent or self.lookup is not None
        summary = clean(f"{name}({', '.join(f'{k}={v!r:.80}' for k, v in arguments.items())})")
        module = self.durable.function.__module__
        begun = EffectBegun(action, call, name, summary[:_SUMMARY], safe, module=module)
        if self.undo is None or attempt._undone_with is not None:
            return begun
        kept = to_data(arguments, f"the arguments of {name}, which its undo needs,")
        return evolve(begun, undoable=True, arguments=kept)

    def rebuilt(self, recorded: dict[str, Any], ignored: dict[str, Any]) -> _Call:
        """The call again. An ignored argument that is gone is its default, or `None`."""
        bound = self.durable.signature.bind_partial()
        bound.arguments.update(ignored)
        bound.apply_defaults()
        for name, parameter in bound.signature.parameters.items():
            is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name in recorded:
                hint = Any if is_starred else self.durable.type_of(parameter.annotation)
                bound.arguments[name] = calls.typed(recorded[name], hint, f"the argument {name!r}")
            bound.arguments.setdefault(name, None)
        return _Call(bound.args, bound.kwargs)


def _file_of(effect: _Effect) -> object:
    code = getattr(inspect.unwrap(effect.durable.function), "__code__", None)
    return code and code.co_filename


def _keep_live(key: str, effect: _Effect, ignored: dict[str, Any]) -> None:
    _live.pop(key, None)
    _live[key] = effect, ignored
    if len(_live) > _LIVE:
        with suppress(RuntimeError, KeyError):  # another thread has made room
            del _live[next(iter(_live))]


@contextmanager
def _under(attempt: Attempt, key: str, undone_with: str | None = None) -> Iterator[None]:
    token = running.set(evolve(attempt, key=key, _undone_with=undone_with or ""))
    try:
        yield
    finally:
        running.reset(token)


def undoing(run: Run, owner: Unit, recorded: Effect) -> Handler:
    """The handler of an `undo` action."""
    begun, key = recorded.begun, key_of(owner, recorded.begun.call)
    named = [effect for (_, name), effect in _defined.items() if name == begun.name and effect.undo]
    effect = _defined.get((begun.module, begun.name)) or (named[0] if len(named) == 1 else None)
    effect, ignored = _live.get(key, (effect, {}))
    is_open, tried = recorded.result is None, recorded.undo_tries > 1
    data = copy(run.value(recorded.result))

    def procedure(attempt: Attempt) -> Procedure:
        if effect is None or effect.undo is None:
            raise DefinitionError(
                f"cannot undo {begun.summary}: this program has no effect {begun.name} with an "
                f"undo. Import the module {begun.module} before running it"
            )
        if in_flight := _in_flight.get(key):
            yield in_flight
        made = effect.rebuilt(copy(begun.arguments or {}), ignored)
        result = effect.durable.restore(data)
        with _under(attempt, key):
            if effect.lookup and (is_open or tried):
                if (found := (yield Do(made.of(effect.lookup)))) is None:
                    return  # it never happened, or an undo that was cut short has done its work
                result = found if is_open else result
            elif is_open:  # it is idempotent, so this tells its result and does nothing twice
                result = yield Do(made.of(effect.durable.function))
        yield Do(made.of(effect.undo, result))

    async def awaited(attempt: Attempt) -> None:
        await arun_calls(procedure(attempt))

    if effect and effect.undo and is_async(effect.undo):
        return awaited
    return lambda attempt: run_calls(procedure(attempt))


@overload
def effect(function: Callable[_P, _R], /) -> Callable[_P, _R]: ...
@overload
def effect(
    *,
    key: Callable[..., Any] | None = None,
    lookup: Callable[..., Any] | None = None,
    idempotent: bool = False,
    undo: Callable[..., Any] | None = None,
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
    ignore: Iterable[str] = (),
    name: str | None = None,
) -> Any:
    """Makes a function that changes the world, such as a refund, happen once in a stage.

    Its result is reused by every later attempt. If it is cut short, or fails in a way that leaves
    its outcome open, it is called again only as `lookup` or `idempotent` allow. With neither, a
    person is asked. Inside it, `fsm.current_attempt().key` is the call's own idempotency key.

    The log gets a short, redacted line that names the call, and with `undo` all its arguments.
    An undo in a new process needs the effect's module to be imported, and gets an ignored argument
    as its default or `None`. One that a crash cuts short is called again, unless `lookup` now gives
    `None`. An effect inside another is part of that one, and has no undo of its own. `skip` and
    `abort` do not undo an effect whose outcome nobody has settled.

    Args:
        function: A plain or `async` function.
        key: `key(*args, **kwargs)` says which effect it is, in place of the arguments. Calls with
            one key are one effect, however often they are made.
        lookup: `lookup(*args, **kwargs)` gives the result if it has happened, or else `None`.
        idempotent: Calling it twice does no harm.
        undo: `undo(result, *args, **kwargs)` takes it back. It is called before the work starts
            afresh, and on a rollback, `skip` or `abort`.
        ignore: Arguments that neither say which call it is nor are recorded.
        name: What its calls are known by. The default is the function's own name.
    """
    for what, given in ("key", key), ("lookup", lookup), ("undo", undo):
        if given is not None and not callable(given):
            raise DefinitionError(f"an effect's {what} must be a function, not {given!r:.60}")

    def decorate(function: Any) -> Any:
        durable = Durable.of(function, "an effect", name, ignore)
        made = _Effect(durable, key, lookup, check.flag(idempotent, "idempotent"), undo)
        _defined[function.__module__, durable.name] = made
        return durable.wrap(made.begin)

    return decorate if function is None else decorate(function)
