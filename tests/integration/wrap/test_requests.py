"""What becomes of one request: failures, prices, half answers, streams and the log."""

import asyncio
import json
import sys
import threading

import anthropic
import httpx2
import openai
import pydantic
import pytest

import fsm
from fsm.adapters import wrap
from fsm.ports.handle import MAX_VALUE
from support import shop
from support.loops import KEY, LOOPS, Background, Chat, Gemini, Messages, Responses, price_of
from support.outages import hold_clock

PLAN = "Do ship 1, bill 1 + bill 2."
DONE = {"s": "Done: <ship 1 ok> <bill 1 ok> <bill 2 ok>"}
HELLO = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello"}]}
WAIT = 30  # seconds, after which a test that would hang fails


def replies(state, loop=Chat):
    """How many the run has paid for."""
    return round(state.cost / price_of(loop.model), 6)


def failing_once(function):
    """A handler that is replayed, since it fails at the end of its first try."""
    results = []

    def handler(attempt):
        results.append(function())
        if len(results) == 1:
            raise TimeoutError

    return handler, results


# --- Failures


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
@pytest.mark.parametrize("sort", LOOPS)
def test_a_loop_outlasts_passing_failures_in_place(sort, is_async, stream, provider, run):
    loop = sort(provider.url, is_async=is_async, stream=stream)
    provider.fail({2: 500, 3: 500, 4: 500, 5: 500, 7: "drop", 8: 429, 9: 429, 10: 529})

    state = run(loop.handler(PLAN))

    assert (state.outputs, loop.entered) == (DONE, 1)
    assert shop.made() == ["ship 1", "bill 1", "bill 2"]
    assert (len(provider.requests), replies(state, loop), state.tokens) == (11, 3, 3300)


@pytest.mark.parametrize(("sort", "is_async"), [(Chat, False), (Messages, True)])
def test_it_outlasts_an_outage_of_71_minutes(sort, is_async, provider, run, clock):
    loop, end = sort(provider.url, is_async=is_async, stream=is_async), clock.now() + 71 * 60
    provider.trouble = lambda number: 503 if number > 1 and clock.now() < end else None

    assert (run(loop.handler(PLAN)).outputs, loop.entered) == (DONE, 1)
    assert clock.now() < end + 60
    assert len(provider.requests) < 100


@pytest.mark.parametrize("sort", [Chat, Messages, Gemini])
def test_a_403_stops_at_once_and_the_work_goes_on_from_there(sort, provider, run, memory):
    handler = sort(provider.url).handler(PLAN)
    provider.fail({2: 403})

    assert (run(handler).escalation.kind, len(provider.requests)) == ("permission", 2)
    fsm.resolve(memory, "r", "retry")

    assert (run(handler).outputs, len(provider.requests), len(shop.made())) == (DONE, 4, 3)


@pytest.mark.parametrize("trouble", [500, "drop"])
@pytest.mark.parametrize("sort", [Chat, Messages])
def test_the_clients_own_retries_add_no_requests(sort, trouble, provider, run):
    loop = sort(provider.url, uses=fsm.Service("llm", patience=0))
    provider.trouble = lambda number: trouble

    state = run(loop.handler("Hello"), max_attempts=1)

    assert (state.escalation.kind, len(provider.requests)) == ("transient", 1)


def test_a_person_is_asked_once_the_services_patience_is_spent(provider, run, clock):
    loop, began = Chat(provider.url, uses=fsm.Service("llm", patience=600)), clock.now()
    provider.trouble = lambda number: 503

    assert "llm" in str(run(loop.handler("Hello")).escalation)
    assert 600 <= clock.now() - began < 700


def test_an_outage_is_outlasted_though_the_stage_has_a_timeout(provider, run, clock):
    loop, end = Chat(provider.url), clock.now() + 900
    provider.trouble = lambda number: 503 if number > 1 and clock.now() < end else None

    assert run(loop.handler(PLAN), timeout=120).outputs == DONE
    assert (loop.entered > 1, len(shop.made())) == (True, 3)


