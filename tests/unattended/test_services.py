import asyncio
import random
import threading
from collections import Counter
from itertools import pairwise

import pytest

import fsm
from fsm import Fallback, Policy, Review, Service, Stage, StageError, Workflow, core
from support.outages import hold_clock

LLM = Service("llm")
MINUTE = 60


class Provider:
    """Down between two moments, counted from now. It never serves the `poisoned`."""

    def __init__(self, clock, down=(0, 0), poisoned=(), error="HTTP 503 Service Unavailable"):
        self.clock, self.began, self.poisoned, self.error = clock, clock.now(), poisoned, error
        self.down, self.calls = down, []

    def __call__(self, attempt):
        who = attempt.run_id if attempt.item is None else attempt.item
        self.calls.append((who, at := self.clock.now() - self.began))
        if self.down[0] <= at < self.down[1] or who in self.poisoned:
            raise RuntimeError(self.error)
        return True

    @property
    def times(self):
        return [at for _, at in self.calls]


def run(store, *stages, policy=Policy(), run_id="r"):  # noqa: B008
    return fsm.run(Workflow("flow", stages, policy), store, run_id=run_id)


def work_off(store, stage, runs):
    flow = Workflow("flow", stage)
    ids = [fsm.start(flow, store, run_id=f"r{number}") for number in range(runs)]
    fsm.Worker(store, flow).run(until_idle=True)
    return Counter(fsm.load(store, id).status for id in ids)


@pytest.mark.parametrize(
    "minutes", [16, 30, 71, *(pytest.param(n, marks=pytest.mark.slow) for n in (166, 299, 452))]
)
def test_one_run_alone_outlasts_an_incident_and_goes_on_within_a_minute(memory, clock, minutes):
    provider = Provider(clock, down=(0, minutes * MINUTE))

    state = run(memory, Stage("a", provider, uses=LLM))

    assert state.status == "done"
    assert provider.times[-1] < minutes * MINUTE + MINUTE
    assert len(provider.calls) < 15 + minutes * 1.25
    assert fsm.replay(memory, "r").divergence is None


@pytest.mark.slow
def test_a_crowd_sends_one_probe_at_a_time_and_takes_it_in_turn(any_store, clock):
    provider = Provider(clock, down=(0, 16 * MINUTE))

    assert work_off(any_store, Stage("a", provider, uses=LLM), 40) == {"done": 40}

    probes = [(who, at) for who, at in provider.calls if 2 * MINUTE < at < 16 * MINUTE]
    assert all(30 <= b - a <= MINUTE for (_, a), (_, b) in pairwise(probes))
    assert len({who for who, _ in probes}) == len(probes) > 10
    assert max(provider.times) < 17 * MINUTE


@pytest.mark.slow
def test_the_items_of_a_batch_outlast_an_outage_together(memory, clock):
    provider = Provider(clock, down=(0, 30 * MINUTE))

    state = run(memory, Stage("a", provider, each=lambda _: range(50), uses=LLM))

    assert state.outputs == {"a": [True] * 50}
    assert len(provider.calls) < 50 + 70


def test_what_the_start_of_an_outage_spent_is_given_back(memory, clock):
    provider, rejections = Provider(clock, down=(0, 600)), iter([False, False, True])

    state = run(memory, Stage("a", provider, verify=lambda _: next(rejections), uses=LLM))

    assert state.status == "done"


def test_a_request_that_always_fails_stops_in_its_own_budget(memory, clock):
    provider = Provider(clock, poisoned={"r3"})

    assert work_off(memory, Stage("a", provider, uses=LLM), 40) == {"done": 39, "blocked": 1}

    assert Counter(who for who, _ in provider.calls).most_common(1) == [("r3", 3)]
    assert max(at for who, at in provider.calls if who != "r3") == 0


@pytest.mark.slow
def test_a_second_outage_is_not_put_down_to_those_who_failed_in_the_first(memory, clock):
    provider, served = Provider(clock, down=(0, 600)), []

    def work(attempt):
        provider(attempt)
        served.append(at := clock.now() - provider.began)
        provider.down = (0, at + 600)  # it serves one request, and is down again

    assert work_off(memory, Stage("a", work, uses=Service("llm", max_parallel=1)), 4) == {"done": 4}
    assert served[-1] > 4 * 600


