"""A prompt that is not the same when the handler begins again."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import fsm
from support import shop
from support.kill_points import recoveries, running
from support.loops import LOOPS, Chat

PLAN = "Do ship 1, bill 1, ship 2."
MADE = ["ship 1", "bill 1", "ship 2"]
DONE = "Done: <ship 1 ok> <bill 1 ok> <ship 2 ok>"
CLOCKS = {
    "local": lambda: datetime.now(),
    "utc": lambda: datetime.now(UTC).isoformat(),
    "abroad": lambda: datetime.now(timezone(timedelta(hours=5.5))).isoformat(),
    "twelve hours": lambda: f"{datetime.now():%I:%M:%S.%f %p}",
    "seconds": time.time,
}


@pytest.mark.parametrize(
    ("sort", "now"), [(Chat, now) for now in CLOCKS] + [(sort, "utc") for sort in LOOPS[1:]]
)
def test_one_that_tells_the_time_goes_on(sort, now, provider, settle):
    loop = sort(provider.url)
    shop.errors.update({("bill", 1): TimeoutError(), ("ship", 2): TimeoutError()})

    settled = settle(lambda attempt: loop(f"It is {CLOCKS[now]()}. {PLAN}"))

    assert settled == (DONE, ["bill 1", "ship 2"])
    assert (shop.made(), len(provider.requests)) == (MADE, 4)


@pytest.mark.slow
def test_also_in_a_batch_and_after_any_kill(provider, clock):
    loop = Chat(provider.url)
    drive = running(lambda _: [loop(f"It is {datetime.now()}. Do ship {n}.") for n in (1, 2)])

    for output, asked, _ in recoveries(provider, drive):
        assert output == ["Done: <ship 1 ok>", "Done: <ship 2 ok>"]
        assert (shop.made(), len(asked) <= 1) == (["ship 1", "ship 2"], True)


def test_and_after_a_rejected_answer(provider, settle):
    loop = Chat(provider.url)

    settled = settle(
        lambda attempt: loop(f"It is {datetime.now()}. {PLAN} {fsm.guidance()}"),
        verify=lambda attempt: fsm.Verdict("Sorry" in attempt.output, "apologise"),
    )

    assert (settled, shop.made()) == ((f"{DONE} Sorry.", []), MADE)


@pytest.mark.parametrize(
    "customer",
    [str, lambda n: datetime.now() - timedelta(seconds=30 * n), lambda n: f"2020-01-0{n}"],
    ids=["a number", "a recent time", "a date"],
)
def test_the_next_in_a_queue_does_not_get_the_turns_of_the_one_before(customer, provider, run):
    loop, queue = Chat(provider.url), [2, 1]
    shop.errors["track", 1] = TimeoutError()

    run(lambda _: loop(f"It is {datetime.now()}. For {customer(queue.pop())}. Do ship 1, track 1."))

    assert (queue, len(provider.requests[2]["messages"])) == ([], 1)


def test_those_that_differ_only_in_the_time_keep_their_order(provider, settle):
    loop, parcels, errors = Chat(provider.url), iter("ab"), [TimeoutError]
    loop.tools = {"ship": lambda order, why: f"<ship 1 as {next(parcels)}>"}

    def handler(attempt):
        said = [loop(f"It is {datetime.now()}. Do ship 1.") for _ in range(2)]
        if errors:
            raise errors.pop()
        return said

    assert settle(handler) == (["Done: <ship 1 as a>", "Done: <ship 1 as b>"], [])
