"""Times a search, the overview and the console's other pages on a large store.

    python -m bench.console [RUNS [STORE...]]

The stores are `sqlite`, `postgres` and `yaml`. It starts a PostgreSQL server on loopback.
"""

import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock

from . import probes
from .work import require

MONTH = 30 * 86_400


def month_of_runs(size):
    """Real runs that all spend: 2% have escalated, 10% recovered, and 10% are ready to start."""

    def work(attempt):
        number = attempt.inputs["number"]
        attempt.spend(cost=0.01, tokens=900)
        if number % 50 == 0:
            raise fsm.StageError("permission", "no key")
        if number % 10 == 2 and attempt.number == 1:
            raise fsm.StageError("logic", "wrong")

    flow, store = fsm.Workflow("flow", [fsm.Stage("only", work)]), open_store("memory:")
    with fake_clock(start=time.time() - MONTH) as clock:
        for number in range(size):
            begin = fsm.start if number % 10 == 1 else fsm.run
            inputs = {"number": number, "from": f"Zoë.{number}@example.org", "text": "word " * 60}
            begin(flow, store, run_id=f"r{number}", inputs=inputs)
            clock.advance(MONTH / size)
    return store


def copy(source, location):
    connections = []
    with probes.on_connecting(connections.append), open_store(location) as store:
        for db in connections[-1:]:
            db.execute("PRAGMA synchronous = OFF")  # only to fill it
        for run in source.list():
            store.append(run, source.read(run.run_id), expected=0)


def pages(size, middle):
    """Each with something that it must say."""
    return {
        "overview?period=all": f">{size:,}</a></b> runs",
        "overview?period=week": "logic",
        "runs?text=ZO%C3%8B.7%40": "Found 1 run.",
        "runs?text=EXAMPLE": f"Found {size:,} runs.",
        "runs?workflow=FLOW": f"Found {size:,} runs.",
        "runs?figure=stopped:permission&period=all": f"Found {len(range(0, size, 50)):,} run",
        "runs": "Older",
        f"runs?before={middle.started!r}+{middle.run_id}": "Older",
        "runs?status=done&workflow=flow&period=day": "Found",
        "runs?activity=ready": "Found",
        "": "an answer",
        "answer?id=r0": "no key",
    }


def show(what, once):
    times = [1000 * probes.timed(once)[0] for _ in range(5)]
    print(f"{times[0]:7.0f} ms first, {statistics.median(times):7.0f} ms median  {what}")


def time_store(location, size):
    def get(page, sign):
        with build_opener(ProxyHandler({})).open(address + page, timeout=600) as response:
            require(sign in response.read().decode(), f"{page} lacks {sign!r}")

    with open_store(location) as store:
        show("fsm.find(text=)", lambda: require(len(fsm.find(store, text="ZOË.7@")) == 1, "find"))
        show("the same, with every run found", lambda: fsm.find(store, text="example"))
        (middle,) = fsm.find(store, text=f"Zoë.{size // 2}@")
    command = [Path(sysconfig.get_path("scripts"), "fsm"), "serve", "--store", location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            for page, sign in pages(size, middle).items():
                show(f"/{page}", partial(get, page, sign))
        finally:
            server.terminate()


def location_of(name, stack):
    if name != "postgres":
        return f"{name}:{stack.enter_context(tempfile.TemporaryDirectory())}/runs"
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.postgres import PostgresServer

    return stack.enter_context(PostgresServer(fsync="off")).new_database()


def main(size=50_000, *names):
    source = month_of_runs(size := int(size))
    for name in names or ("sqlite", "postgres", "yaml"):
        print(f"{name}, {size:,} runs")
        with ExitStack() as stack:
            copy(source, location := location_of(name, stack))
            time_store(location, size)


if __name__ == "__main__":
    main(*sys.argv[1:])