def test_a_fallback_is_not_kept_waiting(provider, run, clock):
    loop, began = Chat(provider.url), clock.now()
    provider.trouble = lambda number: 503

    state = run(loop.handler("Hello"), fallbacks=[fsm.Fallback("other", lambda _: "other")])

    assert (state.outputs, len(provider.requests)) == ({"s": "other"}, 3)
    assert clock.now() - began < 20


def test_nor_is_an_event_loop_by_a_plain_client(provider, run):
    """It cannot wait in place there, so the handler is called again."""
    loop = Chat(provider.url)
    provider.fail({2: 503, 3: 503, 4: 503, 5: 503})

    async def handler(attempt):
        return loop(PLAN)

    assert (run(handler).outputs, len(shop.made()), loop.entered > 1) == (DONE, 3, True)


def test_items_that_always_get_a_500_do_not_hold_up_the_others(provider, run, clock):
    loop, began, ended = Chat(provider.url), clock.now(), []
    provider.trouble = lambda number: 500 if "bad" in str(provider.requests[-1]) else None

    def handler(attempt):
        loop(attempt.item)
        ended.append(clock.now() - began)

    hold_clock(clock, after=180, until=lambda: len(ended) == 2)
    items = ["bad 1", "bad 2", "bad 3", "good 1", "good 2"]
    state = run(handler, each=lambda _: items, policy=fsm.Policy(max_parallel=3))

    assert state.escalation.items == (0, 1, 2)
    assert len(ended) == 2
    assert max(ended) < 180
    assert "uses=" not in str(state.escalation)  # a wrapped client has a service already


# --- Services and prices


def test_each_request_takes_a_turn_of_its_service(provider, run, clock):
    loop, began = Chat(provider.url, uses=fsm.Service("llm", per_minute=2)), clock.now()

    assert run(loop.handler(PLAN)).outputs == DONE
    assert clock.now() - began == pytest.approx(60, abs=1)


def test_a_calm_service_gives_a_loop_one_permit_and_a_failing_one_more(provider, run, memory):
    loop = Chat(provider.url, uses=fsm.Service("llm"))

    def issued():
        return json.loads(memory.shared_records()["service llm"])["issued"]

    run(loop.handler(PLAN))
    assert issued() == 1
    provider.fail({5: 503})

    run(loop.handler(PLAN), run_id="other")
    assert issued() == 4  # for the first request, the one sent again, and the one after that


def test_a_stream_keeps_its_permit_to_its_end(provider, run, memory):
    loop, go_on = Chat(provider.url, uses=fsm.Service("llm", max_parallel=1)), threading.Event()
    provider.mid_stream = lambda: go_on.wait(WAIT)

    def permits():
        return len(json.loads(memory.shared_records()["service llm"])["under_way"])

    def handler(attempt):
        with loop.api.stream(**HELLO) as stream:
            during = permits()
            go_on.set()
            stream.until_done()
            return [during, permits()]

    assert run(handler).outputs == {"s": [1, 0]}


def test_a_model_with_no_listed_price_stops_a_limited_run_until_it_is_given_one(provider, run):
    limit = fsm.Policy(max_cost=1)
    unpriced, priced = Chat(provider.url), Chat(provider.url, prices={"ours": (1, 10)})
    unpriced.model = priced.model = "ours"

    assert "ours" in run(unpriced.handler(PLAN), policy=limit).escalation.reason
    assert run(priced.handler("Hello"), policy=limit, run_id="other").cost == 0.002


def test_a_loop_stops_at_a_limit_and_goes_on_once_it_is_raised(provider, run, memory):
    handler = Messages(provider.url).handler(PLAN)

    state = run(handler, policy=fsm.Policy(max_tokens=2000))
    assert (state.status, state.tokens) == ("blocked", 2200)
    fsm.resolve(memory, "r", "retry")

    assert run(handler, policy=fsm.Policy(max_tokens=9000)).outputs == DONE
    assert (len(provider.requests), len(shop.made())) == (3, 3)


