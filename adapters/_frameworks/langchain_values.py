"""Reads LangChain's answers and tool results, and stores them as data."""

import json
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)
from langchain_core.outputs import ChatGeneration, LLMResult
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Send
from pydantic import BaseModel

from fsm import Denied
from fsm.ports.handle import Reply, as_text

from .results import Results

DENIED = "fsm_denied"

# Where providers say why an answer ended, in a message's metadata.
_ENDINGS = "finish_reason", "stop_reason", "stopReason", "done_reason", "normalized_finish_reason"

# The units of `genai-prices` that each detail of LangChain's usage counts towards.
_UNITS = {
    ("input", "cache_read"): ["cache_read_tokens"],
    ("input", "cache_creation"): ["cache_write_tokens"],
    ("input", "ephemeral_5m_input_tokens"): ["cache_write_tokens"],
    ("input", "ephemeral_1h_input_tokens"): ["cache_write_tokens", "cache_write_1h_tokens"],
    ("input", "audio"): ["input_audio_tokens"],
    ("output", "audio"): ["output_audio_tokens"],
}

_FIELDS = {Command: ("graph", "update", "resume", "goto"), Send: ("node", "arg")}
_MESSAGES = AIMessage, HumanMessage, SystemMessage, ToolMessage
_CLASSES: dict[str, Any] = {sort.__name__: sort for sort in (*_FIELDS, *_MESSAGES, Document)}

# For the rest. It rebuilds only the types that LangGraph lists as safe, such as dates.
_serialiser = JsonPlusSerializer(allowed_msgpack_modules=None)


def message_of(result: LLMResult) -> Any:
    return result.generations[0][0].message  # type: ignore[union-attr]


def reply_of(result: LLMResult, asked: str) -> Reply:
    message = message_of(result)
    about, used = message.response_metadata, message.usage_metadata or {}
    endings = [*map(about.get, _ENDINGS), (about.get("incomplete_details") or {}).get("reason")]
    ending = next((str(each) for each in endings if Reply("", ending=each).flaw()), "")
    if used.get("total_cost") == 0:  # LangChain's own cache has answered
        return Reply(asked, ending=ending, cost=0.0)
    name, provider = about.get("model_name") or asked, about.get("model_provider")
    terms = about | (about.get("usage") or {})  # Anthropic has them among its use
    tier, usage = terms.get("service_tier"), Counter[str]()
    for side in "input", "output":
        usage[f"{side}_tokens"] = used.get(f"{side}_tokens", 0)
        for detail, count in used.get(f"{side}_token_details", {}).items():
            for unit in _UNITS.get((side, detail.removeprefix(f"{tier}_")), ()):
                usage[unit] += count or 0
    usage["web_searches"] = sum(map(_is_search, message.content_blocks))
    return Reply(name, provider, +usage, ending, tier, speed=terms.get("speed"), asked=asked)


def _is_search(block: Any) -> bool:
    """Opening a page that was found is free."""
    is_web = block["type"] == "server_tool_call" and block["name"] == "web_search"
    return is_web and bool({"query", "queries"} & block["args"].keys())


def as_chunk(message: AIMessage) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    fields = {name: value for name, value in message if name != "type"}
    return AIMessageChunk(**fields, chunk_position="last")


def keep_answer(result: LLMResult) -> Any:
    if not message_of(result).content and not message_of(result).tool_calls:
        return None  # so that the next attempt asks again
    return [_as_data(each.message) for each in result.generations[0]]  # type: ignore[union-attr]


def _as_data(chunk: Any) -> Any:
    message = message_chunk_to_message(chunk)
    data = message.model_dump(mode="json", exclude_defaults=True, by_alias=True, warnings=False)
    if isinstance(message.additional_kwargs.get("parsed"), BaseModel):
        with suppress(ValueError):  # its dump may not be valid for its class, as its source is
            data["additional_kwargs"]["parsed"] = json.loads(message.text)
    if "input_tokens" not in data.get("usage_metadata", {}):  # a cache adds only a cost
        data.pop("usage_metadata", None)
    return data


def restore_answer(data: Any) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=AIMessage(**each)) for each in data]])


