"""An agent of the OpenAI Agents SDK as a stage's work, reviewer or rater.

* `work(..., on_stream=f)` uses `Runner.run_streamed`, and gives `f` each event. A recorded answer
  has no deltas.
* The calls after a handoff are steps too, and so are those of an agent that is a tool, or that a
  tool or a guardrail runs. For that, importing this module wraps the methods of `Runner` and
  `Agent.get_all_tools`, which are unchanged outside a stage.
* The run uses copies of your tools, and hooks receive those copies. A function tool asks for
  approval as it is called, so after its input guardrails and `on_tool_start`.
* A background response is polled until it ends.
* A `session=` gets each item once. The `context` is never recorded.
* Hosted tools are part of the model's call. Local shell, computer, patch and custom tools are not
  recorded, so they are refused unless they are in `always_run` or the stage is not idempotent.
* An agent with such a tool is saved when it asks for approval. `approve` then covers all the calls
  listed, and `retry` refuses them.
* Reaching `max_turns` is `loop_detected`, and a guardrail that trips is `permission`.
* A reviewer or rater must give the answer itself, without a handoff.
* A tool's `fsm.StageError` fails the attempt with its own kind, and its other errors go to the
  model as usual. Cancellation and `fsm.Pause` pass through, and spend no attempt.
* The watchdog sees function tools and local MCP servers' tools, also after a handoff. It does not
  see hosted, shell, computer and patch tools, or the calls inside an agent that is used as a tool.
"""

from typing import Any

from fsm import ApprovalNeeded, StageError

from ._extras import needs_extra
from ._frameworks import answers, migration
from ._frameworks.agents import AgentRun, Handlers
from ._frameworks.common import setting
from ._frameworks.conversations import conversation
from ._frameworks.prompts import with_schema

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentOutputSchema,
        AgentOutputSchemaBase,
        ItemHelpers,
        ModelBehaviorError,
        RunContextWrapper,
        Runner,
        RunState,
    )
    from pydantic import TypeAdapter, ValidationError, create_model

    from ._frameworks.openai_runs import Run, current_run, install, known_by
    from ._frameworks.openai_sessions import as_it_was
    from ._frameworks.openai_tools import RESULTS, Tools, settled

__all__ = ["rater", "reviewer", "work"]

_Agent = Agent[Any]


async def _ask(agent: _Agent, run: AgentRun) -> Any:
    agent = agent.clone(output_type=run.shape) if run.shape else agent
    text = with_schema(run.text, run.attempt) if agent.output_type in (None, str) else run.text
    options = {"context": run.attempt.context} | run.options
    if calls := run.calls:
        calls.conversation = conversation(run.attempt, calls.begin(known_by(agent)), text, RESULTS)
        migration.find_old_conversation(calls)
        if options.get("session") is not None:
            options["session"] = await as_it_was(options["session"], calls)
    start = (
        await _approved(agent, run.saved["state"], options.pop("context")) if run.saved else text
    )
    misfits = _noting_misfits(options)
    ours = Run(Tools(run), options)
    ours.lead(text)
    try:
        with setting(current_run, ours), run.entered():
            result = await _result(agent, start, **ours.options)
            while result.interruptions and ours.tools.can_replay:
                options = ours.options | {"context": None}  # the state has it
                result = await _result(agent, _decided(run, result.to_state()), **options)
    except ModelBehaviorError as error:
        if misfits:
            raise misfits[-1] from error
        raise
    finally:
        ours.tools.raise_if_ended()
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


def _decided(run: AgentRun, state: RunState[Any]) -> RunState[Any]:
    """For calls that are no function tool's, such as a hosted MCP server's."""
    for call in state.get_interruptions():
        if denial := run.denial(call.call_id, call.name or "tool", call.arguments):
            state.reject(call, rejection_message=denial)
        else:
            state.approve(call)
    return state


def _waiting(run: AgentRun, result: Any) -> ApprovalNeeded:
    """Saves the agent, since a replay would run its unrecorded tools again."""
    calls = result.interruptions
    result.context_wrapper.context = None  # the caller's live object is never recorded
    saved = {"state": result.to_state().to_string(), "calls": [call.call_id for call in calls]}
    return run.approval_of(((call.name, call.arguments) for call in calls), saved)


async def _approved(first: _Agent, saved: str, context: Any) -> RunState[Any]:
    state = await RunState.from_string(first, saved, context_override=RunContextWrapper(context))
    for call in state.get_interruptions():
        state.approve(call)
    return state


def _noting_misfits(options: dict[str, Any]) -> list[StageError]:
    """Adds a handler that lists the answers which do not fit their type."""
    misfits, handlers = [], options.get("error_handlers") or {}

    def note(failure: Any) -> Any:
        data, theirs = failure.run_data, handlers.get("invalid_final_output")
        texts = [*filter(None, map(ItemHelpers.extract_text, data.raw_responses[-1].output))]
        if texts:
            flaw = _flaw(data.last_agent.output_type, texts[-1]) or failure.error
            misfits.append(answers.misfit(flaw, texts[-1]))
        return theirs and theirs(failure)

    options["error_handlers"] = handlers | {"invalid_final_output": note}
    return misfits


def _flaw(output_type: Any, text: str) -> ValidationError | None:
    """The SDK's own error does not say what is wrong, and the model needs to know."""
    is_schema = isinstance(output_type, AgentOutputSchemaBase)
    schema = output_type if is_schema else AgentOutputSchema(output_type)
    sort = getattr(schema, "output_type", Any)
    if schema.json_schema().get("title") == "OutputType":  # its wrapper for what is no object
        sort = create_model("OutputType", response=(sort, ...))
    try:
        TypeAdapter(sort).validate_json(text, strict=schema.is_strict_json_schema() or None)
    except ValidationError as error:
        return error
    return None
