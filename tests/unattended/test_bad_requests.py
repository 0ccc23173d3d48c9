"""One bad request is no outage, and an outage is no bad request."""

import asyncio
from collections import Counter

import pytest

import fsm
from fsm import Service, Stage, Workflow, core
from support.outages import hold_clock

LLM = Service("llm")
MINUTE, HOUR = 60, 3600
ERROR_500 = "HTTP 500 Internal Server Error"
slow = pytest.mark.slow


class Provider:
    """It never serves the `bad` inputs, nor any between the two moments of `down`."""

    def __init__(self, clock, bad=(), down=(0, 0), error=ERROR_500):
        self.clock, self.began, self.bad, self.down = clock, clock.now(), set(bad), down
        self.error, self.served, self.failed = error, {}, []

    async def ask(self, number: int) -> int:
        at = self.clock.now() - self.began
        if number in self.bad or self.down[0] <= at < self.down[1]:
            self.failed.append((number, at))
            raise RuntimeError(self.error) if isinstance(self.error, str) else self.error
        assert number not in self.served
        self.served[number] = at
        return number


def asking(provider, shape, number_of, **options):
    """A stage that makes one request."""

    async def work(attempt):
        return await (step if shape == "step" else provider.ask)(number_of(attempt))

    step = fsm.step(provider.ask, uses=LLM)
    if shape == "child":
        return Stage("a", Workflow("child", Stage("ask", work, uses=LLM)), **options)
    return Stage("a", work, uses=None if shape == "step" else LLM, **options)


def drive(store, provider, count, driver="run", shape="stage"):
    """Sends so many requests, as the items of a batch or with "runs" as a run each."""
    if driver == "runs":
        flow = Workflow("flow", asking(provider, shape, lambda attempt: int(attempt.run_id)))
        ids = [fsm.start(flow, store, run_id=f"{number:04}") for number in range(count)]
    else:
        stage = asking(provider, shape, lambda attempt: attempt.item, each=lambda _: range(count))
        ids = [fsm.start(flow := Workflow("flow", stage), store, run_id="r")]
    if driver == "run":
        fsm.run(flow, store, run_id="r")
    elif driver == "arun":
        asyncio.run(fsm.arun(flow, store, run_id="r"))
    else:
        fsm.Worker(store, flow).run(until_idle=True)
    assert fsm.replay(store, ids[0]).divergence is None
    return [fsm.load(store, id) for id in ids]


def ways(quick):
    """Every driver with every shape. All but those named are slow."""
    return [
        pytest.param(driver, shape, marks=() if f"{driver} {shape}" in quick else slow)
        for driver in ("run", "arun", "worker", "runs")
        for shape in ("stage", "step", "child")
    ]


@pytest.mark.parametrize(("driver", "shape"), ways({"run child"}))
@pytest.mark.parametrize(
    "bad",
    [
        range(10, 18),
        *(pytest.param(bad, marks=slow) for bad in (range(1), range(8), range(5, 30), [2, 9, 16])),
    ],
    ids=str,
)
def test_bad_requests_among_good_ones_hold_nobody_up(memory, clock, bad, driver, shape):
    provider = Provider(clock, bad)
    hold_clock(clock, after=15 * MINUTE, until=lambda: len(provider.served) == 40 - len(bad))

    drive(memory, provider, 40, driver, shape)

    assert set(provider.served) == set(range(40)) - set(bad)
    assert max(provider.served.values()) < 15 * MINUTE  # each backoff moves the fake clock
    # In a long row, some may get their first try after the last good request has had its own.
    assert clock.now() - provider.began < (35 * MINUTE if len(bad) <= 8 else 4.5 * HOUR)
    assert len(provider.failed) < (100 if len(bad) <= 8 else 500)


@pytest.mark.parametrize(("driver", "shape"), ways({"arun step"}))
@pytest.mark.parametrize("count", [1, 12])
def test_a_last_request_that_gets_500s_is_waited_for_half_an_hour(
    memory, clock, count, driver, shape
):
    provider = Provider(clock, bad=[count - 1])

    *_, last = drive(memory, provider, count, driver, shape)

    assert len(provider.served) == count - 1
    assert ERROR_500 in last.escalation.reason
    assert "has been down" not in last.escalation.reason
    assert clock.now() - provider.began < 31 * MINUTE


@slow
@pytest.mark.parametrize(("driver", "shape"), [("run", "child"), ("worker", "step")])
def test_500s_that_the_last_requests_share_are_waited_for_four_hours(memory, clock, driver, shape):
    # The good ones end first: one that ended after a 500 would show that the service is up.
    drive(memory, provider := Provider(clock), 8, driver, shape)
    memory.delete("r")
    provider.bad = set(range(8))

    *_, last = drive(memory, provider, 8, driver, shape)

    assert len(provider.served) == 8
    assert "has been down" not in last.escalation.reason
    assert 3.9 * HOUR < clock.now() - provider.began < 4.2 * HOUR


@slow
@pytest.mark.parametrize("driver", ["run", "runs"])
def test_hundreds_of_bad_requests_in_a_row_are_got_through(memory, clock, driver):
    provider = Provider(clock, bad=range(280))

    drive(memory, provider, 300, driver)

    assert len(provider.served) == 20
    assert max(provider.served.values()) < 2 * HOUR  # each backoff moves the fake clock
    assert clock.now() - provider.began < 3 * HOUR


