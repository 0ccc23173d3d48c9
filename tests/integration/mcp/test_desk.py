"""The server's races and troubles, in one process and without the protocol."""

import asyncio
import random
from collections import Counter

import pytest

import fsm
from fsm.adapters._mcp.tools import ServedRuns

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def desk_for(store, *stages, patience=60, **policy):
    return ServedRuns(fsm.Workflow("flow", stages, fsm.Policy(**policy)), store, patience)


async def test_agents_on_two_servers_race_through_a_team_and_no_handler_runs_twice(any_store):
    calls, chance = Counter(), random.Random(1)

    async def handler(attempt):
        calls[attempt.key] += 1
        await asyncio.sleep(0)
        return True

    tasks = [fsm.Task(f"t{n}", handler if n % 2 else None, verify=handler) for n in range(12)]
    stages = fsm.Stage("team", tasks=tasks, verify=handler), fsm.Stage("last", handler)
    desks = [desk_for(any_store, *stages) for _ in range(2)]

    async def agent(runs):
        while True:
            try:
                answer = await runs.start("r")
                if answer["status"] != "running":
                    return answer
                if answer["work"]:
                    await runs.submit("r", chance.choice(answer["work"])["action"], "mine")
            except (fsm.RunBusyError, fsm.RefusedError):
                continue

    async with asyncio.timeout(120):
        answers = await asyncio.gather(*map(agent, desks * 2))
    assert [answer["status"] for answer in answers] == ["done"] * 4
    assert list(calls.values()) == [1] * (6 + 12 + 2)
    assert not any('"crash"' in line for line in any_store.read("r"))


async def test_the_server_sits_out_a_wait_and_a_restart_does_not_lose_it(memory, clock):
    first = desk_for(memory, fsm.Stage("draft"), patience=0)
    clock.time_to = lambda until, since: 3600
    [work] = (await first.start("r"))["work"]
    answer = await first.fail("r", work["action"], "503 Service Unavailable")
    assert (answer["work"], answer["server_work"][0]["role"]) == ([], "wait")
    await first.close()
    with pytest.raises(fsm.RefusedError, match="shutting down"):
        await first.next("r")

    del clock.time_to
    [work] = (await desk_for(memory, fsm.Stage("draft")).next("r"))["work"]
    assert (work["number"], len(clock.waits)) == (2, 1)
    assert [setback["reason"] for setback in work["history"]] == ["503 Service Unavailable"]


async def test_a_verdict_that_the_store_did_not_take_at_first_is_kept(memory, clock):
    calls = []

    def full(*_, **__):
        del memory.append
        raise fsm.StoreError("the disk is full")

    def check(attempt):
        calls.append(attempt.tactic)
        if len(calls) == 1:
            memory.append = full
        return True

    runs = desk_for(memory, fsm.Stage("draft", verify=check))
    [work] = (await runs.start("r"))["work"]
    assert "disk is full" in (await runs.submit("r", work["action"], "text"))["server_trouble"]
    assert (await runs.next("r"))["outputs"] == {"draft": "text"}
    assert calls == [None]


async def test_a_late_result_is_dropped(memory, clock):
    runs = desk_for(memory, fsm.Stage("draft", timeout=10))
    [work] = (await runs.start("r"))["work"]
    clock.advance(11)
    [work] = (await runs.submit("r", work["action"], "late"))["work"]
    assert (work["number"], work["timeout"], work["history"][0]["rule"]) == (2, 20, "timeout")


async def test_a_workflow_that_has_lost_the_open_stages_check_is_refused(memory):
    [work] = (await desk_for(memory, fsm.Stage("draft", verify=bool)).start("r"))["work"]
    lax, before = desk_for(memory, fsm.Stage("draft")), memory.read("r")
    for call in lax.next("r"), lax.start("r"), lax.submit("r", work["action"], "text"):
        with pytest.raises(fsm.RefusedError, match="lost the check"):
            await call
    assert memory.read("r") == before


async def test_a_result_for_another_stage_aborts_the_run_under_other_tasks(memory):
    async def slow(attempt):
        while fsm.load(memory, "r").status == "running":
            await asyncio.sleep(0)

    tasks = [fsm.Task("slow", slow), fsm.Task("wrong", lambda _: fsm.Output(1, stage="other"))]
    answer = await desk_for(memory, fsm.Stage("team", tasks=tasks)).start("r")
    assert (answer["status"], answer["server_trouble"]) == ("aborted", None)


async def test_the_server_tells_of_an_escalation(memory):
    told = asyncio.Queue()
    flow = fsm.Workflow("flow", fsm.Stage("draft", approval="before"), notify=told.put)
    desk = ServedRuns(flow, memory, 60)

    await desk.start("r")

    assert await told.get() == fsm.load(memory, "r").escalation
    await desk.close()


async def test_the_servers_work_goes_on_after_a_sleep_a_message_and_a_denial(memory, clock):
    pay = fsm.effect(approval=True)(lambda: "paid")

    def work(attempt):
        fsm.sleep("2d")
        order = fsm.receive("order")
        try:
            return pay()
        except fsm.Denied as denial:
            return [order, denial.note]

    runs = desk_for(memory, fsm.Stage("buy", work), fsm.Stage("draft"))
    waiting = await runs.start("r")
    assert "waits for a message on 'order'" in waiting["advice"]
    assert [each["until"] for each in waiting["server_work"]] == [None]

    await fsm.asend(memory, "r", "order", 7)
    assert "show a person" in (await runs.next("r"))["advice"]
    await fsm.aresolve(memory, "r", "deny", note="too dear")

    answer = await runs.next("r")
    assert (answer["outputs"], answer["work"][0]["stage"]) == ({"buy": [7, "too dear"]}, "draft")
