"""Times the console's pages on a large SQLite store. Run: python -m bench.console [RUNS]"""

import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import fsm
from fsm.adapters import open_store

from . import probes
from .work import require


def fill(path, size):
    """Real runs: 2% have escalated, 10% are ready, and the rest are done."""

    def work(attempt):
        if attempt.inputs["number"] % 50 == 0:
            raise fsm.StageError("permission", "no key")

    flow = fsm.Workflow("flow", [fsm.Stage("only", work)])
    connections = []
    with probes.on_connecting(connections.append), open_store(path) as store:
        connections[-1].execute("PRAGMA synchronous = OFF")  # only to fill it
        for number in range(size):
            begin = fsm.start if number % 10 == 1 else fsm.run
            begin(flow, store, run_id=f"r{number}", inputs={"number": number})
        return store.list()[size // 2]


def time_pages(address, middle):
    pages = {
        "": "runs need an answer",
        "runs": "Older",
        f"runs?before={middle.started!r}+{middle.run_id}": "Older",
        "runs?status=done&workflow=flow&period=day": "Older",
        "runs?activity=ready": "Older",
        "answer?id=r0": "no key",
        "group?signal=PERMISSION_REQUIRED&kind=permission&workflow=flow&stage=only": "no key",
        "overview?period=all": "permission",
    }
    opener = build_opener(ProxyHandler({}))
    for page, sign in pages.items():
        times = []
        for _ in range(15):
            began = time.perf_counter()
            with opener.open(address + page, timeout=60) as response:
                require(sign in response.read().decode(), f"{page} lacks {sign!r}")
            times.append(1000 * (time.perf_counter() - began))
        print(f"{times[0]:6.0f} ms first, {statistics.median(times):6.0f} ms median  /{page}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        middle = fill(path := Path(folder, "runs.db"), int(sys.argv[1]) if sys.argv[1:] else 50_000)
        command = [Path(sysconfig.get_path("scripts"), "fsm"), "serve", "--store", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                time_pages(server.stdout.readline().strip(), middle)
            finally:
                server.terminate()
