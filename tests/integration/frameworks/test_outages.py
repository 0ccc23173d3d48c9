"""With no `uses=`, and each client on its default retries, a model's outage is waited out."""

import openai
import pytest

from support.frameworks import (
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    StreamedLangChain,
    StreamedOpenAIAgents,
    StreamedPydanticAI,
    calls,
    model_server,
    run_stage,
    says,
)
from support.http import DROP, Reply

OUTAGE = 71 * 60
STREAMED = [StreamedLangChain, StreamedPydanticAI, StreamedOpenAIAgents]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "failure"),
    [
        *((each, DROP) for each in (LangChain, PydanticAI, OpenAIAgents)),
        *((each, Reply(503)) for each in (AsyncLangChain, *STREAMED)),
    ],
)
def test_a_71_minute_outage_after_a_refund(framework, failure, memory, clock, monkeypatch):
    # The fake clock does not reach the client's own pauses.
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0)
    refunds, answered, back = [], [], clock.now() + OUTAGE

    def refund(order: int) -> str:
        refunds.append(order)
        return "receipt 17"

    def answer(messages):
        if refunds and clock.now() < back:
            return failure
        answered.append(messages[-1]["content"])
        return says("done") if refunds else calls("refund", order=7)

    framework = framework()
    framework.retries = openai.DEFAULT_MAX_RETRIES
    with model_server(answer=answer) as server:
        state = run_stage(memory, framework.work(server.url, [refund]))
    assert (state.outputs, state.escalation) == ({"ask": "done"}, None)
    assert (refunds, answered, state.tokens) == ([7], ["Go.", "receipt 17"], 20)
    assert back <= clock.now() < back + 600
