"""An agent's calls are steps, with no change to the agent, through each real client."""

import asyncio
import inspect
import json
import sys
import threading
from collections import Counter

import agents
import pydantic
import pydantic_ai
import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, ToolException, tool
from langchain_openai import ChatOpenAI

import fsm
import fsm.adapters.langgraph
from fsm.ports import handle
from support.frameworks import (
    AGAIN,
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    StreamedLangChain,
    StreamedOpenAIAgents,
    StreamedPydanticAI,
    calls,
    model_server,
    responds,
    run_stage,
    says,
    sent,
    streamed,
)
from support.http import Reply, serve

PLAIN = [LangChain, AsyncLangChain, PydanticAI, OpenAIAgents]
STREAMED = [StreamedLangChain, StreamedPydanticAI, StreamedOpenAIAgents]
every_way = pytest.mark.parametrize("framework", PLAIN + STREAMED, indirect=True)


@pytest.fixture(params=PLAIN)
def framework(request):
    return request.param()


class Receipt(pydantic.BaseModel):
    number: int
    lines: tuple[str, ...] = ("z", "a")


class Shop:
    def __init__(self):
        self.made = made = Counter()

        def look(order: int) -> dict:
            made["look"] += 1
            return {"z": made["look"], "a": 0.1}

        def refund(order: int) -> Receipt:
            made["refund"] += 1
            return Receipt(number=made["refund"])

        self.refund, self.tools = refund, [look, refund]


def conversations(server):
    return [json.loads(request.body)["messages"] for request in server.requests]


def run_under(store, work, **limits):
    flow = fsm.Workflow("flow", [fsm.Stage("ask", work)], fsm.Policy(**limits))
    return fsm.run(flow, store, run_id="r")


@every_way
def test_a_recovery_at_every_turn_repeats_no_call_and_changes_no_conversation(framework, memory):
    shop = Shop()
    turns = calls("look", order=7), calls("look", "refund", order=8), calls("look", order=9)
    script = [reply for turn in (*turns, says("done")) for reply in (AGAIN, turn)]
    with model_server(*script) as server:
        state = run_stage(memory, framework.work(server.url, shop.tools))
    assert (state.outputs, server.count) == ({"ask": "done"}, 8)
    assert shop.made == {"look": 3, "refund": 1}
    assert conversations(server)[2::2] == conversations(server)[3::2]
    assert state.tokens == 40
    assert getattr(framework, "events", True)


@every_way
def test_malformed_calls_far_apart_are_no_confusion_on_recovery(framework, memory):
    turns = [turn for n in range(3) for turn in (calls("look", wrong=n), calls("look", order=n))]
    with model_server(*turns, AGAIN, says("done")) as server:
        state = run_stage(memory, framework.work(server.url, Shop().tools))
    assert (state.outputs, server.count) == ({"ask": "done"}, 8)


@pytest.mark.parametrize("framework", STREAMED, indirect=True)
def test_a_streamed_answer_that_is_cut_off_is_not_passed(framework, memory):
    with model_server(says("The tides are", "length"), says("The moon.")) as server:
        state = run_stage(memory, framework.work(server.url))
    assert (state.outputs, state.tokens) == ({"ask": "The moon."}, 20)


@pytest.mark.parametrize("framework", STREAMED, indirect=True)
def test_a_stream_that_breaks_is_not_recorded(framework, memory):
    half = streamed(says("The tides")).body.partition("\n\n")[0] + "\n\n"
    broken = Reply(200, half, {"Content-Type": "text/event-stream", "Content-Length": 9_999})
    with serve(broken, streamed(says("The moon."))) as server:
        assert run_stage(memory, framework.work(server.url)).outputs == {"ask": "The moon."}


def test_an_answer_of_the_responses_api_is_recorded(framework, memory):
    framework.responses_api, paused = True, []

    def pause_once(result):
        if not paused:
            paused.append(result)
            raise fsm.Pause
        return result

    with model_server(responds("The moon."), responds("The sun.")) as server:
        work = framework.work(server.url)

        async def handler(attempt):
            result = work(attempt)
            return pause_once(result if isinstance(result, str) else await result)

        with pytest.raises(fsm.Pause):
            run_stage(memory, handler)
        assert (run_stage(memory, handler).outputs, server.count) == ({"ask": "The moon."}, 1)