def test_bad_requests_that_look_like_an_outage_at_first_stop_in_their_own_budget(memory, clock):
    calls, all_began, probed = [], asyncio.Event(), asyncio.Event()

    async def work(attempt):  # errors come back sooner than answers
        calls.append(attempt.item)
        if len(calls) >= 8:
            (all_began if len(calls) == 8 else probed).set()
        await (all_began if attempt.item < 4 else probed).wait()
        if attempt.item < 4:
            raise RuntimeError("HTTP 500 Internal Server Error")

    stage = Stage("a", work, each=lambda _: range(8), uses=Service("llm", patience=3600))

    state = run(memory, stage, policy=Policy(max_parallel=8))

    assert "4 of 8 items stopped" in state.escalation.reason
    assert "has been down" not in state.escalation.reason


@pytest.mark.parametrize("share", [0.3, 0.6])
@pytest.mark.slow
def test_a_partial_outage_stops_only_the_request_that_always_fails(memory, clock, share):
    calls = Counter()

    def work(attempt):
        calls[id := attempt.run_id] += 1
        if id == "r30" or random.Random(f"{id} {calls[id]}").random() < share:
            raise RuntimeError("HTTP 503 Service Unavailable")

    flow = Workflow("flow", Stage("a", work, uses=Service("llm", patience=1800)))
    for number in range(60):
        fsm.start(flow, memory, run_id=f"r{number}")
    fsm.Worker(memory, flow, slots=1).run(until_idle=True)

    assert [run.run_id for run in fsm.find(memory) if run.status != "done"] == ["r30"]
    assert calls["r30"] < 60


def test_a_request_that_fails_alone_holds_up_no_newcomer_and_is_then_found_out(memory, clock):
    provider = Provider(clock, poisoned={"bad"})
    flow = Workflow("flow", Stage("a", provider, uses=LLM))
    host = fsm.Stepper(flow, memory, run_id="bad")
    while len(provider.calls) < 8:
        host.perform(host.actions()[0])
    before = clock.now()

    assert fsm.run(flow, memory, run_id="good").status == "done"
    assert clock.now() == before
    assert fsm.run(flow, memory, run_id="bad").escalation.signal == "ATTEMPTS_EXHAUSTED"
    assert len(provider.calls) == 8 + 1 + 3


@pytest.mark.parametrize("runs", [1, 5])
def test_past_its_patience_a_person_hears_since_when_and_retry_waits_again(memory, clock, runs):
    provider = Provider(clock, down=(0, 1000))
    stage = Stage("a", provider, uses=Service("llm", patience=600))

    assert work_off(memory, stage, runs) == {"escalated": runs}

    escalation = fsm.load(memory, "r0").escalation
    assert escalation.signal == "RESOURCE_REQUIRED"
    assert "'llm' has been down since 2023-11-14 22:13:20 UTC" in escalation.reason
    assert 600 <= clock.now() - provider.began < 660
    fsm.resolve(memory, "r0", "retry")
    assert run(memory, stage, run_id="r0").status == "done"


@pytest.mark.parametrize("on_step", [False, True])
@pytest.mark.slow
def test_a_fallback_is_taken_at_once_while_one_probe_looks_for_the_end(memory, clock, on_step):
    provider, outcomes = Provider(clock, down=(0, 3600)), {}
    ask = fsm.step(lambda: provider(fsm.current_attempt()), name="ask", uses=LLM)
    work, uses = (lambda _: ask(), None) if on_step else (provider, LLM)
    stage = Stage("a", work, uses=uses, fallbacks=Fallback("local", lambda _: "less"))

    while (at := clock.now() - provider.began) < 3700:
        outcomes[at] = run(memory, stage, run_id=f"r{at}").stages["a"].outcome
        assert at < 60 or clock.now() - provider.began == at
        clock.advance(20)

    assert {outcome for at, outcome in outcomes.items() if at < 3600} == {"degraded"}
    assert {outcome for at, outcome in outcomes.items() if at > 3660} == {"passed"}
    assert 55 < sum(at < 3600 for at in provider.times) < 75


