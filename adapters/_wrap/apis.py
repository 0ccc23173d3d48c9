"""How each model API spells a conversation: its messages, its tool calls and their results."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fsm.ports.handle import as_text

Body = dict[str, Any]
Item = dict[str, Any]  # a message, or one of the Responses API's items

_INSTRUCTIONS = "system", "instructions", "systemInstruction"
NEW_THREAD = {"type": "create"}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any  # data, or JSON text


class Result(NamedTuple):
    id: str
    content: Any
    is_error: bool = False


class Api(NamedTuple):
    name: str  # as `Reply.read` knows it
    path: str  # a pattern for the end of its address
    key: str  # of the conversation, in a request
    said: Callable[[Body], list[Item]]  # a reply, as it is sent back
    calls: Callable[[Item], Iterator[ToolCall]]
    results: Callable[[Item], Iterator[Result]]
    answering: Callable[[list[tuple[ToolCall, Any]]], list[Item]]
    message: Callable[[str, str], Item] = lambda role, text: {"role": role, "content": text}


def _parts(item: Item, key: str = "content") -> list[Item]:
    return parts if isinstance(parts := item.get(key), list) else []


# --- OpenAI's chat completions


def _chat_calls(item: Item) -> Iterator[ToolCall]:
    for call in _parts(item, "tool_calls"):
        asked = call.get("function") or call["custom"]
        yield ToolCall(
            call.get("id") or "", asked["name"], asked.get("arguments", asked.get("input"))
        )


def _chat_results(item: Item) -> Iterator[Result]:
    if item.get("role") == "tool":
        yield Result(item.get("tool_call_id") or "", item.get("content"))


def _chat_answering(results: list[tuple[ToolCall, Any]]) -> list[Item]:
    return [{"role": "tool", "tool_call_id": c.id, "content": as_text(r)} for c, r in results]


# --- OpenAI's Responses


def _responses_calls(item: Item) -> Iterator[ToolCall]:
    """Only the calls that the client is to make have a `call_id`."""
    if "call_id" in item and item["type"].endswith("_call"):
        given = (item[key] for key in ("arguments", "input", "action", "operation") if key in item)
        yield ToolCall(item["call_id"], item.get("name") or item["type"], next(given, None))


def _responses_results(item: Item) -> Iterator[Result]:
    if str(item.get("type")).endswith("_call_output"):
        yield Result(item.get("call_id") or "", item.get("output"))


def _responses_answering(results: list[tuple[ToolCall, Any]]) -> list[Item]:
    return [
        {"type": "function_call_output", "call_id": call.id, "output": as_text(result)}
        for call, result in results
    ]


# --- Anthropic's Messages


def _messages_calls(item: Item) -> Iterator[ToolCall]:
    uses = (part for part in _parts(item) if part.get("type") == "tool_use")
    return (ToolCall(use["id"], use["name"], use.get("input")) for use in uses)


def _messages_results(item: Item) -> Iterator[Result]:
    parts = (part for part in _parts(item) if part.get("type") == "tool_result")
    return (Result(p["tool_use_id"], p.get("content"), bool(p.get("is_error"))) for p in parts)


def _messages_answering(results: list[tuple[ToolCall, Any]]) -> list[Item]:
    parts = [
        {"type": "tool_result", "tool_use_id": c.id, "content": as_text(r)} for c, r in results
    ]
    return [{"role": "user", "content": parts}]


# --- Gemini, whose calls may have no id, and are then known by their names


def _gemini_calls(item: Item) -> Iterator[ToolCall]:
    calls = (part["functionCall"] for part in _parts(item, "parts") if part.get("functionCall"))
    return (ToolCall(call["name"], call["name"], call.get("args")) for call in calls)


def _gemini_results(item: Item) -> Iterator[Result]:
    for part in _parts(item, "parts"):
        if result := part.get("functionResponse") or part.get("function_response"):
            yield Result(result["name"], result.get("response"))


def _gemini_answering(results: list[tuple[ToolCall, Any]]) -> list[Item]:
    parts = [
        {"name": call.name, "response": result if isinstance(result, dict) else {"result": result}}
        for call, result in results
    ]
    return [{"role": "user", "parts": [{"functionResponse": part} for part in parts]}]


def _gemini_message(role: str, text: str) -> Item:
    return {"role": "user" if role == "user" else "model", "parts": [{"text": text}]}


APIS = (
    Api(
        name="chat",
        path=r"/chat/completions",
        key="messages",
        said=lambda reply: [{"role": "assistant"} | reply["choices"][0]["message"]],
        calls=_chat_calls,
        results=_chat_results,
        answering=_chat_answering,
    ),
    Api(
        name="responses",
        path=r"/responses",
        key="input",
        said=lambda reply: reply["output"],
        calls=_responses_calls,
        results=_responses_results,
        answering=_responses_answering,
    ),
    Api(
        name="messages",
        path=r"/v1/messages|/anthropic/models/[^/]+:(?:streamR|r)awPredict",
        key="messages",
        said=lambda reply: [{"role": "assistant", "content": reply["content"]}],
        calls=_messages_calls,
        results=_messages_results,
        answering=_messages_answering,
    ),
    Api(
        name="gemini",
        path=r"/[^/]+:(?:streamG|g)enerateContent",
        key="contents",
        said=lambda reply: [{"role": "model"} | (reply["candidates"][0].get("content") or {})],
        calls=_gemini_calls,
        results=_gemini_results,
        answering=_gemini_answering,
        message=_gemini_message,
    ),
)


def api_at(path: str) -> Api | None:
    return next((api for api in APIS if re.search(f"(?:{api.path})/?$", path)), None)


def items_in(api: Api, body: Any) -> list[Item] | None:
    """The request's conversation. `None` if it is no request of this API, which may refuse it."""
    items = body.get(api.key, []) if isinstance(body, dict) else None
    if isinstance(items, str):
        return [api.message("user", items)]
    is_list = isinstance(items, list) and (items or api.name == "responses" or thread_of(body))
    return items if is_list and all(isinstance(item, dict) for item in items or ()) else None


