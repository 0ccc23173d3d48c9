"""OpenTelemetry spans, in OTLP's JSON or as the SDK prints them, made into messages."""

from collections.abc import Iterator
from typing import Any

from fsm import DefinitionError
from fsm.ports.handle import as_text, read_json

from .entries import Entry, Located, first, object_at, objects_at, parts

_NESTING = "resourceSpans", "scopeSpans", "spans"
_MESSAGES = "gen_ai.input.messages", "gen_ai.output.messages"
_ARGUMENTS = "gen_ai.tool.call.arguments", "tool_arguments"  # the second is an older Pydantic AI's
_RESULT = "gen_ai.tool.call.result", "tool_response"
_ERROR = 2, "ERROR", "STATUS_CODE_ERROR"


def messages_in(documents: list[tuple[str, Any]]) -> Located | None:
    """From the tools' spans, or else from the models'. None if the file has no spans."""
    spans = [(where, span) for where, document in documents for span in _spans(document)]
    if not spans:
        return None
    spans.sort(key=lambda each: _start(each[1]))  # they are exported as they end
    named = [(f"{where}, span {span.get('name')!r:.60}", span) for where, span in spans]
    calls = [(where, call) for where, span in named if (call := _tool_call(where, span))]
    if found := calls or list(_model_messages(named)):
        return found
    raise DefinitionError(
        f"{spans[0][0]}: these OpenTelemetry spans have no gen_ai.tool.name and no "
        "gen_ai.input.messages, so they show no calls. Record them with their content"
    )


def _spans(data: Any) -> Iterator[Entry]:
    if isinstance(data, list):
        yield from (span for each in data for span in _spans(each))
    elif isinstance(data, dict):
        if isinstance(data.get("attributes"), dict | list) and "name" in data:
            yield data
        else:
            yield from _spans([data.get(key) for key in _NESTING])


def _start(span: Entry) -> tuple[int, str]:
    """A number or an ISO time, either of which sorts by its length and then as text."""
    time = as_text(first(span, "startTimeUnixNano", "start_time", "startTime") or "")
    return len(time), time


def _attributes(span: Entry) -> Entry:
    given = span["attributes"]
    return given if isinstance(given, dict) else _plain({"kvlistValue": {"values": given}})


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"kvlistValue": dict(pairs)}:
            return {
                str(pair.get("key")): _plain(pair.get("value")) for pair in parts(pairs, "values")
            }
        case {"arrayValue": dict(array)}:
            return [_plain(item) for item in parts(array, "values")]
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _tool_call(where: str, span: Entry) -> Entry | None:
    facts, status = _attributes(span), object_at(span, "status")
    if "gen_ai.tool.name" not in facts:
        return None
    arguments, result = first(facts, *_ARGUMENTS), first(facts, *_RESULT)
    failed = "error.type" in facts or first(status, "code", "status_code") in _ERROR
    if failed and result is None:
        result = first(status, "message", "description") or facts.get("error.type")
    if arguments is None or (result is None and not failed):  # all such calls would look alike
        lacking = _ARGUMENTS[0] if arguments is None else _RESULT[0]
        raise DefinitionError(f"{where}: has no {lacking}. Record the spans with their content")
    call = {"type": "tool_call", "name": facts["gen_ai.tool.name"], "arguments": arguments}
    answer = {"type": "tool_call_response", "response": result, "failed": failed}
    return {"role": "tool", "parts": [call, answer]}


def _model_messages(spans: Located) -> Iterator[tuple[str, Entry]]:
    """Each request has the conversation so far, so a part counts only when it first appears."""
    seen = set()
    for where, span in spans:
        facts = _attributes(span)
        for message in (each for key in _MESSAGES for each in _listed(where, facts, key)):
            new = []
            for part in parts(message, "parts"):
                if "tool_call" in str(part.get("type")) and part.get("id") is None:
                    raise DefinitionError(f"{where}: a call or its result has no id")
                if (key := as_text([part.get("type"), part.get("id")])) not in seen:
                    seen.add(key)
                    new.append(part)
            yield where, {"role": message.get("role"), "parts": new}


def _listed(where: str, facts: Entry, key: str) -> list[Entry]:
    try:
        value = facts.get(key)
        return objects_at({key: read_json(value) if isinstance(value, str) else value}, key)
    except ValueError as error:
        raise DefinitionError(f"{where}: {key} cannot be read: {error}") from None
