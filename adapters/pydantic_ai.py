"""A Pydantic AI agent as a stage's work, reviewer or rater.

The stage is the agent's durable engine (`pydantic_ai.durable_exec`), so give it no other.

* With `event_stream_handler=`, events come live, and those of a recorded answer come all at once.
* What a tool emits or queues is recorded with its result, and so are durable operations.
* Only a tool in `always_run`, or with `durable=False`, can cancel the run, ask for compaction, or
  use capability state that is not declared `tool_access="copy"`.
* The calls of an agent that a tool runs are steps too. For that, importing this module wraps
  `Agent.iter`, which is unchanged outside a stage.
* Hooks and `ctx.messages` have a recorded result as JSON data, and not in its own type.
* After a rejected answer, only the model is sent the earlier tool calls: `ctx.messages` lacks them.
* A reviewer's or rater's output type is replaced, so that agent can have no output validators.
* `ModelRetry` goes to the model as usual. `CallDeferred` is `tool_not_found`, since a stage cannot
  carry out the call. The run's own `timeout` is `transient`.
* Reaching `request_limit` or `tool_calls_limit` is `loop_detected`, and a token limit in
  `usage_limits` is `resource`. Arguments that still fail validation after the retries are `logic`.
* Cancelling the run spends no attempt, but `ctx.cancel()` counts as a crash.
"""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from fsm import Denied, Kind, StageError, Watchdog

from ._extras import needs_extra
from ._frameworks import answers, migration
from ._frameworks.agents import AgentRun, Handlers, show_unknown_tool
from ._frameworks.prompts import with_schema
from ._frameworks.recording import Calls

with needs_extra("pydantic-ai"):
    from pydantic import ValidationError
    from pydantic_ai import (
        DeferredToolRequests,
        DeferredToolResults,
        RunContext,
        ToolDenied,
        exceptions,
    )
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelResponse, ToolCallPart
    from pydantic_ai.models import ModelRequestContext

    from ._frameworks import pydantic_ai_calls

__all__ = ["rater", "reviewer", "work"]

_Agent = AbstractAgent[Any, Any]

_CONTROL_FLOW = (
    Denied,
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.RunCancelled,
    exceptions.SkipToolExecution,
    exceptions.ToolRetryError,
)


async def _ask(agent: _Agent, run: AgentRun) -> Any:
    try:
        with run.entered():
            result = await _result(agent, run)
    except exceptions.RunTimedOut:
        raise
    except exceptions.RunCancelled as cancelled:
        raise asyncio.CancelledError(str(cancelled)) from cancelled
    return result.output


pydantic_ai_calls.install()
_handlers = Handlers(AbstractAgent, "a pydantic_ai.Agent", _ask)
work, reviewer, rater = _handlers.work, _handlers.reviewer, _handlers.rater


async def _result(agent: _Agent, run: AgentRun) -> Any:
    in_text = (run.options.get("output_type") or agent.output_type) is str
    text = with_schema(run.text, run.attempt) if in_text else run.text
    options = {"deps": run.attempt.context, "user_prompt": text} | run.options
    if run.shape:
        options["output_type"] = run.shape
    if run.saved:
        options |= migration.pydantic_ai_resumption(run.saved)
    watch = [_Watch(run.watchdog, run.calls)] if run.watchdog else []
    theirs = options.get("capabilities") or ()
    steps = [pydantic_ai_calls.Steps(run.calls, theirs, run, text)] if run.calls else []
    options["capabilities"] = [*steps, *watch, _Misfits(), *theirs, _Approvals(run)]
    return await agent.run(**options)


@dataclass
class _Approvals(AbstractCapability[Any]):
    """Takes to a person the calls that no handler of the user's has settled."""

    run: AgentRun

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        if requests.calls:
            tools = ", ".join(call.tool_name for call in requests.calls)
            reason = f"the agent deferred {tools} to be run outside it, and a stage has no way to"
            raise StageError(Kind.TOOL_NOT_FOUND, reason)
        results = DeferredToolResults()
        for call in requests.approvals:
            denial = self.run.denial(call.tool_call_id, call.tool_name, call.args_as_json_str())
            results.approvals[call.tool_call_id] = ToolDenied(denial) if denial else True
        return results


@dataclass
class _Misfits(AbstractCapability[Any]):
    """Says what was wrong with the last answer, once Pydantic AI's own retries are spent."""

    last: ModelResponse | None = None

    async def after_model_request(
        self, ctx: RunContext[Any], *, response: ModelResponse, **_: Any
    ) -> ModelResponse:
        self.last = response
        return response

    async def on_run_error(self, ctx: RunContext[Any], *, error: BaseException) -> Any:
        last = self.last
        if last is None or not isinstance(error, exceptions.OutputRetriesExceeded):
            is_the_models = isinstance(error, exceptions.UnexpectedModelBehavior)
            if is_the_models and isinstance(flaw := error.__cause__, ValidationError):
                raise answers.bad_arguments(flaw) from error
            raise error
        answer = last.tool_calls[-1].args_as_json_str() if last.tool_calls else last.text
        if not answer:
            raise error
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, ValidationError | exceptions.ModelRetry):
            cause = cause.__cause__
        why = cause if isinstance(cause, ValidationError) else str(cause)
        raise answers.misfit(why, answer) from error


@dataclass
class _Watch(AbstractCapability[Any]):
    """Shows one agent run's tool calls to the watchdog."""

    watchdog: Watchdog
    calls: Calls | None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """A call of an unknown tool reaches no later hook."""
        offered = request_context.model_request_parameters
        known = {tool.name for tool in (*offered.function_tools, *offered.output_tools)}
        known.update((ctx.tool_manager and ctx.tool_manager.tools) or ())
        for call in response.tool_calls:
            if call.tool_name not in known:
                show_unknown_tool(self.watchdog, call.tool_name, call.args)
        return response

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        # The recorded calls between them are not shown, so old faults would seem to come in a row.
        if not (self.calls and self.calls.is_replaying):
            self.watchdog.before(call.tool_name, call.args, malformed=str(error)).raise_for_stop()
        raise error

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, handler: Any, **_: Any
    ) -> Any:
        run = partial(handler, args)
        return await self.watchdog.acall(call.tool_name, call.args, run, passing=_CONTROL_FLOW)
