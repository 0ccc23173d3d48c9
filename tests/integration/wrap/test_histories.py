"""Loops that do not simply add to their messages, and whose unmarked tools' turns get hidden."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

import fsm
from support import shop
from support.loops import Chat, Messages, Responses

PLAN = "Do ship 1, bill 1, ship 2, bill 2."
MADE = ["ship 1", "bill 1", "ship 2", "bill 2"]
DONE = "Done: <ship 1 ok> <bill 1 ok> <ship 2 ok> <bill 2 ok>"
SORTS = Chat, Responses, Messages


def sending(loop, view):
    """The loop sends `view` of its messages."""
    loop.settings = lambda messages: {loop.key: view(messages)}
    return loop


def with_a_reminder(messages):
    return [*messages, {"role": "user", "content": f"Mind the time: {len(messages)}."}]


def with_short_results(messages):
    return json.loads(json.dumps(messages[:-1]).replace(" ok>", " was ok>")) + messages[-1:]


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("view", [with_a_reminder, with_short_results])
def test_the_model_sees_every_turn_once_and_in_order(sort, view, provider, settle):
    loop, provider.preface = sending(sort(provider.url), view), "One moment."
    shop.errors["ship", 2] = TimeoutError()

    output, asked = settle(loop.handler(PLAN))

    assert (output.replace(" was ", " "), asked) == (DONE, ["ship 2"])
    assert (shop.made(), len(provider.requests)) == (MADE, 5)


def test_a_timeout_before_a_reminder_is_seen(provider, settle):
    loop = sending(Chat(provider.url), lambda messages: [*messages, loop.user("Be careful.")])
    loop.shows_errors, shop.errors["bill", 1] = "Error: {}", TimeoutError("timed out")

    assert settle(loop.handler(PLAN)) == (DONE, ["bill 1"])


def test_marked_turns_are_replayed_as_they_were_shortened(provider, settle):
    loop = sending(Chat(provider.url), with_short_results)
    shop.errors["bill", 1] = TimeoutError()

    assert settle(loop.handler("Do ship 1, repay 1, repay 2, repay 3, bill 1."))[1] == ["bill 1"]
    assert len(provider.requests) == 6


def test_turns_that_were_trimmed_away_stay_away(provider, settle):
    def last_turn(messages):
        done = " ".join(re.findall("<.*?>", str(provider.requests[-1:])))  # as a summary would
        return [messages[0], loop.user(done), *messages[-2:]] if messages[1:] else messages

    loop = sending(Chat(provider.url), last_turn)
    shop.errors["ship", 2] = TimeoutError()

    assert (settle(loop.handler(PLAN))[1], shop.made()) == (["ship 2"], MADE)
    assert "call_1_0" not in str(provider.requests[3:])


def test_a_summary_is_not_taken_for_the_answer(provider, settle):
    loop, errors = Chat(provider.url), [TimeoutError]

    def summarise(talk):
        if len(talk) == 3 and errors:
            loop.ask({"model": loop.model, "messages": [*talk, loop.user("Sum up. Do ship 1.")]})
            raise errors.pop()
        return {}

    loop.settings = summarise

    assert (settle(loop.handler(PLAN)), shop.made()) == ((DONE, []), MADE)


def test_a_request_that_the_loop_mends_and_sends_again_stays_in_its_conversation(provider, settle):
    loop, shop.errors["bill", 2] = Chat(provider.url), TimeoutError()
    ask = loop.ask

    def ask_or_mend(request):
        try:
            return ask(request)
        except Exception:
            return ask(request | {"user": "mended"})

    loop.ask = ask_or_mend
    provider.fail({2: 400})

    assert (settle(loop.handler(PLAN)), shop.made()) == ((DONE, ["bill 2"]), MADE)
    assert len(provider.requests) == 6


@pytest.mark.parametrize("sort", SORTS)
@pytest.mark.parametrize("kept", [99, 3], ids=["all words", "the last words"])
def test_a_chat_that_keeps_only_what_was_said_is_replayed(sort, kept, provider, settle):
    loop, shop.errors["bill", 2] = sort(provider.url), TimeoutError()

    def chat(attempt):
        talk = []
        for call in MADE:
            talk.append(loop.user(f"Do {call}."))
            talk.append({"role": "assistant", "content": loop(talk[-kept:])})
        return talk[-1]["content"]

    output, asked = settle(chat)

    assert (sorted(re.findall(r"<(\w+ \d)", output)), asked) == (sorted(MADE), ["bill 2"])
    assert (shop.made(), len(provider.requests)) == (MADE, 8)


@pytest.mark.parametrize(
    "later", [lambda t: t | {"wave": print}, lambda t: dict(reversed(t.items()))]
)
def test_a_change_of_tools_repeats_none(later, provider, settle):
    loop, shop.errors["ship", 2] = Chat(provider.url), TimeoutError()

    def handler(attempt):
        loop.tools = later(shop.TOOLS) if loop.entered else shop.TOOLS
        return loop(PLAN)

    assert (settle(handler), shop.made()) == ((DONE, ["ship 2"]), MADE)


# --- Calls within an unmarked tool


@pytest.mark.parametrize("way", ["whole", "streamed", "async", "in a thread"])
def test_a_sub_agent_that_has_finished_is_not_asked_about(way, provider, settle):
    how = {"stream": way == "streamed", "is_async": way == "async"}
    lead, helper = Chat(provider.url, **how), Chat(provider.url, **how)
    shop.errors["bill", 1], provider.preface = TimeoutError(), "One moment."

    def delegate(order, why):
        helper(f"Do ship {order}.")
        return f"<delegate {order} ok>"

    def in_a_thread(**arguments):
        with ThreadPoolExecutor() as pool:
            return pool.submit(delegate, **arguments).result()

    async def awaiting(attempt):
        talk = [lead.user(plan)]
        while True:
            request = {"model": lead.model, "messages": talk, **lead.offer()}
            said, calls, text = lead.read(await lead.aask(request))
            if not calls:
                return text
            [(id, name, arguments)] = calls
            if name == "delegate":
                await asyncio.gather(helper(f"Do ship {arguments['order']}."))
            result = (
                shop.bill(**arguments) if name == "bill" else f"<{name} {arguments['order']} ok>"
            )
            talk += said + lead.results([(id, result)])

    plan = "Do delegate 1, bill 1, delegate 2."
    tool = (
        in_a_thread
        if way == "in a thread"
        else lambda order, why: helper(f"Do ship {order}.") and f"<delegate {order} ok>"
    )
    lead.tools = {"delegate": tool, "bill": shop.bill}

    assert settle(awaiting if way == "async" else lead.handler(plan))[1] == ["bill 1"]
    assert shop.made() == ["ship 1", "bill 1", "ship 2"]


def test_an_equal_effect_within_a_later_call_is_a_new_one(provider, settle):
    loop, shop.errors["bill", 1], sent = Chat(provider.url), TimeoutError(), []

    @fsm.effect
    def send(euros):
        sent.append(euros)

    def tip(order, why):
        send(5)
        return f"<tip {order} ok>"

    loop.tools = {"tip": tip, "bill": shop.bill}

    assert (settle(loop.handler("Do tip 1, bill 1, tip 2."))[1], sent) == (["bill 1"], [5, 5])


# --- Anthropic's tool runner, which leaves the conversation on the server


@pytest.fixture
def runner(provider):
    client = Messages(provider.url).client

    def runner(attempt, **settings):
        @anthropic.beta_tool
        def ship(order: int, why: str) -> str:
            return shop.ship(order, why)

        talk = [{"role": "user", "content": f"Do ship 1, ship 2, ship 3. {fsm.guidance()}"}]
        settings |= {"model": Messages.model, "max_tokens": 99, "tools": [ship], "messages": talk}
        return client.beta.messages.tool_runner(**settings).until_done().content[0].text

    return runner


SHIPPED = "Done: <ship 1 ok> <ship 2 ok> <ship 3 ok>"


def test_the_runner_sends_only_what_is_new(runner, provider, settle):
    assert settle(runner) == (SHIPPED, [])
    assert [len(request["messages"]) for request in provider.requests] == [1] * 4


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("at", [4, 5], ids=["while it rested", "after that"])
def test_it_goes_on_though_its_thread_has_expired(at, stream, runner, provider, run, memory):
    def handler(attempt):
        return runner(attempt, stream=stream)

    provider.fail({3: 403})
    run(handler)
    provider.trouble = lambda number: provider.conversations.clear() if number == at else None
    fsm.resolve(memory, "r", "retry")

    assert (run(handler).outputs, len(shop.made())) == ({"s": SHIPPED}, 3)


def test_and_after_a_rejected_answer(runner, settle):
    settled = settle(runner, verify=lambda a: fsm.Verdict("Sorry" in a.output, "apologise"))

    assert (settled, len(shop.made())) == ((f"{SHIPPED} Sorry.", []), 3)
