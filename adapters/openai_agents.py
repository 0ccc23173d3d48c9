"""An agent of the OpenAI Agents SDK as a stage's work, reviewer or rater."""

import copy
import dataclasses
import inspect
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from fsm import ApprovalNeeded, Kind, StageError, Watchdog
from fsm.host import Halt

from ._extras import needs_extra
from ._frameworks.agents import AgentRun, Handlers, show_unknown_tool, waits
from ._frameworks.prompts import with_schema

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        ModelBehaviorError,
        RunConfig,
        RunContextWrapper,
        Runner,
        RunResult,
        RunState,
    )

    from ._frameworks.openai_models import Models

__all__ = ["rater", "reviewer", "work"]

_Agent = Agent[Any]
_Invoke = Callable[[Any, str], Awaitable[Any]]


async def _ask(agent: _Agent, run: AgentRun) -> Any:
    watch = _Watch(run)
    first = watch.agent(agent.clone(output_type=run.shape) if run.shape else agent)
    options = {"context": run.attempt.context} | run.options
    options["run_config"] = watch.config(options.get("run_config"))
    saved = run.saved
    text = with_schema(run.text, run.attempt) if first.output_type in (None, str) else run.text
    start = await _approved(first, saved["state"], options.pop("context")) if saved else text
    try:
        result = await Runner.run(first, start, **options)
    except ModelBehaviorError as error:
        if misfit := watch.models.misfit():
            raise misfit from error
        raise
    finally:
        watch.raise_if_ended()
    if result.interruptions:
        raise _waiting(run, result)
    return result.final_output


_handlers = Handlers(Agent, "an agents.Agent", _ask)
work, reviewer, rater = _handlers.work, _handlers.reviewer, _handlers.rater


def _waiting(run: AgentRun, result: RunResult) -> ApprovalNeeded:
    calls = result.interruptions
    result.context_wrapper.context = None  # the caller's live object is never recorded
    saved = {"state": result.to_state().to_string(), "calls": [call.call_id for call in calls]}
    return run.approval_of(((call.name, call.arguments) for call in calls), saved)


async def _approved(first: _Agent, saved: str, context: Any) -> RunState[Any]:
    state = await RunState.from_string(first, saved, context_override=RunContextWrapper(context))
    for call in state.get_interruptions():
        state.approve(call)
    return state


class _Watch:
    """One agent run's copies of its agents, whose function tools go through the watchdog.

    The SDK's hooks can neither repeat a call nor see its error, so the tools are wrapped.
    """

    def __init__(self, run: AgentRun) -> None:
        self._run, self._watchdog = run, run.watchdog
        self._copies: dict[int, tuple[_Agent, _Agent]] = {}  # the original is kept for its id
        self._ending: Exception | None = None
        self.models = Models()

    def raise_if_ended(self) -> None:
        """The SDK makes a tool's exception into text for the model, so a stop is raised later."""
        if self._watchdog and self._watchdog.stopped:
            self._watchdog.stopped.raise_for_stop()
        if self._ending:
            raise self._ending

    def config(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))

        async def before_model(data: Any) -> Any:
            self.raise_if_ended()
            theirs = config.call_model_input_filter
            return await _settled(theirs(data)) if theirs else data.model_data

        async def on_tool_error(error: Any) -> Any:
            if self._watchdog and error.kind == "tool_not_found":
                with suppress(Halt):
                    show_unknown_tool(self._watchdog, error.tool_name, None)
            theirs = config.tool_error_formatter
            return await _settled(theirs(error)) if theirs else None

        ours: dict[str, Any] = {
            "call_model_input_filter": before_model,
            "model": self.models.wrap(config.model),
            "model_provider": self.models.provider(config.model_provider),
        }
        if self._watchdog:
            ours["tool_error_formatter"] = on_tool_error
            ours["tool_not_found_behavior"] = "return_error_to_model"
        return dataclasses.replace(config, **ours)

    def agent(self, original: _Agent) -> _Agent:
        if id(original) in self._copies:
            return self._copies[id(original)][1]
        agent = copy.copy(original)
        self._copies[id(original)] = original, agent

        async def mcp_tools(context: RunContextWrapper[Any]) -> list[Any]:
            return [self._tool(tool) for tool in await original.get_mcp_tools(context)]

        agent.model = self.models.wrap(original.model)
        agent.tools = [self._tool(tool) for tool in original.tools]
        agent.handoffs = [self._handoff(handoff) for handoff in original.handoffs]
        agent.get_mcp_tools = mcp_tools  # type: ignore[method-assign,assignment]
        return agent

    def _handoff(self, original: _Agent | Handoff[Any, Any]) -> _Agent | Handoff[Any, Any]:
        if isinstance(original, Agent):
            return self.agent(original)

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> _Agent:
            return self.agent(await original.on_invoke_handoff(context, arguments))

        handoff = copy.copy(original)
        handoff.on_invoke_handoff = hand_off
        # A saved state finds its agents through this reference.
        if isinstance(target := original._agent_ref and original._agent_ref(), Agent):
            handoff._agent_ref = weakref.ref(self.agent(target))
        return handoff

    def _tool(self, original: Any) -> Any:
        if not isinstance(original, FunctionTool):
            return original
        tool = copy.copy(original)
        # The copy has its own invoker, which hides errors and guards conditional approvals.
        invoker: Any = tool.on_invoke_tool
        if hasattr(invoker, "_invoke_tool_impl"):
            invoker._invoke_tool_impl = self._watched(tool.name, invoker._invoke_tool_impl)
        else:
            tool.on_invoke_tool = self._watched(tool.name, invoker)
        return tool

    def _watched(self, name: str, invoke: _Invoke) -> _Invoke:
        watchdog, saved = self._watchdog, self._run.saved

        @wraps(invoke)
        async def watched(context: Any, arguments: str) -> Any:
            run: Callable[[], Awaitable[Any]] = partial(invoke, context, arguments)
            if saved and context.tool_call_id in saved["calls"]:
                run = partial(self._run.once, context.tool_call_id, run)
            try:
                return await (_judged(watchdog, name, arguments, run) if watchdog else run())
            except Exception as error:
                if waits(error) or isinstance(error, StageError):
                    self._ending = error
                raise

        return watched


async def _judged(
    watchdog: Watchdog, tool: str, arguments: str, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Bad arguments are a malformed call to the watchdog, and stay the SDK's error to the SDK."""

    async def outcome() -> Any:
        try:
            return await run()
        except ModelBehaviorError as malformed:
            return malformed

    def read(result: Any) -> Any:
        malformed = isinstance(result, ModelBehaviorError)
        return StageError(Kind.INVALID_INPUT, str(result)) if malformed else result

    result = await watchdog.acall(tool, arguments, outcome, read=read)
    if isinstance(result, ModelBehaviorError):
        raise result
    return result


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
