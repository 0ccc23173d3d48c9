"""LangChain's model calls inside a stage as steps, whoever makes them.

Middleware would reach only the agents that are given it, a callback cannot answer a call, and a
cache sees no stream. So the public methods that every call goes through are intercepted.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from contextvars import Context
from functools import partial
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult

from fsm import current_attempt
from fsm.ports.handle import Reply, calling, give, procedure

from .._model_calls import Steps, next_of, service_of, since_answer
from .conversations import conversation
from .intercepting import intercept, started
from .langchain_tools import askers, record_errors
from .langchain_values import as_chunk, keep_answer, message_of, reply_of, restore_answer, results
from .langgraph_migration import old_answer
from .langgraph_positions import current_calls, digest, position, speaker
from .recording import Calls

# The fields in which providers' classes keep these.
_NAMES = "model_name", "model", "model_id", "deployment_name"
_ADDRESSES = "azure_endpoint", "openai_api_base", "anthropic_api_url", "base_url", "endpoint_url"

_TRACING = {"tags", "metadata", "run_name", "run_id"}  # options that are no part of a request
_FEEDBACK = "fsm-feedback"  # a message's id


def install() -> None:
    intercept(BaseChatModel, "generate", _generate)
    intercept(BaseChatModel, "agenerate", _generate)
    intercept(BaseChatModel, "stream", _stream)
    intercept(BaseChatModel, "astream", _stream)
    intercept(BaseChatModel, "stream_events", _stream_events)
    intercept(BaseChatModel, "astream_events", _stream_events)


@procedure
def _request(
    calls: Calls, model: BaseChatModel, messages: Any, options: Any, send: Callable[[Any], Any]
) -> Steps:
    """`send` is given the messages to send, and gives an `LLMResult`."""
    recorder, where = calls.recorder, position(calls.recorder)
    name, about = _name(model, options), model.metadata or {}
    price = about.get("fsm_price")

    # An agent's call stays the same call when a fallback model answers it.
    is_agents = where and options.get("tools")
    settings = {key: value for key, value in options.items() if key not in _TRACING}
    asked = None if is_agents else [name, model.asdict(), settings]

    def identity(told: Callable[[Any], str] = str) -> Any:
        return [calls.scope, where, digest([asked, _ends_of(messages, told)])]

    yield from record_errors(recorder, messages)
    talk, to_send = _going_on(messages) if is_agents and not calls.is_inner else (None, messages)
    result = old_answer(recorder, identity, restore_answer) or (
        yield from recorder.request(
            identity(),
            partial(send, to_send),
            partial(reply_of, asked=name),
            keep_answer,
            restore_answer,
            uses=service_of(_field(model, _ADDRESSES), name, type(model).__name__),
            prices=Reply.check_prices({name: price} if price else {}),
            partial=bool(about.get("fsm_partial")),
            asked=_asked(name, to_send),
            resend=False,  # a fallback may lie round this call, and nothing says whether one does
        )
    )
    if talk:
        ids = (call["id"] for call in message_of(result).tool_calls)
        askers(recorder).update(dict.fromkeys(ids, talk))
    return result


def _asked(model: str, messages: list[BaseMessage]) -> dict[str, Any]:
    new = since_answer(messages, lambda message: isinstance(message, AIMessage))
    said = [{"type": each.type, "content": each.content} for each in new if each.type != "tool"]
    return {"model": model, "messages": said}


def _name(model: BaseChatModel, options: Any) -> str:
    return options.get("model") or _field(model, _NAMES) or type(model).__name__


def _field(model: BaseChatModel, names: Sequence[str]) -> str:
    values = (getattr(model, name, None) for name in names)
    return next((value for value in values if value and isinstance(value, str)), "")


def _going_on(messages: list[BaseMessage]) -> tuple[Any, list[BaseMessage]]:
    """The agent's conversation, and the messages with its earlier attempts after the prompt."""
    prompts = [n for n, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if not prompts or messages[prompts[-1]].id == _FEEDBACK:  # one model has passed it to another
        return None, messages
    system = [message.text for message in messages if message.type == "system"]
    agent, at = " ".join([ascii(speaker()), *system]), prompts[-1]
    prompt = messages[at]
    talk = conversation(current_attempt(), agent, prompt.text, results())
    if not (earlier := talk.missing({getattr(m, "tool_call_id", None) for m in messages[:at]})):
        return talk, messages
    is_text = isinstance(prompt.content, str)
    between: list[Any] = [HumanMessage(talk.prompt(prompt.text)) if is_text else prompt]
    for id, name, arguments, result in earlier:
        asked = {"id": id, "name": name, "args": json.loads(arguments)}
        between += AIMessage("", tool_calls=[asked]), ToolMessage(result, tool_call_id=id)
    between += AIMessage(talk.answer), HumanMessage(talk.feedback, id=_FEEDBACK)
    return talk, [*messages[:at], *between, *messages[at + 1 :]]


def _ends_of(messages: Sequence[BaseMessage], told: Callable[[Any], str]) -> Any:
    """How a conversation begins and ends. The model's last answer stands for all between."""

    def known_by(message: BaseMessage) -> Any:
        if isinstance(message, ToolMessage):  # a tool that runs again may say something else
            return message.tool_call_id
        if isinstance(message, AIMessage):
            return [message.text, [[call["id"], call["name"]] for call in message.tool_calls]]
        is_system = message.type == "system"
        return [message.type, told(message.content) if is_system else message.content]

    is_answer = [isinstance(m, AIMessage) and bool(m.id and m.response_metadata) for m in messages]
    if any(is_answer):
        last = len(messages) - 1 - is_answer[::-1].index(True)
        messages = [*messages[: is_answer.index(True)], *messages[last:]]
    return [len(is_answer), *map(known_by, messages)]


# --- LangChain's methods


def _generate(
    method: Any, model: Any, messages: Any, stop: Any = None, callbacks: Any = None, **options: Any
) -> Any:
    generate = partial(method, model, stop=stop, callbacks=callbacks, **options)
    if (calls := current_calls()) is None:
        return generate(messages)

    @procedure
    def send(prompt: Any) -> Steps:
        try:
            return (yield from calling(partial(generate, [prompt])))
        except Exception as error:  # OpenAI's client raises for structured output that is cut off
            if reply := Reply.read(getattr(error, "completion", None)):
                calls.recorder.charge(reply)
            raise

    @procedure
    def answers() -> Steps:
        asked = options | {"stop": stop}
        requests = [_request(calls, model, each, asked, send) for each in messages]
        if len(requests) == 1:
            return (yield from requests[0])
        if iscoroutinefunction(method):
            results = yield from calling(partial(asyncio.gather, *requests))
        else:
            results = [each.run() for each in requests]
        return LLMResult(generations=[each.generations[0] for each in results])

    return started(answers(), method)


def _stream(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    if (calls := current_calls()) is None:
        return method(model, input, config, **options)
    is_async, chunks = isasyncgenfunction(method), list[Any]()

    def whole() -> LLMResult:
        # A model that cannot stream gives one whole message.
        message = add_ai_message_chunks(*chunks) if chunks[1:] else chunks[0]
        return LLMResult(generations=[[ChatGeneration(message=message)]])

    def so_far(messages: Any) -> Reply:
        sent = [options.get("tools"), *(message.content for message in messages)]
        return reply_of(whole(), _name(model, options)).estimated(sent, message_of(whole()).text)

    @procedure
    def send(messages: Any) -> Steps:
        live = method(model, messages, config, **options)
        try:
            while chunk := (yield from next_of(live)):
                chunks.append(chunk)
                yield from give(chunk, partial(so_far, messages))
        finally:
            yield from calling(live.aclose if is_async else live.close)
        return whole()

    @procedure
    def answer() -> Steps:
        messages = convert_to_messages([input] if isinstance(input, str) else input)
        result = yield from _request(calls, model, messages, options, send)
        if not chunks:
            yield from give(as_chunk(message_of(result)))

    return answer().apieces() if is_async else answer().pieces()


def _stream_events(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    """Version 3 does not go through `stream`, so a model that calls that stands in."""
    if options.get("version") != "v3" or current_calls() is None:
        return method(model, input, config, **options)
    relay = _Relay(messages=iter(()), model=model, config=config)
    begin = partial(method, relay, input, **options)
    # In an empty context, so that callbacks hear only of the model's own call.
    if method.__name__ == "astream_events":
        return asyncio.create_task(begin(), context=Context())
    return Context().run(begin)


class _Relay(GenericFakeChatModel):
    """These two methods are LangChain's way to write a model that streams."""

    model: Any
    config: Any

    def _stream(self, messages: Any, *_: Any, **options: Any) -> Iterator[Any]:
        del options["run_manager"]
        for chunk in self.model.stream(messages, self.config, **options):
            yield ChatGenerationChunk(message=as_chunk(chunk))

    async def _astream(self, messages: Any, *_: Any, **options: Any) -> AsyncIterator[Any]:
        del options["run_manager"]
        async with aclosing(self.model.astream(messages, self.config, **options)) as chunks:
            async for chunk in chunks:
                yield ChatGenerationChunk(message=as_chunk(chunk))
