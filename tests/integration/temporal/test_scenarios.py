"""Every scenario takes the same transitions on Temporal as locally, and its histories replay."""

import asyncio
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from fsm.adapters import open_store
from fsm.adapters.temporal import Runs, _workflow, worker
from fsm.core import Snapshot
from fsm.ports.read import View
from fsm.testing import fake_clock
from support.engines import Crash, StoreEngine
from support.scenarios import load_scenarios, play
from support.temporal import lines_of, replayed

SCENARIOS = load_scenarios()
STALLED = {}  # by execution: from when on its timers do not fire


async def hurried(until):
    """Still a timer, but a short one."""
    stalled = workflow.time() >= STALLED.get(workflow.info().run_id, float("inf"))
    await workflow.sleep(3600 if stalled else 0.01)


class Vanishing(Interceptor):
    """After `crash()`, an activity goes silent, and Temporal has to notice that by itself."""

    def __init__(self):
        self.crashed = set()

    def intercept_activity(self, next):
        crashed = self.crashed

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                news = await super().execute_activity(input)
                if activity.info().task_token in crashed:
                    activity.raise_complete_async()
                return news

        return Inbound(next)


class TemporalEngine:
    def __init__(self, run_id, client, block_on, lost_after):
        self.run_id, self.client, self.runs = run_id, client, Runs(client)
        self.block_on, self.lost_after = block_on, lost_after
        self.vanishing = Vanishing()
        self.workflow = self.worker = None
        self.interruption = None

    def run(self, workflow, inputs):
        self.block_on(self._run(workflow, inputs))

    async def _run(self, flow, inputs):
        self.loop = asyncio.get_running_loop()
        if flow is not self.workflow:
            await self.stop()
            options = {"task_queue": self.run_id, "interceptors": [self.vanishing]}
            self.workflow, self.worker = flow, worker(flow, self.client, **options)
            await self.worker.__aenter__()
        options = {"task_queue": self.run_id, "lost_after": self.lost_after}
        await self.runs.start(flow, run_id=self.run_id, inputs=inputs, **options)
        await self.runs.wait(self.run_id)

    async def stop(self):
        if self.worker:
            await self.worker.shutdown()

    def resolve(self, choice, **options):
        self.block_on(self.runs.resolve(self.run_id, choice, resume=False, **options))

    def rollback(self, stage, note):
        self.block_on(self.runs.rollback(self.run_id, stage, note=note, resume=False))

    def log(self):
        return self.block_on(lines_of(self.runs, self.run_id))

    def crash(self):
        self.vanishing.crashed.add(activity.info().task_token)
        raise Crash

    def interrupt_next_wait(self, after):
        STALLED[activity.info().workflow_run_id] = time.time()
        self.interruption = asyncio.run_coroutine_threadsafe(self._cancel_in_wait(), self.loop)

    async def _cancel_in_wait(self):
        def waits(lines):
            return any(action.role == "wait" for action in Snapshot(lines).actions())

        while not waits(await lines_of(self.runs, self.run_id)):
            await asyncio.sleep(0.05)
        await self.client.get_workflow_handle(f"fsm:{self.run_id}").cancel()


@contextmanager
def loop_beside():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(120)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def paths(lines):
    """By stage or task, since parallel tasks may finish in any order."""
    taken = defaultdict(list)
    for t in View.of(lines).transitions:
        step = t.rule, t.source, t.target, t.attempt, t.revision, t.approach, t.tactic, t.failure
        taken[t.stage, t.task].append(step)
    return taken


def locally(scenario):
    with open_store("memory:") as store, fake_clock() as clock:
        play(scenario, engine := StoreEngine(store, clock))
        return engine.log()


@pytest.fixture(scope="module")
def plays(server, request):
    """The selected scenarios, played several at a time."""

    def on_temporal(number):
        scenario, run_id = SCENARIOS[number], f"scenario-{number}"
        engine = TemporalEngine(run_id, client, block_on, 5 if scenario.uses("crash") else 60)
        try:
            play(scenario, engine)
            block_on(replayed(client, run_id))
            return engine.log()
        finally:
            block_on(engine.stop())

    numbers = [i.callspec.params["number"] for i in request.session.items if i.path == request.path]
    expected = {number: locally(SCENARIOS[number]) for number in numbers}
    with pytest.MonkeyPatch.context() as patch, loop_beside() as block_on:
        patch.setattr(_workflow, "_sleep_until", hurried)
        client = block_on(Client.connect(server.address))
        with ThreadPoolExecutor(8) as pool:
            yield {n: (pool.submit(on_temporal, n), expected[n]) for n in numbers}


@pytest.mark.parametrize("number", range(len(SCENARIOS)), ids=map(str, SCENARIOS))
def test_scenario(number, plays):
    on_temporal, local = plays[number]
    assert paths(on_temporal.result()) == paths(local)
