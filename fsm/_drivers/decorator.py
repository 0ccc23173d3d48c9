"""One function as a gated, durably retried stage, with no workflow to write."""

import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from attrs import define, evolve, frozen

from .. import _arguments as check
from .._classify import ErrorRule
from .._define import calls
from .._define.attempt import Attempt
from .._define.declaring import Channel, Handler
from .._define.parts import Fallback, Fork, Review
from .._define.workflow import Stage, Workflow, is_async
from .._errors import DefinitionError, Error, RunBusyError
from .._log.repository import Repository, check_store
from .._machine.plan import APPROACHES
from .._machine.policy import Policy
from .._machine.service import Service
from .._machine.vocabulary import Kind
from .._results import Output, StageError
from .._values import NotData, OverLimit, copy, to_data
from .._views.state import Escalation, RunState
from .._views.transitions import Hook
from .api import adrive, drive, run_id_or_new
from .call_ids import Found, Identity, Naming, NewRunJournal
from .journal import Journal

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Of two calls that race for one id, the loser waits until the log says whose run it is.
_LOOKS, _PAUSE = 1_000, 0.01


class EscalationError(Error):
    """There is no output, because the run rests or was aborted. `escalation` says why."""

    def __init__(self, escalation: Escalation) -> None:
        super().__init__(escalation)
        self.escalation = escalation


