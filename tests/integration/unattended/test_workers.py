"""Worker processes, on SQLite and on PostgreSQL."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.postgres import PostgresServer

# Each execution says that it has begun, and waits for a line. The lock shows an overlap.
WORKER = """
import fcntl, logging, sys, fsm
from fsm.adapters import open_store

def work(attempt):
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        print(attempt.run_id, attempt.stage, attempt.number, flush=True)
        return sys.stdin.readline().strip()

one = fsm.Service("llm", max_parallel=1)
flow = fsm.Workflow("flow", [fsm.Stage(name, work, uses=one) for name in "ab"], fsm.Policy(wait=0))
if __name__ == "__main__":
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    with open_store(sys.argv[1]) as store:
        fsm.Worker(store, [flow]).run()
"""


@pytest.fixture(scope="module")
def server():
    with PostgresServer(fsync="off") as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    return request.getfixturevalue("server").new_database()


def start(location):
    exec(WORKER, program := {"__name__": "worker"})
    with open_store(location) as store:
        fsm.start(program["flow"], store, run_id="r")


def load(location):
    with open_store(location) as store:
        return fsm.load(store, "r")


@contextmanager
def worker(location):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", WORKER, location], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_killed_worker_is_succeeded_and_its_turn_is_freed(location):
    start(location)
    with worker(location) as first:
        assert first.stdout.readline() == "r a 1\n"
        with worker(location) as second:
            assert load(location).activity == "working"
            first.kill()

            assert second.stdout.readline() == "r a 2\n"
            print("made", file=second.stdin)
            assert second.stdout.readline() == "r b 1\n"

    assert load(location).outputs == {"a": "made"}


def test_sigterm_lets_the_work_under_way_finish(location):
    start(location)
    with worker(location) as process:
        assert process.stdout.readline() == "r a 1\n"
        process.send_signal(signal.SIGTERM)
        assert "stopping" in process.stdout.readline()
        print("made", file=process.stdin)

        assert (process.wait(60), process.stdout.read()) == (0, "")

    assert (load(location).activity, load(location).outputs) == ("ready", {"a": "made"})


def test_another_process_aborts_a_run_at_work(location):
    start(location)
    with worker(location) as process, open_store(location) as store:
        assert process.stdout.readline() == "r a 1\n"

        assert fsm.resolve(store, "r", "abort").status == "aborted"


@pytest.mark.parametrize(
    ("trouble", "requests"),
    [({"outage": 3, "after": 20}, 1.5), ({"limit": 20, "workers": 2}, 1.5)],
    ids=["outage", "rate limit"],
)
def test_a_batch_ends_with_no_person_through_a_real_client(
    location, monkeypatch, trouble, requests
):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    from bench.unattended import batch

    figures = batch(location, 80, **trouble)

    assert figures["done"] == 80
    assert figures["requests"] <= requests


# The plain step of item 1 finds no turn: item 0 has the only place, or has had this minute's.
BLOCKING = """
import asyncio, sys, fsm
from fsm.adapters import open_store

llm, began = fsm.Service("llm", **{sys.argv[2]: 1}), asyncio.Event()

@fsm.step(uses=llm)
async def hold() -> None:
    began.set()
    await asyncio.Event().wait()

@fsm.step(uses=llm)
def plain() -> None:
    print("made", flush=True)

async def work(attempt):
    if attempt.item == 0:
        return await hold()
    await began.wait()
    print("asking", flush=True)
    return plain()

stage = fsm.Stage("a", work, each=lambda _: range(2), idempotent=sys.argv[3] == "True")
flow = fsm.Workflow("flow", stage)
with open_store("runs.db") as store:
    fsm.start(flow, store, run_id="r")
    if sys.argv[1] == "worker":
        fsm.Worker(store, flow, grace=0).run()
    else:
        fsm.run(flow, store, run_id="r")
"""


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize("limit", ["max_parallel", "per_minute"])
@pytest.mark.parametrize(("driver", "code"), [("worker", 0), ("run", 128 + signal.SIGTERM)])
def test_a_plain_step_that_waits_on_the_loop_does_not_outlive_sigterm(
    tmp_path, driver, code, limit, idempotent
):
    command = [sys.executable, "-c", BLOCKING, driver, limit, str(idempotent)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "asking\n"
            process.terminate()
            assert process.communicate(timeout=30)[0] == ""
            assert process.returncode == code
        finally:
            process.kill()
