"""`@fsm.effect`: a call that changes the world, which is recorded before and after it is made."""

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
from .._results import Halt
from .._values import NotData, copy, to_data
from . import calls
from .attempt import Attempt, running
from .ledger import Do, Ledger, Procedure, arun_calls, key_of, run_calls
from .steps import Durable
from .workflow import Handler, is_async

_P = ParamSpec("_P")
_R = TypeVar("_R")

_OPEN, _NEW = object(), object()
_SUMMARY = 200  # characters
_LIVE = 1_000

_defined: dict[tuple[str, str], "_Effect"] = {}  # those with an undo, by module and name
_live: dict[str, "_Call"] = {}  # the latest calls by key, whose ignored arguments an undo may need


class _Call(NamedTuple):
    effect: "_Effect"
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
        made, arguments = _Call(self, args, kwargs), self.durable.arguments(args, kwargs)
        if self.key is None:
            call = ledger.take_turn(self.durable.digest(arguments, ledger)[:24])
        else:
            call = self.durable.digest({"key": made.of(self.key)()}, ledger)[:24]
        # Calls with one key are one effect, so each waits for the one before it.
        while (other := ledger.under_way.setdefault(call, turn := Future[None]())) is not turn:
            yield other
        try:
            return (yield from self._once(attempt, ledger, call, made, arguments))
        except BaseException:
            ledger.give_back(call)
            raise
        finally:
            del ledger.under_way[call]
            turn.set_result(None)

    def _once(
        self, attempt: Attempt, ledger: Ledger, call: str, made: _Call, arguments: dict[str, Any]
    ) -> Procedure:
        durable, action = self.durable, ledger.notes.action
        known, inner = ledger.known.get(call) or _recorded(ledger, call)
        if known is not _OPEN and known is not _NEW:
            ledger.finish(call, inner)
            return durable.restore(copy(known))
        begun = self._announcement(action, call, arguments)
        if known is _OPEN and not begun.safe:
            raise Halt(Kind.TRANSIENT, f"{begun.summary} may or may not have happened")
        ledger.check_may_begin(call)
        key = key_of(ledger.unit, call)
        if self.undo:
            _keep_live(key, made)
        with _under(attempt, key):
            result = (yield Do(made.of(self.lookup))) if known is _OPEN and self.lookup else None
            if result is None:
                ledger.known[call] = _OPEN, ()
                yield ledger.saving(begun)
                try:
                    result, inner = yield from ledger.within(made.of(durable.function))
                except Exception as error:
                    # An earlier try may have happened, whatever became of this one.
                    if known is _OPEN or _classify.leaves_open(error, ledger.rules):
                        ledger.unsettled[call] = error
                    else:
                        ledger.known[call] = _NEW, ()
                        yield ledger.saving(EffectEnded(action, call, happened=False))
                    raise
        try:
            data = to_data(durable.keep(result), f"the result of {durable.name}")
        except NotData as error:
            ledger.unsettled[call] = error
            raise
        ledger.known[call] = data, inner
        ledger.unsettled.pop(call, None)
        yield ledger.saving(EffectEnded(action, call, data, ledger.finish(call, inner), inner))
        return durable.restore(copy(data))

    def _announcement(self, action: str, call: str, arguments: dict[str, Any]) -> EffectBegun:
        name, safe = self.durable.name, self.idempotent or self.lookup is not None
        summary = clean(f"{name}({', '.join(f'{k}={v!r:.80}' for k, v in arguments.items())})")
        begun = EffectBegun(action, call, name, summary[:_SUMMARY], safe)
        if self.undo is None:
            return begun
        kept = to_data(arguments, f"the arguments of {name}, which its undo needs,")
        return evolve(begun, undoable=True, module=self.durable.function.__module__, arguments=kept)

    def rebuilt(self, recorded: dict[str, Any]) -> _Call:
        """The call again, from the log. An argument that was ignored is its default, or `None`."""
        bound = self.durable.signature.bind_partial()
        bound.apply_defaults()
        for name, parameter in bound.signature.parameters.items():
            is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name in recorded:
                hint = Any if is_starred else self.durable.type_of(parameter.annotation)
                bound.arguments[name] = calls.typed(recorded[name], hint, f"the argument {name!r}")
            bound.arguments.setdefault(name, None)
        return _Call(self, bound.args, bound.kwargs)


def _recorded(ledger: Ledger, call: str) -> tuple[Any, tuple[str, ...]]:
    effect = ledger.unit.calls.effects.get(call) if ledger.unit.has_calls else None
    if effect is None or effect.result is None:
        return _OPEN if effect else _NEW, ()
    return ledger.run.value(effect.result), effect.inner


def _keep_live(key: str, made: _Call) -> None:
    _live.pop(key, None)
    _live[key] = made
    if len(_live) > _LIVE:
        with suppress(RuntimeError, KeyError):  # another thread has made room
            del _live[next(iter(_live))]


@contextmanager
def _under(attempt: Attempt, key: str) -> Iterator[None]:
    token = running.set(evolve(attempt, key=key))
    try:
        yield
    finally:
        running.reset(token)


def undoing(run: Run, owner: Unit, recorded: Effect) -> Handler:
    """The handler of an `undo` action."""
    begun, key = recorded.begun, key_of(owner, recorded.begun.call)
    named = [effect for (_, name), effect in _defined.items() if name == begun.name]
    effect = _defined.get((begun.module, begun.name)) or (named[0] if len(named) == 1 else None)
    live = _live.get(key)
    effect = live.effect if live else effect
    is_open, tried = recorded.result is None, recorded.undo_tries > 1
    data = copy(run.value(recorded.result))

    def procedure(attempt: Attempt) -> Procedure:
        if effect is None or effect.undo is None:
            raise DefinitionError(
                f"cannot undo {begun.summary}: this program has no effect {begun.name} with an "
                f"undo. Import the module {begun.module} before running it"
            )
        made = live or effect.rebuilt(copy(begun.arguments or {}))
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
        if undo:
            _defined[function.__module__, durable.name] = made
        return durable.wrap(made.begin)

    return decorate if function is None else decorate(function)
