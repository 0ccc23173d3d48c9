"""What only the OpenAI Agents SDK has: its replies, sessions, hooks and inner runs."""

import asyncio
import json
import shutil
import sys
from dataclasses import dataclass

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message
from genai_prices import Usage, calc_price
from openai import AsyncOpenAI

import fsm
from fsm.adapters import open_store, wrap
from fsm.adapters.openai_agents import work
from support import cut_short, cut_short_agents
from support.frameworks import (
    OpenAIAgents,
    calls,
    model_server,
    responds,
    run_stage,
    says,
    sent,
    streamed,
)
from support.http import Reply, serve

SSE = {"Content-Type": "text/event-stream"}
both_ways = pytest.mark.parametrize("way", [{}, {"on_stream": id}], ids=["whole", "streamed"])


def client(server):
    return AsyncOpenAI(base_url=server.url, api_key="dummy")


def chat(server, name="agent", model="m", **options):
    model = agents.OpenAIChatCompletionsModel(model, client(server))
    return agents.Agent(name, model=model, **options)


def responding(server, model="m", **options):
    return agents.Agent("a", model=agents.OpenAIResponsesModel(model, client(server)), **options)


def changed(reply, **fields):
    return Reply(body=reply.body | fields)


def events(reply, last="response.completed"):
    """A reply of the Responses API as a stream, whose last event leaves the items out."""
    [item] = reply.body["output"]
    each = [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": last, "response": reply.body | {"output": []}},
    ]
    return Reply(body="".join(f"data: {json.dumps(event)}\n\n" for event in each), headers=SSE)


def twice(handler):
    """Begins again once the handler has finished, as after a kill."""
    ended = []

    async def again(attempt):
        ended.append(await handler(attempt))
        if len(ended) == 1:
            raise TimeoutError
        return ended

    return again


# --- Replies


@both_ways
@pytest.mark.parametrize("retry", [None, agents.ModelRetrySettings(max_retries=0)])
def test_half_an_answer_that_was_filtered_is_not_passed(memory, way, retry):
    with model_server(says("The first half of", "content_filter")) as server:
        agent = chat(server, model_settings=agents.ModelSettings(retry=retry))
        state = run_stage(memory, work(agent, "Go.", **way))
    assert (state.outputs, state.escalation.kind) == ({}, "invalid_input")
    assert state.tokens == 10 * server.count


def test_nor_is_it_from_the_responses_api(memory):
    reply = changed(
        responds("The first", "incomplete"), incomplete_details={"reason": "content_filter"}
    )
    with serve(events(reply, "response.incomplete")) as server:
        state = run_stage(memory, work(responding(server), "Go.", on_stream=id))
    assert (state.escalation.kind, state.tokens) == ("invalid_input", 10 * server.count)


def test_a_refusal_still_reaches_the_users_handler(memory):
    handlers = {"model_refusal": lambda failure: "declined"}
    with serve(says("", "content_filter")) as server:
        state = run_stage(memory, work(chat(server), "Go.", error_handlers=handlers))
    assert state.outputs == {"ask": "declined"}


@pytest.mark.parametrize("api", [chat, responding])
def test_a_stream_that_closes_early_is_asked_for_again(memory, api):
    def stream(text):
        return streamed(says(text)) if api is chat else events(responds(text))

    half = Reply(body=stream("The tides").body.partition("\n\n")[0] + "\n\n", headers=SSE)
    with serve(half, stream("The moon.")) as server:
        state = run_stage(memory, twice(work(api(server), "Go.", on_stream=id)))
    assert (state.outputs, server.count) == ({"ask": ["The moon."] * 2}, 2)


def test_a_reply_that_the_sdk_cannot_read_gives_its_error(memory):
    with serve(changed(says(""), choices=[])) as server:
        state = run_stage(memory, work(chat(server), "Go."), uses=fsm.Service("model", patience=0))
    assert "no choices" in state.escalation.reason


@both_ways
def test_the_whole_reply_is_priced(memory, way):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    usage["prompt_tokens_details"] = {"cached_tokens": 900}
    with model_server(changed(says("ok"), usage=usage, service_tier="priority")) as server:
        state = run_stage(memory, work(chat(server, model="gpt-5"), "Go.", **way))
    used = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=900)
    listed = calc_price(used, "gpt-5", price_context={"service_tier": "priority"})
    assert state.cost == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_stream_is_asked_for_its_usage_unless_the_server_refuses(memory, refusals):
    refusal = Reply(400, {"error": {"message": "unknown field: stream_options"}})
    with model_server(*[refusal] * refusals, says("ok")) as server:
        assert run_stage(memory, work(chat(server), "Go.", on_stream=id)).status == "done"
    asked = [b'"include_usage":true' in request.body for request in server.requests]
    assert asked == [True] + [False] * refusals


