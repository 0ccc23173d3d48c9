"""A stream that its reader gives up is charged, and a model's address leaks no password."""

import asyncio
import threading
from contextlib import suppress

import pytest

import fsm
from fsm.adapters import wrap
from support.frameworks import LangChain, OpenAIAgents, PydanticAI, run_stage, says
from support.http import Reply, serve
from support.provider import INPUT, providing

PROMPT = "Hello " * 1_000  # about 1,500 tokens


@pytest.fixture
def provider():
    """Its streams stop after their first words."""
    with providing() as running:
        running.mid_stream = (ended := threading.Event()).wait
        yield running
        ended.set()


async def with_anthropic(url, attempt):
    from anthropic import AsyncAnthropic

    api = wrap(AsyncAnthropic(base_url=url, api_key="dummy")).messages
    messages = [{"role": "user", "content": PROMPT}]
    async with api.stream(model="claude-haiku-4-5", max_tokens=9, messages=messages) as stream:
        await anext(stream.text_stream)


async def with_openai(url, attempt):
    picture = {"type": "input_image", "image_url": "data:image/png;base64," + "AB+/" * 9_999}
    asked = [{"role": "user", "content": [{"type": "input_text", "text": PROMPT}, picture]}]
    api = wrap(PydanticAI().client(url)).responses
    async with await api.create(model="gpt-4.1", input=asked, stream=True) as stream:
        await anext(stream)


async def with_langchain(url, attempt, **options):
    from langchain_openai import ChatOpenAI

    import fsm.adapters.langgraph  # noqa: F401

    stream = ChatOpenAI(model="gpt-4.1", base_url=url, api_key="dummy", **options).astream(PROMPT)
    await anext(stream)
    await stream.aclose()


async def with_both(url, attempt):
    import httpx2

    await with_langchain(url, attempt, http_async_client=wrap(httpx2.AsyncClient()))


async def cancelled(framework, url, attempt, option):
    framework.model, heard = "gpt-4.1", asyncio.Event()

    async def listen(*given):
        if given[1:]:
            await anext(aiter(given[1]))
        if given[1:] or given[0].type == "raw_response_event":
            heard.set()
            await asyncio.Future()

    work = framework.adapter.work(framework.agent(url), PROMPT, **{option: listen})
    running = asyncio.ensure_future(work(attempt))
    await heard.wait()
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running


async def with_pydantic_ai(url, attempt):
    await cancelled(PydanticAI(), url, attempt, "event_stream_handler")


async def with_openai_agents(url, attempt):
    await cancelled(OpenAIAgents(), url, attempt, "on_stream")


@pytest.mark.parametrize(
    "read",
    [with_anthropic, with_openai, with_langchain, with_both, with_pydantic_ai, with_openai_agents],
)
def test_a_stream_that_is_given_up_is_charged_once(memory, provider, read):
    async def work(attempt):
        await read(provider.url, attempt)

    state = fsm.run(fsm.Workflow("w", [fsm.Stage("s", work)], fsm.Policy(max_cost=1)), memory)
    counted = INPUT if read is with_anthropic else 1_500
    assert (state.status, state.cost > 0) == ("done", True)
    assert counted <= state.tokens < counted + 20


@pytest.mark.parametrize("framework", [LangChain, PydanticAI, OpenAIAgents])
def test_a_services_name_has_no_password(memory, framework):
    with serve(*[Reply(503)] * 4, says("ok")) as server:
        state = run_stage(memory, framework().work(server.url.replace("//", "//ann:hunter2@")))
    log = "".join(memory.read("r"))
    assert (state.status, server.url[7:] in log, "hunter2" in log) == ("done", True, False)
