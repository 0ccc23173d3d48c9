"""Joins one run of the OpenAI Agents SDK's runner to its stage, through the run's options.

No option reaches an agent's tools, or a run that a tool or a guardrail begins. So `install` wraps
`Agent.get_all_tools` and the runner's three methods, which add nothing outside a stage.
"""

import dataclasses
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from inspect import signature
from typing import Any

from agents import Agent, Handoff, Model, ModelProvider, RunConfig, RunHooks, Runner, RunState

from fsm import StageError
from fsm.ports.handle import calling, procedure

from .._model_calls import Steps
from . import migration
from .agents import show_unknown_tool
from .common import setting
from .conversations import Conversation
from .intercepting import intercept, started
from .openai_models import Recording, recording
from .openai_tools import Tools, inner_runs, settled
from .recording import entered_calls

current_run: ContextVar["Run | None"] = ContextVar("fsm_openai_run", default=None)


class Run(ModelProvider):
    """Its `options` give the runner recording models. An inner run shares the outer's `tools`."""

    def __init__(self, tools: Tools, options: dict[str, Any]) -> None:
        given = options.get("run_config") or {}
        config = given if isinstance(given, RunConfig) else RunConfig(**given)
        self._model: str | Model | None = config.model
        self._provider: ModelProvider = config.model_provider
        if isinstance(outer := self._provider, Run):  # an agent that is a tool inherits the config
            self._provider = outer._provider
            self._model = outer._model if isinstance(config.model, Recording) else config.model
        self.tools = tools
        self.config = dataclasses.replace(config, model=self._model, model_provider=self)
        self.hooks = _Hooks(options.get("hooks") or RunHooks())
        self.options = options | {"run_config": self.config, "hooks": self.hooks}
        self.offered: list[str] = []  # the names that the model may call in this turn

    def get_model(self, model_name: str | None) -> Model:
        return recording(self._provider.get_model(model_name))

    def begin_turn(self, agent: Agent[Any], tools: list[Any]) -> list[Any]:
        """The config's model overrides the agent's. A name is left for `get_model`."""
        self.hooks.agent = self.hooks.agent or agent  # one that goes on from a state has no start
        model = self._model or self.hooks.agent.model
        self.config.model = recording(model) if isinstance(model, Model) else self._model
        self.offered = [tool.name for tool in tools] + [
            each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
            for each in agent.handoffs
            if getattr(each, "is_enabled", True) is True
        ]
        return self.tools.recorded(tools)

    def lead(self, prompt: str) -> None:
        """Adds what only the stage's own run needs: its stops, its feedback and its watchdog."""
        config, watchdog = self.config, self.tools.watchdog
        their_filter, their_formatter = config.call_model_input_filter, config.tool_error_formatter

        async def before_model(data: Any) -> Any:
            self.tools.raise_if_ended()
            calls = entered_calls()
            if calls and calls.conversation and calls.conversation.earlier:
                sent = data.model_data
                sent.input = _continued(sent.input, calls.conversation, prompt)
            return await settled(their_filter(data)) if their_filter else data.model_data

        async def on_tool_error(error: Any) -> Any:
            said = await settled(their_formatter(error)) if their_formatter else None
            if not watchdog or error.kind != "tool_not_found":
                return said
            with suppress(StageError):  # it is raised before the next request
                show_unknown_tool(watchdog, error.tool_name, None)
            offered = ", ".join((current_run.get() or self).offered)
            return said or f"{error.default_message} The tools are: {offered}."

        config.call_model_input_filter, config.tool_error_formatter = before_model, on_tool_error
        if watchdog:
            config.tool_not_found_behavior = "return_error_to_model"


class _Hooks(RunHooks[Any]):
    """The user's hooks, and a note of whose turn it is."""

    def __init__(self, theirs: RunHooks[Any]) -> None:
        self._theirs = theirs
        self.agent: Agent[Any] | None = None
        for name in dir(RunHooks):
            if name.startswith("on_") and name != "on_agent_start":
                setattr(self, name, getattr(theirs, name))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self.agent = agent
        await self._theirs.on_agent_start(context, agent)


def known_by(agent: Agent[Any]) -> list[str]:
    """Agents with one prompt are told apart by their names and fixed instructions."""
    return [agent.name, agent.instructions if isinstance(agent.instructions, str) else ""]


@cache
def install() -> None:
    intercept(Agent, "get_all_tools", _get_all_tools)
    for name in "run", "run_sync", "run_streamed":
        intercept(Runner, name, _run)


async def _get_all_tools(method: Any, agent: Agent[Any], *args: Any, **kwargs: Any) -> Any:
    tools, run = await method(agent, *args, **kwargs), current_run.get()
    return run.begin_turn(agent, tools) if run else tools


def _run(method: Any, *args: Any, **kwargs: Any) -> Any:
    outer = current_run.get()
    if outer is None or kwargs.get("hooks") is outer.hooks:  # the stage's own run
        return method(*args, **kwargs)
    options = signature(method).bind(*args, **kwargs).arguments
    return started(_inner_run(outer.tools, method, **options), method)


@procedure
def _inner_run(tools: Tools, method: Any, starting_agent: Any, input: Any, **options: Any) -> Steps:
    if (calls := entered_calls()) is None:  # as within another stage, or an effect's lookup
        with setting(current_run, None):
            return (yield from calling(partial(method, starting_agent, input, **options)))
    prompt = ascii(input[-1:] if isinstance(input, list) else isinstance(input, str) and input)
    if isinstance(input, RunState) and not tools.saved:  # it goes on from an approval
        prompt = ascii([call.call_id for call in input.get_interruptions()])
    run, calls = Run(tools, options), calls.inner(known_by(starting_agent), prompt)
    migration.find_old_conversation(calls)
    with setting(current_run, run), calls.entered():
        result = yield from calling(partial(method, starting_agent, input, **run.options))
    inner_runs.get([]).append(result)
    return result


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
