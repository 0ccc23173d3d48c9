"""The tools of a loop whose handler begins again. The shop's ledger judges what has happened."""

import json

import pydantic
import pytest

import fsm
from support import shop
from support.loops import LOOPS, Background, Chat, Gemini, Messages, OnServer

PLAN = "Do ship 1, track 1, bill 1, ship 2."
MADE = ["ship 1", "bill 1", "ship 2"]
DONE = "Done: <ship 1 ok> <track 1 ok> <bill 1 ok> <ship 2 ok>"
WAYS = [(sort, False) for sort in (*LOOPS, OnServer, Background)] + [(s, True) for s in LOOPS]


def is_sorry(attempt):
    return fsm.Verdict("Sorry" in attempt.output, "apologise")


def second_time(attempt):
    return attempt.number > 1


def then_failing(function):
    errors = [TimeoutError]

    def handler(attempt):
        result = function()
        if errors:
            raise errors.pop()
        return result

    return handler


@pytest.mark.parametrize(("sort", "stream"), WAYS)
def test_a_person_is_asked_only_about_the_call_with_no_result(sort, stream, provider, settle):
    loop, provider.preface = sort(provider.url, stream=stream), "One moment."
    shop.errors["bill", 1] = TimeoutError()

    assert settle(then_failing(lambda: loop(PLAN))) == (DONE, ["bill 1"])
    assert (shop.made(), len(provider.requests), loop.entered) == (MADE, 5, 3)


@pytest.mark.parametrize("sort", [*LOOPS, OnServer])
def test_after_a_rejected_answer_the_conversation_goes_on(sort, provider, settle):
    loop = sort(provider.url)

    settled = settle(lambda attempt: loop(f"{PLAN} {fsm.guidance()}"), verify=is_sorry)

    assert settled == (f"{DONE} Sorry.", [])
    assert (shop.made(), len(provider.requests)) == (MADE, 6)


def test_an_effect_that_failed_before_a_wait_can_be_asked_for_again(provider, settle):
    loop, errors = Chat(provider.url), [fsm.StageError("logic", "declined")]

    @fsm.effect(name="repay")
    def repay(order, why):
        if errors:
            raise errors.pop()
        return shop.act("repay", order)

    def chat(attempt):
        first = loop("Do repay 1.")
        fsm.sleep(1)
        return [first, loop("Do repay 1. Please.")]

    loop.tools, loop.shows_errors = shop.TOOLS | {"repay": repay}, "{}"
    (first, second), asked = settle(chat)

    assert ("failed" in first, second, asked) == (True, "Done: <repay 1 ok>", [])
    assert shop.made() == ["repay 1"]


def test_and_what_it_does_then_is_recovered_too(provider, settle):
    loop, feedback = Chat(provider.url), iter(["Do ship 3, bill 3.", "apologise"])
    shop.errors["bill", 3] = TimeoutError()

    def verify(attempt):
        return fsm.Verdict("Sorry" in attempt.output, next(feedback, ""))

    assert settle(loop.handler(PLAN), verify=verify)[1] == ["bill 3"]
    assert (shop.made(), len(provider.requests)) == ([*MADE, "ship 3", "bill 3"], 9)


def test_it_begins_afresh_if_its_effects_were_undone(provider, settle):
    loop, undone = Chat(provider.url), []

    @fsm.effect(undo=lambda result, order, why: undone.append(order))
    def hold(order, why):
        return shop.act("hold", order)

    loop.tools = {"hold": hold}

    settle(lambda attempt: loop("Do hold 1."), verify=second_time)

    assert (undone, shop.made()) == ([1], ["hold 1", "hold 1"])


def test_or_if_it_was_at_fault_but_no_tool_runs_twice(provider, run, memory):
    loop, provider.rewords = Messages(provider.url), False
    provider.fail({3: "context"})
    run(loop.handler(PLAN))
    fsm.resolve(memory, "r", "retry", note="Keep it short.")

    assert run(loop.handler(PLAN)).outputs == {"s": DONE}
    assert (len(provider.requests[3]["messages"]), shop.made()) == (1, MADE)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_call_that_the_model_repeats_gets_its_recorded_result(stream, provider, settle):
    """Also beside a new call, which the model must then ask for again."""
    loop, provider.rewords, provider.preface = Chat(provider.url, stream=stream), False, "Well."

    def handler(attempt):
        if attempt.number == 1:
            return loop("Do ship 1.")
        return loop("Other words. Do ship 1 + bill 1.")

    settled = settle(handler, verify=lambda attempt: "bill" in attempt.output)

    assert settled == ("Done: <ship 1 ok> <bill 1 ok>", [])
    assert shop.made() == ["ship 1", "bill 1"]