def _keep_result(value: Any) -> Any:
    """Data with each container tagged, since a graph's state needs its types back."""
    sort = type(value)
    if value is None or sort in (str, int, float, bool):
        return value
    if sort in (list, tuple):
        return {sort.__name__: [_keep_result(item) for item in value]}
    if sort is dict and all(type(key) is str for key in value):
        return {"dict": {key: _keep_result(item) for key, item in value.items()}}
    if _CLASSES.get(sort.__name__) is sort:
        fields = (
            dict(value)
            if isinstance(value, BaseModel)
            else {name: getattr(value, name) for name in _FIELDS[sort]}
        )
        return {sort.__name__: {name: _keep_result(item) for name, item in fields.items()}}
    form, packed = _serialiser.dumps_typed(value)
    if _serialiser.loads_typed((form, packed)) != value:
        raise ValueError(f"a {sort.__name__} in it would not come back the same")
    return {"packed": [form, b64encode(packed).decode()]}


def _restore_result(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "packed":
        return _serialiser.loads_typed((content[0], b64decode(content[1])))
    if tag in ("list", "tuple"):
        return (list if tag == "list" else tuple)(map(_restore_result, content))
    fields = {name: _restore_result(item) for name, item in content.items()}
    return fields if tag == "dict" else _CLASSES[tag](**fields)


def results(name: str = "", call_id: str | None = "", state: Any = None) -> Results:
    """For one call, whose tool can see `state`."""

    def of_data(data: Any) -> Any:
        if call_id is None:  # a node has called the tool with bare arguments
            return data
        return ToolMessage(as_text(data), name=name, tool_call_id=call_id)

    def plain(result: Any) -> Any:
        is_text = isinstance(result, ToolMessage) and result == of_data(result.text)
        return result.content if is_text else result

    def restore(data: Any) -> Any:
        result = _restore_result(data)
        return result if isinstance(result, ToolMessage) else _with_ids_of(state, result)

    def reuse(data: Any) -> Any:
        """What an equal call has left must answer this one. Its own answer is the last in it."""
        result = restore(data)
        answers = [each for each in _messages_in(result) if isinstance(each, ToolMessage)]
        if call_id and answers and all(each.tool_call_id != call_id for each in answers):
            _bring_up_to_date(result, answers[-1].tool_call_id, list(_messages_in(state)))
            answers[-1].tool_call_id = call_id
        return result

    denied = partial(denial, name, call_id)
    return Results(_keep_result, restore, denied, _shown, of_data, plain, reuse)


def _with_ids_of(state: Any, result: Any) -> Any:
    """A replay gives the state's messages new ids. Copies with the old ones would be added anew."""
    current = list(_messages_in(state))
    for message in (each for each in _messages_in(result) if each.id):
        if same := next((m for m in current if dict(m, id=None) == dict(message, id=None)), None):
            current.remove(same)
            message.id = same.id
    return result


def _bring_up_to_date(result: Any, old_call: str, current: list[BaseMessage]) -> None:
    """A handover copies the message that asked for it, alone or with all those before it."""
    for copies in [part for part in _parts_of(result) if type(part) is list]:
        for end, message in enumerate(copies, 1):
            if any(call["id"] == old_call for call in getattr(message, "tool_calls", ())):
                copies[:end] = current if end > 1 else current[-1:]
                break


def _messages_in(value: Any) -> Iterator[BaseMessage]:
    return (part for part in _parts_of(value) if isinstance(part, BaseMessage))


def _parts_of(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, ToolRuntime):
        yield from _parts_of(value.state)
    elif isinstance(value, Command | Send):
        yield from _parts_of(tuple(getattr(value, name) for name in _FIELDS[type(value)]))
    elif isinstance(value, dict | BaseModel) and not isinstance(value, BaseMessage):
        yield from _parts_of(tuple(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts_of(item)


def denial(name: str, call_id: str | None, refusal: Denied) -> ToolMessage:
    """What the model is told. It is marked, since the watchdog would stop at such an error."""
    if call_id is None:  # no model has asked for it
        raise refusal
    about = {"name": name, "tool_call_id": call_id, "response_metadata": {DENIED: True}}
    return ToolMessage(refusal.reason, status="error", **about)


def _shown(result: Any) -> Any:
    if not isinstance(result, ToolMessage):
        raise LookupError("a command changes the graph's state, so the model must ask for it again")
    return result.content
