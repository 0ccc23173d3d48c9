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

from agents import Agent, FunctionTool, Handoff, ModelBehaviorError, RunConfig, RunContextWrapper
from agents.run import AgentRunner

from fsm import Kind, StageError, StoreError, Watchdog
from fsm.host import Halt

from .agents import AgentRun, show_unknown_tool, waits
from .intercepting import intercept
from .openai_models import Models
from .openai_results import RESULT
from .recording import Unrecorded, entered_calls, one_try, timeless

_Agent = Agent[Any]
_Invoke = Callable[[Any, str], Awaitable[Any]]


@dataclasses.dataclass
class _ToolCall:
    """What became of one call, which its result does not show."""

    is_inner: bool  # an inner agent's, which the outer agent's watchdog does not judge
    error: Exception | None = None
    inner_runs: list[Any] = dataclasses.field(default_factory=list)


_copies: ContextVar["Copies"] = ContextVar("fsm_copies")
_tool_call: ContextVar[_ToolCall | None] = ContextVar("fsm_tool_call", default=None)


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
    copies, outer, call = _copies.get(None), entered_calls(), _tool_call.get()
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
    def __init__(self, first: _Agent, run: AgentRun) -> None:
        self._run, self._watchdog = run, run.watchdog
        self._copies: dict[int, tuple[_Agent, _Agent]] = {}  # the original is kept for its id
        self._ending: Exception | None = None
        self.models = Models()
        self.first = self.agent(first)
        if run.calls:
            run.calls.begin(_known_by(first))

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
            theirs = config.call_model_input_filter
            return await settled(theirs(data)) if theirs else data.model_data

        async def on_tool_error(error: Any) -> Any:
            if self._watchdog and error.kind == "tool_not_found":
                with suppress(Halt):
                    show_unknown_tool(self._watchdog, error.tool_name, None)
            theirs = config.tool_error_formatter
            return await settled(theirs(error)) if theirs else None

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
            return original
        tool = copy.copy(original)
        if isinstance(tool._agent_instance, Agent):  # and a tool's agent through this one
            tool._agent_instance = self.agent(tool._agent_instance)
        # The copy has its own invoker, which hides errors and guards conditional approvals.
        invoker: Any = tool.on_invoke_tool
        if invoke := getattr(invoker, "_invoke_tool_impl", None):
            # The watchdog must see an error, and the step the text that is made of it.
            hiding_errors = copy.copy(invoker)
            hiding_errors._invoke_tool_impl = self._watched(tool.name, invoke)
            invoker._invoke_tool_impl = wraps(invoke)(self._step(tool, hiding_errors))
        else:
            tool.on_invoke_tool = wraps(invoker)(
                self._step(tool, self._watched(tool.name, invoker))
            )
        return tool

    def _step(self, tool: FunctionTool, invoke: _Invoke) -> _Invoke:
        async def step(context: Any, arguments: str) -> Any:
            if (calls := entered_calls()) is None:
                return await invoke(context, arguments)
            within = calls.of_tool(context.tool_call_id, tool.name, arguments)
            call = _ToolCall(calls.is_inner)

            async def outcome() -> Any:
                result = await invoke(context, arguments)
                asks = tool._is_agent_tool and any(run.interruptions for run in call.inner_runs)
                if asks or (call.error and _ends_the_run(call.error)):
                    raise Unrecorded(result)
                return within.failure(result) if call.error else result

            token = _tool_call.set(call)
            try:
                with within.entered(), self._noting_the_end():
                    if tool.name in within.always_run or self._is_approved(context):
                        return await invoke(context, arguments)
                    return await within.astep(tool.name, within.scope, outcome, RESULT)
            finally:
                _tool_call.reset(token)

        return step

    def _is_approved(self, context: Any) -> bool:
        """Such a call is recorded inside the watchdog, which must not repeat it."""
        return bool(self._run.saved) and context.tool_call_id in self._run.saved["calls"]

    def _watched(self, name: str, invoke: _Invoke) -> _Invoke:
        async def watched(context: Any, arguments: str) -> Any:
            run: Callable[[], Awaitable[Any]] = partial(invoke, context, arguments)
            if self._is_approved(context):
                run = partial(self._run.once, context.tool_call_id, run, RESULT)
            call = _tool_call.get()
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


def _ends_the_run(error: Exception) -> bool:
    return waits(error) or isinstance(error, StageError | StoreError)


async def _judged(
    watchdog: Watchdog, tool: str, arguments: str, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Bad arguments are a malformed call to the watchdog, and stay the SDK's error to the SDK."""

    async def outcome() -> Any:
        try:
            with one_try():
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
