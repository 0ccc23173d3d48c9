"""Steps that wait for a turn while their handler is at work."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

import fsm
from fsm import Policy, Service, Stage, Workflow

ONE_AT_A_TIME = Service("llm", max_parallel=1)


def flow_of(work, policy=Policy(), **options):  # noqa: B008
    return Workflow("flow", Stage("a", work, **options), policy)


def test_steps_that_fill_the_loops_threads_do_not_stop_the_turn_that_they_wait_for(memory):
    entered = threading.Event()

    @fsm.step(uses=ONE_AT_A_TIME)
    def plain() -> int:
        return 2

    @fsm.step(uses=ONE_AT_A_TIME)
    async def first() -> int:
        started.set()
        while not entered.is_set():
            await asyncio.sleep(0)
        return 1

    async def second():
        await started.wait()
        return await asyncio.to_thread(lambda: entered.set() or plain())

    async def work(_):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.gather(first(), second())

    started = asyncio.Event()
    assert asyncio.run(fsm.arun(flow_of(work), memory)).outputs == {"a": [1, 2]}


def test_a_plain_step_in_an_async_handler_does_not_wait_behind_the_loop_that_it_stops(memory):
    llm = Service("llm", per_minute=6000)

    @fsm.step(uses=llm)
    def ask(number: int) -> int:
        return number

    async def work(_):
        return [ask(n) for n in range(3)]

    flow = flow_of(work, each=lambda _: range(6), uses=llm)

    assert asyncio.run(fsm.arun(flow, memory)).outputs == {"a": [[0, 1, 2]] * 6}


def test_steps_in_line_do_not_begin_once_a_limit_is_reached(memory):
    @fsm.step(uses=ONE_AT_A_TIME)
    async def ask(number: int) -> None:
        fsm.current_attempt().spend(cost=1)

    async def work(_):
        await asyncio.gather(*map(ask, range(12)))

    state = fsm.run(flow_of(work, Policy(max_cost=3)), memory)

    assert (state.status, state.cost) == ("blocked", 3)


def test_a_step_in_line_does_not_begin_after_an_abort(memory):
    calls, entered, release, left = [], *(threading.Event() for _ in range(3))

    @fsm.step(uses=ONE_AT_A_TIME)
    def ask() -> None:
        calls.append("asked")

    def work(_):
        try:
            queued.set()
            ask()
        finally:
            left.set()

    async def main():
        blocker = flow_of(lambda _: entered.set() or release.wait(30), uses=ONE_AT_A_TIME)
        runs = [asyncio.ensure_future(fsm.arun(blocker, memory))]
        await asyncio.to_thread(entered.wait, 30)
        runs.append(asyncio.ensure_future(fsm.arun(flow_of(work), memory, run_id="r")))
        await asyncio.to_thread(queued.wait, 30)
        await fsm.aresolve(memory, "r", "abort")
        release.set()
        return [state.status for state in await asyncio.gather(*runs)]

    queued = threading.Event()
    assert asyncio.run(main()) == ["done", "aborted"]
    assert left.wait(30)
    assert calls == []


def test_a_request_under_way_is_kept_when_its_sibling_fails(memory, clock):
    calls, began, failed = [], asyncio.Event(), asyncio.Event()

    @fsm.step(uses=Service("llm"))
    async def ask(name: str) -> str:
        calls.append(name)
        if name == "slow":
            began.set()
            await failed.wait()
        elif not failed.is_set():
            await began.wait()
            raise ConnectionResetError
        return name

    async def work(_):
        try:
            return await asyncio.gather(ask("slow"), ask("flaky"))
        finally:
            asyncio.get_running_loop().call_later(0.05, failed.set)

    assert fsm.run(flow_of(work), memory).outputs == {"a": ["slow", "flaky"]}
    assert sorted(calls) == ["flaky", "flaky", "slow"]


def test_a_request_that_the_handler_gave_up_is_not_waited_for(memory):
    began, release, ended = (threading.Event() for _ in range(3))

    @fsm.step(uses=Service("llm"))
    def hang() -> None:
        began.set()
        release.wait(30)
        ended.set()

    def work(_):
        threads.submit(copy_context().run, hang)
        return began.wait(30)

    with ThreadPoolExecutor(1) as threads:
        assert fsm.run(flow_of(work), memory).outputs == {"a": True}
        assert not ended.is_set()
        release.set()


def test_a_turn_that_is_too_far_off_for_the_timeout_is_waited_for_in_the_log(memory, clock):
    executions = []

    @fsm.step(uses=Service("llm", per_minute=1))
    def ask(number: int) -> float:
        return clock.now() - began

    def work(attempt):
        executions.append(attempt.number)
        return [ask(1), ask(2)]

    began = clock.now()
    state = fsm.run(flow_of(work, Policy(max_attempts=1), timeout=30), memory)

    assert (state.outputs, executions) == ({"a": [0, 60]}, [1, 1])


def test_an_outage_of_the_store_in_line_is_no_failure_of_the_work(memory, monkeypatch):
    @fsm.step(uses=ONE_AT_A_TIME)
    def ask() -> int:
        return 1

    def down(*_):
        raise fsm.StoreError("it is down")

    flow = flow_of(lambda _: ask())
    with monkeypatch.context() as patch, pytest.raises(fsm.StoreError, match="it is down"):
        patch.setattr(memory, "update_record", down)
        fsm.run(flow, memory, run_id="r")

    assert fsm.run(flow, memory, run_id="r").stages["a"].attempts == 1


def conversation(statuses):
    """Work of several calls, each of which first fails with each status in its list."""
    left = [list(each) for each in statuses]

    @fsm.step
    def ask(number: int) -> int:
        if left[number]:
            raise RuntimeError(f"HTTP {left[number].pop(0)}")
        return number

    return lambda _: [ask(number) for number in range(len(left))]


def test_work_that_keeps_getting_further_is_not_slowed_as_in_an_outage(memory, clock):
    began = clock.now()
    work = conversation([[500], [500] * 2, [500] * 3] * 10)

    state = fsm.run(flow_of(work, uses=Service("llm")), memory)

    assert state.outputs == {"a": list(range(30))}
    assert clock.now() - began < 60 * 8  # eight seconds for each failure


@pytest.mark.parametrize("first", [500, 429])
def test_attempts_spent_on_a_call_are_given_back_once_it_is_served(memory, clock, first):
    llm = Service("llm")
    work = conversation([[], *[[first, 500]] * 3])

    def beside_others(attempt):  # whose success shows that the service is not down
        fsm.run(flow_of(lambda _: True, uses=llm), memory)
        return work(attempt)

    state = fsm.run(flow_of(beside_others, uses=llm), memory, run_id="r")

    assert state.outputs == {"a": [0, 1, 2, 3]}
    assert fsm.replay(memory, "r").divergence is None


def test_a_step_that_needs_no_service_does_not_hide_an_outage(memory, clock):
    back = clock.now() + 600

    @fsm.step
    def read(time: float) -> float:
        return time

    @fsm.step
    def ask() -> str:
        if clock.now() < back:
            raise RuntimeError("HTTP 503 Service Unavailable")
        return "served"

    flow = flow_of(lambda _: [read(clock.now()), ask()][1], uses=Service("llm"))

    assert fsm.run(flow, memory).outputs == {"a": "served"}


def test_a_plain_step_leaves_the_loop_to_the_async_step_that_has_the_turn(memory):
    began, release, calls = asyncio.Event(), asyncio.Event(), []

    @fsm.step(uses=ONE_AT_A_TIME)
    async def hold() -> str:
        began.set()
        await release.wait()
        calls.append("hold")
        return "held"

    @fsm.step(uses=ONE_AT_A_TIME)
    def plain() -> str:
        calls.append("plain")
        return "asked"

    async def work(attempt):
        if attempt.item == 0:
            return await hold()
        await began.wait()
        release.set()
        try:
            return plain()
        except Exception:  # which must not make a result of a mere wait
            return "gave up"

    flow = flow_of(work, Policy(max_attempts=1), each=lambda _: range(2))

    assert asyncio.run(fsm.arun(flow, memory)).outputs == {"a": ["held", "asked"]}
    assert calls == ["hold", "plain"]


@pytest.mark.parametrize("stage_uses", [False, True])
@pytest.mark.parametrize("driver", ["run", "arun", "worker"])
@pytest.mark.parametrize("limit", [{"max_parallel": 1}, {"per_minute": 6}], ids=str)
def test_plain_and_async_steps_share_a_loop_within_the_limit(
    memory, clock, limit, driver, stage_uses
):
    llm, under_way, made, began = Service("llm", **limit), [], [], clock.now()

    @fsm.step(uses=llm)
    def plain(item: int, number: int) -> None:
        assert not under_way
        made.append(clock.now())

    @fsm.step(uses=llm)
    async def awaited(item: int) -> None:
        made.append(clock.now())
        under_way.extend([item] if llm.max_parallel else [])
        await asyncio.sleep(0)
        under_way.clear()

    async def work(attempt):
        plain(attempt.item, 1)
        await awaited(attempt.item)
        plain(attempt.item, 2)

    uses = llm if stage_uses else None
    flow = flow_of(work, Policy(max_attempts=1), each=lambda _: range(4), uses=uses)
    fsm.start(flow, memory, run_id="r")
    if driver == "worker":
        fsm.Worker(memory, flow).run(until_idle=True)
    elif driver == "arun":
        asyncio.run(fsm.arun(flow, memory, run_id="r"))

    assert fsm.run(flow, memory, run_id="r").status == "done"
    assert len(made) == 12
    assert max(made) - began >= (110 if llm.per_minute else 0)


def test_the_plain_steps_of_an_async_check_wait_in_the_log(memory, clock):
    @fsm.step(uses=Service("llm", per_minute=1))
    def ask(number: int) -> float:
        return clock.now() - began

    async def check(_):
        return [ask(number) for number in range(4)] == [0, 60, 120, 180]

    began = clock.now()

    assert fsm.run(flow_of(lambda _: 1, verify=check), memory).status == "done"


@pytest.mark.parametrize(("idempotent", "paid"), [(False, 1), (True, 2)])
def test_a_handler_that_cannot_be_begun_again_is_told_not_to_block(memory, clock, idempotent, paid):
    calls = []

    @fsm.step(uses=Service("llm", per_minute=1))
    def ask(at: float) -> None:
        calls.append(at)

    async def work(_):  # its steps differ each time
        return [ask(clock.now()), ask(clock.now())]

    state = fsm.run(flow_of(work, idempotent=idempotent), memory)

    assert "asyncio.to_thread" in state.escalation.reason
    assert len(calls) == paid