def test_a_person_decides_if_it_repeats_it_in_other_words(provider, run):
    loop, prompts = Chat(provider.url), iter(["Do ship 1.", "Other words. Do ship 1."])

    state = run(lambda attempt: loop(next(prompts)), verify=is_sorry)

    assert (state.escalation.signal, shop.made()) == ("OUTCOME_UNKNOWN", ["ship 1"])


@pytest.mark.parametrize("version", [lambda n: n, lambda n: n > 1], ids=["each time", "once"])
def test_changed_instructions_repeat_no_tool(version, provider, settle):
    loop = Messages(provider.url)
    loop.settings = lambda messages: {"system": f"Version {version(loop.entered)}."}
    shop.errors.update({("bill", 1): TimeoutError(), ("ship", 2): TimeoutError()})

    assert settle(loop.handler(PLAN)) == (DONE, ["bill 1", "ship 2"])
    assert (shop.made(), len(provider.requests)) == (MADE, 5)
    assert provider.requests[-1]["system"] == f"Version {version(3)}."


def test_and_a_call_that_is_equal_to_an_earlier_one_is_still_new(provider, settle):
    loop, provider.rewords = Messages(provider.url, stream=True), False
    loop.settings = lambda messages: {"system": f"Version {loop.entered}."}
    results = iter(["Not yet.", "<ship 1 ok>"])
    loop.tools, provider.preface = {"ship": lambda order, why: next(results)}, "One moment."
    provider.fail({2: "break"})

    assert settle(loop.handler("Do ship 1.")) == ("Done: <ship 1 ok>", [])
    assert len(provider.requests) == 4


def test_new_instructions_are_used_for_a_request_that_had_no_reply_yet(provider, settle):
    loop, provider.preface = Messages(provider.url, stream=True), "One moment."
    loop.settings = lambda messages: {"system": f"Version {loop.entered}."}
    provider.fail({2: "break"})

    assert (settle(loop.handler(PLAN)), shop.made()) == ((DONE, []), MADE)
    assert provider.requests[2] == provider.requests[1] | {"system": "Version 2."}


def test_agents_that_differ_only_in_their_instructions_keep_their_own_turns(provider, settle):
    loop = Messages(provider.url)

    def ask(order):
        loop.settings = lambda messages: {"system": f"Start {loop.entered}. Do ship {order}."}
        return loop("Go.")

    settled = settle(then_failing(lambda: [ask(1), ask(2)]))

    assert settled == (["Done: <ship 1 ok>", "Done: <ship 2 ok>"], [])
    assert shop.made() == ["ship 1", "ship 2"]


def test_hidden_turns_are_sent_with_the_settings_that_they_had(provider, settle):
    loop = Chat(provider.url)

    def settings(messages):
        system = {"role": "system", "content": f"{'Be kind. ' * 50} Turn {len(messages)}."}
        first = {"tool_choice": "required"} if len(messages) == 1 else {}
        return first | {"messages": [system, *messages], "user": system["content"]}

    loop.settings = settings

    assert settle(then_failing(lambda: loop("Do ship 1, bill 1."))) == (
        "Done: <ship 1 ok> <bill 1 ok>",
        [],
    )
    assert len(provider.requests) == 3


def test_they_are_in_each_request_that_goes_on_from_the_conversation(provider, settle):
    loop = Chat(provider.url)

    def work():
        loop(talk := [loop.user("Do ship 1.")])
        return [loop([*talk, loop.user(question)]) for question in ("Sum up.", "Give a title.")]

    assert settle(then_failing(work))[0] == ["Done: <ship 1 ok>"] * 2
    assert len(provider.requests) == 4


def test_a_chat_is_recovered_at_each_of_its_customers_messages(provider, settle):
    loop = Chat(provider.url)
    loop.settings = lambda messages: {"user": f"start {len(starts)}"}
    starts = []

    def chat(attempt):
        starts.append(talk := [])
        for text in ["Do ship 1.", "Do bill 1.", "Do ship 2."][: len(starts)]:
            talk.append(loop.user(text))
            answer = loop(talk)
        if len(starts) < 3:
            raise TimeoutError
        return answer

    assert settle(chat) == ("Done: <ship 1 ok> <bill 1 ok> <ship 2 ok>", [])
    assert shop.made() == MADE


# --- A tool's errors


