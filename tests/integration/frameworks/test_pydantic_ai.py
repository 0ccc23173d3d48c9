"""Pydantic AI alone: fallback models, prices, streams, and agents that other engines refuse."""

import shutil

import pytest
from pydantic_ai import Agent, FunctionToolset, ModelMessage, ModelResponse, RunContext, Tool
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityState,
    ModelFallback,
    durable_operation,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.test import TestModel

import fsm
from fsm.adapters import open_store, wrap
from fsm.adapters.pydantic_ai import work
from support import cut_short, cut_short_agents
from support.frameworks import (
    AGAIN,
    PydanticAI,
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


def model_at(server, name="m", responses_api=False):
    framework = PydanticAI()
    framework.model, framework.responses_api, framework.retries = name, responses_api, 2
    return framework.agent(server.url).model


def test_the_clients_retries_add_no_request(memory):
    with serve(Reply(500), says("done")) as server:
        assert run_stage(memory, work(Agent(model_at(server)), "Go.")).status == "done"
    assert [r.headers["x-stainless-retry-count"] for r in server.requests] == ["0", "0"]


@pytest.mark.parametrize("failure", [Reply(503), says("Half", "content_filter")])
def test_a_model_fallback_is_taken_at_once_and_its_last_model_is_waited_for(memory, failure):
    with serve(failure) as first, serve(*[Reply(503)] * 9, says("done")) as last:
        agent = Agent(model_at(first), capabilities=[ModelFallback(model_at(last, "n"))])
        state = run_stage(memory, work(agent, "Go."))
    assert (state.outputs, first.count, last.count) == ({"ask": "done"}, 1, 10)
    assert state.tokens == (10 if failure.status == 503 else 20)


@pytest.mark.parametrize(("last", "status"), [("good", "done"), ("bad", "escalated")])
def test_each_answer_under_a_fallback_model_has_its_own_price(memory, last, status):
    def rejects(answer: ModelResponse) -> bool:
        return answer.text == "bad"

    with serve(says("bad"), says(last)) as server:  # each reply names the model "m"
        model = FallbackModel(model_at(server, "a"), model_at(server, "b"), fallback_on=rejects)
        state = run_stage(memory, work(Agent(model), "Go.", prices={"a": (1e5, 0), "b": (0, 1e6)}))
    assert (state.status, state.cost, state.tokens) == (status, 5.5, 20)


def test_an_outage_of_all_that_a_fallback_model_has_is_waited_out(memory):
    with serve(*[Reply(503)] * 20, says("done")) as server:
        model = FallbackModel(model_at(server, "a"), model_at(server, "b"))
        assert run_stage(memory, work(Agent(model), "Go.")).outputs == {"ask": "done"}


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
def test_cost_goes_by_all_that_the_reply_says(memory):
    reply = Reply(body=says("done").body | {"service_tier": "priority"})
    with model_server(reply) as server:
        state = run_stage(memory, work(Agent(model_at(server, "gpt-5")), "Go."))
    assert state.cost == pytest.approx(2 * 5 * (1.25 + 10) / 1e6)


def test_a_background_response_is_priced_when_it_is_whole(memory):
    whole = responds("done")
    queued = Reply(body=whole.body | {"status": "queued", "output": [], "usage": None})
    queued.body["background"] = whole.body["background"] = True

    async def at_once(seconds):
        pass

    with serve(queued, whole) as server, Agent.using_sleep(at_once):
        agent = Agent(model_at(server, responses_api=True))
        stage = fsm.Stage("ask", work(agent, "Go.", prices={"m": (1e5, 1e5)}))
        state = fsm.run(fsm.Workflow("flow", [stage], fsm.Policy(max_cost=5)), memory)
    assert (state.outputs, state.cost, server.count) == ({"ask": "done"}, 1, 2)


def test_a_stream_that_closes_early_does_not_pass(memory):
    whole = streamed(says("The tides"))
    half = Reply(200, whole.body.partition("\n\n")[0] + "\n\n", whole.headers)
    with serve(half, streamed(says("The moon."))) as server:
        state = run_stage(memory, StreamedPydanticAI().work(server.url))
    assert state.outputs == {"ask": "The moon."}


def test_an_inner_stream_that_its_reader_leaves_is_not_recorded(memory):
    async def peek() -> str:
        async with Agent(TestModel(custom_output_text="a b c")).run_stream("Go.") as said:
            return await anext(said.stream_text(debounce_by=None))

    with model_server(calls("peek"), says("done")) as server:
        assert run_stage(memory, PydanticAI().work(server.url, [peek])).status == "done"
    assert "".join(memory.read("r")).count('"name":"model"') == 2


def test_toolsets_with_no_id_and_a_model_given_to_the_run(memory):
    paid = []

    @fsm.effect(lookup=lambda: "receipt 17")
    def pay() -> str:
        paid.append(1)
        raise TimeoutError

    def remind(ctx: RunContext[None]) -> str:
        paid.append(ctx.enqueue("Be brief."))
        return "ok"

    toolsets = [lambda ctx: FunctionToolset([pay]).prefixed("bank"), FunctionToolset([remind])]
    with model_server(calls("remind"), calls("bank_pay"), AGAIN, says("done")) as server:
        state = run_stage(memory, work(Agent(toolsets=toolsets), "Go.", model=model_at(server)))
    assert (state.outputs, len(paid)) == ({"ask": "done"}, 2)
    assert (sent(server).count("Be brief."), "receipt 17" in sent(server)) == (1, True)


def test_instructions_that_are_computed_may_change_on_recovery(memory):
    times = iter(range(60))
    with model_server(calls("look"), AGAIN, says("done")) as server:
        agent = Agent(model_at(server), instructions=lambda: f"It is 10:{next(times):02}.")
        agent.system_prompt(dynamic=True)(lambda: f"It is 11:{next(times):02}.")
        agent.tool_plain(name="look")(lambda: "page")
        assert run_stage(memory, work(agent, "Go.")).outputs == {"ask": "done"}
    assert "page" in sent(server)


@pytest.mark.parametrize("framework", [PydanticAI, StreamedPydanticAI])
def test_a_wrapped_client_is_recorded_and_charged_once(framework, memory):
    class Wrapped(framework):
        def client(self, url):
            return wrap(super().client(url))

    def look() -> str:
        return "page"

    with model_server(calls("look"), Reply(500), AGAIN, says("done")) as server:
        state = run_stage(memory, Wrapped().work(server.url, [look]))
    assert (state.outputs, state.tokens, server.count) == ({"ask": "done"}, 20, 4)
    requests = [line for line in memory.read("r") if '"name":"model"' in line]
    assert ["begin again" in line for line in requests] == [False, True, False]


def test_a_capabilitys_state_and_durable_operations_are_kept_on_recovery(memory):
    audits, seen = [], []

    class Audit(AbstractCapability):
        id = "audit"
        pages = CapabilityState(list, tool_access="copy")

        @durable_operation("file")
        async def file(self, messages: list[ModelMessage]) -> None:
            audits.append(len(messages))

        async def before_model_request(self, ctx, request_context):
            seen.append(list(self.pages(ctx)))
            await self.file(ctx.messages)
            return request_context

    def look(ctx: RunContext[None]) -> str:
        audit.pages(ctx).append(7)
        return "page"

    with model_server(calls("look"), AGAIN, says("done")) as server:
        agent = Agent(model_at(server), tools=[look])
        state = run_stage(memory, work(agent, "Go.", capabilities=[audit := Audit()]))
    assert state.outputs == {"ask": "done"}
    assert (audits, seen) == ([1, 3], [[], [7], [], [7]])


def test_an_agent_with_a_system_prompt_function_goes_on_from_release_b23ff89(tmp_path):
    folder = shutil.copytree(cut_short.RECORDED / "agents", tmp_path / "runs")
    cut_short.restore_world("agents", "pydantic-ai", tmp_path)
    refund = Tool(cut_short_agents.refund_for_pydantic_ai, name="refund")
    with (
        model_server(answer=cut_short_agents.model) as server,
        open_store(f"yaml:{folder}") as store,
    ):
        agent = Agent(model_at(server), tools=[cut_short_agents.look, refund, cut_short.ship])
        agent.system_prompt(lambda: "The customer is Ann.")  # which was no part of its identity
        flow = fsm.Workflow("support", [fsm.Stage("reply", work(agent, "Go."))])
        assert fsm.run(flow, store, run_id="pydantic-ai").status == "done"
    assert cut_short.world.lines()[4:] == ["request 3", "ship 7", "request 4"]


def test_but_it_never_gets_the_answer_of_an_agent_that_lacks_that_prompt(memory):
    with model_server(says("plain"), AGAIN, says("for Ann")) as server:
        plain, other = Agent(model_at(server)), Agent(model_at(server), system_prompt="For Ann.")
        order = [[other, plain], [plain, other]]

        async def both(attempt):
            return [await work(agent, "Go.")(attempt) for agent in order.pop()]

        assert run_stage(memory, both).outputs == {"ask": ["for Ann", "plain"]}
