"""The tool calls that a graph's nodes make inside a stage, as steps.

Middleware would reach only the agents that are given it, and a callback cannot answer a call. So
`run` and `arun`, which every call goes through, are intercepted.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from inspect import getmembers, isfunction
from typing import Any, get_args, get_type_hints

from attrs import frozen
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel

from fsm import Denied, current_attempt
from fsm.ports.handle import Recorder, calling, procedure

from .._model_calls import Steps
from .common import setting
from .conversations import Conversation, only_conversation
from .intercepting import intercept, started
from .langchain_values import denial, results
from .langgraph_positions import as_json, current_calls, digest, namespace, position
from .recording import entered_calls
from .tools import ToolCall, tool_call

_SAFE_HINTS = "read_only_hint", "idempotent_hint", "readOnlyHint", "idempotentHint"
_METHODS = [name for name, _ in getmembers(BaseTool, isfunction) if not hasattr(BaseModel, name)]
_INJECTED = InjectedState, InjectedStore, ToolRuntime


# The namespace of the node whose tool call this code is within.
_caller: ContextVar[str | None] = ContextVar("fsm_tool_caller", default=None)


def install() -> None:
    intercept(BaseTool, "run", _run)
    intercept(BaseTool, "arun", _run)


def askers(recorder: Recorder) -> dict[str, Conversation]:
    """By a tool call's id, the conversation that asked for it."""
    return recorder.cache.setdefault(askers, {})  # type: ignore[no-any-return]


def _raised(recorder: Recorder) -> dict[str | None, ToolCall]:
    """By id, the calls that have raised an error which the graph may yet show to the model."""
    return recorder.cache.setdefault(_raised, {})  # type: ignore[no-any-return]


@procedure
def recorded(
    asked: Mapping[str, Any], tool: BaseTool | None, state: Any, run: Callable[[], Any]
) -> Steps:
    """Records a node's call of a tool. `tool` is `None` if the node does not know it."""
    if (calls := current_calls()) is None or _caller.get() == namespace():
        return (yield from calling(run))
    name, id, given = asked["name"], asked["id"], asked["args"]
    within = calls.inner(position(calls.recorder), name, id, digest(given))
    always = tool is not None and bool((tool.metadata or {}).get("fsm_always_run"))
    call = ToolCall(within, id, name, as_json(given), results(name, id, state), always)
    (raised := _raised(calls.recorder)).pop(id, None)
    try:
        with setting(_caller, namespace()):
            return (yield from _finished(call, run))
    except Exception:
        raised[id] = call
        raise


def record_errors(recorder: Recorder, messages: Sequence[BaseMessage]) -> Steps:
    """An error that a node or middleware has made into a message is now that call's result."""
    raised = _raised(recorder)
    for message in messages if raised else ():
        if isinstance(message, ToolMessage) and (call := raised.pop(message.tool_call_id, None)):
            yield from _finished(call, partial(call.step.fail, message))


def _finished(call: ToolCall, run: Callable[[], Any]) -> Steps:
    @procedure
    def outcome() -> Steps:
        result = yield from calling(run)
        return call.step.fail(result) if _is_error(result) else result

    result = yield from call.recorded(outcome)
    if call.id and not entered_calls():
        asker = askers(call.recorder).get(call.id)
        call.join(asker or only_conversation(current_attempt(), call.recorder))
    return result


def _run(method: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    run, id = partial(method, tool, tool_input, *args, **options), options.get("tool_call_id")
    if not (Recorder.of() and namespace()):  # what a handler calls is its own affair
        return run()
    asked = {"name": tool.name, "id": id, "args": _without_injected(tool, tool_input)}

    @procedure
    def made() -> Steps:
        try:
            return (yield from _once(tool, id, run))
        except Denied as refusal:  # here, or middleware would take it for the tool's failure
            return denial(tool.name, id, refusal)

    return started(recorded(asked, tool, tool_input, made), method)


def _once(tool: BaseTool, id: str | None, run: Callable[[], Any]) -> Steps:
    """This is below any middleware, so none can run the tool a second time."""
    call = tool_call()
    is_its_own = call and call.id == id and call.step.is_innermost
    if not (call and is_its_own) or call.step.always_runs or _is_safe(tool):
        return (yield from calling(run))

    @procedure
    def outcome() -> Steps:
        result = yield from calling(run)
        call.hidden = (call.hidden or ToolException(result.text)) if _is_error(result) else None
        return result

    if tool.handle_tool_error and not isinstance(tool.handle_tool_error, _Noting):
        tool.handle_tool_error = _Noting(tool.handle_tool_error)
    return (yield from call.once(outcome))


@frozen
class _Noting:
    """Stands for a tool's `handle_tool_error`, whose text may hide a timeout."""

    handler: Any

    def __call__(self, error: ToolException) -> Any:
        if call := tool_call():
            call.hidden = error.__cause__ or error.__context__ or error
        if self.handler is True:
            return error.args[0] if error.args else "Tool execution error"
        return self.handler(error) if callable(self.handler) else self.handler


def _is_error(result: Any) -> bool:
    return isinstance(result, ToolMessage) and result.status == "error"


def _functions(tool: BaseTool) -> list[Any]:
    """The user's own code: the tool's functions, or else the methods that its class overrides."""
    if functions := [each for name in ("func", "coroutine") if (each := getattr(tool, name, None))]:
        return functions
    methods = ((getattr(type(tool), name), getattr(BaseTool, name)) for name in _METHODS)
    return [own for own, inherited in methods if own is not inherited]


def _is_safe(tool: BaseTool) -> bool:
    about = tool.metadata or {}  # `langchain.mcp` nests the hints, and `langchain-mcp-adapters` not
    hints = about.get("mcp", {}).get("tool", {}).get("annotations", about)
    return any(map(hints.get, _SAFE_HINTS)) or all(map(Recorder.is_marked, _functions(tool)))


def _without_injected(tool: BaseTool, given: Any) -> Any:
    """The arguments that the model gave: a `ToolNode` adds the graph's own objects."""
    if not isinstance(given, dict):
        return given
    hints: dict[str, Any] = {}
    for source in tool.get_input_schema(), *_functions(tool):
        with suppress(NameError, TypeError):  # as for a schema that is JSON
            hints |= get_type_hints(source, include_extras=True)

    def is_injected(name: str) -> bool:
        marks = given[name], *get_args(hints.get(name))[1:]
        return any(issubclass(m if isinstance(m, type) else type(m), _INJECTED) for m in marks)

    return {name: value for name, value in given.items() if not is_injected(name)}
