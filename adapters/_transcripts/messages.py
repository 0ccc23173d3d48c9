"""The messages of model APIs and agent frameworks."""

from .entries import (
    Entry,
    Events,
    Request,
    Result,
    first,
    named_request,
    object_at,
    objects_at,
    parts,
    unwrapped,
)


def anthropic(entry: Entry) -> Events:
    for block in _blocks(entry):
        kind = str(block.get("type"))
        # The suffixes take in `server_tool_use`, `mcp_tool_result` and their like.
        if kind.endswith("tool_use"):
            yield named_request(block.get("id"), block)
        elif kind.endswith("tool_result"):
            failed = block.get("is_error") is True
            yield Result(block.get("tool_use_id"), block.get("content"), failed)


def _blocks(entry: Entry) -> list[Entry]:
    if entry.get("type") == "progress":  # holds a whole record of a sub-agent's log
        entry = unwrapped(unwrapped(entry, "data"))
    return parts(unwrapped(entry), "content")


def is_anthropic(entry: Entry) -> bool:
    kinds = (str(block.get("type")) for block in _blocks(entry))
    return any(kind.endswith(("tool_use", "tool_result")) for kind in kinds)


def openai(entry: Entry) -> Events:
    message = unwrapped(entry)
    for call in objects_at(message, "tool_calls"):
        yield named_request(call.get("id"), call.get("function") or call.get("custom") or call)
    if old_style := message.get("function_call"):
        yield named_request("", old_style)
    if message.get("role") in ("tool", "function"):
        call_id = message.get("tool_call_id") if message["role"] == "tool" else ""
        yield Result(call_id, message.get("content"))


def is_openai(entry: Entry) -> bool:
    message = unwrapped(entry)
    calls = message.get("tool_calls") or message.get("function_call")
    return "role" in message and bool(calls or message["role"] in ("tool", "function"))


def is_chat(entry: Entry) -> bool:
    """Chat formats look alike until a tool is called."""
    message = unwrapped(entry)
    return "role" in message and "content" in message


_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_OUTPUTS = ("error", "output", "outputs", "results", "result", "tools")


def responses(entry: Entry) -> Events:
    """Each kind of tool has an item `KIND_call`, and most have an item `KIND_call_output`."""
    for item in _items(entry):
        kind, call_id = str(item.get("type")), first(item, "call_id", "id")
        if kind in ("function_call", "custom_tool_call"):
            yield named_request(call_id, item)
        elif kind.endswith("_call"):
            tool = item.get("name") or kind.removesuffix("_call")
            yield Request(call_id, tool, first(item, *_ARGUMENTS))
        # A tool that the provider runs has no `call_id`, and its result is in the call's own item.
        hosted = kind.endswith("_call") and "name" not in item and not item.get("call_id")
        if hosted or kind == "mcp_call" or kind.endswith(("_call_output", "_search_output")):
            failed = bool(item.get("error")) or item.get("status") == "failed"
            yield Result(call_id, first(item, *_OUTPUTS), failed or None)


def _items(entry: Entry) -> list[Entry]:
    if entry.get("type") == "event_msg":  # in a Codex session, for display only
        return []
    whole_response = entry.get("object") == "response"
    return parts(entry, "output") if whole_response else [unwrapped(entry, "payload")]


def is_responses(entry: Entry) -> bool:
    calls = (item for item in _items(entry) if str(item.get("type")).endswith("_call"))
    # Other programs have events of the type "tool_call", in shapes of their own.
    return any(call["type"] != "tool_call" for call in calls)


def langchain(entry: Entry) -> Events:
    message = _langchain_fields(entry)
    for call in objects_at(message, "tool_calls") + objects_at(message, "invalid_tool_calls"):
        yield named_request(call.get("id"), call)
    if "tool_call_id" in message:
        failed = message.get("status") == "error"
        yield Result(message["tool_call_id"], message.get("content"), failed or None)


def _langchain_fields(entry: Entry) -> Entry:
    """`dumpd` puts them under "kwargs", `messages_to_dict` under "data", `model_dump` on top."""
    return unwrapped(entry, "kwargs" if "lc" in entry else "data")


def is_langchain(entry: Entry) -> bool:
    message = _langchain_fields(entry)
    is_message = "lc" in entry or entry.get("type") in ("human", "ai", "tool", "AIMessageChunk")
    return is_message and "content" in message and "role" not in message


def pydantic_ai(entry: Entry) -> Events:
    for part in parts(entry, "parts"):
        kind, call_id = str(part.get("part_kind")), part.get("tool_call_id")
        if kind.endswith("tool-call"):
            yield Request(call_id, part.get("tool_name"), part.get("args"))
        elif kind.endswith("tool-return"):
            yield Result(call_id, part.get("content"), part.get("outcome", "success") != "success")
        elif kind == "retry-prompt" and part.get("tool_name"):
            yield Result(call_id, part.get("content"), failed=True)


def is_pydantic_ai(entry: Entry) -> bool:
    return any("part_kind" in part for part in parts(entry, "parts"))


def opentelemetry(entry: Entry) -> Events:
    for part in parts(entry, "parts"):
        kind = str(part.get("type"))
        if kind == "tool_call":
            yield named_request(part.get("id"), part)
        elif kind == "tool_call_response":  # the conventions say "response"; Pydantic AI, "result"
            yield Result(part.get("id"), first(part, "response", "result"), part.get("failed"))


def is_opentelemetry(entry: Entry) -> bool:
    return "role" in entry and any("type" in part for part in parts(entry, "parts"))


def gemini(entry: Entry, key: str = "parts") -> Events:
    """The ids are optional. Without them, results go by the tool's name, in order."""
    for part in parts(entry, key):
        for spelling in ("functionCall", "function_call"):
            if call := object_at(part, spelling):
                yield named_request(first(call, "id", "name"), call)
        for spelling in ("functionResponse", "function_response"):
            if answer := object_at(part, spelling):
                response = object_at(answer, "response")
                content = first(response, "error", "output") if len(response) == 1 else None
                failed = bool(response.get("error"))
                yield Result(first(answer, "id", "name"), content or response, failed)


def is_gemini(entry: Entry) -> bool:
    keys = {"text", "functionCall", "function_call", "functionResponse", "function_response"}
    return "role" in entry and any(keys & set(p) and "type" not in p for p in parts(entry, "parts"))
