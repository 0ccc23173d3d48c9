"""One function as a gated, durably retried stage, with no workflow to write."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from hashlib import sha256
from types import SimpleNamespace, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from attrs import define, evolve, frozen

from .. import _arguments as check
from .._classify import ErrorRule
from .._define.attempt import Attempt
from .._define.workflow import Fallback, Fork, Handler, Review, Stage, Workflow
from .._errors import DefinitionError, Error
from .._log.repository import Repository
from .._machine.plan import APPROACHES
from .._machine.policy import Policy
from .._session.jobs import is_async
from .._values import NotData, rebuild, to_data
from .._views.state import Escalation, RunState
from .._views.transitions import Hook
from .api import arun, journal_for, run

_P = ParamSpec("_P")
_R = TypeVar("_R")

_SCALARS = (Any, object, type(None), str, int, float, bool)
_HOLDERS = (list, Sequence, Iterable, Union, UnionType)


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
    verify: Sequence[Handler] = (),
    rate: Handler | None = None,
    forks: Sequence[Fork] = (),
    reviews: Sequence[Review] = (),
    approaches: Sequence[str] = APPROACHES,
    max_attempts: int | None = None,
    timeout: float | None = None,
    idempotent: bool = True,
    approval: str | None = None,
    fallbacks: Sequence[Fallback] = (),
    policy: Policy | None = None,
    rules: Sequence[ErrorRule] = (),
    on_transition: Hook | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Makes each call of a function a run. It returns the output or raises `EscalationError`.

    Equal arguments mean the same run: it resumes, or gives the output that it already has.
    `ignore` names arguments that neither count nor are recorded. `run_id` names the run instead;
    as a function it takes the call's arguments, and gives an id, or `None` for a new run.
    """
    if inspect.isfunction(store):
        raise DefinitionError("fsm.stage needs a store: write @fsm.stage(store)")

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        _check_function(function)
        declared = Stage(
            getattr(function, "__name__", type(function).__name__) if name is None else name,
            None,  # each call puts its own handler here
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
        journal_for(store, declared.name)  # refuses what is no store
        staged = _Staged(
            function,
            inspect.signature(function),
            Workflow(
                declared.name, [declared], Policy() if policy is None else policy, rules=rules
            ),
            name or f"{function.__module__}.{getattr(function, '__qualname__', declared.name)}",
            run_id,
            check.several(ignore),
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            flow, options, ending = staged.prepare(args, kwargs)
            return ending.output(run(flow, store, on_transition=on_transition, **options))

        async def acall(*args: Any, **kwargs: Any) -> Any:
            flow, options, ending = staged.prepare(args, kwargs)
            return ending.output(await arun(flow, store, on_transition=on_transition, **options))

        return wraps(function)(acall if is_async(function) else call)  # type: ignore[return-value]

    return decorate


def _check_function(function: Any) -> None:
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if yields or not callable(function):
        raise DefinitionError(f"a stage must be a function that returns, not {function!r:.60}")


@define
class _Ending:
    """What one call gives back. The log keeps no traceback, so the last exception is kept here."""

    stage: str
    shape: Any
    raised: Exception | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.raised = None
        try:
            yield
        except Exception as error:
            self.raised = error
            raise

    def output(self, state: RunState) -> Any:
        if state.escalation:
            raise EscalationError(state.escalation) from self.raised
        return _typed(state.outputs[self.stage], self.shape, f"the output of run {state.run_id!r}")


@frozen
class _Staged:
    """Turns a call of the decorated function into a workflow and the run that it belongs to."""

    function: Callable[..., Any]
    signature: inspect.Signature
    workflow: Workflow
    identity: str  # keeps functions of one name apart in a store
    run_id: str | Callable[..., str | None] | None
    ignore: tuple[str, ...]

    def __attrs_post_init__(self) -> None:
        for name in self.ignore:
            if name not in self.signature.parameters:
                raise DefinitionError(f"{self.workflow.name} has no argument {name!r} to ignore")

    def prepare(self, args: Any, kwargs: Any) -> tuple[Workflow, dict[str, Any], _Ending]:
        """The workflow, the options of its run, and what makes a result of the run."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        inputs = self._inputs(bound)
        run_id = self.run_id(*args, **kwargs) if callable(self.run_id) else self.run_id
        if self.run_id is None:
            digest = sha256(json.dumps([self.identity, inputs], sort_keys=True).encode())
            run_id = f"{self.workflow.name:.100}-{digest.hexdigest()[:20]}"
        ending = _Ending(self.workflow.name, self._type(self.signature.return_annotation))
        work = evolve(self.workflow.stages[0], run=self._handler(bound, inputs, ending))
        options = {"run_id": run_id, "inputs": inputs, "context": dict(bound.arguments)}
        return evolve(self.workflow, stages=[work]), options, ending

    def _inputs(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        inputs = {}
        for name, value in bound.arguments.items():
            if name in self.ignore:
                continue
            try:
                inputs[name] = to_data(value, f"the argument {name!r} of {self.workflow.name}")
            except NotData as error:
                # To leave it out unasked would give two different calls the same output.
                if self.run_id is None and value is not self.signature.parameters[name].default:
                    raise DefinitionError(
                        f"{error}. Arguments say which run a call belongs to: add "
                        f"ignore=[{name!r}] if this one does not matter, or else give run_id="
                    ) from None
        return inputs

    def _handler(
        self, bound: inspect.BoundArguments, inputs: dict[str, Any], ending: _Ending
    ) -> Handler:
        def invoke(attempt: Attempt) -> Any:
            """The caller's own objects, except for those that an answer has replaced."""
            arguments = bound.arguments.copy()
            for name, given in inputs.items():
                if attempt.inputs[name] != given:
                    arguments[name] = self._replacement(name, attempt.inputs[name])
            now = inspect.BoundArguments(self.signature, arguments)
            with ending.attempt():
                return self.function(*now.args, **now.kwargs)

        async def awaited(attempt: Attempt) -> Any:
            with ending.attempt():
                return await invoke(attempt)

        handler = awaited if is_async(self.function) else invoke
        handler.__name__ = self.workflow.name
        return handler

    def _replacement(self, name: str, data: Any) -> Any:
        parameter = self.signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return data
        return _typed(data, self._type(parameter.annotation), f"the input {name!r}")

    def _type(self, annotation: Any) -> Any:
        """Looks up one annotation alone, since others may name what only a type checker sees."""
        if annotation is self.signature.empty:
            return Any
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        try:
            return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
        except NameError as error:
            raise DefinitionError(
                f"cannot look up the type {annotation!r} of {self.workflow.name}: {error}"
            ) from None


def _is_data(shape: Any) -> bool:
    """To rebuild what is JSON data already would only coerce it: 2.9 to 2 under `-> int`."""
    outer, inner = get_origin(shape) or shape, get_args(shape)
    if outer in (dict, Mapping):
        return not inner or (inner[0] in (str, Any) and _is_data(inner[1]))
    if outer in _HOLDERS:
        return all(map(_is_data, inner))
    return shape in _SCALARS or isinstance(shape, TypeVar)


def _typed(data: Any, shape: Any, what: str) -> Any:
    if data is None or _is_data(shape):
        return data
    try:
        return rebuild(data, shape)
    except Exception as error:
        raise DefinitionError(f"{what} does not fit {shape!r}: {error!r:.300}") from error
