"""A conversation of several messages, whose handler begins again at each."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Event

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


def test_a_turn_whose_call_was_denied_is_not_skipped(provider, memory, chat):
    loop = Chat(provider.url)
    pay = fsm.effect(name="pay", approval=True)(lambda order, why: None)

    def try_paying(order, why):
        fsm.emit("Let me ask.")
        with suppress(fsm.Denied):
            pay(order, why)
        return f"<pay {order} ok>"

    loop.tools = {"pay": try_paying}
    chat(loop, "Do pay 1.")
    fsm.resolve(memory, "r", "deny")

    assert chat(loop).status == "done"
    said = [event.data for event in fsm.watch(memory, "r") if event.type != "transition"]
    assert said == ["Let me ask."]


# --- Waits in a turn that a recovered loop skips


def telling_the_time(provider, **options):
    """Its instructions differ whenever it begins again, as after a deploy."""
    loop = Chat(provider.url, **options)
    loop.settings = lambda talk: {
        "messages": [{"role": "system", "content": f"It is {loop.entered}."}, *talk]
    }
    return loop


def confirming(order, why):
    shop.repay(order, why)
    return f"<repay {order} ok> {fsm.receive('bank', timeout='1h')}"


def results(provider):
    return [each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"]


def with_messages(memory, handler, *, options=(), **messages):
    flow = fsm.Workflow("w", [fsm.Stage("s", handler, **dict(options))])
    fsm.start(flow, memory, run_id="r")
    for topic, texts in messages.items():
        for text in texts:
            fsm.send(memory, "r", topic, text)
    return fsm.run(flow, memory, run_id="r")


@pytest.mark.parametrize("way", ["plainly", "in a step", "in a thread", "streamed", "async"])
def test_a_message_of_a_skipped_turn_is_not_received_again(way, provider, memory, clock):
    loop = telling_the_time(provider, stream=way in ("streamed", "async"), is_async=way == "async")

    def in_a_thread(order, why):
        with ThreadPoolExecutor() as pool:
            return pool.submit(confirming, order, why).result()

    ways = {"in a step": fsm.step(confirming), "in a thread": in_a_thread}
    loop.tools, provider.preface = {"repay": ways.get(way, confirming)}, "One moment."

    with_messages(memory, loop.handler("Do repay 1, repay 2, repay 3, repay 4."), bank="abc")

    assert [text.split()[-1] for text in results(provider)] == ["a", "b", "c", "None"]


def test_nor_after_a_rejected_answer(provider, memory, clock):
    loop = Chat(provider.url)
    loop.tools = {"repay": confirming}
    options = {"verify": lambda attempt: fsm.Verdict("repay 2" in attempt.output, "Do repay 2.")}

    with_messages(memory, loop.handler("Do repay 1."), options=options, bank="ab")

    assert results(provider) == ["<repay 1 ok> a", "<repay 2 ok> b"]


def test_but_what_another_branch_received_meanwhile_is(provider, memory, clock):
    loop, in_a_turn, heard = telling_the_time(provider), Event(), Event()

    def repay(order, why):
        result = shop.repay(order, why)
        in_a_turn.set()
        heard.wait()
        return result

    def listen():
        in_a_turn.wait()
        try:
            return fsm.receive("staff", timeout="1h")
        finally:
            heard.set()

    def handler(attempt):
        with ThreadPoolExecutor() as pool:
            listening = None if heard.is_set() else pool.submit(listen)
            loop("Do repay 1.")
            said = listening.result() if listening else listen()
        fsm.sleep(1)
        return said

    loop.tools = {"repay": repay}

    assert with_messages(memory, handler, staff="a").outputs == {"s": "a"}


@pytest.mark.parametrize("mark", [lambda tool: tool, fsm.step(name="hold")], ids=["plain", "step"])
def test_a_call_within_a_skipped_tool_is_not_taken_for_a_later_one(mark, provider, chat):
    loop, fees = telling_the_time(provider), []
    charge = fsm.effect(name="charge")(lambda euros: fees.append(euros))
    total = fsm.step(name="total")(lambda: sum(fees))

    def hold(order, why):
        charge(5)
        return f"<hold {order} ok> {total()}"

    loop.tools = {"hold": mark(hold)}
    state = chat(loop, "Do hold 1.", "Do hold 2.", "Do hold 3.")

    assert (state.status, fees) == ("done", [5, 5, 5])
    assert [text.split()[-1] for text in results(provider)] == ["5", "10", "15"]


def test_but_code_that_runs_whatever_the_reply_is_gets_its_own_again(provider, run):
    loop, told = Chat(provider.url), []
    tell = fsm.effect(name="tell")(lambda: told.append("once"))

    def handler(attempt):
        talk = [loop.user("Do ship 1.")]
        said, calls, _ = loop.read(
            loop.ask({"model": loop.model, "messages": talk, **loop.offer()})
        )
        tell()
        if calls:
            talk += said + loop.results([(id, loop.tools[name](**its)) for id, name, its in calls])
            loop.ask({"model": loop.model, "messages": talk, **loop.offer()})
        fsm.sleep(1)

    assert (run(handler).status, told, shop.made()) == ("done", ["once"], ["ship 1"])
