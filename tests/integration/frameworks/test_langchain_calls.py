"""LangChain's model and tool calls, with nothing set but the adapter's import."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pydantic
import pytest
from genai_prices import Usage, calc_price
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.language_models import FakeMessagesListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition

import fsm
import fsm.adapters.langgraph
from support.frameworks import AsyncLangChain, LangChain, calls, model_server, run_stage, says, sent
from support.http import Reply, serve


def chat(server, model="m", **options):
    return ChatOpenAI(model=model, base_url=server.url, api_key="dummy", max_retries=0, **options)


def claude(server):
    model = pytest.importorskip("langchain_anthropic").ChatAnthropic
    return model(model="claude-sonnet-4-5", base_url=server.url, api_key="dummy")


def claude_says(*blocks, stop="end_turn", **usage):
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    rest = {"stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 100} | usage}
    return Reply(body=head | rest | {"content": [*blocks, {"type": "text", "text": "ok"}]})


def twice(memory, ask):
    """Runs a handler that fails once after asking. Gives the state, and both answers."""
    answers = []

    async def work(attempt):
        answer = ask()
        answers.append(await answer if asyncio.iscoroutine(answer) else answer)
        if len(answers) == 1:
            raise TimeoutError

    return run_stage(memory, work), answers


# --- Recording


@pytest.mark.parametrize("is_async", [False, True])
def test_events_of_version_3_are_recorded_and_counted_once(memory, is_async):
    async def ask():
        with get_usage_metadata_callback() as heard:
            if is_async:
                stream = await model.astream_events("Go.", version="v3")
                pieces, message = [piece async for piece in stream.text], await stream
            else:
                stream = model.stream_events("Go.", version="v3")
                pieces, message = list(stream.text), stream.output
        tokens = sum(each["total_tokens"] for each in heard.usage_metadata.values())
        return pieces, message.text, tokens

    with model_server(says("one"), says("two")) as server:
        model = chat(server, stream_usage=True)
        state, answers = twice(memory, ask)
    assert (answers, state.tokens) == ([(["one"], "one", 10), (["one"], "one", 0)], 10)


def test_structured_output_with_an_alias_comes_back(memory):
    class Bill(pydantic.BaseModel):
        total: int = pydantic.Field(validation_alias="Sum", serialization_alias="amount")

    with model_server(says('{"Sum": 12}')) as server:
        _, answers = twice(memory, lambda: chat(server).with_structured_output(Bill).invoke("Go."))
    assert ([bill.total for bill in answers], server.count) == ([12, 12], 1)


def test_calls_in_a_thread_pool_are_recorded_and_counted(memory):
    def ask():
        with ThreadPoolExecutor(2) as pool:
            return [message.text for message in pool.map(chat(server).invoke, "ab")]

    with model_server(answer=lambda messages: says(messages[0]["content"])) as server:
        state, answers = twice(memory, ask)
    assert (answers, server.count, state.tokens) == ([["a", "b"]] * 2, 2, 20)


@pytest.mark.parametrize("way", ["generate", "agenerate"])
def test_each_prompt_of_a_batch_is_a_call(memory, way):
    with model_server(answer=lambda messages: says(messages[0]["content"])) as server:
        prompts = [[HumanMessage("a")], [HumanMessage("b")]]
        _, results = twice(memory, lambda: getattr(chat(server), way)(prompts))
    texts = [[each.text for [each] in result.generations] for result in results]
    assert (texts, server.count) == ([["a", "b"]] * 2, 2)


def test_models_with_no_http_are_recorded(memory):
    streams = GenericFakeChatModel(messages=iter(["the moon", "the sun"]))
    whole = FakeMessagesListChatModel(responses=[AIMessage("one"), AIMessage("two")])
    _, answers = twice(memory, lambda: [c.text for m in (streams, whole) for c in m.stream("Go.")])
    assert answers == [["the", " ", "moon", "one"], ["the moon", "one"]]


def test_a_fallback_answers_at_once_at_every_turn(memory, clock):
    def look(page: int) -> str:
        return "page"

    script = *(calls("look", page=page) for page in range(5)), says("done")
    with serve(Reply(500)) as down, model_server(*script) as spare:
        work = LangChain().work(down.url, [look], middleware=[ModelFallbackMiddleware(chat(spare))])
        began, state = clock.now(), run_stage(memory, work)
    assert (state.outputs, state.stages["ask"].attempts) == ({"ask": "done"}, 1)
    assert clock.now() - began < 30


# --- Half an answer


@pytest.mark.parametrize(
    ("model", "reply", "kind"),
    [
        (chat, says("Half", "content_filter"), "invalid_input"),
        (chat, says("Half", "length"), "logic"),
        (claude, claude_says(stop="refusal"), "invalid_input"),
        (claude, claude_says(stop="model_context_window_exceeded"), "invalid_input"),
    ],
)
def test_half_an_answer_does_not_pass(memory, model, reply, kind):
    with serve(reply) as server:
        state = run_stage(memory, lambda a: model(server).invoke("Go.").text)
    assert (state.escalation.kind, state.tokens > 0) == (kind, True)


def test_structured_output_that_is_cut_off_is_counted(memory):
    with serve(says("{", "length")) as server:
        typed = chat(server).with_structured_output(pydantic.create_model("Bill", total=int))
        state = run_stage(memory, lambda a: typed.invoke("Go."))
    assert (state.escalation.kind, state.tokens) == ("logic", 10 * server.count)


# --- Cost


def test_a_service_tier_and_its_cache_have_the_listed_price(memory):
    usage = {"prompt_tokens": 9_000, "completion_tokens": 100, "total_tokens": 9_100}
    usage["prompt_tokens_details"] = {"cached_tokens": 8_000}
    body = says("ok").body | {"model": "gpt-5", "service_tier": "flex", "usage": usage}
    with serve(Reply(body=body)) as server:
        state = run_stage(memory, lambda a: chat(server, "gpt-5").invoke("Go.").text)
    used = Usage(input_tokens=9_000, output_tokens=100, cache_read_tokens=8_000)
    listed = calc_price(used, "gpt-5", price_context={"service_tier": "flex"})
    assert state.cost == pytest.approx(float(listed.total_price))


def test_a_web_search_and_a_one_hour_cache_have_the_listed_price(memory):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "a"}}
    cache = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 9_000}
    reply = claude_says(search, cache_creation_input_tokens=9_000, cache_creation=cache)
    with serve(reply) as server:
        state = run_stage(memory, lambda a: claude(server).invoke("Go.").text)
    written = {"cache_write_tokens": 9_000, "cache_write_1h_tokens": 9_000}
    used = Usage(input_tokens=9_010, output_tokens=100, web_searches=1, **written)
    assert state.cost == pytest.approx(float(calc_price(used, "claude-sonnet-4-5").total_price))


def test_langchains_own_cache_is_free(memory):
    fake = GenericFakeChatModel(messages=iter(["two"]), cache=InMemoryCache())  # it reports no use
    with model_server(says("one")) as server:
        paid = chat(server, cache=InMemoryCache(), metadata={"fsm_price": (1e5, 1e5)})
        state, answers = twice(memory, lambda: [m.invoke("Go.").text for m in [paid, fake] * 2])
    assert (answers, state.cost, state.tokens) == ([["one", "two"] * 2] * 2, 1, 10)


# --- Tools


@pytest.mark.slow
@pytest.mark.parametrize("handler", ["node", "middleware"])
def test_an_error_that_the_graph_showed_to_the_model_is_not_made_again(memory, handler):
    made = []

    @fsm.effect
    def hold() -> None:
        made.append("hold")

    @tool
    def pay() -> str:
        """Pays."""
        hold()
        made.append("pay")
        raise ToolException(f"declined {len(made)}")

    @tool
    def mail() -> None:
        """Mails."""
        made.append("mail")

    with model_server(calls("pay"), Reply(500), calls("mail"), says("sorry")) as server:
        model, telling = chat(server), ToolRetryMiddleware(max_retries=0)
        graph = create_agent(model, [pay, mail], middleware=[telling])
        if handler == "node":
            graph = StateGraph(MessagesState).set_entry_point("ask").add_edge("tools", "ask")
            graph.add_node("ask", lambda state: {"messages": model.invoke(state["messages"])})
            graph.add_node(ToolNode([pay, mail], handle_tool_errors=True))
            graph = graph.add_conditional_edges("ask", tools_condition).compile()
        state = run_stage(memory, lambda a: LangChain().ask(graph, "Go."))
    assert (state.outputs, made) == ({"ask": "sorry"}, ["hold", "pay", "mail"])
    assert sent(server, 1) == sent(server, 2)


def test_what_a_node_injects_is_no_part_of_a_call(memory):
    paid = []

    def pay(cents: int, runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> str:
        paid.append(cents)
        return "receipt"

    script = calls("pay", cents=5), Reply(500), says("rude"), calls("pay", cents=5), says("kind")
    with model_server(*script) as server:
        work = LangChain().work(server.url, [pay], watchdog=None)
        state = run_stage(memory, work, verify=[lambda a: a.output == "kind"])
    assert (state.outputs, paid) == ({"ask": "kind"}, [5])


@pytest.mark.parametrize("has_unmarked_twin", [False, True])
def test_a_tool_class_may_be_marked(memory, has_unmarked_twin):
    failures = [TimeoutError]

    class Look(BaseTool):
        @fsm.step(ignore=["self"])
        def _run(self) -> str:
            if failures:
                raise failures.pop()
            return "page"

    class Twin(Look):
        async def _arun(self) -> str:
            raise TimeoutError

    look = (Twin if has_unmarked_twin else Look)(name="look", description="Looks.")
    with model_server(calls("look"), says("done")) as server:
        state = run_stage(memory, AsyncLangChain().work(server.url, [look], watchdog=None))
    if has_unmarked_twin:
        assert state.escalation.signal == "OUTCOME_UNKNOWN"
    else:
        assert state.outputs == {"ask": "done"}
