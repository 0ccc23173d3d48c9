"""A hand-written loop on an exported run. The provider and the shop see nothing of it."""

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