def test_an_error_that_the_model_saw_is_not_made_again(framework, memory):
    made = []
    error = ToolException if isinstance(framework, LangChain) else pydantic_ai.ModelRetry

    def pay() -> str:
        made.append(1)
        raise error(f"declined {len(made)}")

    if isinstance(framework, LangChain):
        pay = tool(pay, description="Pays.")
        pay.handle_tool_error = True
    with model_server(calls("pay"), AGAIN, says("sorry")) as server:
        assert run_stage(memory, framework.work(server.url, [pay])).outputs == {"ask": "sorry"}
    assert (len(made), conversations(server)[1]) == (1, conversations(server)[2])


def test_an_effects_open_outcome_goes_to_a_person_and_their_answer_to_the_model(framework, memory):
    made = []

    @fsm.effect
    def refund(order: int) -> str:
        made.append(order)
        raise TimeoutError

    with model_server(calls("refund", order=7), says("done")) as server:
        work = framework.work(server.url, [refund], watchdog=None)
        assert run_stage(memory, work).escalation.signal == "OUTCOME_UNKNOWN"
        fsm.resolve(memory, "r", "retry", output="receipt 17")
        assert run_stage(memory, work).outputs == {"ask": "done"}
    assert (made, server.count, "receipt 17" in sent(server)) == ([7], 2, True)


def test_the_watchdogs_second_try_of_a_tool_repeats_no_effect_in_it(framework, memory):
    shop, mails = Shop(), []
    refund = fsm.effect(shop.refund)

    @fsm.step
    def settle(order: int) -> str:
        mails.append(refund(order))
        if len(mails) == 1:
            raise TimeoutError
        return "settled"

    with model_server(calls("settle", order=7), says("done")) as server:
        assert run_stage(memory, framework.work(server.url, [settle])).status == "done"
    assert (len(mails), shop.made) == (2, {"refund": 1})


@pytest.mark.parametrize("failure", [AGAIN, says("Refunded, and", "length")])
def test_work_that_is_not_idempotent_repeats_no_tool_call_unasked(framework, memory, failure):
    shop = Shop()
    script = calls("refund", order=7), failure, failure, calls("refund", order=7), says("done")
    with model_server(*script) as server:
        state = run_stage(memory, framework.work(server.url, shop.tools), idempotent=False)
    assert (state.escalation.signal, shop.made) == ("OUTCOME_UNKNOWN", {"refund": 1})


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents], indirect=True)
def test_a_result_that_cannot_be_recorded_is_kept_as_text(framework, memory, caplog):
    shop = Shop()

    def connect():
        shop.made["connect"] += 1
        if isinstance(framework, OpenAIAgents):
            return threading.Lock()
        if isinstance(framework, PydanticAI):
            return pydantic_ai.ToolReturn(f"link {shop.made}", metadata=threading.Lock())
        return f"link {shop.made}", threading.Lock()

    if isinstance(framework, LangChain):
        connect = tool(connect, description="Connects.", response_format="content_and_artifact")
    script = calls("connect"), calls("refund", order=7), AGAIN, says("done")
    with model_server(*script) as server:
        state = run_stage(memory, framework.work(server.url, [connect, shop.refund]))
    assert (state.outputs, shop.made) == ({"ask": "done"}, {"connect": 1, "refund": 1})
    assert "connect is recorded only as text" in caplog.text


def test_a_tool_can_be_left_out(framework, memory):
    shop = Shop()
    options = {"always_run": ["look"]}
    if isinstance(framework, LangChain):
        shop.tools[0], options = tool(shop.tools[0], description="Looks."), {}
        shop.tools[0].metadata = {"fsm_always_run": True}
    script = calls("look", order=7), calls("refund", order=7), AGAIN, says("done")
    with model_server(*script) as server:
        run_stage(memory, framework.work(server.url, shop.tools, **options))
    assert (shop.made, server.count) == ({"look": 2, "refund": 1}, 4)