def stage(
    store: Repository,
    *,
    name: str | None = None,
    run_id: str | Callable[..., str | None] | None = None,
    ignore: Iterable[str] = (),
    returns: Any = None,
    uses: Service | None = None,
    verify: Sequence[Handler] = (),
    rate: Handler | None = None,
    forks: Sequence[Fork] = (),
    reviews: Sequence[Review] = (),
    approaches: Sequence[str] | Mapping[str, str] = APPROACHES,
    max_attempts: int | None = None,
    timeout: float | None = None,
    idempotent: bool = True,
    approval: str | None = None,
    fallbacks: Sequence[Fallback] = (),
    policy: Policy | None = None,
    rules: Sequence[ErrorRule] = (),
    notify: Channel | Sequence[Channel] = (),
    on_transition: Hook | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Makes each call of a function a run. It returns the output or raises `EscalationError`.

    Equal arguments mean the same run: it resumes, or gives the output that it already has.
    What a closure's factory was given counts too, unless `name` says which function it is.
    `ignore` names arguments, or a closure's variables, that neither count nor are recorded.
    `run_id` names the run instead; as a function it takes the call's arguments, and gives an id,
    or `None` for a new run. `policy`, `rules` and `notify` are a `Workflow`'s, `on_transition` is
    `run`'s, and the rest are a `Stage`'s. With a type as `returns`, the caller gets that type.

    A gate's `attempt.inputs` has the arguments as JSON data, and its `attempt.context` has the
    caller's own objects. The function always gets those, so one attempt sees what another changed.
    `inputs` given with a `retry` answer replace the arguments of those names.

    Calls may differ only in hidden parts: a record's secrets, excluded fields or private
    attributes, the attributes of what a factory was given, or another decorator's settings. These
    are stored only as a hash, and such calls get separate runs. But the difference may be just a
    fresh token, so with `idempotent=False` the second call raises `RefusedError`: give `run_id`.

    A run that release 0.1 stored belongs to every call with the same JSON arguments, whichever
    closure makes it. A call whose arguments hold hidden data begins a new run instead, or with
    `idempotent=False` raises `RefusedError`, which names the earlier run.

    The output is rebuilt once before it is stored, to find what it would lose, so its validators
    run once more. One that cannot be made into the annotated type raises `DefinitionError`.
    """
    if inspect.isfunction(store):
        raise DefinitionError("fsm.stage needs a store: write @fsm.stage(store)")

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        _check_function(function)
        declared = Stage(
            getattr(function, "__name__", type(function).__name__) if name is None else name,
            None,  # each call puts its own handler here
            returns=returns,
            uses=uses,
            verify=verify,
            rate=rate,
            forks=forks,
            reviews=reviews,
            approaches=approaches,
            max_attempts=max_attempts,
            timeout=timeout,
            idempotent=idempotent,
            approval=approval,
            fallbacks=fallbacks,
        )
        check_store(store)
        flow = Workflow(
            declared.name,
            [declared],
            Policy() if policy is None else policy,
            rules=rules,
            notify=check.several(notify),
        )
        naming = Naming.of(function, declared, name, run_id, check.several(ignore))
        staged = _Staged(function, inspect.signature(function), flow, naming, store, on_transition)

        def call(*args: Any, **kwargs: Any) -> Any:
            return staged.call(args, kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await staged.acall(args, kwargs)

        return wraps(function)(acall if is_async(function) else call)  # type: ignore[return-value]

    return decorate


def _check_function(function: Any) -> None:
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if yields or not callable(function):
        raise DefinitionError(f"a stage must be a function that returns, not {function!r:.60}")


@frozen
class _Staged:
    """What all the calls of a decorated function have in common."""

    function: Callable[..., Any]
    signature: inspect.Signature
    workflow: Workflow
    naming: Naming
    store: Repository
    on_transition: Hook | None

    def call(self, args: Any, kwargs: Any) -> Any:
        call = self._begin(args, kwargs)
        while True:
            found = call.identity.run_in(self.store)
            with call.unless_beaten_to(found):
                return call.output(drive(call.journal(found), call.identity.inputs))
            time.sleep(_PAUSE)

    async def acall(self, args: Any, kwargs: Any) -> Any:
        import asyncio  # here, so that `import fsm` stays quick

        call = self._begin(args, kwargs)
        find, reads = call.identity.run_in, call.identity.marks
        while True:
            found = await asyncio.to_thread(find, self.store) if reads else find(self.store)
            with call.unless_beaten_to(found):
                return call.output(await adrive(call.journal(found), call.identity.inputs))
            await asyncio.sleep(_PAUSE)

    def type_of(self, annotation: Any) -> Any:
        return calls.annotated_type(self.function, annotation, self.workflow.name)

    def _begin(self, args: Any, kwargs: Any) -> "_Call":
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        identity = self.naming.of_call(bound, args, kwargs)
        returns = self.workflow.stages[0].returns
        if returns is None:
            returns = self.type_of(self.signature.return_annotation)
        return _Call(self, bound, identity, Any if isinstance(returns, dict) else returns)


@define
class _Call:
    """One call. The log keeps no exception object, so the function's last one is kept here."""

    staged: _Staged
    bound: inspect.BoundArguments
    identity: Identity
    returns: Any
    raised: Exception | None = None
    looks: int = 0

    def journal(self, found: Found) -> Journal:
        staged = self.staged
        work = evolve(staged.workflow.stages[0], run=self._handler(found.label))
        return (NewRunJournal if found.is_unclaimed else Journal)(
            staged.store,
            run_id_or_new(found.run_id),
            evolve(staged.workflow, stages=[work]),
            context=dict(self.bound.arguments),
            hook=staged.on_transition,
        )

    @contextmanager
    def unless_beaten_to(self, found: Found) -> Iterator[None]:
        """Leaves the block quietly if another call took the unclaimed run first."""
        try:
            yield
        except RunBusyError:
            self.looks += 1
            if not found.is_unclaimed or self.looks >= _LOOKS:
                raise

    def output(self, state: RunState) -> Any:
        if state.escalation:
            raise EscalationError(state.escalation) from self.raised
        data = state.outputs[self.staged.workflow.name]
        return calls.typed(data, self.returns, f"the output of run {state.run_id!r}")

    def _handler(self, label: str) -> Handler:
        def invoke(attempt: Attempt) -> Any:
            now = self._arguments(attempt)
            with self._keeping_the_error():
                result = self.staged.function(*now.args, **now.kwargs)
            return finish(result) if inspect.isawaitable(result) else self._checked(result)

        async def finish(result: Any) -> Any:
            with self._keeping_the_error():
                value = await result
            return self._checked(value)

        async def ainvoke(attempt: Attempt) -> Any:
            return await invoke(attempt)

        handler = ainvoke if is_async(self.staged.function) else invoke
        handler.__name__ = label
        return handler

    @contextmanager
    def _keeping_the_error(self) -> Iterator[None]:
        self.raised = None
        try:
            yield
        except Exception as error:
            self.raised = error
            raise

    def _checked(self, result: Any) -> Any:
        if self.staged.workflow.stages[0].returns is not None:
            return result  # the run holds it to that
        if isinstance(result, Output):
            return evolve(result, value=self._checked(result.value))
        try:
            calls.check_result(result, self.returns)
        except OverLimit:
            return result  # the run refuses it as it does any handler's
        except NotData as error:
            raise StageError(Kind.UNKNOWN, str(error)) from None
        with suppress(NotData):  # likewise
            return copy(to_data(result, "the result", untyped=calls.is_data(self.returns)))
        return result

    def _arguments(self, attempt: Attempt) -> inspect.BoundArguments:
        """The caller's own objects, except for those that an answer has replaced."""
        arguments = self.bound.arguments.copy()
        for name, given in self.identity.inputs.items():
            if calls.hashed(attempt.inputs[name]) != calls.hashed(given):
                arguments[name] = self._replacement(name, attempt.inputs[name])
        return inspect.BoundArguments(self.staged.signature, arguments)

    def _replacement(self, name: str, data: Any) -> Any:
        parameter = self.staged.signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return data
        return calls.typed(data, self.staged.type_of(parameter.annotation), f"the input {name!r}")
