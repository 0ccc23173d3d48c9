"""Makes each call of an OpenAI Agents SDK model a recorded request.

The SDK drops most of a provider's reply, such as why it ended and its service tier. So the reply
is read on its way from the model's client.
"""

import asyncio
import sys
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
)
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from agents import (
    Model,
    ModelBehaviorError,
    ModelResponse,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Usage,
)
from attrs import evolve
from openai import AsyncOpenAI
from openai.types.responses import Response, ResponseCompletedEvent
from pydantic import BaseModel

from fsm import Kind, StageError
from fsm.ports.handle import Reply, calling, give, procedure

from .._model_calls import Steps, asking_for_usage, service_of, since_answer
from .._wrap.apis import is_answer
from .common import setting
from .intercepting import intercept
from .recording import Calls, entered_calls

_T = TypeVar("_T")

_WITH_CLIENTS = OpenAIChatCompletionsModel, OpenAIResponsesModel
_COUNTS = "input_tokens", "output_tokens", "total_tokens"
_LAST_EVENTS = "response.completed", "response.incomplete", "response.failed"
_TURN = "checkpoint_reason", "end_turn"  # the lowest SDK that we allow has neither
_POLL = 1.0  # seconds between looks at a background response
_POLLS = 5  # retries of a look that fails, since a new request is paid for anew

_sending: ContextVar["_Request | None"] = ContextVar("fsm_openai_request", default=None)


def recording(model: Model) -> Model:
    return model if isinstance(model, Recording) else _with(Recording, model)


def _with(mixin: type, original: _T) -> _T:
    """An instance of a subclass, which shares the original's state."""
    sort: type = type(original)
    twin: _T = object.__new__(_subclass(mixin, sort))
    twin.__dict__ = vars(original)
    return twin


@cache
def _subclass(ours: type, theirs: type) -> type:
    return type(theirs.__name__, (ours, theirs), {})


class Recording:
    def __getattribute__(self, name: str) -> Any:
        """While it sends, one of the SDK's models finds a copy of its client, by any name."""
        value, request = super().__getattribute__(name), _sending.get()
        is_client = isinstance(value, AsyncOpenAI) and issubclass(type(self), _WITH_CLIENTS)
        return request.client(value) if request and is_client else value

    async def get_response(self, *args: Any, **kwargs: Any) -> Any:
        ask = partial(super().get_response, *args, **kwargs)  # type: ignore[misc]
        calls = entered_calls()
        return await (_Request(self, calls).answer(ask) if calls else ask())

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        ask = partial(super().stream_response, *args, **kwargs)  # type: ignore[misc]
        calls = entered_calls()
        async with aclosing(_Request(self, calls).events(ask) if calls else ask()) as events:
            async for event in events:
                yield event


class _Request:
    """One call of a model, with what its provider last replied."""

    def __init__(self, model: Any, calls: Calls) -> None:
        clients = (each for each in vars(model).values() if isinstance(each, AsyncOpenAI))
        self._url = str(getattr(next(clients, model), "base_url", None) or "")
        self._name, self._calls = str(getattr(model, "model", type(model).__name__)), calls
        self.client = cache(_listening)
        self._body: dict[str, Any] = {}
        self._last_event: Any = None
        _listen_to_gateways()

    def _made(self, send: Callable[..., Any], ask: partial[Any]) -> Any:
        uses = service_of(self._url, self._name)
        how = partial(self._sent, send, ask), self._read, _keep, _restore
        return self._calls.request(*how, uses=uses, asked=self._asked(*ask.args, **ask.keywords))

    def _asked(self, system_instructions: Any = None, input: Any = (), *_: Any, **__: Any) -> Any:
        """The arguments are those of `Model.get_response`."""
        items = [{"role": "user", "content": input}] if isinstance(input, str) else input
        new = since_answer(items, lambda item: is_answer(dict(item)))  # which may be an object
        said = [item for item in new if not str(dict(item).get("type")).endswith("_output")]
        first = {"instructions": system_instructions} if len(new) == len(items) else {}
        return {"model": self._name, "messages": said, **first}

    async def answer(self, ask: partial[Any]) -> Any:
        return await self._made(self._step, ask)

    async def events(self, ask: partial[Any]) -> AsyncGenerator[Any, None]:
        """The last one is held back until the answer has been judged and recorded."""
        request = self._made(self._stream, ask)
        async with aclosing(request.apieces()) as events:
            async for event in events:
                yield event
        yield self._last_event or _completed(request.result)

    @procedure
    def _sent(self, send: Callable[..., Any], ask: Callable[[], Any]) -> Steps:
        self._body = {}
        try:
            return (yield from calling(partial(send, ask)))
        except ModelBehaviorError as error:  # the SDK notices some half answers itself
            if not self._body and "max_output_tokens" in error.message:
                self._body = _chat("length")
            if not self._read(_nothing()).flaw():
                raise
            return _nothing()

    async def _step(self, function: Callable[[], Awaitable[Any]]) -> Any:
        with setting(_sending, self):
            return await function()

    @procedure
    def _stream(self, ask: partial[Any]) -> Steps:
        """The SDK asks for a stream's usage only if the server is OpenAI's own."""
        instructions, input, settings, *rest = ask.args

        def send(adds_usage: bool) -> Steps:
            given = replace(settings, include_usage=True) if adds_usage else settings
            stream = ask.func(instructions, input, given, *rest, **ask.keywords)
            return self._events(stream, [instructions, input])

        return asking_for_usage(send) if settings.include_usage is None else send(False)

    def _events(self, stream: AsyncGenerator[Any, None], sent: Any) -> Steps:
        items, whole, said = [], None, list[str]()

        def so_far() -> Reply:
            return self._read(_nothing()).estimated(sent, "".join(said))

        try:
            while event := (yield from calling(partial(self._step, partial(anext, stream, None)))):
                if event.type in _LAST_EVENTS:
                    self._last_event, whole = event, event.response
                    status = event.type.removeprefix("response.")
                    self._body = self._body or {"status": status} | _data(whole)
                    continue
                if event.type == "response.output_item.done":
                    items.append(event.item)  # some servers leave them out of the last event
                said.append(str(getattr(event, "delta", "")))
                yield from give(event, so_far)
        finally:
            yield from calling(stream.aclose)
        if whole is None:
            raise StageError(Kind.TRANSIENT, "the stream ended in the middle of the answer")
        answer = ModelResponse(whole.output or items, Usage(), whole.id)
        answer.usage = whole.usage or answer.usage
        return answer

    def heard(self, reply: Any) -> Any:
        """Notes a client's reply, and gives it back."""
        if isinstance(reply, AsyncIterable):
            self._body = _chat("error")  # until a chunk says how it ended
            return _Chunks(reply, self)
        if isinstance(reply, BaseModel):
            self._body = _data(reply)
        return reply

    def add(self, chunk: Any) -> None:
        data = _data(chunk)
        self._body |= {key: data[key] for key in ("model", "usage", "service_tier") if key in data}
        for choice in data.get("choices", ()):
            if choice.get("finish_reason"):
                self._body |= _chat(choice["finish_reason"])

    def _read(self, answer: ModelResponse) -> Reply:
        api = "chat" if "choices" in self._body else "responses"
        reply = Reply.read(self._body, api, self._url, self._name) or Reply(self._name)
        if not reply.tokens:
            reply = evolve(reply, usage=_counts(answer.usage))
        if reply.price(self._calls.prices) is None:  # a gateway's own name may say more
            reply = evolve(reply, model=self._name)
        parts = (part for item in answer.output for part in getattr(item, "content", None) or ())
        # A user's handler may answer a refusal, and the runner goes on from a checkpoint.
        is_checkpoint = getattr(answer, "checkpoint_reason", None)
        is_the_sdks = is_checkpoint or any(part.type == "refusal" for part in parts)
        return evolve(reply, ending="") if is_the_sdks else reply