def test_the_500s_of_others_send_no_request_to_its_fallback_untried(memory, clock):
    provider = Provider(clock, poisoned=range(8), error="HTTP 500 Internal Server Error")
    spare = Fallback("spare", lambda _: False)
    child = Workflow("child", Stage("ask", provider, uses=LLM, fallbacks=spare))

    state = run(memory, Stage("a", child, each=lambda _: range(20)))

    assert [output["ask"] for output in state.outputs["a"]] == [False] * 8 + [True] * 12


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(("bad", "status"), [(1, "done"), (2, "done"), (3, "stopped")])
def test_a_second_provider_gets_the_attempts_that_the_first_did_not_use(
    memory, clock, known, bad, status
):
    first, feedback = Provider(clock, down=(0, 3600)), []
    if known:
        work_off(memory, Stage("a", first, uses=LLM, fallbacks=Fallback("x", lambda _: 1)), 3)

    def second(attempt):
        feedback.append(attempt.feedback)
        return len(feedback) > bad

    def check(attempt):
        return fsm.Verdict(attempt.output, "it is wrong")

    fallback = Fallback("second", second, uses=Service("second"))
    state = run(memory, Stage("a", first, uses=LLM, fallbacks=fallback, verify=check))

    assert ("stopped" if state.escalation else state.status) == status
    assert feedback == ["", *["it is wrong"] * min(bad, 2)]
    assert fsm.replay(memory, "r").divergence is None


def test_a_fallback_on_the_same_service_is_no_way_round(memory, clock):
    provider = Provider(clock, down=(0, 3600))
    cheaper = Fallback("cheaper", provider, uses=LLM)

    state = run(memory, Stage("a", provider, uses=LLM, fallbacks=cheaper))

    assert state.stages["a"].outcome == "passed"


def test_a_fallback_and_a_review_wait_for_their_own_services(memory, clock):
    other, judge = Provider(clock, down=(0, 600)), Provider(clock, down=(0, 3600))
    stage = Stage(
        "a",
        Provider(clock, poisoned={"r"}, error="HTTP 400 Bad Request"),
        fallbacks=Fallback("other", other, uses=Service("other")),
        reviews=Review("judge", judge, uses=LLM),
    )

    assert run(memory, stage).stages["a"].outcome == "degraded"
    assert sum(at >= 600 for at in other.times) == 1


def test_a_review_with_an_alternative_takes_it(memory, clock):
    judge = Provider(clock, down=(0, 3600))
    review = Review("judge", judge, alternative=lambda _: True, uses=LLM)

    assert run(memory, Stage("a", lambda _: 1, reviews=review)).stages["a"].outcome == "degraded"
    assert len(judge.calls) == 2


def test_a_declared_limit_spaces_the_calls(memory, clock):
    provider = Provider(clock)

    state = run(memory, *(Stage(n, provider, uses=Service("llm", per_minute=6)) for n in "abcd"))

    assert provider.times == [0, 10, 20, 30]
    assert {stage.attempts for stage in state.stages.values()} == {1}


def test_no_more_than_max_parallel_are_under_way(any_store):
    under_way, most, pair = set(), [], threading.Barrier(2, timeout=30)

    def work(attempt):
        under_way.add(attempt.item)
        most.append(len(under_way))
        pair.wait()
        under_way.remove(attempt.item)

    stage = Stage("a", work, each=lambda _: range(8), uses=Service("llm", max_parallel=2))

    assert run(any_store, stage).status == "done"
    assert max(most) == 2


def test_rate_limits_spend_no_attempt_and_slow_the_next_run_down(memory, clock):
    provider = Provider(clock, down=(0, 40), error="HTTP 429 Too Many Requests")

    assert run(memory, Stage("a", provider, uses=LLM)).stages["a"].attempts == 1
    run(memory, Stage("a", provider, uses=LLM), run_id="next")

    assert provider.times[-1] > provider.times[-2] >= 40