def test_a_server_that_refuses_to_count_a_streams_tokens_is_asked_without(provider, run):
    provider.fail({1: 422})

    state = run(Chat(provider.url, stream=True).handler("Hello"))

    assert (state.outputs, state.tokens) == ({"s": "Done:"}, 0)


# --- Half answers, and replies that cannot be used


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("sort", LOOPS)
def test_half_an_answer_never_passes(sort, stream, provider, run):
    loop = sort(provider.url, stream=stream)
    refusals = {Messages: ["refusal", "context"], Gemini: ["filter"]}
    for ending in ["length", *refusals.get(sort, ["filter", "refusal"])]:
        provider.requests.clear()
        provider.trouble = lambda number, ending=ending: ending

        state = run(loop.handler("Hello"), run_id=ending, max_attempts=2)

        assert state.escalation.kind == ("logic" if ending == "length" else "invalid_input")
        assert replies(state, loop) == (len(provider.requests) if ending == "length" else 1)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_answer_that_is_cut_off_is_asked_for_once_more(stream, provider, run):
    provider.fail({3: "length"})

    state = run(Messages(provider.url, stream=stream).handler(PLAN))

    assert (state.outputs, replies(state, Messages), len(shop.made())) == (DONE, 4, 3)
    assert provider.requests[2] == provider.requests[3]


def test_with_partial_it_passes_but_a_filtered_one_does_not(provider, run):
    handler = Chat(provider.url, partial=True).handler("Hello")
    provider.fail({1: "length", 2: "filter"})

    assert run(handler).status == "done"
    assert run(handler, run_id="other").escalation.kind == "invalid_input"


@pytest.mark.parametrize("sort", LOOPS)
def test_a_stream_that_fails_half_way_is_asked_for_again(sort, provider, run):
    loop = sort(provider.url, stream=True, is_async=sort in (Responses, Messages))
    provider.fail({3: "break", 4: "error"})

    assert run(loop.handler(PLAN)).outputs == DONE
    assert (len(provider.requests), len(shop.made())) == (5, 3)


def test_an_error_in_the_body_of_a_200_is_a_failure(provider, run):
    loop = Chat(provider.url)
    provider.fail({2: "error"})

    assert (run(loop.handler(PLAN)).outputs, loop.entered) == (DONE, 1)


