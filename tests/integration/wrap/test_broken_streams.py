"""A stream that breaks off is paid for, like any other."""

import json

import pytest

import fsm
from support.loops import LOOPS, Chat
from support.provider import INPUT, OUTPUT

PROMPT = "Hello " * 1_000  # about 1,500 tokens


@pytest.mark.parametrize("sort", LOOPS)
def test_streams_that_break_off_count_towards_a_limit(sort, provider, run):
    provider.fail({1: "break", 2: "break"})

    state = run(sort(provider.url, stream=True).handler(PROMPT), policy=fsm.Policy(max_tokens=900))

    assert (state.status, len(provider.requests), state.cost > 0) == ("blocked", 1, True)


@pytest.mark.parametrize(
    ("delta", "is_charged"),
    [({"role": "assistant"}, False), ({"tool_calls": [{"index": 0, "id": "1"}]}, True)],
)
def test_one_that_the_caller_never_saw_is_charged_if_it_had_begun(delta, is_charged, provider, run):
    event = {"choices": [{"index": 0, "delta": delta}]}
    provider.fail({1: f"data: {json.dumps(event)}\n\n".encode(), 2: 500})
    loop = Chat(provider.url, stream=True)

    state = run(loop.handler(PROMPT))

    assert (state.status, loop.entered) == ("done", 1)
    assert (state.tokens - INPUT - OUTPUT) // 1_000 == is_charged
