"""One function as a gated, durably retried stage, with no workflow to write."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, ParamSpec, TypeVar

from attrs import define, evolve, field

from .. import _arguments as check
from .._classify import ErrorRule
from .._define.attempt import Attempt, running
from .._define.calls import hashed
from .._define.declaring import Channel, Handler, is_async
from .._define.decorated import Decorated, is_data, typed
from .._define.parts import Fallback, Fork, Review
from .._define.workflow import Stage, Workflow
from .._errors import DefinitionError, Error, RunBusyError, RunNotFoundError
from .._log.repository import Repository, check_store
from .._machine.plan import APPROACHES
from .._machine.policy import Policy
from .._machine.service import Service
from .._machine.vocabulary import Kind, Status
from .._procedures import Procedure, naps
from .._results import Output, StageError
from .._runtime import runtime_of
from .._values import NotData, OverLimit, check_kept, copy, to_data
from .._views.escalation import Escalation
from .._views.state import RunState, state_of
from .._views.transitions import Hook
from .api import drive, run_id_or_new
from .call_ids import CallJournal, Found, Naming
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
        decorated = Decorated.of(function, "a stage", name_of(function, name).stage, ignore)
        declared = Stage(
            decorated.name,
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
        naming = Naming.of(decorated, name, run_id, idempotent)

        def call(args: Any, kwargs: Any) -> Procedure:
            inputs = naming.inputs(arguments := decorated.bind(args, kwargs))
            find = partial(naming.find, store, ids := naming.ids(args, kwargs, inputs))
            reads = len(ids) > 1 or bool(ids[0].hidden)
            return _Call(decorated, flow, arguments, inputs).make(store, find, reads, on_transition)

        wrapper = decorated.wrap(call)
        wrapper._fsm_rerun = partial(_for_rerun, decorated, flow)
        return wrapper  # type: ignore[no-any-return]

    return decorate


def _for_rerun(
    decorated: Decorated, flow: Workflow, inputs: dict[str, Any], given: Mapping[str, Any]
) -> tuple[Workflow, Any]:
    """The workflow and the context of a call with a run's inputs, and with these arguments."""
    arguments = decorated.rebuilt(copy(inputs), given)
    for name in (name for name in decorated.signature.parameters if name not in arguments):
        raise DefinitionError(
            f"the run has no argument {name!r} of {flow.name}: give it as context={{{name!r}: ...}}"
        )
    return _Call(decorated, flow, arguments, copy(inputs)).workflow(flow.name), dict(arguments)


@define
class _Call:
    """One call. The log keeps no exception object, so the function's last one is kept here."""

    decorated: Decorated
    declared: Workflow  # with no handler
    arguments: dict[str, Any]
    inputs: dict[str, Any]
    returns: Any = field()
    raised: Exception | None = None

    @returns.default
    def _type_of_output(self) -> Any:
        returns = self.declared.stages[0].returns
        returns = self.decorated.return_type if returns is None else returns
        return Any if isinstance(returns, dict) else returns

    def make(
        self, store: Repository, find: Callable[[], Found], reads: bool, hook: Hook | None
    ) -> Procedure:
        """Drives the call's run, or waits while an equal call does."""
        block, journal = runtime_of(store).block, None
        for nap in naps():
            # The journal is kept between looks, so that each reads only what is new.
            if journal is None or journal.found.is_unclaimed:
                found = (yield block(find)) if reads else find()
                run_id, workflow = run_id_or_new(found.run_id), self.workflow(found.label)
                context = dict(self.arguments)
                journal = CallJournal(store, run_id, workflow, context=context, hook=hook)
                journal.found = found
            with _calling(journal.run_id) as callers:
                with suppress(RunBusyError):
                    return self._output((yield from drive(journal, self.inputs)))
                if state := (yield block(partial(self._shared_end, journal, callers))):
                    return self._output(state)
                yield nap

    def workflow(self, label: str) -> Workflow:
        declared = self.declared
        return evolve(declared, stages=[evolve(declared.stages[0], run=self._handler(label))])

    def _shared_end(self, journal: CallJournal, callers: set[str]) -> RunState | None:
        """The state of a busy run, if it has ended or rests. Many calls can read that at once."""
        if journal.found.is_unclaimed:
            return None  # it may be another call's
        with suppress(RunNotFoundError):
            run, session = journal.refresh().run, journal.session
            if run.status is not Status.RUNNING and not session.opening(self.inputs):
                return state_of(run)
        if _waits_for(journal.run_id, callers):
            raise DefinitionError(
                f"{self.declared.name} calls itself with equal arguments, so run "
                f"{journal.run_id!r} would wait for itself"
            )
        return None

    def _output(self, state: RunState) -> Any:
        if state.escalation:
            raise EscalationError(state.escalation) from self.raised
        data = state.outputs[self.declared.name]
        return typed(data, self.returns, f"the output of run {state.run_id!r}")

    def _handler(self, label: str) -> Handler:
        def invoke(attempt: Attempt) -> Any:
            args, kwargs = self.decorated.unbind(self._arguments(attempt))
            with self._keeping_the_error():
                result = self.decorated.function(*args, **kwargs)
            return finish(result) if inspect.isawaitable(result) else self._checked(result)

        async def finish(result: Any) -> Any:
            with self._keeping_the_error():
                value = await result
            return self._checked(value)

        async def ainvoke(attempt: Attempt) -> Any:
            return await invoke(attempt)

        handler = ainvoke if is_async(self.decorated.function) else invoke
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
        if self.declared.stages[0].returns is not None:
            return result  # the run holds it to that
        if isinstance(result, Output):
            return evolve(result, value=self._checked(result.value))
        try:
            if result is not None and not is_data(self.returns):
                check_kept(result, to_data(result, "the result"), self.returns, "the result")
        except OverLimit:
            return result  # the run refuses it as it does any handler's
        except NotData as error:
            raise StageError(Kind.UNKNOWN, str(error)) from None
        with suppress(NotData):  # likewise
            return copy(to_data(result, "the result", untyped=is_data(self.returns)))
        return result

    def _arguments(self, attempt: Attempt) -> dict[str, Any]:
        """The caller's own objects, except for those that an answer has replaced."""
        now = {name: attempt.inputs[name] for name in self.inputs}
        replaced = {name for name in now if hashed(now[name]) != hashed(self.inputs[name])}
        kept = {name: value for name, value in self.arguments.items() if name not in replaced}
        return self.decorated.rebuilt(now, kept)


# --- Which runs wait for which calls in this process, so that none waits for itself

_innermost: ContextVar[str | None] = ContextVar("fsm_stage_call", default=None)
_calls: dict[object, tuple[set[str], str]] = {}  # the calling runs, and the run that they call


@contextmanager
def _calling(run_id: str) -> Iterator[set[str]]:
    """Notes the call while it works or waits. Yields the runs that make it."""
    # A thread inherits only the attempt, and a workflow in between hides the decorated call.
    attempt = running.get()
    callers = {id for id in (_innermost.get(), attempt and attempt.run_id) if id}
    _calls[key := object()] = callers, run_id
    token = _innermost.set(run_id)
    try:
        yield callers
    finally:
        del _calls[key]
        _innermost.reset(token)


def _waits_for(run_id: str, callers: set[str]) -> bool:
    """Whether the run is one of these, or cannot end before one of them does."""
    calls, reached = list(_calls.values()) if callers else [], {run_id}
    while further := {called for by, called in calls if by & reached} - reached:
        reached |= further
    return bool(reached & callers)
