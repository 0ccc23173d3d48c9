"""`HumanInTheLoopMiddleware`'s questions as the run's own approvals.

With no graph round the stage to take its interrupt, the agent would just return, and the stage
would pass with the call not made.
"""

from collections.abc import Generator
from functools import partial
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphInterrupt

from fsm import Denied
from fsm.ports.handle import Recorder, calling, procedure

from .intercepting import intercept, started
from .langchain_values import denial
from .langgraph_positions import is_within_a_graph


def install() -> None:
    intercept(HumanInTheLoopMiddleware, "after_model", _after_model)
    intercept(HumanInTheLoopMiddleware, "wrap_tool_call", _wrap_tool_call)
    intercept(HumanInTheLoopMiddleware, "awrap_tool_call", _wrap_tool_call)


def _after_model(method: Any, middleware: Any, state: Any, runtime: Any) -> Any:
    """Here it asks about all the calls of an answer at once."""
    try:
        return method(middleware, state, runtime)
    except GraphInterrupt as question:
        asked = [(each["name"], each["args"]) for each in _value(question)["action_requests"]]
        answer = next(each for each in reversed(state["messages"]) if isinstance(each, AIMessage))
        calls = [call for call in answer.tool_calls if (call["name"], call["args"]) in asked]
        if not _are_ours(middleware, calls):
            raise
    return {"messages": [message for message in map(_denied, calls) if message]}


def _wrap_tool_call(method: Any, middleware: Any, request: Any, handler: Any) -> Any:
    """And here, with `interrupt_mode="per_call"`, about one."""

    @procedure
    def decided() -> Generator[Any, Any, Any]:
        call = request.tool_call
        try:
            return (yield from calling(partial(method, middleware, request, handler)))
        except GraphInterrupt as question:  # which may also be the tool's own
            is_approval = _value(question).get("type") == "tool_approval"
            if not (is_approval and _are_ours(middleware, [call])):
                raise
        return _denied(call) or (yield from calling(partial(handler, request)))

    return started(decided(), method) if Recorder.of() else method(middleware, request, handler)


def _value(question: GraphInterrupt) -> dict[str, Any]:
    return next((each.value for each in question.args[0] if isinstance(each.value, dict)), {})


def _are_ours(middleware: Any, calls: list[Any]) -> bool:
    """A call that may only be edited or responded to is no approval."""
    recorder, rules = Recorder.of(), middleware.interrupt_on
    allowed = (rules.get(call["name"], {}).get("allowed_decisions", ()) for call in calls)
    is_on_its_own = recorder is not None and not is_within_a_graph(recorder)
    return is_on_its_own and all("approve" in each for each in allowed)


def _denied(call: Any) -> ToolMessage | None:
    recorder = Recorder.of()
    assert recorder
    try:
        recorder.approve(call["name"], call["args"], call["id"])
    except Denied as refusal:
        return denial(call["name"], call["id"], refusal)
    return None
