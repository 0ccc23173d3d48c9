"""A real kill -9 at every point of a loop: before each commit, and round what a tool does."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import fsm
from support import shop
from support.kill_points import recoveries, running
from support.loops import Chat, Gemini, Messages, Responses

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("clock")]


def test_with_marked_tools_nothing_is_repeated_and_nobody_is_asked(provider):
    loop = Responses(provider.url, stream=True)

    for found in recoveries(provider, running(loop.handler("Do track 1 + repay 1, repay 2."))):
        assert found == ("Done: <track 1 ok> <repay 1 ok> <repay 2 ok>", [], 3)
        assert shop.made() == ["repay 1", "repay 2"]


def test_with_unmarked_ones_a_person_is_asked_about_one_call_at_most(provider):
    """Also in the attempt after a rejected answer."""
    verdict = fsm.Verdict(False, "Do bill 1.")
    handler = Messages(provider.url).handler("Do ship 1.")
    drive, questions = running(handler, verify=lambda a: "bill" in a.output or verdict), set()

    for output, asked, requests in recoveries(provider, drive):
        assert (output, requests) == ("Done: <ship 1 ok> <bill 1 ok>", 4)
        assert shop.made() == ["ship 1", "bill 1"]
        questions.add(tuple(asked))

    assert questions == {(), ("ship 1",), ("bill 1",)}


def test_a_tool_that_the_model_must_call_is_not_repeated_either(provider):
    loop = Chat(provider.url)
    forced = {"tool_choice": {"type": "function", "function": {"name": "ship"}}}
    loop.settings = lambda messages: forced if len(messages) == 1 else {}

    for output, _, _ in recoveries(provider, running(loop.handler("Do ship 1."))):
        assert (output, shop.made()) == ("Done: <ship 1 ok>", ["ship 1"])


def test_calls_that_were_asked_for_together_are_in_doubt_together(provider):
    loop, provider.rewords = Gemini(provider.url), False
    drive = running(loop.handler("Do ship 1 + repay 1 + ship 2."))

    for output, asked, _ in recoveries(provider, drive, every=2):
        assert sorted(shop.made()) == ["repay 1", "ship 1", "ship 2"]
        assert (output.count("ok"), sorted(asked) in ([], ["ship 1", "ship 2"])) == (3, True)


@pytest.mark.parametrize("is_async", [False, True], ids=["threads", "asyncio"])
def test_conversations_side_by_side_are_each_recovered(is_async, provider):
    loop, orders = Chat(provider.url, is_async=is_async), (1, 2, 3)
    prompts = [f"Do ship {order}, repay {order}." for order in orders]

    def in_threads(attempt):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(loop, prompts))

    async def gathered(attempt):
        return await asyncio.gather(*map(loop, prompts))

    drive = running(gathered if is_async else in_threads)
    for output, asked, requests in recoveries(provider, drive, every=5):
        assert (output, requests) == ([f"Done: <ship {n} ok> <repay {n} ok>" for n in orders], 9)
        assert sorted(shop.made()) == [f"{tool} {n}" for tool in ("repay", "ship") for n in orders]
        assert all(call.startswith("ship") for call in asked)


def in_a_child_under_each(work):
    return running(fsm.Workflow("child", [fsm.Stage("inner", work)]), each=lambda _: [1])


def in_a_gate(work):
    return running(lambda _: "output", verify=lambda attempt: bool(work(attempt)))


def under_the_decorator(work):
    def drive(store):
        with suppress(fsm.EscalationError):
            fsm.stage(store, name="s", run_id="r")(lambda: work(None))()

    return drive


def in_a_worker(work):
    flow = fsm.Workflow("w", [fsm.Stage("s", work)])

    def drive(store):
        fsm.start(flow, store, run_id="r")
        fsm.Worker(store, [flow]).run(until_idle=True)

    return drive


def under_a_stepper(work):
    flow = fsm.Workflow("w", [fsm.Stage("s", work)])

    def drive(store):
        stepper = fsm.Stepper(flow, store, run_id="r")
        if Path("working").exists():  # as a host knows that its worker has died
            Path("working").unlink()
            stepper.lost(*stepper.actions())
        while actions := stepper.actions():
            if actions[0].role == "work":
                Path("working").touch()
                with actions[0].attempt:
                    stepper.report(actions[0], work(None))
            else:
                stepper.perform(actions[0])

    return drive


@pytest.mark.parametrize(
    "place", [in_a_child_under_each, in_a_gate, under_the_decorator, in_a_worker, under_a_stepper]
)
def test_it_holds_wherever_the_loop_is(place, provider):
    drive = place(Chat(provider.url).handler("Do ship 1, repay 1."))

    for _, asked, requests in recoveries(provider, drive, every=3):
        assert (shop.made(), requests) == (["ship 1", "repay 1"], 3)
        assert asked in ([], ["ship 1"])