def test_a_background_response_is_waited_for_and_priced(memory):
    done = responds("The moon.")
    with serve(changed(done, status="queued", output=[], usage=None), done) as server:
        settings = agents.ModelSettings(extra_args={"background": True})
        handler = work(responding(server, "gpt-4o-mini", model_settings=settings), "Go.")
        flow = fsm.Workflow("f", [fsm.Stage("ask", handler)], fsm.Policy(max_cost=1))
        state = fsm.run(flow, memory)
    assert (state.outputs, state.cost) == ({"ask": "The moon."}, pytest.approx(5 * 0.75e-6))
    assert [request.method for request in server.requests] == ["POST", "GET"]


def test_the_clients_own_retries_add_no_request(memory):
    with serve(Reply(500, headers={"retry-after-ms": "1"})) as server:
        handler = work(chat(server), "Go.")
        run_stage(memory, handler, uses=fsm.Service("model", patience=0))
    assert {request.headers["x-stainless-retry-count"] for request in server.requests} == {"0"}


@both_ways
def test_a_wrapped_client_is_recorded_and_charged_once(memory, way):
    with model_server(Reply(500), says("ok")) as server:
        model = agents.OpenAIChatCompletionsModel("m", wrap(client(server)))
        state = run_stage(memory, twice(work(agents.Agent("a", model=model), "Go.", **way)))
    assert (state.outputs, state.tokens, server.count) == ({"ask": ["ok", "ok"]}, 10, 2)


@both_ways
def test_a_model_with_no_client_is_recorded(memory, way):
    model = ScriptedModel([[assistant_message("one")], [assistant_message("two")]])
    state = run_stage(memory, twice(work(agents.Agent("a", model=model), "Go.", **way)))
    assert (state.outputs, len(model.calls)) == ({"ask": ["one", "one"]}, 1)


def test_its_error_says_that_an_answer_was_cut_off(memory):
    cut = agents.ModelBehaviorError("incomplete_details=(reason='max_output_tokens')")
    model = ScriptedModel([cut, [assistant_message("whole")]])
    state = run_stage(memory, work(agents.Agent("a", model=model), "Go."))
    assert (state.outputs, state.stages["ask"].attempts) == ({"ask": "whole"}, 1)


def test_a_gateways_reply_is_read(memory, monkeypatch):
    class Gateway:  # LiteLLM takes seconds to import
        async def acompletion():
            return await client(server).chat.completions.create(model="m", messages=[])

    class Model(ScriptedModel):
        async def get_response(self, *args, **kwargs):
            said = (await Gateway.acompletion()).choices[0].message.content
            return agents.ModelResponse([assistant_message(said)], agents.Usage(), None)

    monkeypatch.setitem(sys.modules, "litellm", Gateway)
    with serve(says("The tides are", "length"), says("The moon.")) as server:
        state = run_stage(memory, work(agents.Agent("a", model=Model()), "Go."))
    assert (state.outputs, state.tokens) == ({"ask": "The moon."}, 20)


def test_a_misfit_within_the_sdks_wrapper_is_fed_back(memory):
    @dataclass
    class Bill:
        total: int

    with serve(*(OpenAIAgents().judges(total=total) for total in ("twelve", 12))) as server:
        state = run_stage(memory, work(chat(server, output_type=Bill), "Sum."))
    assert (state.outputs, "valid integer" in sent(server)) == ({"ask": {"total": 12}}, True)


# --- Sessions


def test_a_session_that_gives_items_back_in_its_own_form_gets_each_once(memory):
    class Session(agents.SQLiteSession):  # as OpenAI's Conversations API does
        async def get_items(self, limit=None):
            return [item | own_form(item) for item in await super().get_items(limit)]

    def own_form(item):
        parts = [{"type": "input_text", "text": item.get("content")}]
        is_prompt = item.get("role") == "user"
        return {"id": "item_1"} | ({"type": "message", "content": parts} if is_prompt else {})

    session, look = Session("s"), agents.function_tool(lambda: "seen", name_override="look")
    with serve(calls("look"), says("done")) as server:
        run_stage(memory, twice(work(chat(server, tools=[look]), "Go.", session=session)))
    assert (len(asyncio.run(session.get_items())), server.count) == (4, 2)
    session.close()


# --- Stored runs