def thread_of(body: Body) -> str:
    """The reply that a request goes on from, if Anthropic's server holds the messages up to it."""
    thread = body.get("thread")
    return str(thread.get("previous_message_id", "")) if isinstance(thread, dict) else ""


def with_thread(body: Body, threads: dict[str, Body]) -> Body:
    """The request as it would begin a new thread, with all that the server holds."""
    if not (held := threads.get(thread_of(body))):
        return body
    fixed = {key: held[key] for key in ("system", "tools") if key in held}
    return fixed | body | {"thread": NEW_THREAD, "messages": held["messages"] + body["messages"]}


def calls_in(api: Api, reply: Body) -> list[ToolCall]:
    return [call for item in api.said(reply) for call in api.calls(item)]


def ids_in(api: Api, *items: Item) -> set[str]:
    """Those of the calls that the messages make or answer."""
    made = {call.id for item in items for call in api.calls(item)}
    return made | {result.id for item in items for result in api.results(item)}


def start_of_turn(api: Api, items: list[Item], call: str) -> int | None:
    """The position of the last reply that asks for this call."""
    asking = (n for n, item in enumerate(items) if any(c.id == call for c in api.calls(item)))
    start = max(asking, default=None)
    # A reply of the Responses API is several items.
    while start and api.name == "responses" and _is_said(items[start - 1]):
        start -= 1
    return start


def _is_said(item: Item) -> bool:
    return is_answer(item) or item.get("type") == "reasoning"


def instructions_in(items: list[Item], settings: Body) -> list[Any]:
    return [*map(settings.get, _INSTRUCTIONS), *filter(is_system, items)]


def tools_of(body: Body) -> list[str] | None:
    """The names of the tools on offer. `None` if one of them has no name of its own."""
    tools = [each for tool in _parts(body, "tools") for each in _declared(tool)]
    named = [tool.get("function") or tool.get("custom") or tool for tool in tools]
    names = [tool.get("name", "") if tool.get("type") != "namespace" else "" for tool in named]
    return names if names and all(names) else None


def _declared(tool: Item) -> list[Item]:
    return tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]


def may_call(body: Body) -> bool:
    return bool(body.get("tools") or thread_of(body)) and '"none"' not in _choice_in(body)[1]


def _choice_in(body: Body) -> tuple[Any, str]:
    choice = body.get("tool_choice") or (body.get("toolConfig") or {}).get("functionCallingConfig")
    return choice, json.dumps(choice or "auto").lower()


def must_call(body: Body) -> int:
    """Among how many tools the model has to choose, or 0 if it may answer in text."""
    choice, text = _choice_in(body)
    if re.search(r'"(?:auto|none|validated)"', text):
        return 0
    allowed = _parts(choice, "allowedFunctionNames") if isinstance(choice, dict) else []
    return text.count('"name"') or len(allowed or tools_of(body) or "??")


def plain(item: Item) -> Item:
    """Without the cache marks that callers move to the newest message at each turn."""
    if not (parts := _parts(item)):
        return item
    parts = [
        {key: value for key, value in part.items() if key != "cache_control"}
        if isinstance(part, dict) and "cache_control" in part
        else part
        for part in parts
    ]
    is_text = parts == [{"type": "text", "text": text_of(parts[0])}]
    return item | {"content": parts[0]["text"] if is_text else parts}


def is_system(item: Item) -> bool:
    return item.get("role") in ("system", "developer")


def is_answer(item: Item) -> bool:
    return item.get("role") in ("assistant", "model") or str(item.get("type")).endswith("_call")


def text_of(data: Any) -> str:
    """What messages or their parts say."""
    if isinstance(data, list):
        return "\n".join(map(text_of, data))
    if isinstance(data, dict):
        inner = (data[key] for key in ("text", "content", "parts") if key in data)
        return text_of(next(inner, None) or as_text(data))
    return as_text(data)
