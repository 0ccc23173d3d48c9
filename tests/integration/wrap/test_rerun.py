"""A hand-written loop on an exported run. The provider and the shop see nothing of it."""

import json

import anthropic
import openai
import pytest

import fsm
from fsm.testing import rerun
from support import shop
from support.loops import LOOPS, Background, Chat, Messages, OnServer

PLAN = "Do ship 1, track 1, bill 1, ship 2."
DONE = "Done: <ship 1 ok> <track 1 ok> <bill 1 ok> <ship 2 ok>"


@pytest.fixture
def again(provider, memory, tmp_path):
    def again(handler, **options):
        (path := tmp_path / "r.jsonl").write_text("\n".join(memory.read("r")))
        before = len(provider.requests), shop.made()
        try:
            return rerun(fsm.Workflow("w", [fsm.Stage("s", handler, **options)]), path)
        finally:
            assert (len(provider.requests), shop.made()) == before

    return again


@pytest.mark.parametrize(
    ("sort", "options"),
    [(sort, {}) for sort in (*LOOPS, OnServer, Background)]
    + [(Chat, {"stream": True}), (Messages, {"stream": True})],
)
def test_a_failed_run_fails_on_the_old_code_and_passes_on_the_mended(
    sort, options, provider, run, again
):
    loop = sort(provider.url, **options)
    failed = run(old := lambda attempt: loop(PLAN).split("|")[1])

    assert again(old).escalation.reason == failed.escalation.reason
    mended = again(lambda attempt: loop(PLAN).split("|")[0])
    assert (mended.outputs, mended.cost > 0) == ({"s": DONE}, True)


def test_a_run_with_a_doubt_and_a_rejection(provider, run, again, memory):
    handler = Chat(provider.url, is_async=True).handler(PLAN)
    shop.errors["bill", 1] = TimeoutError()

    def is_sorry(attempt):
        return fsm.Verdict("Sorry" in attempt.output, "apologise")

    state = run(handler, verify=is_sorry)
    assert again(handler, verify=is_sorry).escalation.reason == state.escalation.reason
    shop.answer(memory, state)
    state, today = run(handler, verify=is_sorry), again(handler, verify=is_sorry)
    assert (today.status, today.outputs, today.cost) == ("done", state.outputs, state.cost)


def test_a_changed_request_is_shown_beside_the_recorded_one(provider, run, again):
    def asking(rules):
        talk = [{"role": "system", "content": rules}, loop.user(PLAN)]
        return lambda attempt: loop(list(talk))

    loop, filler = Chat(provider.url), "Be kind.\n" * 999
    run(asking(f"{filler}Be brief.\n{filler}"))
    with pytest.raises(AssertionError, match=r"call of model was not recorded") as failure:
        again(asking(f"{filler}Be thorough.\n{filler}"))
    assert "-Be brief.\\n\n+Be thorough.\\n\n" in str(failure.value)


def test_a_refusal_reaches_the_client_as_it_did(provider, run, again):
    def careful(attempt):
        try:
            return loop("Hello")
        except openai.BadRequestError as error:
            return error.body["message"]

    loop = Chat(provider.url)
    provider.trouble = lambda number: 400
    failed = run(loop.handler("Hello"))
    assert again(loop.handler("Hello")).escalation.kind == failed.escalation.kind
    assert again(careful).outputs["s"] in failed.escalation.reason


def test_an_unmarked_tool_with_no_result_is_not_run(provider, run, again):
    loop = Chat(provider.url)
    shop.errors["bill", 1] = ValueError("no such order")
    run(loop.handler(PLAN), max_attempts=1)
    with pytest.raises(AssertionError, match=r"bill\(.*\) raised 'no such order'"):
        again(loop.handler(PLAN))


def test_a_call_that_the_handler_left_unanswered_is_not_handed_to_it(provider, run, again):
    loop = Chat(provider.url)

    def first_reply(attempt):
        return loop.ask({"model": loop.model, "messages": [loop.user(PLAN)], **loop.offer()}).id

    run(first_reply)
    with pytest.raises(AssertionError, match="the tool ship has no recorded result"):
        again(first_reply)