@pytest.mark.parametrize(
    ("stream", "body"),
    [
        (False, b"<html>Sign in to the network</html>"),
        (False, b'{"choices": [{"message": {"tool_calls": [{"id": "1"}]}}]}'),
        (True, b"<html>Sign in to the network</html>"),
        (True, b"data: [1, 2]\n\n"),
        (True, b'data: {"choices": [{"finish_reason": "stop"}], "usage": 7}\n\n'),
    ],
)
def test_a_garbled_reply_gets_a_clear_error_and_loses_nothing(stream, body, provider, run, memory):
    handler = Chat(provider.url, stream=stream).handler(PLAN)
    provider.trouble = lambda number: body if number > 1 else None

    assert "is not one of its API" in run(handler).escalation.reason
    assert len(provider.requests) < 12
    provider.fail({})
    fsm.resolve(memory, "r", "retry")

    assert (run(handler).outputs, len(shop.made())) == (DONE, 3)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["x" * MAX_VALUE, '"' * (MAX_VALUE // 3)], ids=["sent", "kept"])
def test_so_does_one_that_is_too_large(content, provider, run, memory):
    handler = Chat(provider.url).handler(PLAN)
    provider.fail({2: json.dumps({"choices": [{"message": {"content": content}}]}).encode()})

    assert "larger than the limit of 16 MB" in run(handler).escalation.reason
    fsm.resolve(memory, "r", "retry")

    assert (run(handler).outputs, len(shop.made())) == (DONE, 3)


# --- Streams and replays


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_replay_gives_the_same_bytes(stream, provider, run):
    api = Chat(provider.url).api

    def read():
        with api.with_streaming_response.create(**HELLO, stream=stream) as response:
            return response.read()

    handler, results = failing_once(read)

    assert (replies(run(handler)), len(provider.requests)) == (1, 1)
    assert results[0] == results[1]
    assert (b"usage" in results[0]) is not stream  # which this stream did not ask for


def test_the_clients_helpers_work_and_are_replayed(provider, run):
    class Invoice(pydantic.BaseModel):
        total: int

    client = Chat(provider.url).client

    def read():
        raw = client.chat.completions.with_raw_response.create(**HELLO)
        chat = client.chat.completions.parse(**HELLO, response_format=Invoice)
        response = client.responses.parse(model="gpt-5", input="Hello", text_format=Invoice)
        assert raw.elapsed is not None
        return raw.parse().id, chat.choices[0].message.parsed, response.output_parsed

    handler, results = failing_once(read)

    assert (replies(run(handler)), len(provider.requests)) == (3, 3)
    assert results == [("resp_1", Invoice(total=12), Invoice(total=12))] * 2


@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
def test_a_stream_is_live_and_may_be_left_early(is_async, provider, run):
    """One that is closed is given up, and estimated. One that is only left is finished."""
    api = Chat(provider.url, is_async=is_async, uses=fsm.Service("llm", max_parallel=1)).api
    heard, waits = threading.Semaphore(0), []
    provider.mid_stream = lambda: waits.append(heard.acquire(timeout=WAIT))

    def plain(attempt):
        with api.create(**HELLO, stream=True) as closed:
            next(closed)
        heard.release()
        next(left := api.create(**HELLO, stream=True))
        heard.release()
        return [api.create(**HELLO).id, left.response.is_closed]

    async def awaiting(attempt):
        async with await api.create(**HELLO, stream=True) as closed:
            await anext(closed)
        heard.release()
        await anext(left := await api.create(**HELLO, stream=True))
        heard.release()
        return [(await api.create(**HELLO)).id, left.response.is_closed]

    state = run(awaiting if is_async else plain)

    assert (state.outputs, waits) == ({"s": ["resp_3", False]}, [True, True])
    assert 2 < replies(state) < 2.1


def test_a_background_response_is_charged_once_and_not_begun_again(provider, run):
    loop = Background(provider.url)
    handler, results = failing_once(lambda: loop("Hello"))

    assert replies(run(handler, policy=fsm.Policy(max_cost=1))) == 1
    assert (results, len(provider.requests)) == (["Done:"] * 2, 1)


@pytest.mark.parametrize("ending", ["length", "error"])
def test_one_that_ends_badly_is_begun_afresh(ending, provider, run):
    provider.fail({1: ending})

    state = run(Background(provider.url).handler("Hello"))

    assert (state.outputs, replies(state), len(provider.requests)) == ({"s": "Done:"}, 2, 2)


def test_requests_that_differ_only_in_a_time_each_get_their_own_answer(provider, run):
    api = Responses(provider.url).api
    times = ["It is 09:00.", "It is 17:00."]

    def read():
        times.reverse()
        return {t: api.create(model="gpt-5", input="Hello", instructions=t).id for t in times}

    handler, results = failing_once(read)
    run(handler)

    assert results == [{"It is 17:00.": "resp_1", "It is 09:00.": "resp_2"}] * 2


# --- The log


def test_the_log_has_the_request_but_no_header_or_key(provider, run, memory):
    http, api = wrap(httpx2.Client()), Responses(provider.url).api
    server = {"type": "mcp", "server_label": "x", "headers": {"x": KEY}, "authorization": KEY}
    server["server_url"] = f"{provider.url}/mcp?api_key={KEY}"
    address = provider.url.replace("//", f"//me:{KEY}@") + f"/{Gemini.model}:generateContent"
    provider.fail({1: 503})

    def handler(attempt):
        http.post(address, params={"key": KEY}, json={"contents": [{"parts": [{"text": "Hi"}]}]})
        api.create(model="gpt-5", input="Good day", tools=[server], extra_headers={"x": KEY})

    assert run(handler).tokens == 2200
    log = "\n".join([*memory.read("r"), *memory.shared_records()])
    assert "Good day" in log
    assert "secret-of-the" not in log


def moving_cache_mark(messages):
    *old, last = messages
    if isinstance(last["content"], list):
        last = last | {"content": [last["content"][0] | {"cache_control": {"type": "ephemeral"}}]}
    return {"messages": [*old, last]}


def instructions(messages):
    return f"{'Be kind. ' * 500} It is {len(messages)} o'clock. {'Be brief. ' * 500}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sort", "turns", "settings"),
    [
        (Chat, 200, lambda m: {"messages": [{"role": "system", "content": instructions(m)}, *m]}),
        (Messages, 30, lambda m: moving_cache_mark(m) | {"system": instructions(m)}),
        (Chat, 30, lambda m: {"messages": m[:1] + m[1:][-20:]}),
    ],
    ids=["time in a message", "cache mark, and time in a setting", "sliding window"],
)
def test_the_log_is_linear_in_the_conversation(sort, turns, settings, provider, run, memory):
    loop, say = sort(provider.url), provider.say
    loop.tools = {"ship": lambda order, why: f"<ship {order} ok> {'words ' * 100}"}

    def ship_more(number, body, *rest):
        call = f"call_{number}_0", "ship", {"order": number, "why": ""}
        return say(number, {}, *rest)._replace(calls=[call] * (number <= turns))

    # As JSON, since the client takes long to walk through its own arguments.
    loop.settings = lambda messages: {"messages": [], "extra_body": settings(messages)}
    provider.say = ship_more

    assert run(loop.handler("Hello")).status == "done"
    assert sum(map(len, memory.read("r"))) < 15_000 + turns * 4_000