def test_an_agent_with_a_time_in_its_instructions_goes_on_from_release_b23ff89(tmp_path):
    folder = shutil.copytree(cut_short.RECORDED / "agents", tmp_path / "runs")
    cut_short.restore_world("agents", "openai-agents", tmp_path)
    refund = agents.function_tool(cut_short_agents.refund_for_openai_agents, name_override="refund")
    tools = [cut_short_agents.look, refund, cut_short.ship]
    with (
        model_server(answer=cut_short_agents.model) as server,
        open_store(f"yaml:{folder}") as store,
    ):
        agent = OpenAIAgents().agent(server.url, tools, instructions="09:00")  # as none, to it
        flow = fsm.Workflow("support", [fsm.Stage("reply", work(agent, "Go."))])
        assert fsm.run(flow, store, run_id="openai-agents").status == "done"
    assert cut_short.world.lines()[4:] == ["request 3", "ship 7", "request 4"]


# --- Several agents


@both_ways
def test_each_agent_keeps_its_model_and_hooks_get_the_users_own_agents(memory, way):
    started = []

    class Hooks(agents.RunHooks):
        async def on_agent_start(self, context, agent):
            started.append(agent)

    async def lists_the_clerks_tools(context, agent):
        return str(await clerk.get_all_tools(context))

    with model_server(
        calls("transfer_to_clerk"), calls("expert", input="?"), *[says("ok")] * 2
    ) as server:
        expert = chat(server, "expert", "expert's")
        clerk = chat(server, "clerk", "clerk's", tools=[expert.as_tool("expert", "Knows.")])
        desk = chat(
            server,
            "desk",
            "desk's",
            instructions=lists_the_clerks_tools,
            handoffs=[agents.handoff(clerk)],
        )
        assert run_stage(memory, work(desk, "Go.", hooks=Hooks(), **way)).tokens == 40
    models = [json.loads(request.body)["model"] for request in server.requests]
    assert models == ["desk's", "clerk's", "expert's", "clerk's"]
    assert list(map(id, started)) == [id(desk), id(clerk)]


async def run_streamed(agent, text):
    result = agents.Runner.run_streamed(agent, text)
    async for _ in result.stream_events():
        pass
    return result


@pytest.mark.parametrize(
    "run",
    [
        agents.Runner.run,
        run_streamed,
        lambda *given: asyncio.to_thread(agents.Runner.run_sync, *given),
    ],
    ids=["run", "run_streamed", "run_sync"],
)
def test_an_agent_that_a_guardrail_runs_is_recorded(memory, run):
    made = []
    log = agents.function_tool(lambda: made.append(1), name_override="log")

    @agents.output_guardrail
    async def guard(*_):
        await run(chat(server, "guard", tools=[log]), "Is it safe?")
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    with model_server(says("done"), calls("log"), says("safe")) as server:
        state = run_stage(memory, twice(work(chat(server, output_guardrails=[guard]), "Go.")))
    assert (state.status, made, server.count, state.tokens) == ("done", [1], 3, 30)


@pytest.mark.parametrize("link", ["handoff", "tool"])
def test_an_inner_agents_approved_call_is_recorded(memory, link):
    paid = []
    pay = agents.function_tool(lambda: paid.append(1), name_override="pay", needs_approval=True)
    first = calls("clerk", input="Go.") if link == "tool" else calls("transfer_to_clerk")
    with serve(first, calls("pay"), says("paid")) as server:

        def handler():
            clerk = chat(server, "clerk", tools=[pay])
            links = {"handoff": {"handoffs": [agents.handoff(clerk)]}}
            links["tool"] = {"tools": [clerk.as_tool("clerk", "Pays.")]}
            return twice(work(chat(server, **links[link]), "Go."))

        run_stage(memory, handler())
        fsm.resolve(memory, "r", "approve")
        state = run_stage(memory, handler())
    assert (state.status, paid, state.tokens) == ("done", [1], 10 * server.count)


def test_a_stop_in_an_inner_agents_tool_is_not_told_to_the_outer_model(memory):
    def pay() -> str:
        raise fsm.StageError("permission", "not allowed")

    with serve(calls("clerk", input="Go."), calls("pay"), says("paid")) as server:
        clerk = chat(server, "clerk", tools=[agents.function_tool(pay)])
        state = run_stage(memory, work(chat(server, tools=[clerk.as_tool("clerk", "")]), "Go."))
    assert (state.escalation.kind, server.count) == ("permission", 2)


def test_an_agent_in_an_effects_lookup_is_asked_anew(memory):
    async def ask_the_clerk():
        return (await agents.Runner.run(chat(clerk), "Paid?")).final_output == "yes" and "receipt"

    @fsm.effect(lookup=ask_the_clerk)
    async def pay() -> str:
        raise TimeoutError

    with serve(calls("pay"), says("done")) as server, serve(says("yes")) as clerk:
        state = run_stage(memory, work(chat(server, tools=[agents.function_tool(pay)]), "Go."))
    assert (state.outputs, "receipt" in sent(server)) == ({"ask": "done"}, True)
