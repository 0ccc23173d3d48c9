"""Copies of the OpenAI Agents SDK's tools, whose calls are recorded and watched.

The SDK's hooks can neither answer a call nor repeat it, so a copy has an `on_invoke_tool` of ours.
"""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from functools import partial
from inspect import isawaitable
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ModelBehaviorError,
    RunConfig,
    Runner,
    ShellTool,
    ToolOrigin,
    ToolOriginType,
    function_tool,
)
from agents.testing import ScriptedModel, function_call

from fsm import ApprovalNeeded, DefinitionError, Denied, Kind, StageError, StoreError, Watchdog
from fsm.ports.handle import Recorder, as_data, is_pause

from .._model_calls import as_object
from . import migration
from .agents import AgentRun
from .recording import entered_calls
from .results import Results
from .tools import ToolCall

_UNRECORDED = ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool

inner_runs: ContextVar[list[Any]] = ContextVar("fsm_inner_runs")  # their results, within one call


class Tools:
    """Those of a stage's agent, and of every agent that it leads to."""

    def __init__(self, run: AgentRun) -> None:
        self._run, self.watchdog = run, run.watchdog
        self.saved, self.can_replay = run.saved, True
        self._ending: Exception | None = None

    def raise_if_ended(self) -> None:
        """The SDK wraps or hides a tool's exception, so a stop is raised again as it was."""
        if self.watchdog and self.watchdog.stopped:
            self.watchdog.stopped.raise_for_stop()
        if self._ending:
            raise self._ending

    def recorded(self, tools: list[Any]) -> list[Any]:
        for tool in tools:
            self._check_may_run_twice(tool)
        return [self._copy(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

    def _copy(self, original: FunctionTool) -> FunctionTool:
        """It asks for approval within its step, unless the agent would have to be saved for it."""
        tool = copy.copy(original)
        tool.on_invoke_tool = partial(self._call, original, self.can_replay)
        tool.needs_approval = not self.can_replay and partial(_needs_approval, original)
        return tool

    def _check_may_run_twice(self, tool: Any) -> None:
        is_local = isinstance(tool, _UNRECORDED) and getattr(tool, "executor", True) is not None
        if is_local and self._run.calls and tool.name not in self._run.calls.always_run:
            Recorder.refuse_in_a_rerun(f"the tool {tool.name}")
            self.can_replay = False
            if self._run.attempt.idempotent:
                self._ending = DefinitionError(
                    f"the tool {tool.name} cannot be recorded, so recovery would run it again. "
                    "Name it in always_run= if that is safe, or make the stage idempotent=False"
                )
                raise self._ending

    async def _call(self, tool: FunctionTool, asks: bool, context: Any, arguments: str) -> Any:
        """From the outside in: the step, the error policy, approval, the watchdog, and `once`."""
        calls, call, results = entered_calls(), None, list[Any]()
        about = context.tool_call_id, tool.name, arguments
        asks = asks and not (self.saved and context.is_tool_approved(tool.name, about[0]))
        raising = _under_policy_of(_raises, tool)
        run: Callable[[], Awaitable[Any]] = partial(raising, context, arguments)
        if calls:
            call = ToolCall(calls.of_tool(*about), *about, RESULTS, tool.name in calls.always_run)
            if not (call.step.always_runs or _is_safe(tool)):
                run = partial(call.once, run)
        if self.watchdog and not (calls and calls.is_inner):
            run = partial(_judged, self.watchdog, tool.name, arguments, run)

        async def outcome() -> Any:
            if earlier := migration.approved_call(self._run, context.tool_call_id, RESULTS):
                return earlier[0]
            inner_runs.set(results)  # each call has a task of its own
            try:
                if asks and await _needs_approval(tool, context, as_object(arguments), about[0]):
                    self._run.approve(call and call.step.id, tool.name, arguments)
                result = await run()
            except Exception as error:
                has_policy = raising is not tool.on_invoke_tool
                if self._is_ending(error) or not has_policy:
                    raise
                _error.set(error)
                told = await _under_policy_of(tool, _raises)(context, "{}")
                return call.step.fail(told) if call else told
            if call and _is_agent(tool) and any(each.interruptions for each in results):
                call.step.always_runs = True  # it goes on once that is approved
            return result

        try:
            if calls and self._run.saved and _is_agent(tool) and calls.position is calls.scope:
                # A saved state waits for this agent until it has run, so it replays its own calls.
                unrecorded = ToolCall(calls.of_tool(*about), *about, RESULTS, is_always_run=True)
                run = partial(settled, await unrecorded.recorded(outcome))
            result = await (call.recorded(outcome) if call else outcome())
        except Exception as error:
            if self._is_ending(error):
                self._ending = self._ending or error
            raise
        if calls and call:
            call.join(calls.conversation)
        return result

    def _is_ending(self, error: Exception) -> bool:
        is_from_within = self._ending is not None and self._ending in (error, error.__cause__)
        is_ours = isinstance(error, StageError | StoreError | ApprovalNeeded)
        return is_from_within or is_ours or is_pause(error)


def _is_agent(tool: FunctionTool) -> bool:
    origins = (each for each in vars(tool).values() if isinstance(each, ToolOrigin))
    return any(origin.type is ToolOriginType.AGENT_AS_TOOL for origin in origins)


def _is_safe(tool: FunctionTool) -> bool:
    """An agent that is a tool does nothing but make calls that are recorded."""
    hints = tool.mcp_annotations
    if _is_agent(tool) or (hints and (hints.read_only_hint or hints.idempotent_hint)):
        return True
    return Recorder.is_marked(getattr(tool, "__wrapped__", tool.on_invoke_tool))


async def _needs_approval(tool: Any, context: Any, arguments: Any, call_id: str) -> bool:
    if not callable(tool.needs_approval):
        return bool(tool.needs_approval)
    # In an empty context, since the trial is no part of the stage.
    may_judge = await asyncio.create_task(_may_judge(tool, arguments), context=Context())
    return not may_judge or bool(await settled(tool.needs_approval(context, arguments, call_id)))


async def _may_judge(tool: FunctionTool, arguments: Any) -> bool:
    """Whether the SDK would ask the tool's condition: not if validation changes the arguments.

    It does that only for a tool with its own invoker, so this is a trial that stops at approval.
    """
    asked = []

    async def condition(*_: Any) -> bool:
        asked.append(True)
        return True

    trial = FunctionTool("trial", "", {}, tool.on_invoke_tool, needs_approval=condition)
    model = ScriptedModel([[function_call("trial", arguments, call_id="trial")]])
    agent = Agent[None]("trial", model=model, tools=[trial])
    await Runner.run(agent, "", run_config=RunConfig(tracing_disabled=True))
    return bool(asked)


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

    result = await watchdog.acall(tool, arguments, outcome, read=read, passing=(Denied,))
    if isinstance(result, ModelBehaviorError):
        raise result
    return result


async def settled(value: Any) -> Any:
    return await value if isawaitable(value) else value


# --- Errors. A tool's policy makes them into text for the model, but we must see them first.

_error: ContextVar[Exception] = ContextVar("fsm_tool_error")


@function_tool(failure_error_function=None)
async def _raises() -> None:
    raise _error.get()


def _under_policy_of(policy: FunctionTool, tool: FunctionTool) -> Callable[..., Awaitable[Any]]:
    """The tool's invoker. Those that the SDK makes take the policy of the tool that is copied."""
    both = copy.copy(policy)
    both.on_invoke_tool = tool.on_invoke_tool
    return copy.copy(both).on_invoke_tool


# --- Results. The SDK sends the model their `str`.


class _Shown:
    """A result's data, which prints as the result did."""

    text: str

    def __str__(self) -> str:
        return self.text


class _ShownDict(_Shown, dict[str, Any]):
    pass


class _ShownList(_Shown, list[Any]):
    pass


def _keep(result: Any) -> Any:
    if type(result) is str:
        return {"data": result}
    return {"data": as_data(result, "the result"), "text": str(result)}


def _restore(kept: Any) -> Any:
    data = kept["data"]
    if (text := kept.get("text", data)) == str(data):
        return data
    if not isinstance(data, dict | list):
        return text
    shown = _ShownDict(data) if isinstance(data, dict) else _ShownList(data)
    shown.text = text
    return shown


RESULTS = Results(_keep, _restore, lambda denial: denial.reason, str)