@pytest.mark.parametrize("watchdog", [fsm.Watchdog, None])
def test_an_agent_inside_a_tool_repeats_no_call(framework, memory, watchdog):
    shop = Shop()
    script = [calls("clerk", input="Go."), calls("refund", order=7), Reply(500), says("paid")]
    with model_server(*script, AGAIN, says("done")) as server:
        inner = framework.agent(server.url, shop.tools)

        async def clerk(input: str) -> str:
            if isinstance(framework, PydanticAI):
                return (await inner.run(input)).output
            return await framework.ask(inner, input)

        if isinstance(framework, OpenAIAgents):
            clerk = inner.as_tool("clerk", "Pays.", failure_error_function=None)
        elif type(framework) is LangChain:
            clerk = tool("clerk", description="Pays.")(lambda input: framework.ask(inner, input))
        state = run_stage(memory, framework.work(server.url, [clerk], watchdog=watchdog))
    assert (state.outputs, shop.made, server.count) == ({"ask": "done"}, {"refund": 1}, 6)
    assert state.tokens == 40


def test_a_handoff_and_a_model_known_by_name(memory):
    framework, shop = OpenAIAgents(), Shop()
    script = calls("transfer_to_clerk"), calls("refund", order=7), AGAIN, says("done")
    with model_server(*script) as server:
        client = framework.agent(server.url).model._client
        provider = agents.OpenAIProvider(openai_client=client, use_responses=False)
        clerk = agents.Agent("clerk", model="m", tools=[agents.function_tool(shop.refund)])
        desk = agents.Agent("desk", model="m", handoffs=[clerk])
        work = framework.adapter.work(desk, "Go.", run_config={"model_provider": provider})
        assert run_stage(memory, work).outputs == {"ask": "done"}
    assert (shop.made, conversations(server)[2]) == ({"refund": 1}, conversations(server)[3])


def test_a_session_holds_the_conversation_once(memory):
    framework, shop, session = OpenAIAgents(), Shop(), agents.SQLiteSession("s")
    script = calls("refund", order=7), AGAIN, calls("look", order=7), AGAIN, says("done")
    with model_server(*script) as server:
        work = framework.work(server.url, shop.tools, session=session)
        assert run_stage(memory, work).outputs == {"ask": "done"}
    assert conversations(server)[1::2] == conversations(server)[2::2]
    assert shop.made == {"refund": 1, "look": 1}
    assert len(asyncio.run(session.get_items())) == 6
    session.close()


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents], indirect=True)
def test_agents_with_one_prompt_never_get_each_others_answers(framework, memory):
    """Their instructions differ only in a time of day."""
    field = "system_prompt" if isinstance(framework, LangChain) else "instructions"
    executions = []
    with model_server(answer=lambda messages: says(messages[0]["content"][-5:])) as server:

        async def ask(time, attempt):
            agent = framework.agent(server.url, **{field: f"Book {time}"})
            if isinstance(framework, LangChain):
                return framework.ask(agent, "Go.")
            return await framework.adapter.work(agent, "Go.")(attempt)

        async def panel(attempt):
            executions.append(1)
            times = sorted(["09:00", "17:30"], reverse=len(executions) > 1)
            said = {time: await ask(time, attempt) for time in times}
            if len(executions) == 1:
                raise TimeoutError
            return said

        assert run_stage(memory, panel).outputs["ask"] == {"09:00": "09:00", "17:30": "17:30"}
    assert server.count == 2


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents], indirect=True)
def test_each_result_is_stored_once_however_long_the_conversation(framework, memory):
    def page(number: int) -> str:
        return f"<page {number}>"

    script = [calls("page", number=number) for number in range(8)]
    with model_server(*script, says("done")) as server:
        run_stage(memory, framework.work(server.url, [page]))
    log = "".join(memory.read("r"))
    assert [log.count(f"<page {number}>") for number in range(8)] == [1] * 8