@slow
def test_a_long_outage_does_not_hand_out_a_whole_batch_or_stir_those_that_wait(memory, clock):
    provider = Provider(clock, down=(0, 20 * MINUTE), error="HTTP 503 Service Unavailable")
    stage = asking(provider, "stage", lambda attempt: attempt.item, each=lambda _: range(400))
    waits = []

    def note(transition):
        if transition.rule == "service_awaited" and not provider.served:
            waits.append(transition.task)

    assert fsm.run(Workflow("flow", stage), memory, on_transition=note).status == "done"
    assert len(set(waits)) < 300
    assert len(waits) < 1000


def test_one_bad_run_after_another_is_not_a_shared_failure(memory, clock):
    provider = Provider(clock, bad=range(3))
    flow = Workflow("flow", asking(provider, "stage", lambda attempt: int(attempt.run_id)))

    for number in range(3):
        assert fsm.run(flow, memory, run_id=str(number)).status == "blocked"
        assert 29 * MINUTE < (clock.now() - provider.began) / (number + 1) < 31 * MINUTE


def test_a_newcomer_does_not_wait_for_an_outage_that_only_500s_show(memory, clock):
    provider = Provider(clock, bad=range(4))
    flow = Workflow("flow", asking(provider, "stage", lambda attempt: int(attempt.run_id)))
    hosts = [fsm.Stepper(flow, memory, run_id=str(number)) for number in range(4)]
    while clock.now() - provider.began < 10 * MINUTE:
        for host in hosts:
            host.perform(host.actions()[0])
    before = clock.now()

    assert fsm.run(flow, memory, run_id="4").status == "done"
    assert clock.now() - before <= 1


@pytest.mark.parametrize("driver", ["run", "runs"])
@pytest.mark.slow
def test_probes_go_first_to_work_that_has_not_failed(memory, clock, driver):
    provider = Provider(clock, down=(0, 20 * MINUTE), error="HTTP 503 Service Unavailable")

    drive(memory, provider, 60, driver)

    tried = Counter(number for number, _ in provider.failed)
    assert {tried[number] for number, at in provider.failed if at > MINUTE} == {1}


@pytest.mark.parametrize("shape", ["stage", "step"])
@pytest.mark.parametrize(
    "error", ["HTTP 502", "HTTP 503: retry in 500 ms", ConnectionRefusedError(), TimeoutError()]
)
@pytest.mark.slow
def test_a_lone_request_waits_out_a_real_outage(memory, clock, error, shape):
    provider = Provider(clock, down=(0, 71 * MINUTE), error=error)

    drive(memory, provider, 1, shape=shape)

    assert 71 * MINUTE <= provider.served[0] < 72 * MINUTE


def test_a_500_at_the_end_of_a_real_outage_is_waited_for_too(memory, clock):
    provider = Provider(clock, down=(0, 71 * MINUTE))

    async def work(_):
        provider.error = "HTTP 503" if clock.now() - provider.began < HOUR else ERROR_500
        return await provider.ask(0)

    assert fsm.run(Workflow("flow", Stage("a", work, uses=LLM)), memory).status == "done"


@pytest.mark.parametrize(
    ("count", "driver", "shape"),
    [
        (2, "run", "stage"),
        pytest.param(2, "runs", "step", marks=slow),
        pytest.param(20, "arun", "step", marks=slow),
        pytest.param(20, "worker", "child", marks=slow),
        pytest.param(130, "run", "stage", marks=slow),
        pytest.param(130, "runs", "stage", marks=slow),
    ],
)
def test_a_crowd_waits_out_71_minutes_of_500s(memory, clock, count, driver, shape):
    provider = Provider(clock, down=(0, 71 * MINUTE))

    states = drive(memory, provider, count, driver, shape)

    assert {state.status for state in states} == {"done"}
    assert max(provider.served.values()) < 75 * MINUTE
    assert len(provider.failed) < count + 200


@slow
@pytest.mark.parametrize("driver", ["run", "runs"])
def test_a_bad_request_in_an_outage_is_the_only_one_that_stops(memory, clock, driver):
    provider = Provider(clock, bad=[0, 7], down=(0, 71 * MINUTE))

    drive(memory, provider, 20, driver)

    assert len(provider.served) == 18
    assert max(provider.served.values()) < 76 * MINUTE
    # If the two happen to be tried last, they are 500s that share no success, and are waited for.
    assert clock.now() - provider.began < 76 * MINUTE + 4 * HOUR


def test_with_no_store_a_500_is_waited_for_half_an_hour():
    now = 0
    decision = core.start(Workflow("flow", Stage("a", uses=LLM)), run_id="r", now=now)

    while decision.actions:
        now = max(now, (action := decision.actions[0]).until or 0)
        result = None if action.role == "wait" else RuntimeError(ERROR_500)
        decision = core.decide(decision.snapshot, core.Result(action, result), now=now)

    assert decision.snapshot.state().escalation.signal == "ATTEMPTS_EXHAUSTED"
    assert 29 * MINUTE < now < 31 * MINUTE
