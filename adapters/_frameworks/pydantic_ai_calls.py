"""A Pydantic AI agent's model calls and tool calls as steps."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Agent, ModelRetry, RunContext, ToolFailed, ToolReturn, exceptions
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnContent,
    ToolReturnPart,
    UserPromptPart,
    tool_return_content_ta,
)
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.toolsets import WrapperToolset

from fsm.ports.handle import Recorder, Unrecorded

from . import migration
from .agents import AgentRun
from .conversations import Conversation, conversation
from .intercepting import intercept
from .prices import Use
from .recording import Calls, entered_calls, timeless
from .results import Codec, Results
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
        options["capabilities"] = [Steps(outer.inner(prompt)), *given]
    return method(agent, user_prompt, **options)


@dataclass
class Steps(AbstractCapability[Any]):
    calls: Calls
    run: AgentRun | None = None  # none for an agent that a tool runs
    prompt: str = ""
    _system_prompts: tuple[str, ...] = ()
    _has_begun: bool = False
    _approved: tuple[ToolCall, ...] = ()  # these come before the first model call

    async def before_run(self, ctx: RunContext[Any]) -> None:
        self._system_prompts = getattr(ctx.agent, "_system_prompts", ())

    def get_wrapper_model(self, model: Model) -> Model:
        return _Model(model, self)

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return _Tools(toolset)

    def next_answer(self, parameters: ModelRequestParameters) -> tuple[Any, Codec]:
        """Agents with one prompt are told apart by their fixed instructions."""
        if not self._has_begun:
            fixed = [p.content for p in parameters.instruction_parts or () if not p.dynamic]
            agent = self.calls.begin(timeless([*self._system_prompts, *fixed]))
            if self.run and not self.calls.is_inner:
                talk = conversation(self.run.attempt, agent, self.prompt, RESULTS)
                self.calls.conversation = talk
                for approved in self._approved:
                    approved.join(talk)
            self._has_begun = True
        return self.calls.next_answer(_ANSWER)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        about = call.tool_call_id, call.tool_name, call.args_as_json_str()
        # The framework's own tools for finding and loading tools change the run.
        is_own = tool_def.tool_kind in ("tool-search", "capability-load")
        always = is_own or call.tool_name in self.calls.always_run
        made = ToolCall(self.calls.of_tool(*about), *about, RESULTS, always)

        async def outcome() -> Any:
            if self.run and (
                earlier := migration.approved_call(self.run, call.tool_call_id, RESULT)
            ):
                return earlier[0]
            try:
                return await handler(args)
            except (exceptions.ToolRetryError, exceptions.ToolFailedError) as error:
                if not isinstance(error.__cause__, _FOR_THE_MODEL):
                    raise
                return made.failure(error)
            except _FOR_THE_MODEL as error:
                return made.failure(error)

        result = await made.recorded(outcome)
        made.join(self.calls.conversation)
        self._approved += () if self._has_begun else (made,)
        if isinstance(result, Exception):
            raise result
        return result


class _Tools(WrapperToolset[Any]):
    async def call_tool(self, name: str, tool_args: Any, ctx: RunContext[Any], tool: Any) -> Any:
        call = tool_call()
        if call is None or call.id != ctx.tool_call_id or call.is_always_run or _is_safe(tool):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def run() -> Any:
            try:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except _FOR_THE_MODEL as error:  # it is a refusal only if it stands for nothing else
                call.hidden = error.__cause__ or error.__context__ or error
                return error

        result = await call.once(run)
        if isinstance(result, Exception):
            raise result
        return result


def _is_safe(tool: Any) -> bool:
    if (hints := tool.tool_def.annotations) and (hints.read_only or hints.idempotent):
        return True
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return Recorder.is_marked(getattr(schema, "function", None))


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


class _Model(WrapperModel):
    def __init__(self, model: Model, steps: Steps) -> None:
        super().__init__(model)
        self._steps = steps

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: ModelRequestParameters
    ) -> ModelResponse:
        calls = self._steps.calls

        async def paid() -> ModelResponse:
            sent = _continued(messages, calls.conversation, self._steps.prompt)
            answer = await self.wrapped.request(sent, model_settings, model_request_parameters)
            calls.spend(self._use(answer))
            return answer

        async def ask() -> ModelResponse:
            answer = await paid()
            if answer.finish_reason == "length" and calls.may_ask_again():
                answer = await paid()
            if answer.finish_reason == "error":
                raise Unrecorded(answer)
            return answer

        identity, codec = self._steps.next_answer(model_request_parameters)
        answer: ModelResponse = await calls.ask(identity, ask, codec)
        return answer

    @asynccontextmanager
    async def request_stream(
        self,
        messages: Any,
        model_settings: Any,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[Any]:
        calls, parameters = self._steps.calls, model_request_parameters
        identity, codec = self._steps.next_answer(parameters)
        if answer := await asyncio.to_thread(calls.recorded, identity, codec):
            yield CompletedStreamedResponse(
                answer, model_request_parameters=parameters, replay_events=True
            )
            return
        sent = _continued(messages, calls.conversation, self._steps.prompt)
        opening = self.wrapped.request_stream(sent, model_settings, parameters, run_context)
        async with opening as stream:
            yield stream
        answer = stream.get()
        if answer.state in ("complete", "suspended") and answer.finish_reason != "error":
            await asyncio.to_thread(calls.record, identity, answer, self._use(answer), codec)
        else:
            await asyncio.to_thread(calls.spend, self._use(answer))

    def _use(self, answer: ModelResponse) -> Use:
        usage, is_own = answer.usage, self.model_name in self._steps.calls.prices
        return Use(
            self.model_name if is_own else answer.model_name or self.model_name,
            answer.provider_name,
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
        )


def _keep_answer(answer: ModelResponse) -> Any:
    return ModelMessagesTypeAdapter.dump_json([answer]).decode()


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


_ANSWER = Codec(_keep_answer, lambda text: ModelMessagesTypeAdapter.validate_json(text)[0])
RESULT = Codec(_keep_result, _restore_result)
RESULTS = Results(RESULT, _shown)
