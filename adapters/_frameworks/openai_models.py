"""Stands between the OpenAI Agents SDK's runner and its models, so that each call is a step."""

import asyncio
import copy
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import (
    ItemHelpers,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    OpenAIResponsesModel,
    Usage,
)
from openai.types.responses import Response, ResponseCompletedEvent
from pydantic import ValidationError

from fsm import StageError

from . import answers
from .prices import Use
from .recording import Calls, entered_calls
from .results import Codec

# The methods in which the Chat Completions, LiteLLM and any-llm models get the provider's reply.
_FETCHERS = "_fetch_response", "_fetch_chat_response"
_DELEGATED = (
    "get_default_model_settings",
    "get_retry_advice",
    "_get_request_settings",
    "_cleanup_on_run_end",
)
_COUNTS = "input_tokens", "output_tokens", "total_tokens"


class Models:
    """The models of one agent run, and the last answer that any of them gave."""

    def __init__(self) -> None:
        self.last: tuple[list[Any], Any] = [], None  # the output, and the schema asked for
        self.offered: list[str] = []  # the names of the tools in the last request

    def offer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        tools = kwargs["tools"] if "tools" in kwargs else args[3]
        handoffs = kwargs["handoffs"] if "handoffs" in kwargs else args[5]
        self.last = [], None
        self.offered = [*(tool.name for tool in tools), *(each.tool_name for each in handoffs)]

    def wrap(self, model: Any) -> Any:
        """A model's name is left for the provider, since default settings depend on it."""
        is_bare = isinstance(model, Model) and not isinstance(model, _Model)
        return _Model(model, self) if is_bare else model

    def provider(self, provider: ModelProvider) -> ModelProvider:
        return provider if isinstance(provider, _Provider) else _Provider(provider, self)

    def misfit(self) -> StageError | None:
        """Why the last answer does not fit its type. The SDK's own error may hide that."""
        output, schema = self.last
        if schema is None or not output or output[-1].type != "message":
            return None
        text = ItemHelpers.extract_text(output[-1]) or ""
        try:
            if adapter := getattr(schema, "_type_adapter", None):
                adapter.validate_json(text, strict=schema.is_strict_json_schema() or None)
            schema.validate_json(text)
        except (ValidationError, ModelBehaviorError) as error:
            return answers.misfit(error, text)
        return None


class _Provider(ModelProvider):
    def __init__(self, provider: ModelProvider, models: Models) -> None:
        self._provider, self._models = provider, models

    def get_model(self, model_name: str | None) -> Model:
        return _Model(self._provider.get_model(model_name), self._models)


class _Model(Model):
    def __init__(self, model: Model, models: Models) -> None:
        self._model, self._models = model, models
        for name in _DELEGATED:
            setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        self._models.offer(args, kwargs)
        calls = entered_calls()

        async def ask() -> ModelResponse:
            with _Request(self._model, calls) as request:
                answer = await request.model.get_response(*args, **kwargs)
            request.check(answer.usage)
            request.spend(answer.usage)
            return answer

        if calls:
            identity, codec = calls.next_answer(Codec(_keep, _restore))
        answer: ModelResponse = await (calls.ask(identity, ask, codec) if calls else ask())
        self._models.last = answer.output, _schema_in(args, kwargs)
        return answer

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        self._models.offer(args, kwargs)
        stream: Any = self._events(entered_calls(), args, kwargs)
        async with aclosing(stream):
            async for event in stream:
                if event.type == "response.completed":
                    self._models.last = event.response.output, _schema_in(args, kwargs)
                yield event

    async def _events(self, calls: Calls | None, args: Any, kwargs: Any) -> AsyncIterator[Any]:
        if calls:
            identity, codec = calls.next_answer(Codec(_keep, _completed))
            if recorded := await asyncio.to_thread(calls.recorded, identity, codec):
                yield recorded
                return
        items = []  # some servers leave them out of the last event
        with _Request(self._model, calls) as request:
            stream: Any = request.model.stream_response(*args, **kwargs)
            async with aclosing(stream):
                async for event in stream:
                    if event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type in ("response.completed", "response.incomplete"):
                        whole = event.response
                        request.see(whole)
                        request.check(whole.usage)
                        if calls and event.type == "response.completed":
                            answer = ModelResponse(whole.output or items, Usage(), whole.id)
                            answer.usage, use = whole.usage, request.use(whole.usage)
                            await asyncio.to_thread(calls.record, identity, answer, use, codec)
                    yield event


def _schema_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kwargs["output_schema"] if "output_schema" in kwargs else args[4]


def _keep(answer: ModelResponse) -> Any:
    output = [item.to_dict(mode="json", warnings=False) for item in answer.output]
    usage = {name: getattr(answer.usage, name, 0) for name in _COUNTS}
    return {"id": answer.response_id, "output": output, "usage": usage}


def _restore(data: Any) -> ModelResponse:
    output = Response.construct(**data).output
    return ModelResponse(output, Usage(requests=1, **data["usage"]), data["id"])


def _completed(data: Any) -> ResponseCompletedEvent:
    response = data | {"status": "completed"}
    return ResponseCompletedEvent.construct(type="response.completed", response=response)


class _Request:
    """One call of a model. It reads the provider's reply, whose `finish_reason` the SDK drops."""

    def __init__(self, model: Model, calls: Calls | None) -> None:
        self.model, self._calls, self._cut_off = model, calls, False
        for name in _FETCHERS:
            if (fetch := getattr(model, name, None)) and not isinstance(
                model, OpenAIResponsesModel
            ):
                self.model = copy.copy(self.model)
                setattr(self.model, name, self._tapped(fetch))

    def __enter__(self) -> "_Request":
        return self

    def __exit__(self, _sort: Any, error: BaseException | None, _traceback: Any) -> None:
        if isinstance(error, ModelBehaviorError):  # such as a cut-off that the SDK does notice
            self._cut_off |= "max_output_tokens" in error.message
            self.check(error._terminal_usage)
            if error._terminal_usage:
                self.spend(error._terminal_usage)

    def see(self, reply: Any) -> None:
        reasons = [getattr(c, "finish_reason", None) for c in getattr(reply, "choices", None) or ()]
        reasons.append(getattr(getattr(reply, "incomplete_details", None), "reason", None))
        self._cut_off |= "length" in reasons or "max_output_tokens" in reasons

    def check(self, usage: Any) -> None:
        if self._cut_off and not (self._calls and self._calls.is_inner):
            self.spend(usage)
            raise answers.cut_off()

    def use(self, usage: Any) -> Use:
        details = getattr(usage, "input_tokens_details", None)
        return Use(
            str(getattr(self.model, "model", type(self.model).__name__)),
            None,
            getattr(usage, "input_tokens", 0),
            getattr(usage, "output_tokens", 0),
            getattr(details, "cached_tokens", 0) or 0,
            getattr(details, "cache_write_tokens", 0) or 0,
        )

    def spend(self, usage: Any) -> None:
        if self._calls:
            self._calls.spend(self.use(usage))

    def _tapped(self, fetch: Any) -> Any:
        async def tapped(*args: Any, **kwargs: Any) -> Any:
            reply = await fetch(*args, **kwargs)
            if isinstance(reply, tuple):
                return reply[0], _Chunks(reply[1], self)
            self.see(reply)
            return reply

        return tapped


class _Chunks:
    def __init__(self, stream: Any, request: _Request) -> None:
        self._stream, self._request = stream, request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._stream:
            self._request.see(chunk)
            yield chunk
