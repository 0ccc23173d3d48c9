"""`fsm audit` on OpenTelemetry spans, and on calls that have no id."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.command_line import invoke
from support.transcripts import anthropic, openai, opentelemetry

FIND, LIST = ("find", {"name": "tides"}, "nothing"), ("ls", {}, "a")
LOOP = [LIST, FIND, FIND, FIND]


@pytest.fixture
def audit(tmp_path):
    def run(content, code):
        (path := tmp_path / "run.json").write_text(
            content if isinstance(content, str) else json.dumps(content)
        )
        return invoke("audit", str(path), code=code).output

    return run


def tool(name, arguments, result):
    return {
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": result,
    }


def printed(all_attributes):
    """As the SDK's console exporter prints them, here with the last first."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for number, attributes in enumerate(all_attributes, 1):
        tracer = provider.get_tracer("test")
        tracer.start_span("span", attributes=attributes, start_time=number * 10**9).end()
    return "\n".join(span.to_json() for span in reversed(exporter.get_finished_spans()))


def otlp(all_attributes, **more):
    def typed(value):
        if isinstance(value, dict):
            return {
                "kvlistValue": {"values": [{"key": k, "value": typed(value[k])} for k in value]}
            }
        if isinstance(value, list):
            return {"arrayValue": {"values": [*map(typed, value)]}}
        return {"stringValue": value}

    spans = [
        {"name": "span", "startTimeUnixNano": str(8 + number), **more}
        | {"attributes": typed(attributes)["kvlistValue"]["values"]}
        for number, attributes in enumerate(all_attributes)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans[::-1]}]}]}


def requests(written):
    talk = list(opentelemetry(LOOP))
    return [{"gen_ai.input.messages": written(talk[:end])} for end in range(0, len(talk) + 1, 2)]


@pytest.mark.parametrize(
    "spans",
    [
        printed([{"gen_ai.operation.name": "chat"}, *(tool(*call) for call in LOOP)]),
        otlp([tool(*call) for call in LOOP]),
        printed(requests(json.dumps)),
        otlp(requests(list)),
    ],
    ids=["tools", "tools in OTLP", "requests", "requests in OTLP"],
)
def test_spans_are_read_in_the_order_that_they_began(audit, spans):
    said = audit(spans, 7)
    assert "(opentelemetry): 4 tool calls, 1 finding" in said
    assert "call 4, find: loop_detected" in said


def test_a_failed_span_has_its_error_as_its_result(audit):
    asked = {"gen_ai.tool.name": "find", "gen_ai.tool.call.arguments": "{}"}
    assert "3 tool calls" in audit(otlp([asked] * 3, status={"code": 2, "message": "refused"}), 7)


@pytest.mark.parametrize(
    ("attributes", "why"),
    [
        ({"http.method": "GET"}, "spans have no gen_ai.tool.name"),
        ({"gen_ai.tool.name": "ls"}, "has no gen_ai.tool.call.arguments"),
        ({"gen_ai.tool.name": "ls", "tool_arguments": "{}"}, "has no gen_ai.tool.call.result"),
        ({"gen_ai.input.messages": "[{"}, "gen_ai.input.messages cannot be read"),
        ({"gen_ai.output.messages": [{"parts": [{"type": "tool_call"}]}]}, "has no id"),
    ],
)
def test_spans_that_show_no_calls_are_refused_for_that(audit, attributes, why):
    said = audit(otlp([attributes]), 2)
    assert why in said and "known format" not in said


def without(data, *keys):
    if isinstance(data, dict):
        return {key: without(value, *keys) for key, value in data.items() if key not in keys}
    return [without(each, *keys) for each in data] if isinstance(data, list) else data


@pytest.mark.parametrize("form", [openai, anthropic, opentelemetry])
def test_a_call_with_no_id_is_read_or_refused_and_never_left_out(audit, form):
    *earlier, call, result = form(LOOP)
    ids = "id", "tool_call_id", "tool_use_id"

    assert "4 tool calls" in audit(without([*earlier, call, result], *ids), 7)
    assert "this call has no id" in audit([without(call, *ids)], 2)
    assert "this call has no id" in audit([*earlier, without(call, *ids), result], 2)
    assert "result has no call's id" in audit([*earlier, call, without(result, *ids)], 2)
