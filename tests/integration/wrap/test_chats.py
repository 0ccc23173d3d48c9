"""A conversation of several messages, whose handler begins again at each."""

from itertools import count

import pytest

import fsm
from support import shop
from support.loops import Chat

SHIPPED = ["ship 1", "ship 2"]


@pytest.fixture
def chat(memory, clock):
    """Gives the last state of a run that answers these messages, and then ends."""

    def chat(answer, *messages, **options):
        def handler(attempt):
            talk, said = [], []
            while text := fsm.receive("customer", timeout="1h"):
                talk.append({"role": "user", "content": text})
                said.append(answer(talk))
            return said

        flow = fsm.Workflow("w", [fsm.Stage("s", handler, **options)])
        fsm.start(flow, memory, run_id="r")
        for message in messages:
            fsm.send(memory, "r", "customer", message)
        return fsm.run(flow, memory, run_id="r")

    return chat


def test_a_later_message_is_not_taken_for_the_first_one_with_feedback(provider, chat):
    loop, held = Chat(provider.url), []

    @fsm.effect(key=lambda order, why: order, undo=lambda result, order, why: held.remove(order))
    def hold(order, why):
        held.append(order)
        return f"<hold {order} ok>"

    def answer(talk):
        said = loop(talk)
        fsm.sleep(1)
        return said

    loop.tools = {"hold": hold}
    state = chat(answer, "Do hold 1.", "Do hold 2.", verify=lambda attempt: attempt.number > 2)

    assert (state.status, held, len(provider.requests)) == ("done", [1, 2], 3 * 4)
    assert "The tool calls above" not in str(provider.requests)  # which were undone


@pytest.mark.parametrize("stream", [False, True])
def test_what_was_said_before_a_wait_stands_under_new_instructions(stream, provider, chat):
    loop, times = Chat(provider.url, stream=stream), count()

    def settings(messages):
        return {"messages": [{"role": "system", "content": f"It is {next(times)}."}, *messages]}

    loop.settings = settings
    state = chat(loop, "Hello.", "Do ship 1.", "Do ship 2.")

    assert (state.outputs["s"][-1], shop.made()) == ("Done: <ship 1 ok> <ship 2 ok>", SHIPPED)
    assert len(provider.requests) == 5


def test_agents_that_differ_only_in_their_instructions_keep_their_own_answers(provider, chat):
    loop, times = Chat(provider.url), count()

    def ask(talk, manner):
        system = {"role": "system", "content": f"It is {next(times)}. {manner}"}
        return loop([system, *talk])

    def answer(talk):
        manners = ["Be brief.", "Do apologise."][:: -1 if loop.entered else 1]  # as threads may
        return {manner: ask(talk, manner) for manner in manners}

    said = chat(answer, "Hello.").outputs["s"]

    assert said == [{"Be brief.": "Done:", "Do apologise.": "Done: Sorry."}]