@pytest.mark.parametrize(
    "words",
    [
        "Error: {}",
        "Tool bill failed: {}",
        "An error occurred: {}",
        "[ERROR] {}",
        "{{'error': '{}'}}",
        '{{"error": "{}"}}',
        '{{"ok": false, "why": "{}"}}',
        '{{"status": "error", "why": "{}"}}',
    ],
)
def test_a_timeout_that_is_shown_to_the_model_is_still_a_doubt(words, provider, settle):
    loop = Chat(provider.url)
    loop.shows_errors, shop.errors["bill", 1] = words, TimeoutError("timed out")

    assert settle(loop.handler(PLAN)) == (DONE, ["bill 1"])


@pytest.mark.parametrize("tool", ["bill", "track"])
def test_any_other_error_that_it_was_shown_stays_the_calls_result(tool, provider, settle):
    loop = Chat(provider.url)
    loop.shows_errors, shop.errors[tool, 1] = "Error: {}", ValueError("no such order")

    output, asked = settle(then_failing(lambda: loop(PLAN)))

    assert (output, asked) == (DONE.replace(f"{tool} 1 ok", f"{tool} 1 failed"), [])
    assert len(provider.requests) == 5


def test_an_error_that_is_joined_to_the_message_before_it_is_seen(provider, settle):
    """As smolagents does it. The second comes after a recovery, with the first turn hidden."""
    loop = Chat(provider.url)
    shop.errors.update({("ship", 1): TimeoutError("timed out"), ("bill", 1): ValueError("no")})

    def handler(attempt):
        prompt = "Do ship 1, bill 1."
        while True:
            request = {"model": loop.model, "messages": [loop.user(prompt)], **loop.offer()}
            _, calls, text = loop.read(loop.ask(request))
            if not calls:
                return text
            [(_, name, arguments)] = calls
            try:
                loop.tools[name](**arguments)
            except Exception as error:
                prompt += f"\nError: {error} <{name} 1 failed>"

    assert settle(handler) == ("Done: <ship 1 ok> <bill 1 failed>", ["ship 1"])
    assert shop.made() == ["ship 1", "bill 1"]


def test_a_tool_that_refuses_is_not_in_doubt_but_one_beside_it_is(provider, settle):
    loop = Chat(provider.url)
    refusals = [fsm.StageError("logic", "no such order")]

    def ship(order, why):
        if order == 2 and refusals:
            raise refusals.pop()
        return shop.ship(order, why)

    loop.tools, provider.rewords = {"ship": ship}, False

    assert settle(loop.handler("Do ship 1 + ship 2."))[1] == ["ship 1"]
    assert shop.made() == ["ship 1", "ship 2"]


@pytest.mark.parametrize(
    "error", [ConnectionRefusedError(), json.JSONDecodeError("Expecting value", "", 0)], ids=type
)
def test_an_error_after_the_tool_proves_nothing_about_it(error, provider, settle):
    loop, errors, provider.rewords = Chat(provider.url), [error], False

    def and_then_fail(**arguments):
        result = shop.ship(**arguments)
        if errors:
            raise errors.pop()
        return result

    loop.tools = {"ship": and_then_fail}

    assert (settle(loop.handler("Do ship 1."))[1], shop.made()) == (["ship 1"], ["ship 1"])


class Order(pydantic.BaseModel):
    order: str
    address: str


def ship():
    pass


@pytest.mark.parametrize("tool", [ship, Order])
def test_arguments_that_do_not_fit_leave_no_doubt(tool, provider, run):
    loop = Chat(provider.url)
    loop.tools = {"ship": tool}

    assert run(loop.handler("Do ship 1.")).escalation.signal != "OUTCOME_UNKNOWN"


def test_an_effect_within_an_unmarked_tool_does_not_make_that_safe(provider, settle):
    loop = Chat(provider.url)

    def ship(order, why):
        shop.repay(order, why)
        return shop.ship(order, why)

    loop.tools = {"ship": ship}

    assert settle(then_failing(lambda: loop("Do ship 1.")))[1] == []
    assert shop.made() == ["repay 1", "ship 1"]


def test_a_step_of_the_same_name_with_other_arguments_is_not_the_tool(provider, settle):
    loop, shop.errors["bill", 1] = Chat(provider.url), TimeoutError()
    namesake = fsm.step(name="bill")(lambda customer: customer)

    assert settle(then_failing(lambda: loop("Do bill 1.")))[1] == ["bill 1"]
    assert (shop.made(), namesake("ann")) == (["bill 1"], "ann")