def test_a_tool_call_that_is_the_answer_is_handed_over(provider, run, again):
    loop, choice = Chat(provider.url), {"type": "function", "function": {"name": "ship"}}

    def extract(attempt):
        request = {"model": loop.model, "messages": [loop.user(PLAN)], "tool_choice": choice}
        return loop.read(loop.ask(request | loop.offer()))[1][0][2]

    assert run(extract).outputs == again(extract).outputs != {}


def test_another_request_of_the_client_is_not_sent(provider, run, again):
    loop = Chat(provider.url)
    run(loop.handler("Hello"))
    with pytest.raises(AssertionError, match=r"the request POST \S*/embeddings is not recorded"):
        again(lambda attempt: loop.client.embeddings.create(model="m", input="Hello"))


# --- Loops that do not simply add to their messages


def answering_now(loop, way):
    """After two turns, it has the model answer with what it has."""
    ask = loop.ask

    def ask_for_the_answer(request):
        if len(talk := request["messages"]) < 5:
            return ask(request)
        request = request | {"messages": [*talk, loop.user("Answer now.")]}
        if way == "no tools":
            return ask({key: value for key, value in request.items() if key != "tools"})
        return ask(request | {"tool_choice": "none"})

    loop.ask = ask_for_the_answer
    return loop


@pytest.mark.parametrize("way", ["no tools", "no choice"])
@pytest.mark.parametrize("orders", [[1], [1, 2]], ids=["one", "a batch"])
def test_a_loop_that_ends_on_a_request_for_the_answer(way, orders, provider, run, again):
    loop = answering_now(Chat(provider.url), way)

    def handler(attempt):
        return [loop(f"Do ship {order}, bill {order}.") for order in orders]

    state, today = run(handler), again(handler)

    assert (today.status, today.outputs, today.cost) == ("done", state.outputs, state.cost)


def test_a_summary_is_not_given_as_the_answer(provider, run, again):
    loop = Chat(provider.url)

    def summarise(talk):
        if len(talk) == 3:
            reply = loop.ask({"model": loop.model, "messages": [*talk, loop.user("Sum up.")]})
            talk[:] = [loop.user(f"Do bill 1. So far:\n{loop.read(reply)[2]}")]
        return {"messages": list(talk)}

    loop.settings = lambda talk: {} if "So far" in str(talk) else summarise(talk)
    assert run(loop.handler("Do ship 1.")).status == "done"

    with pytest.raises(AssertionError, match="went on from"):
        again(loop.handler("Do ship 1."))


def reminding(loop):
    loop.settings = lambda talk: {"messages": [*talk, loop.user(f"Mind the time: {len(talk)}.")]}
    return loop.handler(PLAN)


def shortening(loop):
    def shortened(talk):
        return json.loads(json.dumps(talk[:-1]).replace(" ok>", " was ok>")) + talk[-1:]

    loop.settings = lambda talk: {"messages": shortened(talk)}
    return loop.handler(PLAN)


def keeping_what_was_said(loop):
    def chat(attempt):
        talk = []
        for call in "ship 1", "bill 1", "ship 2":
            talk.append(loop.user(f"Do {call}."))
            talk.append({"role": "assistant", "content": loop(list(talk))})
        return talk

    return chat


def delegating(loop):
    helper = Chat(str(loop.client.base_url))
    loop.tools = shop.TOOLS | {
        "delegate": lambda order, why: helper(f"Do ship {order}.") and f"<delegate {order} ok>"
    }
    return loop.handler("Do delegate 1, bill 1, delegate 2.")


def with_the_runner(loop):
    client = Messages(str(loop.client.base_url)).client
    tools = [anthropic.beta_tool(shop.ship), anthropic.beta_tool(shop.bill)]
    talk = [loop.user("Do ship 1, bill 1, ship 2.")]
    settings = {"model": Messages.model, "max_tokens": 99, "tools": tools, "messages": talk}
    return lambda _: client.beta.messages.tool_runner(**settings).until_done().content[0].text


@pytest.mark.parametrize("is_recovered", [False, True], ids=["straight", "recovered"])
@pytest.mark.parametrize(
    "shape", [reminding, shortening, keeping_what_was_said, delegating, with_the_runner]
)
def test_other_loops_end_as_they_did(shape, is_recovered, provider, settle, again):
    handler = shape(Chat(provider.url))
    if is_recovered:
        shop.errors["bill", 1] = TimeoutError("timed out")

    output, _ = settle(handler)

    assert again(handler).outputs == {"s": output}
