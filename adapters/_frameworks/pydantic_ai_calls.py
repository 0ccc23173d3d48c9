"""A Pydantic AI agent's model calls and tool calls as steps."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Agent, ModelRetry, RunContext, ToolFailed, ToolReturn, exceptions
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnContent,
    ToolReturnPart,
    UserPromptPart,
    tool_return_content_ta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

from fsm.ports.handle import Recorder

from . import migration
from .agents import AgentRun
from .conversations import Conversation, conversation
from .intercepting import intercept
from .pydantic_ai_engine import Engine
from .pydantic_ai_models import RecordedModel
from .recording import Calls, entered_calls
from .results import Results
from .tools import ToolCall, tool_call

_FOR_THE_MODEL = ModelRetry, ToolFailed


@cache
def install() -> None:
    """A run's capabilities do not reach an agent that one of its tools runs."""
    intercept(Agent, "iter", _iter)


def _iter(method: Any, agent: Any, user_prompt: Any = None, **options: Any) -> Any:
    given = options.get("capabilities") or ()
    if (outer := entered_calls()) and not any(isinstance(each, Steps) for each in given):
        parts = [user_prompt] if isinstance(user_prompt, str) else user_prompt or ()
        prompt = [getattr(part, "identifier", None) or str(part) for part in parts]
        options["capabilities"] = [Steps(outer.inner(prompt), given, None), *given]
    return method(agent, user_prompt, **options)


class Steps(Engine):
    """`run` is `None` for an agent that a tool runs."""

    def __init__(self, calls: Calls, given: Any, run: AgentRun | None, prompt: str = "") -> None:
        super().__init__(calls, given)
        self._run, self._prompt, self._has_begun = run, prompt, False
        self._approved: list[ToolCall] = []  # these come before the first model call
        self._last_resort: str | None = None  # the id of `ModelFallback`'s last model

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await super().before_run(ctx)
        for each in ctx.capabilities.values():
            if isinstance(each, ModelFallback):
                last = each.models[-1]
                self._last_resort = last.model_id if isinstance(last, Model) else last

    def get_wrapper_model(self, model: Model) -> Model:
        has_fallback = self._last_resort not in (None, model.model_id)
        return RecordedModel(model, self.calls, self._prepare, has_fallback)

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return _Tools(toolset, self)

    def _prepare(self, messages: list[Any], parameters: ModelRequestParameters) -> list[Any]:
        """Agents with one prompt are told apart by their fixed instructions."""
        if not self._has_begun:
            self._has_begun = True
            parts = (part for part in messages[0].parts if isinstance(part, SystemPromptPart))
            system = [part.content for part in parts if not part.dynamic_ref]
            fixed = [p.content for p in parameters.instruction_parts or () if not p.dynamic]
            agent = self.calls.begin(str(system + fixed))
            migration.find_old_pydantic_ai_conversation(self.calls, system, fixed)
            if self._run and not self.calls.is_inner:
                talk = conversation(self._run.attempt, agent, self._prompt, RESULTS)
                self.calls.conversation = talk
                for approved in self._approved:
                    approved.join(talk)
        return _continued(messages, self.calls.conversation, self._prompt)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        about = call.tool_call_id, call.tool_name, call.args_as_json_str()
        # The framework's own tools for finding and loading tools change the run.
        is_own = tool_def.tool_kind in ("tool-search", "capability-load")
        always = is_own or call.tool_name in self.calls.always_run
        made = ToolCall(self.calls.of_tool(*about), *about, RESULTS, always)

        async def outcome() -> Any:
            if earlier := self._run and migration.approved_call(self._run, about[0], RESULTS):
                return earlier[0]
            try:
                return await handler(args)
            except (exceptions.ToolRetryError, exceptions.ToolFailedError) as error:
                if not isinstance(error.__cause__, _FOR_THE_MODEL):
                    raise
                return made.step.fail(error)
            except _FOR_THE_MODEL as error:
                return made.step.fail(error)

        result = await made.recorded(outcome)
        await self.replay(made.step.id, ctx)
        made.join(self.calls.conversation)
        self._approved += () if self._has_begun else (made,)
        return _given(result)