@pytest.mark.slow
def test_a_request_that_is_always_rate_limited_stops_slowing_the_others(memory, clock):
    provider = Provider(clock, poisoned={"r0"}, error="HTTP 429 Too Many Requests")
    hold_clock(clock, after=MINUTE, until=lambda: len(dict(provider.calls)) == 60)

    assert work_off(memory, Stage("a", provider, uses=LLM), 60) == {"done": 59, "blocked": 1}
    assert max(at for who, at in provider.calls if who != "r0") < MINUTE
    assert 25 * MINUTE < max(provider.times) < 32 * MINUTE


@pytest.mark.parametrize("runs", [1, 20])
@pytest.mark.slow
def test_a_rate_limit_that_serves_nobody_is_waited_out(memory, clock, runs):
    provider = Provider(clock, down=(0, 71 * MINUTE), error="HTTP 429 Too Many Requests")

    assert work_off(memory, Stage("a", provider, uses=LLM), runs) == {"done": runs}


@pytest.mark.parametrize(
    ("error", "ends"),
    [
        (StageError("resource", "You have hit your usage limit", retry_after=5 * 3600), "done"),
        (StageError("transient", "overloaded", retry_after=5 * 3600), "done"),
        (StageError("resource", "weekly limit reached", retry_after=5 * 86400), "escalated"),
        (StageError("resource", "insufficient_quota", retry_after=5 * 3600), "escalated"),
        (StageError("resource", "no credit left"), "escalated"),
    ],
)
def test_a_usage_limit_is_waited_out_if_it_resets_within_the_patience(memory, clock, error, ends):
    began, calls = clock.now(), []

    def work(attempt):
        calls.append((clock.now() - began, attempt.feedback))
        if len(calls) == 1:
            raise error

    assert run(memory, Stage("a", work, uses=LLM)).status == ends
    assert calls[1:] == ([(5 * 3600, "")] if ends == "done" else [])


def test_work_that_must_not_be_repeated_waits_its_turn_but_is_not_repeated(memory, clock):
    provider, slow = Provider(clock, down=(5, 600)), Service("llm", per_minute=1)
    stages = Stage("a", provider, uses=slow), Stage("b", provider, uses=slow, idempotent=False)

    assert run(memory, *stages).escalation.signal == "OUTCOME_UNKNOWN"
    assert provider.times == [0, 60]


def test_max_time_cuts_the_wait_for_a_service(memory, clock):
    provider = Provider(clock, down=(0, 3600))

    state = run(memory, Stage("a", provider, uses=LLM), policy=Policy(max_time=100))

    assert state.escalation.signal == "BUDGET_EXHAUSTED"
    assert clock.now() - provider.began == pytest.approx(100, abs=1)


@pytest.mark.parametrize("stage_uses", [None, Service("llm", max_parallel=1)])
def test_steps_wait_for_their_service_and_finished_ones_are_kept(memory, clock, stage_uses):
    provider, served = Provider(clock, down=(3, 3600)), []

    @fsm.step(uses=Service("llm", max_parallel=1))
    def ask(number: int) -> int:
        clock.advance(1)
        provider(fsm.current_attempt())
        served.append(number)
        return inner(number)

    @fsm.step(uses=Service("llm", max_parallel=1))
    def inner(number: int) -> int:
        return number

    stage = Stage("a", lambda _: [ask(n) for n in range(5)], uses=stage_uses)

    assert run(memory, stage).outputs == {"a": [0, 1, 2, 3, 4]}
    assert served == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_a_step_is_not_called_while_its_service_is_down(memory, clock):
    provider = Provider(clock, down=(0, 600))

    @fsm.step(uses=LLM)
    async def ask() -> bool:
        return provider(fsm.current_attempt())

    assert work_off(memory, Stage("a", lambda _: ask()), 60) == {"done": 60}
    assert len(provider.calls) < 60 + 45


def test_an_error_of_the_work_itself_is_not_put_down_to_a_step_that_it_caught(memory, clock):
    @fsm.step(uses=LLM)
    def ask() -> None:
        raise RuntimeError("HTTP 429 Too Many Requests")

    def work(attempt):
        with pytest.raises(RuntimeError):
            ask()
        raise ConnectionResetError

    assert run(memory, Stage("a", work)).escalation.signal == "ATTEMPTS_EXHAUSTED"


