"""A Pydantic AI agent as a stage's work, reviewer or rater."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from fsm import Attempt, DefinitionError, Kind, StageError, Watchdog

from . import _agents
from ._agents import AgentHandler, MakeWatchdog, Prompt

with _agents.needs_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, exceptions
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, ToolCallPart
    from pydantic_ai.models import ModelRequestContext

__all__ = ["rater", "reviewer", "work"]

_Agent = AbstractAgent[Any, Any]

_CONTROL_FLOW = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.RunCancelled,
    exceptions.SkipToolExecution,
    exceptions.ToolRetryError,
)


def work(
    agent: _Agent, prompt: Prompt, *, watchdog: MakeWatchdog | None = Watchdog, **options: Any
) -> AgentHandler:
    """A handler that runs the agent on `prompt`, with the attempt's guidance added.

    `watchdog` makes one for each agent run, from the attempt. `options` go to `agent.run`, whose
    `deps` is by default the run's context.
    """
    return _agents.as_work(_asker(agent, watchdog, options), prompt)


def reviewer(
    agent: _Agent, prompt: Prompt = "", *, watchdog: MakeWatchdog | None = Watchdog, **options: Any
) -> AgentHandler:
    """A review or check in which the agent judges the output by the criteria in `prompt`."""
    return _agents.as_reviewer(_asker(agent, watchdog, options), prompt)


def rater(
    agent: _Agent, prompt: Prompt = "", *, watchdog: MakeWatchdog | None = Watchdog, **options: Any
) -> AgentHandler:
    """A rater in which the agent scores the output on F, C and L."""
    return _agents.as_rater(_asker(agent, watchdog, options), prompt)


def _asker(agent: _Agent, watchdog: MakeWatchdog | None, options: dict[str, Any]) -> _agents.Ask:
    if not isinstance(agent, AbstractAgent):
        raise DefinitionError(f"the agent must be a pydantic_ai.Agent, not {agent!r:.60}")

    async def ask(attempt: Attempt, text: str, shape: type | None) -> Any:
        ours = [_Watch(watchdog(attempt))] if watchdog else []
        run = {"deps": attempt.context, "user_prompt": text} | options | _resumption(attempt)
        run["capabilities"] = [*ours, _ApprovedOnce(attempt), *(run.get("capabilities") or ())]
        run["output_type"] = _output_type(agent, shape or run.get("output_type"))
        try:
            result = await agent.run(**run)
        except exceptions.RunTimedOut:
            raise
        except exceptions.RunCancelled as cancelled:
            raise asyncio.CancelledError(str(cancelled)) from cancelled
        if isinstance(result.output, DeferredToolRequests):
            raise _waiting(result.output, result.all_messages_json().decode())
        return result.output

    return ask


def _output_type(agent: _Agent, chosen: Any) -> Any:
    """Lets the run end by asking for approval, if Pydantic AI lets the agent's type be changed."""
    if getattr(agent, "_output_validators", None):
        return chosen
    return [chosen or agent.output_type, DeferredToolRequests]


def _waiting(requests: DeferredToolRequests, messages: str) -> Exception:
    if requests.calls:
        tools = ", ".join(call.tool_name for call in requests.calls)
        reason = f"the agent deferred {tools} to be run outside it, and a stage has no way to"
        return StageError(Kind.TOOL_NOT_FOUND, reason)
    calls = requests.approvals
    saved = {"messages": messages, "calls": [call.tool_call_id for call in calls]}
    return _agents.approval_of(((call.tool_name, call.args) for call in calls), saved)


def _resumption(attempt: Attempt) -> dict[str, Any]:
    if not (saved := _agents.saved_in(attempt)):
        return {}
    approvals = dict.fromkeys(saved["calls"], True)
    return {
        "user_prompt": None,
        "message_history": ModelMessagesTypeAdapter.validate_json(saved["messages"]),
        "deferred_tool_results": DeferredToolResults(approvals={**approvals}),
    }


@dataclass
class _ApprovedOnce(AbstractCapability[Any]):
    attempt: Attempt

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        if not ctx.tool_call_approved:
            return await handler(args)
        return await _agents.once(self.attempt, call.tool_call_id, partial(handler, args))


@dataclass
class _Watch(AbstractCapability[Any]):
    """Shows one agent run's tool calls to the watchdog."""

    watchdog: Watchdog

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """A call of an unknown tool reaches no later hook."""
        offered = request_context.model_request_parameters
        known = {tool.name for tool in (*offered.function_tools, *offered.output_tools)}
        known.update((ctx.tool_manager and ctx.tool_manager.tools) or ())
        for call in response.tool_calls:
            if call.tool_name not in known:
                _agents.show_unknown_tool(self.watchdog, call.tool_name, call.args)
        return response

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        self.watchdog.before(call.tool_name, call.args, malformed=str(error)).raise_for_stop()
        raise error

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        run = partial(handler, args)
        return await self.watchdog.acall(call.tool_name, call.args, run, passing=_CONTROL_FLOW)
