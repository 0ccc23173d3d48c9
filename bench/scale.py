"""Stages a second on SQLite, PostgreSQL and Temporal, as the table in docs/performance.md.

    python bench/scale.py

It starts both servers on loopback, so it needs PostgreSQL installed and `temporal` on PATH.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from temporalio.client import Client

import fsm
from fsm.adapters import open_store
from fsm.adapters.temporal import Runs, worker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import PostgresServer
from support.temporal import TemporalServer

STAGES = 20
AT_ONCE = 5
REPEATS = 3


async def keep_200_bytes(attempt: fsm.Attempt) -> str:
    return "x" * 200


FLOW = fsm.Workflow("line", [fsm.Stage(f"s{n}", keep_200_bytes) for n in range(STAGES)])
Drive = Callable[[], Awaitable[fsm.RunState]]


async def rate(drive: Drive, runs: int) -> float:
    began = time.perf_counter()
    states = await asyncio.gather(*(drive() for _ in range(runs)))
    seconds = time.perf_counter() - began
    assert all(state.status == "done" for state in states)
    return runs * STAGES / seconds


async def row(name: str, drive: Drive) -> None:
    await drive()  # to warm up
    medians = [
        statistics.median([await rate(drive, runs) for _ in range(REPEATS)])
        for runs in (1, AT_ONCE)
    ]
    print(f"| {name} | {medians[0]:,.0f} | {medians[1]:,.0f} |", flush=True)


async def on_store(name: str, location: str) -> None:
    with open_store(location) as store:
        await row(name, lambda: fsm.arun(FLOW, store))


async def on_temporal(address: str) -> None:
    runs = Runs(client := await Client.connect(address))

    async def drive() -> fsm.RunState:
        return await runs.wait(await runs.start(FLOW))

    async with worker(FLOW, client):
        await row("Temporal, development server", drive)


def main() -> None:
    print(f"| Stages a second | One run | {AT_ONCE} runs at once |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(on_store("SQLite", f"{folder}/runs.db"))
    with PostgresServer() as postgres:
        asyncio.run(on_store("PostgreSQL", postgres.new_database()))
    with TemporalServer(on_disk=True) as temporal:
        asyncio.run(on_temporal(temporal.address))


if __name__ == "__main__":
    main()