def test_a_newer_release_may_add_to_what_is_known_of_a_service(memory, clock):
    memory.update_record("service llm", lambda _: '{"more":1,"streaks":{"x":[1,0,1,0,0,0,"more"]}}')

    assert work_off(memory, Stage("a", Provider(clock), uses=LLM), 1) == {"done": 1}


def test_a_decorated_function_outlasts_an_outage(memory, clock):
    provider = Provider(clock, down=(0, 600))

    @fsm.stage(memory, name="ask", uses=LLM)
    async def ask(number):
        return provider(fsm.current_attempt())

    async def crowd():
        return await asyncio.gather(*map(ask, range(30)))

    assert asyncio.run(crowd()) == [True] * 30


def test_a_host_that_does_the_work_itself_is_told_to_wait(memory, clock):
    flow, began = Workflow("flow", Stage("a", uses=Service("llm", patience=600))), clock.now()
    host, decision = fsm.Stepper(flow, memory), core.start(flow, run_id="r", now=began)

    def result(action):
        return None if action.role == "wait" else ConnectionResetError()

    while actions := host.actions():
        clock.advance(max((actions[0].until or 0) - clock.now(), 0))
        host.report(actions[0], result(actions[0]))
    now = began
    while decision.actions:
        now = max(now, (action := decision.actions[0]).until or 0)
        decision = core.decide(decision.snapshot, core.Result(action, result(action)), now=now)

    signals = {state.escalation.signal for state in (host.state(), decision.snapshot.state())}
    assert signals == {"RESOURCE_REQUIRED"}
    assert 600 <= min(now, clock.now()) - began <= max(now, clock.now()) - began < 660


def test_a_run_that_is_cancelled_in_line_has_not_been_cut_short(memory):
    busy, release, queued = Service("llm", max_parallel=1), asyncio.Event(), asyncio.Event()
    flow = Workflow("flow", Stage("a", lambda _: release.wait(), uses=busy, idempotent=False))

    async def both():
        first = asyncio.ensure_future(fsm.arun(flow, memory, run_id="first"))
        while not memory.shared_records():
            await asyncio.sleep(0)
        second = fsm.arun(flow, memory, run_id="r", on_transition=lambda _: queued.set())
        second = asyncio.ensure_future(second)
        await queued.wait()
        await asyncio.sleep(0)
        second.cancel()
        await asyncio.wait([second])
        release.set()
        return await first, await fsm.arun(flow, memory, run_id="r")

    assert [state.status for state in asyncio.run(both())] == ["done", "done"]


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Service("llm", per_minute=0), "per_minute"),
        (lambda: Service(""), "a service's name"),
        (lambda: Stage("a", print, uses="llm"), "uses must be an fsm.Service"),
        (lambda: fsm.step(uses="llm")(print), "uses must be an fsm.Service"),
        (lambda: Stage("a", tasks=fsm.Task("t", print), uses=LLM), "cannot declare uses"),
        (lambda: Stage("a", Workflow("w", Stage("b", print)), uses=LLM), "cannot declare uses"),
    ],
)
def test_mistakes_are_refused_at_definition(define, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        define()


def test_without_a_service_the_escalation_points_to_one(memory, clock):
    state = run(memory, Stage("a", Provider(clock, down=(0, 3600))))

    assert "uses=fsm.Service(" in str(state.escalation)


def test_a_request_that_was_overtaken_as_an_outage_began_outlasts_it(memory, clock):
    provider = Provider(clock, down=(0, 5 * MINUTE))

    def overtaken(attempt):
        if not provider.calls:  # of two later requests, one is the last served and one fails
            run(memory, Stage("a", lambda _: True, uses=LLM), run_id="served")
            spare = Fallback("spare", lambda _: True)
            run(memory, Stage("a", provider, uses=LLM, fallbacks=[spare]), run_id="failed")
        return provider(attempt)

    assert run(memory, Stage("a", overtaken, uses=LLM)).status == "done"