@dataclass
class _Tools(WrapperToolset[Any]):
    engine: Engine

    async def call_tool(self, name: str, tool_args: Any, ctx: RunContext[Any], tool: Any) -> Any:
        call = tool_call()
        if call is None or call.id != ctx.tool_call_id or call.step.always_runs:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def outcome(context: RunContext[Any]) -> Any:
            try:
                return await self.wrapped.call_tool(name, tool_args, context, tool)
            except _FOR_THE_MODEL as error:  # it is a refusal only if it stands for nothing else
                call.hidden = error.__cause__ or error.__context__ or error
                return error

        run: Any = partial(self.engine.noting, call.step.id, ctx, outcome)
        if tool.tool_def.durable is False:  # it asks for the run's own context
            run = partial(outcome, ctx)
        return _given(await (run() if _is_safe(tool) else call.once(run)))


def _given(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


def _is_safe(tool: Any) -> bool:
    if (hints := tool.tool_def.annotations) and (hints.read_only or hints.idempotent):
        return True
    leaves: list[Any] = []
    tool.toolset.apply(leaves.append)
    own = (t for leaf in leaves if isinstance(leaf, FunctionToolset) for t in leaf.tools.values())
    # By its validator, since a toolset may have renamed it.
    same = (each for each in own if each.function_schema.validator is tool.args_validator)
    return any(Recorder.is_marked(each.function) for each in same)


def _continued(messages: list[Any], talk: Conversation | None, prompt: str) -> list[Any]:
    """With the tool calls of earlier attempts after the prompt."""
    if not (talk and talk.earlier):
        return messages

    def is_prompt(part: Any) -> bool:
        return isinstance(part, UserPromptPart) and part.content == prompt

    at = max((n for n, m in enumerate(messages) if any(map(is_prompt, m.parts))), default=0)
    parts = [
        replace(part, content=talk.prompt(prompt)) if is_prompt(part) else part
        for part in messages[at].parts
    ]
    between: list[Any] = []
    for id, name, arguments, result in talk.earlier:
        between.append(ModelResponse([ToolCallPart(name, arguments, id)]))
        between.append(ModelRequest([ToolReturnPart(name, result, id)]))
    between.append(ModelResponse([TextPart(talk.answer)]))
    told = replace(messages[at], parts=[UserPromptPart(talk.feedback)])
    return [*messages[:at], replace(messages[at], parts=parts), *between, told, *messages[at + 1 :]]


@cache
def _tool_returns() -> TypeAdapter[Any]:
    return TypeAdapter(ToolReturn[ToolReturnContent])


def _keep_result(result: Any) -> Any:
    """As JSON text, in the form that the model is sent."""
    if isinstance(result, Exception):
        error = result if isinstance(result, _FOR_THE_MODEL) else result.__cause__
        return {"retry" if isinstance(error, ModelRetry) else "failed": str(error)}
    if isinstance(result, ToolReturn):
        return {"return": _tool_returns().dump_json(result, by_alias=True).decode()}
    return {"value": tool_return_content_ta.dump_json(result, by_alias=True).decode()}


def _restore_result(data: Any) -> Any:
    match data:
        case {"retry": message}:
            return ModelRetry(message)
        case {"failed": message}:
            return ToolFailed(message)
        case {"return": text}:
            return _tool_returns().validate_json(text)
    return tool_return_content_ta.validate_json(data["value"])


def _shown(result: Any) -> Any:
    if isinstance(result, ToolReturn):
        return result.return_value
    return str(result) if isinstance(result, Exception) else result


RESULTS = Results(_keep_result, _restore_result, lambda denial: ToolFailed(denial.reason), _shown)