def _nothing() -> ModelResponse:
    return ModelResponse([], Usage(), None)


def _data(reply: Any) -> dict[str, Any]:
    return dict(reply.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False))


def _chat(ending: str) -> dict[str, Any]:
    return {"choices": [{"message": {}, "finish_reason": ending}]}


def _counts(usage: Any) -> dict[str, int]:
    details = usage.input_tokens_details
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": getattr(details, "cached_tokens", 0) or 0,
        "cache_write_tokens": getattr(details, "cache_write_tokens", 0) or 0,
    }


# --- Hearing the provider's reply


def _listening(client: AsyncOpenAI) -> AsyncOpenAI:
    """A copy that shows us its replies, and leaves retries to us."""
    return _with(_Listening, client.with_options(max_retries=0))


class _Listening:
    async def post(self: Any, *args: Any, **kwargs: Any) -> Any:
        reply = await super().post(*args, **kwargs)  # type: ignore[misc]
        # The SDK would take a background response's lack of output for its answer.
        while isinstance(reply, Response) and reply.status in ("queued", "in_progress"):
            reply = await self.with_options(max_retries=_POLLS).responses.retrieve(reply.id)
            await asyncio.sleep(0 if reply.status == "completed" else _POLL)
        return _heard(reply)


def _heard(reply: Any) -> Any:
    return request.heard(reply) if (request := _sending.get()) else reply


class _Chunks:
    def __init__(self, stream: Any, request: _Request) -> None:
        self._stream, self._request = stream, request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._stream:
            self._request.add(chunk)
            yield chunk


def _listen_to_gateways() -> None:
    """The SDK's models for LiteLLM and any-llm have no client, but call these functions."""
    for owner in sys.modules.get("litellm"), getattr(sys.modules.get("any_llm"), "AnyLLM", None):
        if owner:
            _listen_to(owner)


@cache
def _listen_to(gateway: object) -> None:
    async def complete(method: Any, *args: Any, **kwargs: Any) -> Any:
        return _heard(await method(*args, **kwargs))

    intercept(gateway, "acompletion", complete)


# --- An answer as a step's data


def _keep(answer: ModelResponse) -> Any:
    output = [item.to_dict(mode="json", warnings=False) for item in answer.output]
    usage = {name: getattr(answer.usage, name, 0) for name in _COUNTS}
    turn = {name: said for name in _TURN if (said := getattr(answer, name, None)) is not None}
    return {"id": answer.response_id, "output": output, "usage": usage} | turn


def _restore(data: Any) -> ModelResponse:
    output, turn = Response.construct(**data).output, {n: data[n] for n in _TURN if n in data}
    return ModelResponse(output, Usage(requests=1, **data["usage"]), data["id"], **turn)


def _completed(answer: ModelResponse) -> ResponseCompletedEvent:
    response = _keep(answer) | {"status": "completed"}
    return ResponseCompletedEvent.construct(type="response.completed", response=response)
