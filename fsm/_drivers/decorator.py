"""One function as a gated, durably retried stage, with no workflow to write."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from attrs import define, evolve, frozen

from .. import _arguments as check
from .._classify import ErrorRule
from .._define import calls, threads
from .._define.attempt import Attempt
from .._define.declaring import Channel, Handler, check_function
from .._define.parts import Fallback, Fork, Review
from .._define.workflow import Stage, Workflow, is_async
from .._errors import DefinitionError, Error, RunBusyError, RunNotFoundError
from .._log.repository import Repository, check_store
from .._machine.plan import APPROACHES
from .._machine.policy import Policy
from .._machine.service import Service
from .._machine.vocabulary import Kind, Status
from .._procedures import Procedure, arun_calls, naps, run_calls
from .._results import Output, StageError
from .._runtime import runtime_of
from .._values import NotData, OverLimit, copy, to_data
from .._views.escalation import Escalation
from .._views.state import RunState, state_of
from .._views.transitions import Hook
from .api import drive, run_id_or_new
from .call_cycles import calling, waits_for
from .call_ids import CallJournal, Identity, Naming
from .function_names import name_of

_P = ParamSpec("_P")
_R = TypeVar("_R")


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

    Equal arguments mean the same run: it resumes, or gives the output that it already has. A call
    that finds an equal one under way, in any process, waits for its output, and takes over if that
    one dies. `ignore` names arguments that neither count nor are recorded.

    A function is known by its module and its name. Where others may share those, as with a bound
    method, a closure, a lambda or a `partial`, it needs a `name` that no other function has. So
    does one that a factory or a loop makes, if another decorator wraps it, if a default argument
    holds an object, or if the factory has two `def`s of that name.
    `name="refund (was shop.refund)"` keeps the runs that `shop.refund` made with no `name`.
    `run_id` names the run instead; as a function it takes the call's arguments, and gives an id,
    or `None` for a new run. `policy`, `rules` and `notify` are a `Workflow`'s, `on_transition` is
    `run`'s, and the rest are a `Stage`'s. With a type as `returns`, the caller gets that type.

    A gate's `attempt.inputs` has the arguments as JSON data, and its `attempt.context` has the
    caller's own objects. The function always gets those, so one attempt sees what another changed.
    `inputs` given with a `retry` answer replace the arguments of those names.

    Arguments may differ only in hidden parts: a record's secrets, excluded fields or private
    attributes. These are stored only as a hash, and such calls get separate runs. But the
    difference may be just a fresh token, so with `idempotent=False` the second call raises
    `RefusedError`: give `run_id`.

    The output is rebuilt once before it is stored, to find what it would lose, so its validators
    run once more. One that cannot be made into the annotated type raises `DefinitionError`.
    """
    if inspect.isfunction(store):
        raise DefinitionError("fsm.stage needs a store: write @fsm.stage(store)")

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        check_function(function, "a stage")
        declared = Stage(
            name_of(function, name).stage,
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
        threads.inherit_attempts()  # so that a function's own threads do not wait for it

        def call(*args: Any, **kwargs: Any) -> Any:
            return run_calls(staged.call(args, kwargs))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await arun_calls(staged.call(args, kwargs))

        wrapper: Any = wraps(function)(acall if is_async(function) else call)
        wrapper._fsm_rerun = staged.for_rerun
        return wrapper  # type: ignore[no-any-return]

    return decorate


@frozen
class _Staged:
    """What all the calls of a decorated function have in common."""

    function: Callable[..., Any]
    signature: inspect.Signature
    workflow: Workflow
    naming: Naming
    store: Repository
    on_transition: Hook | None

    def call(self, args: Any, kwargs: Any) -> Procedure:
        """Drives the call's run, or waits while an equal call does."""
        call, block = self._begin(args, kwargs), runtime_of(self.store).block
        for nap in naps():
            journal = (yield block(call.find)) if call.identity.needs_reading else call.find()
            with calling(journal.run_id) as callers:
                with suppress(RunBusyError):
                    return call.output((yield from drive(journal, call.identity.inputs)))
                if state := (yield block(partial(call.shared_end, callers))):
                    return call.output(state)
                yield nap

    def type_of(self, annotation: Any) -> Any:
        return calls.annotated_type(self.function, annotation, self.workflow.name)

    def _begin(self, args: Any, kwargs: Any) -> "_Call":
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return _Call(self, bound, self.naming.of_call(bound, args, kwargs), self._returns)

    @property
    def _returns(self) -> Any:
        returns = self.workflow.stages[0].returns
        if returns is None:
            returns = self.type_of(self.signature.return_annotation)
        return Any if isinstance(returns, dict) else returns

    def argument(self, name: str, data: Any) -> Any:
        parameter = self.signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return data
        return calls.typed(data, self.type_of(parameter.annotation), f"the input {name!r}")

    def for_rerun(self, inputs: dict[str, Any], given: Mapping[str, Any]) -> tuple[Workflow, Any]:
        """The workflow and the context of a call with a run's inputs, and with these arguments."""
        parameters, bound = self.signature.parameters, self.signature.bind_partial()
        inputs = {name: inputs[name] for name in inputs if name in parameters and name not in given}
        bound.arguments = {name: self.argument(name, copy(data)) for name, data in inputs.items()}
        bound.arguments |= given
        bound.apply_defaults()
        for name in (name for name in parameters if name not in bound.arguments):
            raise DefinitionError(
                f"the run has no argument {name!r} of {self.workflow.name}: "
                f"give it as context={{{name!r}: ...}}"
            )
        call = _Call(self, bound, Identity(self.naming, copy(inputs), None), self._returns)
        return call.workflow(self.workflow.name), dict(bound.arguments)


@define
class _Call:
    """One call. The log keeps no exception object, so the function's last one is kept here."""

    staged: _Staged
    bound: inspect.BoundArguments
    identity: Identity
    returns: Any
    raised: Exception | None = None
    journal: CallJournal | None = None

    def find(self) -> CallJournal:
        """The journal is kept between looks, so that each reads only what is new."""
        if self.journal is None or self.journal.found.is_unclaimed:
            staged, found = self.staged, self.identity.run_in(self.staged.store)
            self.journal = CallJournal(
                staged.store,
                run_id_or_new(found.run_id),
                self.workflow(found.label),
                context=dict(self.bound.arguments),
                hook=staged.on_transition,
            )
            self.journal.found = found
        return self.journal

    def workflow(self, label: str) -> Workflow:
        declared = self.staged.workflow
        return evolve(declared, stages=[evolve(declared.stages[0], run=self._handler(label))])

    def shared_end(self, callers: set[str]) -> RunState | None:
        """The state of a busy run, if it has ended or rests. Many calls can read that at once."""
        journal = self.journal
        assert journal
        if journal.found.is_unclaimed:
            return None  # it may be another call's
        with suppress(RunNotFoundError):
            run, session = journal.refresh().run, journal.session
            if run.status is not Status.RUNNING and not session.opening(self.identity.inputs):
                return state_of(run)
        if waits_for(journal.run_id, callers):
            raise DefinitionError(
                f"{self.staged.workflow.name} calls itself with equal arguments, so run "
                f"{journal.run_id!r} would wait for itself"
            )
        return None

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
                arguments[name] = self.staged.argument(name, attempt.inputs[name])
        return inspect.BoundArguments(self.staged.signature, arguments)