def test_a_picture_is_left_out_of_the_log(provider, run, memory):
    assert run(Chat(provider.url).handler("x" * 1_100_000)).status == "done"
    assert sum(map(len, memory.read("r"))) < 10_000


# --- What is left alone


def test_outside_a_stage_nothing_changes(provider):
    original = openai.OpenAI(base_url=provider.url, api_key=KEY, timeout=7, max_retries=0)
    client = wrap(wrap(original))
    provider.fail({1: "length", 2: 500})

    assert (type(client), client.timeout, client.max_retries) == (openai.OpenAI, 7, 0)
    assert client.chat.completions.create(**HELLO).choices[0].finish_reason == "length"
    with pytest.raises(openai.InternalServerError):
        client.chat.completions.create(**HELLO)


def test_other_requests_pass_through(provider, run, memory):
    client, http = Chat(provider.url, is_async=True).client, wrap(httpx2.AsyncClient())
    provider.fail({1: 400})

    async def handler(attempt):
        no_messages = await http.post(f"{provider.url}/chat/completions", json={"model": "x"})
        others = await asyncio.gather(client.models.list(), client.responses.retrieve("not_ours"))
        return [no_messages.status_code, *(each.data for each in others)]

    assert run(handler).outputs == {"s": [400, [], []]}
    assert len(memory.read("r")) == 2


def test_a_call_in_a_thread_that_may_serve_any_run_is_refused(provider, run):
    loop, errors = Messages(provider.url), []

    def call():
        with pytest.raises(fsm.DefinitionError, match="daemon thread") as caught:
            loop("Hello")
        errors.append(caught)

    def handler(attempt):
        (thread := threading.Thread(target=call, daemon=True)).start()
        thread.join()

    run(handler)

    assert (len(errors), provider.requests) == (1, [])


def test_what_cannot_be_wrapped_is_refused(provider, monkeypatch):
    client = httpx2.Client()
    bedrock = anthropic.AnthropicBedrock(base_url=provider.url, aws_region="x", api_key=KEY)
    for wrong, options in [
        ("gpt-5", {}),
        (bedrock, {}),
        (client, {"uses": "openai"}),
        (client, {"prices": {"gpt-5": 1}}),
        (client, {"partial": "yes"}),
    ]:
        with pytest.raises(fsm.DefinitionError):
            wrap(wrong, **options)

    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with pytest.raises(fsm.DefinitionError, match=r"pip install 'recovery-fsm\[wrap\]'"):
        wrap(client)
