"""One run's copies of OpenAI Agents SDK agents, whose calls are steps and are watched.

The SDK's hooks can neither answer a call, repeat it nor see its error, so tools are wrapped.
"""

import copy
import dataclasses
import inspect
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    ModelBehaviorError,
    RunConfig,
    RunContextWrapper,
    ShellTool,
)
from agents.run import AgentRunner

from fsm import DefinitionError, Kind, StageError, StoreError, Watchdog
from fsm.ports.handle import Recorder, Unrecorded

from . import migration
from .agents import AgentRun, show_unknown_tool, waits
from .conversations import Conversation, conversation
from .intercepting import intercept
from .openai_models import Models
from .openai_results import RESULT, RESULTS
from .recording import entered_calls, timeless
from .tools import ToolCall, tool_call

_Agent = Agent[Any]
_Invoke = Callable[[Any, str], Awaitable[Any]]

_UNRECORDED = ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool


_copies: ContextVar["Copies"] = ContextVar("fsm_copies")


@cache
def install() -> None:
    """An agent that a tool or a guardrail runs, or that is a tool, is reached by no hook."""
    intercept(AgentRunner, "run", _run)
    intercept(AgentRunner, "run_streamed", _run_streamed)


async def _run(method: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _inner_run(starting_agent, input, options) as (agent, results):
        results.append(await method(runner, agent, input, **options))
        return results[-1]


def _run_streamed(method: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _inner_run(starting_agent, input, options) as (agent, results):
        results.append(method(runner, agent, input, **options))
        return results[-1]


@contextmanager
def _inner_run(agent: _Agent, given: Any, options: dict[str, Any]) -> Iterator[tuple[_Agent, Any]]:
    """Gives the agent to run, and a list for its result."""
    copies, outer, call = _copies.get(None), entered_calls(), tool_call()
    if not copies or not outer or agent is copies.first:
        yield agent, []
        return
    options["run_config"] = copies.with_models(options.get("run_config"))
    prompt = ascii(given[-1:] if isinstance(given, list) else isinstance(given, str) and given)
    with outer.inner(_known_by(agent), prompt).entered():
        yield copies.agent(agent), call.inner_runs if call else []


def _known_by(agent: _Agent) -> list[str]:
    """Agents with one prompt are told apart by their names and fixed instructions."""
    return [agent.name, timeless(agent.instructions) if isinstance(agent.instructions, str) else ""]


class Copies:
    def __init__(self, first: _Agent, run: AgentRun, prompt: str) -> None:
        self._run, self._watchdog, self._prompt = run, run.watchdog, prompt
        self._copies: dict[int, tuple[_Agent, _Agent]] = {}  # the original is kept for its id
        self._ending: Exception | None = None
        self.models = Models()
        self.first = self.agent(first)
        if run.calls:
            known_by = run.calls.begin(_known_by(first))
            run.calls.conversation = conversation(run.attempt, known_by, prompt, RESULTS)

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _copies.set(self)
        try:
            with self._run.entered():
                yield
        finally:
            _copies.reset(token)

    def raise_if_ended(self) -> None:
        """The SDK makes a tool's exception into text for the model, so a stop is raised later."""
        if self._watchdog and self._watchdog.stopped:
            self._watchdog.stopped.raise_for_stop()
        if self._ending:
            raise self._ending

    def with_models(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        provider = self.models.provider(config.model_provider)
        if provider is config.model_provider:  # an inner run has inherited it
            return config
        model = self.models.wrap(config.model)
        return dataclasses.replace(config, model=model, model_provider=provider)

    def config(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        config = self.with_models(given)

        async def before_model(data: Any) -> Any:
            self.raise_if_ended()
            theirs, calls = config.call_model_input_filter, entered_calls()
            if calls and calls.conversation and calls.conversation.earlier:
                sent = data.model_data
                sent.input = _continued(sent.input, calls.conversation, self._prompt)
            return await settled(theirs(data)) if theirs else data.model_data

        async def on_tool_error(error: Any) -> Any:
            if self._watchdog and error.kind == "tool_not_found":
                with suppress(StageError):
                    show_unknown_tool(self._watchdog, error.tool_name, None)
            theirs = config.tool_error_formatter
            said = await settled(theirs(error)) if theirs else None
            if said is None and error.kind == "tool_not_found":
                return f"{error.default_message} The tools are: {', '.join(self.models.offered)}."
            return said

        ours: dict[str, Any] = {"call_model_input_filter": before_model}
        if self._watchdog:
            ours["tool_error_formatter"] = on_tool_error
            ours["tool_not_found_behavior"] = "return_error_to_model"
        return dataclasses.replace(config, **ours)

    def agent(self, original: _Agent) -> _Agent:
        if id(original) in self._copies:
            return self._copies[id(original)][1]
        agent = copy.copy(original)
        self._copies[id(original)] = self._copies[id(agent)] = original, agent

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
            self._check_may_run_twice(original)
            return original
        tool = copy.copy(original)
        if isinstance(tool._agent_instance, Agent):  # and a tool's agent through this one
            tool._agent_instance = self.agent(tool._agent_instance)
        # The copy has its own invoker, which hides errors and guards conditional approvals.
        invoker: Any = tool.on_invoke_tool
        watched = partial(self._watched, tool.name, _is_safe(original))
        if invoke := getattr(invoker, "_invoke_tool_impl", None):
            # The watchdog must see an error, and the step the text that is made of it.
            hiding_errors = copy.copy(invoker)
            hiding_errors._invoke_tool_impl = watched(invoke)
            invoker._invoke_tool_impl = wraps(invoke)(self._step(tool, hiding_errors))
        else:
            tool.on_invoke_tool = wraps(invoker)(self._step(tool, watched(invoker)))
        return tool

    def _check_may_run_twice(self, tool: Any) -> None:
        is_local = isinstance(tool, _UNRECORDED) and getattr(tool, "executor", True) is not None
        calls, is_repeatable = self._run.calls, self._run.attempt.idempotent
        if is_local and calls and is_repeatable and tool.name not in calls.always_run:
            raise DefinitionError(
                f"the tool {tool.name} cannot be recorded, so recovery would run it again. Name it "
                "in always_run= if that is safe, or else make the stage idempotent=False"
            )

    def _step(self, tool: FunctionTool, invoke: _Invoke) -> _Invoke:
        async def step(context: Any, arguments: str) -> Any:
            if (calls := entered_calls()) is None:
                return await invoke(context, arguments)
            about = context.tool_call_id, tool.name, arguments
            call = ToolCall(calls.of_tool(*about), *about, RESULTS, tool.name in calls.always_run)
            call.is_inner = calls.is_inner

            async def outcome() -> Any:
                if earlier := migration.approved_call(self._run, context.tool_call_id, RESULT):
                    return earlier[0]
                result = await invoke(context, arguments)
                asks = tool._is_agent_tool and any(run.interruptions for run in call.inner_runs)
                if asks or (call.error and _ends_the_run(call.error)):
                    raise Unrecorded(result)
                return call.failure(result) if call.error else result

            with self._noting_the_end():
                result = await call.recorded(outcome)
            call.join(calls.conversation)
            return result

        return step

    def _watched(self, name: str, is_safe: bool, invoke: _Invoke) -> _Invoke:
        async def watched(context: Any, arguments: str) -> Any:
            call, bare = tool_call(), partial(invoke, context, arguments)

            def run() -> Awaitable[Any]:
                return bare() if call is None or is_safe or call.is_always_run else call.once(bare)

            watchdog = None if call and call.is_inner else self._watchdog
            try:
                with self._noting_the_end():
                    return await (_judged(watchdog, name, arguments, run) if watchdog else run())
            except Exception as error:
                if call:
                    call.error = error
                raise

        return watched

    @contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _ends_the_run(error):
                self._ending = error
            raise


def _is_safe(tool: FunctionTool) -> bool:
    """An agent that is a tool does nothing but make calls that are recorded."""
    hints = tool._mcp_annotations
    if tool._is_agent_tool or (hints and (hints.read_only_hint or hints.idempotent_hint)):
        return True
    return Recorder.is_marked(getattr(tool, "__wrapped__", tool.on_invoke_tool))


def _continued(items: list[Any], talk: Conversation, prompt: str) -> list[Any]:
    """With the tool calls of earlier attempts after the prompt, or first if a handoff took that."""
    opening = [n for n, item in enumerate(items) if item.get("content") == prompt][-1:]
    at = opening[0] if opening else 0
    earlier = talk.missing({item.get("call_id") for item in items[:at]})
    # A server that keeps the conversation is sent only what is new.
    if not earlier or items[at].get("type") == "function_call_output":
        return items
    between = [{"role": "user", "content": talk.prompt(prompt)}]
    for id, name, arguments, result in earlier:
        between.append(
            {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        )
        between.append({"type": "function_call_output", "call_id": id, "output": result})
    between.append({"role": "assistant", "content": talk.answer})
    between.append({"role": "user", "content": talk.feedback})
    return [*items[:at], *between, *items[at + len(opening) :]]


def _ends_the_run(error: Exception) -> bool:
    return waits(error) or isinstance(error, StageError | StoreError)


async def _judged(
    watchdog: Watchdog, tool: str, arguments: str, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Bad arguments are a malformed call to the watchdog, and stay the SDK's error to the SDK."""

    async def outcome() -> Any:
        try:
            with Recorder.one_try():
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


async def settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
