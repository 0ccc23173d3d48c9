"""A reply that a step or a framework's adapter sees too is charged and judged once."""

import openai
import pytest
from openai.types.chat import ChatCompletion

import fsm
from support import shop
from support.loops import KEY, LOOPS, Chat, price_of

HELLO = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture(params=["wrapped", "not wrapped"])
def ask(request, provider):
    plain = openai.OpenAI(base_url=provider.url, api_key=KEY)
    client = Chat(provider.url).client if request.param == "wrapped" else plain

    @fsm.step
    def inner() -> ChatCompletion:
        return client.chat.completions.create(**HELLO)

    @fsm.step
    def outer() -> ChatCompletion:
        return inner()

    return lambda attempt: outer().choices[0].message.content


def test_it_is_priced_once(ask, run):
    state = run(ask)

    assert (state.cost, state.tokens) == (price_of("gpt-5"), 1100)


def test_one_that_is_cut_off_is_asked_for_once_more(ask, provider, run):
    provider.trouble = lambda number: "length"

    state = run(ask, max_attempts=1)

    assert (state.escalation.kind, len(provider.requests), state.tokens) == ("logic", 2, 2200)


def test_one_that_is_filtered_does_not_pass(ask, provider, run):
    provider.fail({1: "filter"})

    state = run(ask)

    assert (state.escalation.kind, state.tokens) == ("invalid_input", 1100)


@pytest.mark.parametrize("sort", LOOPS)
def test_each_providers_reply_is_known(sort, provider, run):
    loop = sort(provider.url)
    reply = loop.ask({"model": loop.model, loop.key: [loop.user("Hello")], **loop.offer()})
    given = fsm.step(name="given")(lambda: reply[0] if isinstance(reply, list) else reply)

    assert run(lambda attempt: bool(given())).cost == pytest.approx(price_of(loop.model))


@pytest.mark.parametrize("value", [{"object": "chat.completion"}, {"usageMetadata": "many"}])
def test_a_value_that_only_looks_like_one_is_left_alone(value, run):
    given = fsm.step(name="given")(lambda: value)

    state = run(lambda attempt: given())

    assert (state.outputs, state.tokens) == ({"s": value}, 0)


def test_a_step_that_spends_by_itself_is_not_priced(provider, run):
    reply = Chat(provider.url).ask(HELLO)

    @fsm.step
    def ask():
        fsm.current_attempt().spend(cost=1)
        return reply

    assert run(lambda attempt: bool(ask())).cost == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
def test_under_a_frameworks_adapter_a_request_is_recorded_and_charged_once(provider, run, memory):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from fsm.adapters.pydantic_ai import work

    options = {"prices": {"gpt-5": (1, 10)}, "uses": fsm.Service("llm")}
    client = Chat(provider.url, is_async=True, **options).client
    model = OpenAIChatModel("gpt-5", provider=OpenAIProvider(openai_client=client))
    provider.fail({2: 500, 3: 500, 4: 500, 5: 500, 7: "length"})

    state = run(work(Agent(model, tools=[shop.ship, shop.bill]), "Do ship 1, bill 1."))

    assert (state.outputs["s"], state.cost) == ("Done: <ship 1 ok> <bill 1 ok>", 0.008)
    assert (shop.made(), len(provider.requests)) == (["ship 1", "bill 1"], 8)
    assert sum('"name":"model"' in line for line in memory.read("r")) == 3
