import asyncio
import threading
from collections import Counter

import pytest

import fsm
from fsm.adapters import open_store
from support.crashes import STORES, Ledger
from support.stores import PATIENCE, forking, in_children


@pytest.fixture(params=STORES)
def location(request, tmp_path):
    return f"{request.param}:{tmp_path}/runs"


def test_eight_processes_race_for_one_run_and_one_works(location, tmp_path):
    ledger, together = Ledger(tmp_path / "ledger"), forking.Barrier(8, timeout=PATIENCE)

    def work(attempt):
        ledger.add("executed", name=f"{attempt.run_id} {attempt.stage}")
        if attempt.stage == "a":
            together.wait()  # with the seven that were refused

    flow = fsm.Workflow("flow", [fsm.Stage("a", work), fsm.Stage("b", work)])

    def contend(store, run_id):
        together.wait()
        try:
            return str(fsm.run(flow, store, run_id=run_id).status)
        except fsm.RunBusyError:
            together.wait()
            return "busy"

    def race(_):
        with open_store(location) as store:
            return [contend(store, f"r{number}") for number in range(5)]

    for endings in zip(*in_children(8, race), strict=True):
        assert Counter(endings) == {"done": 1, "busy": 7}
    assert [entry["name"] for entry in ledger.read()] == [
        f"r{number} {stage}" for number in range(5) for stage in "ab"
    ]


@pytest.mark.slow
def test_500_runs_at_once_and_no_call_to_the_store_holds_up_the_loop(location):
    calls = []

    def once_the_loop_has_ticked(method, loop):
        def call(*arguments, **options):
            ticked = threading.Event()
            loop.call_soon_threadsafe(ticked.set)
            with pytest.raises(RuntimeError):  # on the loop, fail at once and not by a deadlock
                asyncio.get_running_loop()
            assert ticked.wait(PATIENCE)
            calls.append(method.__name__)
            return method(*arguments, **options)

        return call

    async def main(store):
        for name in "append", "read", "hold":
            waiting = once_the_loop_has_ticked(getattr(store, name), asyncio.get_running_loop())
            setattr(store, name, waiting)
        all_at_work = asyncio.Barrier(500)

        async def work(attempt):
            await all_at_work.wait()
            return attempt.run_id

        flow = fsm.Workflow("flow", fsm.Stage("a", work))
        async with asyncio.timeout(PATIENCE):
            return await asyncio.gather(
                *(fsm.arun(flow, store, run_id=f"r{n}") for n in range(500))
            )

    with open_store(location) as store:
        states = asyncio.run(main(store))
        assert Counter(run.status for run in store.list()) == {"done": 500}
    assert [state.outputs["a"] for state in states] == [f"r{n}" for n in range(500)]
    assert calls.count("append") == 1000
