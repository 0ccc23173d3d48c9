"""An agent of the OpenAI Agents SDK as a stage's work, reviewer or rater.

* `work(..., on_stream=f)` uses `Runner.run_streamed`, and gives `f` each event. A recorded answer
  has no deltas.
* The calls after a handoff are steps too, and so are those of an agent that is a tool, or that a
  tool or a guardrail runs. For that, importing this module wraps the SDK's runner, which is
  unchanged outside a stage.
* The run uses copies of your agents and tools, and hooks receive those copies.
* A `session=` gets each item once. The `context` is never recorded.
* Hosted tools are part of the model's call. Local shell, computer, patch and custom tools are not
  recorded, so they are refused unless they are in `always_run` or the stage is not idempotent.
* A reviewer or rater must give the answer itself, without a handoff.
* A tool's `fsm.StageError` fails the attempt with its own kind, and its other errors go to the
  model as usual. Cancellation and `fsm.Pause` pass through, and spend no attempt.
* The watchdog sees function tools and local MCP servers' tools, also after a handoff. It does not
  see hosted, shell, computer and patch tools, or the calls inside an agent that is used as a tool.
"""

from typing import Any

from fsm import ApprovalNeeded

from ._extras import needs_extra
from ._frameworks.agents import AgentRun, Handlers
from ._frameworks.prompts import with_schema

with needs_extra("openai-agents"):
    from agents import Agent, ModelBehaviorError, RunContextWrapper, Runner, RunState

    from ._frameworks.openai_copies import Copies, install, settled
    from ._frameworks.openai_sessions import as_it_was

__all__ = ["rater", "reviewer", "work"]

_Agent = Agent[Any]


async def _ask(agent: _Agent, run: AgentRun) -> Any:
    agent = agent.clone(output_type=run.shape) if run.shape else agent
    text = with_schema(run.text, run.attempt) if agent.output_type in (None, str) else run.text
    copies = Copies(agent, run, text)
    first, saved = copies.first, run.saved
    options = {"context": run.attempt.context} | run.options
    options["run_config"] = copies.config(options.get("run_config"))
    if run.calls and options.get("session") is not None:
        options["session"] = await as_it_was(options["session"], run.calls)
    start = await _approved(first, saved["state"], options.pop("context")) if saved else text
    try:
        with copies.entered():
            result = await _result(first, start, **options)
    except ModelBehaviorError as error:
        if misfit := copies.models.misfit():
            raise misfit from error
        raise
    finally:
        copies.raise_if_ended()
    if result.interruptions:
        raise _waiting(run, result)
    return result.final_output


install()
_handlers = Handlers(Agent, "an agents.Agent", _ask)
work, reviewer, rater = _handlers.work, _handlers.reviewer, _handlers.rater


async def _result(agent: _Agent, start: Any, on_stream: Any = None, **options: Any) -> Any:
    if on_stream is None:
        return await Runner.run(agent, start, **options)
    result = Runner.run_streamed(agent, start, **options)
    try:
        async for event in result.stream_events():
            await settled(on_stream(event))
    except BaseException:
        result.cancel()
        raise
    return result


def _waiting(run: AgentRun, result: Any) -> ApprovalNeeded:
    calls = result.interruptions
    result.context_wrapper.context = None  # the caller's live object is never recorded
    saved = {"state": result.to_state().to_string(), "calls": [call.call_id for call in calls]}
    return run.approval_of(((call.name, call.arguments) for call in calls), saved)


async def _approved(first: _Agent, saved: str, context: Any) -> RunState[Any]:
    state = await RunState.from_string(first, saved, context_override=RunContextWrapper(context))
    for call in state.get_interruptions():
        state.approve(call)
    return state
