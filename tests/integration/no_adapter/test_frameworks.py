"""Agents of frameworks that have no adapter are recovered through their client alone."""

import os

import pytest

import fsm
from support import shop
from support.kill_points import recoveries, running
from support.loops import Chat, Gemini, price_of
from support.provider import providing

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}


def smolagents_handler(url, prompt, stream):
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    model = OpenAIModel(Chat.model, api_base=url, client=Chat(url).client)

    @tool
    def repay(order: int, why: str) -> str:
        """Refunds an order.

        Args:
            order: Its number.
            why: The reason.
        """
        return shop.repay(order, why)

    tools = [tool(shop.ship), tool(shop.bill), repay]

    def handler(attempt):
        agent = ToolCallingAgent(tools, model, verbosity_level=-1, stream_outputs=stream)
        return str(agent.run(prompt))

    return handler


def adk_handler(url, prompt, stream):
    from google.adk import Agent
    from google.adk.agents.run_config import RunConfig, StreamingMode
    from google.adk.models import Gemini as Model
    from google.adk.runners import InMemoryRunner

    config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)

    async def handler(attempt):
        model = Model(model=Gemini.model, client=Gemini(url).client)
        agent = Agent(name="support", model=model, tools=[shop.ship, shop.bill, shop.repay])
        events = await InMemoryRunner(agent).run_debug(prompt, run_config=config, quiet=True)
        return events[-1].content.parts[0].text

    return handler


MODELS = {smolagents_handler: Chat.model, adk_handler: Gemini.model}
each_framework = pytest.mark.parametrize("framework", MODELS)


@pytest.fixture
def provider(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    with providing() as running:
        yield running


@each_framework
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_it_outlasts_failures_and_a_rejected_answer(framework, stream, provider, memory, clock):
    troubles, end = {2: 500, 3: 500, 4: 500, 5: 500, 6: 429, 7: "drop"}, clock.now() + 71 * 60
    provider.trouble = lambda n: troubles.get(n, 503 if n > 8 and clock.now() < end else None)
    handler = framework(provider.url, "Do ship 1, repay 1.", stream)

    state = running(handler, verify=lambda a: fsm.Verdict("Sorry" in a.output, "apologise"))(memory)

    assert state.outputs == {"s": "Done: <ship 1 ok> <repay 1 ok> Sorry."}
    assert shop.made() == ["ship 1", "repay 1"]
    assert state.cost == pytest.approx(4 * price_of(MODELS[framework]))


@each_framework
def test_a_tool_that_times_out_is_asked_about(framework, provider, memory):
    drive = running(framework(provider.url, "Do ship 1, bill 1.", False))
    shop.errors["bill", 1] = TimeoutError("timed out")

    assert shop.answer(memory, drive(memory)) == "bill 1"
    assert drive(memory).outputs == {"s": "Done: <ship 1 ok> <bill 1 ok>"}
    assert (shop.made(), len(provider.requests)) == (["ship 1", "bill 1"], 3)


@each_framework
def test_a_kill_repeats_nothing_and_only_an_unmarked_tool_is_asked_about(framework, provider):
    drive = running(framework(provider.url, "Do repay 1, ship 1.", False))

    for output, asked, requests in recoveries(provider, drive, every=2):
        assert (output, requests) == ("Done: <repay 1 ok> <ship 1 ok>", 3)
        assert (shop.made(), asked in ([], ["ship 1"])) == (["repay 1", "ship 1"], True)
