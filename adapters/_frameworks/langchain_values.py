"""Reads LangChain's answers and tool results, and stores them as data."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Send
from pydantic import BaseModel

from fsm.ports.handle import as_text

from .prices import Prices, Use
from .results import Codec, Results

# How providers say that an answer was cut off, in a message's metadata.
_ENDINGS = "finish_reason", "stop_reason", "stopReason", "done_reason"
_CUT_OFF = {"length", "max_tokens", "max_output_tokens"}

_FIELDS = {Command: ("graph", "update", "resume", "goto"), Send: ("node", "arg")}
_MESSAGES = AIMessage, HumanMessage, SystemMessage, ToolMessage
_CLASSES: dict[str, Any] = {sort.__name__: sort for sort in (*_FIELDS, *_MESSAGES, Document)}

# For the rest. It rebuilds only the types that LangGraph lists as safe, such as dates.
_serialiser = JsonPlusSerializer(allowed_msgpack_modules=None)


def _message(result: ChatResult) -> Any:
    return result.generations[0].message


def is_cut_off(result: ChatResult) -> bool:
    about = _message(result).response_metadata
    reasons = [*map(about.get, _ENDINGS), (about.get("incomplete_details") or {}).get("reason")]
    return any(str(reason).lower() in _CUT_OFF for reason in reasons)


def is_empty(result: ChatResult) -> bool:
    return not _message(result).content and not getattr(_message(result), "tool_calls", None)


def use_of(result: ChatResult, model: Mapping[str, Any], own: Prices) -> Use:
    message, asked = _message(result), model.get("ls_model_name", "")
    usage = getattr(message, "usage_metadata", None) or {}
    cached = usage.get("input_token_details", {})
    answering = message.response_metadata.get("model_name") or asked or model["ls_provider"]
    return Use(
        asked if asked in own else answering,
        model.get("ls_provider"),
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
        cached.get("cache_read") or 0,
        cached.get("cache_creation") or 0,
    )


def as_chunk(result: ChatResult) -> AIMessageChunk:
    fields = {name: value for name, value in _message(result) if name != "type"}
    return AIMessageChunk(**fields, chunk_position="last")


def _keep_answer(result: ChatResult) -> Any:
    messages = [message_chunk_to_message(each.message) for each in result.generations]
    return [m.model_dump(mode="json", exclude_defaults=True, warnings=False) for m in messages]


def _restore_answer(data: Any) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=AIMessage(**each)) for each in data])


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


def results(name: str = "", call_id: str | None = "") -> Results:
    """For one call. A result that an equal call has left must bear this one's id."""

    def of_data(data: Any) -> Any:
        if call_id is None:  # a node has called the tool with bare arguments
            return data
        return ToolMessage(as_text(data), name=name, tool_call_id=call_id)

    def plain(result: Any) -> Any:
        is_text = isinstance(result, ToolMessage) and result == of_data(result.text)
        return result.content if is_text else result

    def readdressed(data: Any) -> Any:
        if isinstance(data, list):
            return [readdressed(item) for item in data]
        if not isinstance(data, dict):
            return data
        if "ToolMessage" in data and call_id:
            return {"ToolMessage": data["ToolMessage"] | {"tool_call_id": call_id}}
        return {key: readdressed(item) for key, item in data.items()}

    def restore_made(data: Any) -> Any:
        return _restore_result(readdressed(data))

    return Results(Codec(_keep_result, _restore_result), _shown, of_data, plain, restore_made)


def _shown(result: Any) -> Any:
    if not isinstance(result, ToolMessage):
        raise LookupError("a command changes the graph's state, so the model must ask for it again")
    return result.content


ANSWER = Codec(_keep_answer, _restore_answer)
