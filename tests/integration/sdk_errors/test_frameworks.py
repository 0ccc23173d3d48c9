"""The exceptions of agent frameworks: from real runs, or else built from their own classes."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core import exceptions as langchain
from langchain_core.output_parsers import PydanticOutputParser
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from mcp import Client, MCPError
from mcp.server import MCPServer
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import exceptions as pydantic
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from fsm import classify
from support.http import Reply, serve


def failure_of(work):
    with pytest.raises(Exception) as raised:
        asyncio.run(work)
    return classify(raised.value)


def calls(tool):
    call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    return completion({"tool_calls": [call]}, "tool_calls")


def completion(message, finish_reason="stop"):
    message = {"role": "assistant", **message}
    return Reply(
        body={
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
            "usage": {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 10},
        }
    )


def ping() -> str:
    return "pong"


async def with_pydantic_ai(url, **limits):
    async with AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        limit = pydantic_ai.UsageLimits(request_limit=3, **limits)
        await pydantic_ai.Agent(model, tools=[ping]).run("go", usage_limits=limit)


async def with_agents(url, **options):
    async with AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
        model = agents.OpenAIChatCompletionsModel("m", client)
        agent = agents.Agent("a", model=model, tools=[agents.function_tool(ping)], **options)
        config = agents.RunConfig(tracing_disabled=True)
        await agents.Runner.run(agent, "go", max_turns=3, run_config=config)


@pytest.mark.parametrize("framework", [with_pydantic_ai, with_agents])
@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (calls("ping"), "loop_detected", None),
        (calls("fly"), "tool_not_found", None),
        (Reply(429, headers={"Retry-After": 3}), "transient", 3),
        (Reply(429, {"error": {"code": "insufficient_quota"}}), "resource", None),
        (Reply(401), "permission", None),
    ],
)
def test_agent_runs(framework, reply, kind, wait):
    with serve(reply) as server:
        failure = failure_of(framework(server.url))
    assert (failure.kind, failure.retry_after) == (kind, wait)


@pytest.mark.parametrize(
    ("limit", "kind"), [("total_tokens_limit", "resource"), ("tool_calls_limit", "loop_detected")]
)
def test_usage_limits(limit, kind):
    with serve(calls("ping")) as server:
        assert failure_of(with_pydantic_ai(server.url, **{limit: 1})).kind == kind


def test_a_tripwire_is_never_retried():
    @agents.input_guardrail
    def timed_out(*_):
        return agents.GuardrailFunctionOutput("rate limit exceeded", tripwire_triggered=True)

    with serve(calls("ping")) as server:
        failure = failure_of(with_agents(server.url, input_guardrails=[timed_out]))
    assert (failure.kind, failure.rule) == ("permission", "guardrail")


def test_a_graph_that_never_ends():
    graph = StateGraph(dict).add_node("again", lambda state: state)
    graph.add_edge(START, "again").add_edge("again", "again")
    assert failure_of(graph.compile().ainvoke({}, {"recursion_limit": 3})).kind == "loop_detected"


@pytest.mark.parametrize(
    ("code", "kind"), [(-32601, "tool_not_found"), (-32602, "invalid_input"), (-32001, "transient")]
)
def test_mcp_errors_inside_their_groups(code, kind):
    server = MCPServer("test")

    @server.tool()
    def refuse() -> str:
        raise MCPError(code, "No.")

    async def call():
        async with Client(server) as client:
            await client.call_tool("refuse")

    assert failure_of(call()).kind == kind


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (langchain.ModelAuthenticationError("No."), "permission"),
        (langchain.ModelPermissionDeniedError("No."), "permission"),
        (langchain.ModelInvalidRequestError("No."), "invalid_input"),
        (langchain.ModelNotFoundError("No."), "unrecoverable"),
        (langchain.ModelRateLimitError("No."), "transient"),
        (langchain.ModelAPIError("No."), "transient"),
        (langchain.ContextOverflowError("No."), "invalid_input"),
        (langchain.OutputParserException("It said: timed out"), "logic"),
        (ModelCallLimitExceededError(2, 2, 2, 2), "loop_detected"),
        (ToolCallLimitExceededError(3, 3, 2, 2), "loop_detected"),
        (pydantic.ModelQuotaExceededError("m", "No."), "resource"),
        (pydantic.ModelUnavailableError("m", "No."), "transient"),
        (pydantic.ModelServerError("m", "No."), "transient"),
        (pydantic.ModelContextWindowExceededError("m", "No."), "invalid_input"),
        (pydantic.ModelAuthenticationError("m", "No."), "permission"),
        (pydantic.ModelSchemaTooComplexError("m", "No."), "invalid_input"),
        (pydantic.ConcurrencyLimitExceeded("No."), "transient"),
        (pydantic.ContentFilterError("No."), "invalid_input"),
        (pydantic.UnexpectedModelBehavior("No."), "model_confusion"),
        (pydantic.ModelEmptyResponseError("m", "No."), "transient"),
        (pydantic.IncompleteToolCall("No."), "logic"),
        (langchain.IncompleteStreamError("No."), "transient"),
        (agents.ModelBehaviorError("No."), "model_confusion"),
        (agents.ModelRefusalError("No."), "invalid_input"),
        (agents.ToolTimeoutError("ping", 1), "transient"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_error_classes(error, kind):
    assert classify(error).kind == kind


class Invoice(BaseModel):
    total: int


async def typed_by_openai(url):
    async with AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
        await client.chat.completions.parse(model="m", messages=[], response_format=Invoice)


async def typed_by_pydantic_ai(url):
    async with AsyncOpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        await pydantic_ai.Agent(model, output_type=pydantic_ai.PromptedOutput(Invoice)).run("go")


async def typed_by_agents(url):
    await with_agents(url, output_type=Invoice)


async def typed_by_langchain(url):
    model = ChatOpenAI(model="m", base_url=url, api_key="dummy", max_retries=0)
    (model | PydanticOutputParser(pydantic_object=Invoice)).invoke("go")


@pytest.mark.parametrize(
    "ask", [typed_by_openai, typed_by_pydantic_ai, typed_by_agents, typed_by_langchain]
)
class TestTypedAnswers:
    @pytest.mark.parametrize(
        ("content", "finish_reason"),
        [('{"total": "rate limit"}', "stop"), ("HTTP 503", "stop"), ('{"tot', "length")],
    )
    def test_a_bad_answer(self, ask, content, finish_reason):
        with serve(completion({"content": content}, finish_reason)) as server:
            failure = failure_of(ask(server.url))
        assert (failure.kind, failure.rule) == ("logic", "bad_output")
        assert "http" not in failure.reason

    def test_a_refused_request(self, ask):
        refusal = {"error": {"message": "1 validation error for Body: invalid JSON"}}
        with serve(Reply(400, refusal)) as server:
            assert failure_of(ask(server.url)).kind == "invalid_input"

    def test_a_reply_that_breaks_off(self, ask):
        with serve(Reply(200, '{"id": "r', {"Content-Type": "application/json"})) as server:
            assert failure_of(ask(server.url)).kind == "transient"


@pytest.mark.parametrize("ask", [typed_by_pydantic_ai, typed_by_agents])
def test_a_completion_with_no_choices(ask):
    with serve(Reply(body={**completion({}).body, "choices": []})) as server:
        assert failure_of(ask(server.url)).kind == "transient"


def test_an_mcp_server_behind_a_503():
    async def connect(url):
        async with Client(url):
            pass

    with serve(Reply(503)) as server:
        assert failure_of(connect(server.url)).kind == "transient"