def test_a_marked_tool_may_ask_for_approval(provider, run, memory):
    loop = Chat(provider.url)

    @fsm.effect
    def waive(order, why):
        if not fsm.current_attempt().approved:
            raise fsm.ApprovalNeeded("a large sum")
        return shop.act("waive", order)

    loop.tools = shop.TOOLS | {"waive": waive}

    assert run(loop.handler("Do ship 1, waive 1.")).escalation.is_approval
    fsm.resolve(memory, "r", "approve")

    assert run(loop.handler("Do ship 1, waive 1.")).status == "done"
    assert (shop.made(), len(provider.requests)) == (["ship 1", "waive 1"], 3)


@pytest.mark.parametrize(
    ("is_named", "words"), [(True, "It did not work."), (False, "Sorry. {}"), (False, "Error.")]
)
def test_an_approval_that_an_unmarked_tool_catches_is_not_its_result(
    is_named, words, provider, run, memory
):
    loop = Chat(provider.url)
    give_up = fsm.effect(name="give_up", approval=True)(lambda order: shop.act("waive", order))

    def waive(order, why):
        return give_up(order)

    def tool(order, why):
        try:
            return waive(order, why) if is_named else give_up(order)
        except Exception as error:
            return words.format(error)

    loop.tools = {"waive": tool}

    assert run(loop.handler("Do waive 1.")).escalation.is_approval
    fsm.resolve(memory, "r", "approve")

    assert run(loop.handler("Do waive 1.")).outputs == {"s": "Done: <waive 1 ok>"}
    assert (shop.made(), len(provider.requests)) == (["waive 1"], 2)


# --- A call whose result the model never gets


def one_call(loop, use, **settings):
    def handler(attempt):
        request = {"model": loop.model, "messages": [loop.user("Do ship 1.")], **loop.offer()}
        [(_, _, arguments)] = loop.read(loop.ask(request | settings))[1]
        return use(**arguments)

    return handler


def test_it_is_asked_about_only_if_it_comes_again(provider, run):
    handler, provider.rewords = one_call(Chat(provider.url), shop.ship), False

    assert run(handler, run_id="once").status == "done"
    assert run(handler, verify=second_time).escalation.signal == "OUTCOME_UNKNOWN"
    assert shop.made() == ["ship 1"] * 2  # one for each run


@pytest.mark.parametrize(
    ("use", "settings"),
    [
        (dict, {}),
        (lambda order, why: order, {"tool_choice": {"type": "tool", "name": "ship"}}),
    ],
    ids=["returned", "forced"],
)
def test_unless_it_is_the_models_answer(use, settings, provider, run):
    handler = one_call(Messages(provider.url), use, **settings)

    assert run(handler, verify=second_time).status == "done"


def test_a_forced_answer_is_no_doubt_once_the_handler_has_gone_on(provider, run):
    forced = {"tool_choice": {"type": "tool", "name": "ship"}}
    extract = one_call(Messages(provider.url), lambda order, why: order, **forced)

    def handler(attempt):
        order = fsm.step(lambda order: order)(extract(attempt))
        fsm.sleep(1)
        return order

    assert run(handler).status == "done"


# --- The watchdog, and gates


def test_a_model_that_goes_round_in_circles_is_stopped(provider, run):
    loop, provider.rewords = Chat(provider.url), False
    loop.tools = {"ship": lambda order, why: "nothing"}

    state = run(loop.handler("Do ship 1."), max_attempts=1)

    assert ("ship" in state.escalation.reason, len(provider.requests)) == (True, 3)


def test_a_call_of_a_tool_that_is_not_on_offer_never_reaches_the_loop(provider, run):
    state = run(Gemini(provider.url).handler("Do ship 1 + fly 1."), max_attempts=1)

    assert ("fly" in state.escalation.reason, shop.made()) == (True, [])
    assert "fly" in str(provider.requests[1]["contents"][-1])


def test_the_tools_on_offer_may_change(provider, settle):
    loop = Chat(provider.url)
    first = {"tools": loop.offer()["tools"][:1]}
    loop.settings = lambda messages: first if len(messages) == 1 else {}

    assert settle(loop.handler(PLAN)) == (DONE, [])


def test_a_gate_has_a_new_conversation_for_each_output(provider, settle):
    loop = Chat(provider.url)

    def review(attempt):
        return bool(loop("Do ship 1.")) and attempt.output == 2

    assert settle(lambda attempt: attempt.number, verify=review) == (2, [])
    assert (shop.made(), len(provider.requests)) == (["ship 1"] * 2, 4)
