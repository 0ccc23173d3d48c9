"""`@fsm.step`: a call whose result is recorded, so that recovering does not make it again."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, Self, TypeVar, get_args, overload
from weakref import WeakSet

from attrs import evolve, frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._libraries import classes
from .._machine.service import Service
from .._procedures import Procedure
from .._values import NotData, keep_result
from . import calls, threads
from .attempt import Attempt
from .declaring import check_service
from .decorated import Decorated, is_data, typed
from .ledger import Ledger
from .migration import old_digest
from .model_calls import passed_on, with_reply_read
from .step_call import StepCall

_P = ParamSpec("_P")
_R = TypeVar("_R")

# What frameworks pass to a tool beside its arguments: values of these classes, and the parameters
# that are annotated with those.
_CONTEXTS = {
    "pydantic_ai": "RunContext",
    "agents.run_context": "RunContextWrapper",
    "langgraph.runtime": "Runtime",
    "langgraph.prebuilt.tool_node": "ToolRuntime",
    "langchain_core.callbacks.base": "BaseCallbackManager",
}
_INJECTED = {
    "langchain_core.runnables.config": "RunnableConfig",
    "langchain_core.tools.base": "InjectedToolCallId",
    "langgraph.prebuilt.tool_node": "InjectedState InjectedStore",
}

_by_name: dict[str, WeakSet[Callable[..., Any]]] = {}


@frozen
class Marked(Decorated):
    """A function that is marked as a step or an effect."""

    @classmethod
    def of(cls, function: Any, sort: str, name: str | None, ignore: Iterable[str]) -> Self:
        own = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
        name = check.name(own if name is None else name, f"the name of {sort}")
        marked = super().of(function, sort, name, ignore)
        injected = {n for n, p in marked.signature.parameters.items() if _is_injected(function, p)}
        return evolve(marked, ignore=marked.ignore | injected)

    def recording(self, begin: Callable[[Attempt, Ledger, Any, Any], Procedure]) -> Any:
        """The function, which goes through `begin` when it is called inside a stage."""

        def procedure(args: Any, kwargs: Any) -> Procedure | None:
            attempt = threads.attempt_for(self.name)
            ledger = attempt and attempt._ledger
            if not (attempt and ledger and ledger.is_recording):
                return None
            return begin(attempt, ledger, args, kwargs)

        wrapper = self.wrap(procedure)
        wrapper._fsm_marked = True
        _by_name.setdefault(self.name.rpartition(".")[2], WeakSet()).add(wrapper)
        return wrapper

    def arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """Those that say which call it is."""
        given, contexts = self.bind(args, kwargs).items(), (Attempt, *classes(_CONTEXTS))
        return {k: v for k, v in given if k not in self.ignore and not isinstance(v, contexts)}

    def digest(self, arguments: dict[str, Any], ledger: Ledger, *, is_key: bool = False) -> str:
        """Keys with equal values are one key, however those were given."""
        try:
            digest = calls.digest(self.name, arguments, unset=not is_key)
            digest = old_digest(ledger, self.name, arguments, digest) or digest
        except NotData as error:
            raise DefinitionError(
                f"{self.name}: {error}. Arguments say which call it is: "
                "name this one in ignore= if it does not matter"
            ) from None
        if not is_same_function(ledger.callers.setdefault(digest, self.function), self.function):
            raise self.name_taken()
        return digest

    def name_taken(self) -> DefinitionError:
        return DefinitionError(
            f"two functions, closures or objects are called as {self.name} with equal arguments: "
            "give each a name="
        )

    def keep(self, result: Any) -> Any:
        hint = self.return_type
        return keep_result(result, None if is_data(hint) else hint, f"the result of {self.name}")

    def restore(self, data: Any) -> Any:
        return typed(data, self.return_type, f"the result of {self.name}")


def could_be_marked(name: str, arguments: Iterable[str]) -> bool:
    """Whether the process has a step or an effect of this name, which takes these arguments."""
    for marked in list(_by_name.get(name, ())):
        with suppress(TypeError):
            inspect.signature(marked).bind_partial(**dict.fromkeys(arguments))
            return True
    return False


def _is_injected(function: Any, parameter: inspect.Parameter) -> bool:
    if not (sorts := classes(_INJECTED)):
        return False
    hint = parameter.annotation
    if isinstance(hint, str):
        with suppress(Exception):  # it may name what only a type checker sees
            hint = eval(hint, getattr(inspect.unwrap(function), "__globals__", {}))
    marks = (mark if isinstance(mark, type) else type(mark) for mark in (hint, *get_args(hint)))
    return any(mark in sorts for mark in marks)


def is_same_function(one: Any, other: Any) -> bool:
    """True also for a closure that is made anew for each call, over the same objects."""
    if one is other:
        return True
    ours, theirs = _code_and_bindings(one), _code_and_bindings(other)
    return len(ours) == len(theirs) and all(
        a is b or (type(a) in (str, int, float) and a == b)
        for a, b in zip(ours, theirs, strict=True)
    )


def _code_and_bindings(function: Any) -> list[Any]:
    if isinstance(function, partial):
        # Its keywords count as arguments.
        return [*_code_and_bindings(function.func), *function.args]
    if inspect.ismethod(function):
        return [function.__self__, function.__func__]
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return [function]
    return [function.__code__, *inspect.getclosurevars(function).nonlocals.values()]


@overload
def step(function: Callable[_P, _R], /) -> Callable[_P, _R]: ...
@overload
def step(
    *, ignore: Iterable[str] = (), name: str | None = None, uses: Service | None = None
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def step(
    function: Any = None,
    /,
    *,
    ignore: Iterable[str] = (),
    name: str | None = None,
    uses: Service | None = None,
) -> Any:
    """Records each result of a function that is slow or paid for, such as a model call.

    Inside a stage, a call that has finished is not made again after a crash, a pause or a
    transient failure. Outside one, it is an ordinary call. The result must be JSON data, or be
    rebuilt from that by the function's return annotation. A call that raises is made again. The
    log shows its arguments, with secrets masked and long values shortened.

    A provider's reply that it returns, such as a `ChatCompletion`, is priced unless the step has
    spent by itself. Half an answer is an error, as under `fsm.adapters.wrap`.

    With `uses`, a call waits for its turn inside the handler. If the service is down, or the wait
    would take half of the time that is left, it raises, and the handler is called again later at
    no cost. A plain step in an `async` handler blocks the loop, so it waits there for at most a
    second in all. Where the handler cannot be called again (`idempotent=False`, or arguments that
    differ each time), it waits up to five seconds and then fails: make it `async`.

    Args:
        function: A plain or `async` function.
        ignore: Arguments that neither say which call it is nor are logged, such as a client.
        name: What its calls are known by. The default is the function's own name.
        uses: The service that each call needs a turn of.
    """
    if function is None:
        return partial(step, ignore=ignore, name=name, uses=uses)
    check_service(uses)
    marked = Marked.of(function, "a step", name, ignore)

    def begin(attempt: Attempt, ledger: Ledger, args: Any, kwargs: Any) -> Procedure:
        digest = marked.digest(arguments := marked.arguments(args, kwargs), ledger)
        run = partial(with_reply_read, ledger, partial(function, *args, **kwargs))
        how = marked.name, digest, marked.keep, marked.restore, arguments
        call = StepCall(ledger, *how, is_marked=True, uses=uses)
        return passed_on(ledger, (yield from call.result(run)))

    return marked.recording(begin)