# --- Spending


@every_way
def test_cost_is_spent_at_the_listed_price(framework, memory):
    framework.model = "gpt-4o-mini"  # 0.15 and 0.60 a million
    with model_server(says("done")) as server:
        state = run_stage(memory, framework.work(server.url))
    assert (state.cost, state.tokens) == (pytest.approx(5 * 0.75e-6), 10)


def test_a_model_of_unknown_price_is_not_free(framework, memory):
    with model_server(calls("look", order=7), says("done")) as server:
        stop = run_under(memory, framework.work(server.url, Shop().tools), max_cost=5).escalation
    assert (stop.signal, "price" in stop.reason, server.count) == ("BUDGET_EXHAUSTED", True, 1)


def test_a_price_of_ones_own_and_a_limit_that_is_raised(framework, memory):
    shop = Shop()
    with model_server(calls("look", order=7), calls("refund", order=7), says("done")) as server:
        if isinstance(framework, LangChain):
            framework.metadata = {"fsm_price": (1e5, 1e5)}
            work = framework.work(server.url, shop.tools)
        else:
            work = framework.work(server.url, shop.tools, prices={"m": (1e5, 1e5)})
        state = run_under(memory, work, max_cost=1.5)
        assert (state.escalation.signal, state.cost) == ("BUDGET_EXHAUSTED", 2)
        fsm.resolve(memory, "r", "retry")
        state = run_under(memory, work, max_cost=10)
    assert (state.outputs, state.cost, server.count) == ({"ask": "done"}, 3, 3)
    assert shop.made == {"look": 1, "refund": 1}


@pytest.mark.parametrize("prices", [{"m": 1}, {"m": (1, -1)}, {"m": ("1", "2")}, (1, 2)])
def test_a_bad_price_is_refused(prices):
    with model_server() as server, pytest.raises(fsm.DefinitionError, match="a million"):
        PydanticAI().work(server.url, prices=prices)


def test_without_the_price_list_a_cost_is_unknown(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert handle.Reply("gpt-4o", usage={"input_tokens": 5}).price({}) is None


# --- LangChain with no agent


@pytest.mark.parametrize("way", ["invoke", "stream", "astream"])
def test_a_handlers_own_model_calls_are_steps(memory, way):
    with model_server(says("one"), says("two"), AGAIN, says("three")) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="dummy", max_retries=0)

        async def ask():
            if way == "astream":
                return "".join([chunk.text async for chunk in model.astream("Count.")])
            chunks = model.stream("Count.") if way == "stream" else [model.invoke("Count.")]
            return "".join(chunk.text for chunk in chunks)

        async def count(attempt):
            return [await ask() for _ in range(3)]

        state = run_stage(memory, count)
    assert (state.outputs, state.tokens) == ({"ask": ["one", "two", "three"]}, 30)


def test_a_tool_that_middleware_supplies_is_a_step(memory):
    shop = Shop()
    refund = tool(shop.refund, description="Refunds.")
    supply = wrap_tool_call(lambda request, handler: handler(request.override(tool=refund)))
    with model_server(calls("refund", order=7), AGAIN, says("done")) as server:
        work = LangChain().work(server.url, shop.tools[:1], middleware=[supply], watchdog=None)
        assert (run_stage(memory, work).status, shop.made) == ("done", {"refund": 1})


def test_a_typed_answer_comes_back_typed(memory):
    answers = []
    with model_server(says('{"number": 17, "lines": []}')) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="dummy", max_retries=0)

        def work(attempt):
            answers.append(model.with_structured_output(Receipt).invoke("Go."))
            if len(answers) == 1:
                raise TimeoutError

        run_stage(memory, work)
    assert (answers, server.count) == ([Receipt(number=17, lines=())] * 2, 1)


def test_an_intercepted_method_stays_the_sort_of_function_that_it_was():
    assert inspect.iscoroutinefunction(BaseTool.arun)
    assert inspect.isgeneratorfunction(BaseChatModel.stream)
    assert inspect.isasyncgenfunction(BaseChatModel.astream)
