"""Records the rest of specs/stores/format-2: PostgreSQL, exports, and the runs of `left_open`.

It needs release b23ff89 with its extras, PostgreSQL and Temporal's CLI. The modules beside it
follow today's code, so run it from the commit that added its stores:

    PYTHONPATH=tests python -m support.record_open
"""

import asyncio
import gzip
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from temporalio.client import Client

import fsm
from fsm import core
from fsm.adapters import open_store
from fsm.adapters.temporal import Runs, worker
from fsm.testing import fake_clock

from . import recorded
from .cut_short import START
from .left_open import ON_TEMPORAL, RECORDED, WAITING, WAITS, carrier, on_temporal
from .postgres import PostgresServer, _binaries, sql
from .record_cut_short import killed, world_after
from .temporal import TemporalServer, lines_of

HEAD = """\
-- The runs of {}, as release b23ff89 stored them in PostgreSQL 15.
-- Made by pg_dump --no-owner --no-privileges --inserts, less its comments and psql commands.
"""


def dump(location, folder, what):
    sql(location, "DELETE FROM fsm_holds")  # they name this machine
    command = [_binaries() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", location]
    text = re.sub(r"(?m)^(--.*|\\.*|)\n", "", subprocess.check_output(command, text=True))
    (folder / "postgresql.sql").write_text(HEAD.format(what) + text)


def record_states(location):
    frames = patch("fsm._session.errors._frames", return_value=recorded.FRAMES)
    with frames, fake_clock(start=START), open_store(location) as store:
        recorded.fill(store)


def record_wait(location, run_id):
    """The driver is killed a minute into the run, while it waits."""

    def work():
        def watch(transition):
            if transition.wait_until and (run_id == "retry" or clock.now() > START + 60):
                os.kill(os.getpid(), signal.SIGKILL)

        with fake_clock(start=START) as clock:
            flow, store = WAITS[run_id].workflow(), open_store(location)
            fsm.run(flow, store, run_id=run_id, context=clock, on_transition=watch)
        raise AssertionError("it was not killed")

    return world_after(work, None)


def record_waits(database):
    shutil.rmtree(WAITING, ignore_errors=True)
    WAITING.mkdir()
    for location in f"sqlite:{WAITING}/runs.db", f"yaml:{WAITING}/runs", database:
        worlds = {run_id: record_wait(location, run_id) for run_id in WAITS}
        with open_store(location) as store:  # closing it empties SQLite's write-ahead log
            records = store.shared_records()
    for lock in [*WAITING.glob("runs.db?*"), *WAITING.glob("*/.holds"), *WAITING.glob("*/*.lock")]:
        lock.unlink()
    dump(database, WAITING, "tests/support/left_open.py")
    then = {"worlds": worlds, "records": records}
    (WAITING / "then.json").write_text(json.dumps(then, indent=1) + "\n")


def record_exports():
    with TemporaryDirectory() as scratch:
        store = shutil.copy(RECORDED / "runs.db", scratch)
        command = [sys.executable, "-Pm", "fsm.adapters._cli", "export", "--store", store]
        for name, words in {
            "report.jsonl": ["report"],
            "answered.json": ["answered", "--json"],
        }.items():
            (RECORDED / name).write_bytes(subprocess.check_output([*command, *words]))
    decision = core.start(recorded.single(0, approval="after"), run_id="core", now=START)
    failure = core.Result(decision.actions[0], fsm.StageError("logic", "too long"))
    snapshot = core.decide(decision.snapshot, failure, now=START + 1).snapshot
    (RECORDED / "snapshot.json").write_text(json.dumps(snapshot.dump()) + "\n")


async def leave_open(address, run_id, log):
    """Returns when the run rests or waits, unless its case kills the worker before."""
    runs = Runs(client := await Client.connect(address, identity="worker"))
    async with worker(flow := on_temporal(run_id), client, task_queue=run_id):
        await runs.start(flow, run_id=run_id, task_queue=run_id)
        if run_id == "retry":
            while "TIMER_STARTED" not in json.dumps(await history_of(address, run_id)):
                await asyncio.sleep(0.1)
        else:
            assert (await runs.wait(run_id)).escalation
        if run_id == "answered":
            await runs.resolve(run_id, "approve", resume=False)
        if run_id == "reopened":
            await runs.resolve(run_id, "approve")
            assert (await runs.wait(run_id)).status == "done"
            await runs.rollback(run_id, "draft", note="once more")
            assert (await runs.wait(run_id)).escalation
        while run_id == "notified" and '"told"' not in (await lines_of(runs, run_id))[-1]:
            await asyncio.sleep(0.1)
        log.write_text(json.dumps(list(await lines_of(runs, run_id))))


async def history_of(address, run_id):
    client = await Client.connect(address)
    return (await client.get_workflow_handle(f"fsm:{run_id}").fetch_history()).to_json_dict()


def record_on_temporal(address, run_id):
    """Only child processes connect, since Temporal's client does not survive a fork."""
    dies = ON_TEMPORAL[run_id].dies if run_id in ON_TEMPORAL else None
    with TemporaryDirectory() as scratch:
        log, history = Path(scratch, "log"), Path(scratch, "history")
        left = world_after(lambda: asyncio.run(leave_open(address, run_id, log)), dies)
        killed(lambda: history.write_text(json.dumps(asyncio.run(history_of(address, run_id)))))
        lines = None if dies else json.loads(log.read_text())
        return {"history": json.loads(history.read_text()), "log": lines, "world": left}


def record_temporal():
    with TemporalServer(on_disk=True) as server, TemporaryDirectory() as scratch:
        ids = ["report", "reopened", *ON_TEMPORAL]
        runs = {run_id: record_on_temporal(server.address, run_id) for run_id in ids}
        with closing(sqlite3.connect(server.database)) as db:
            db.execute("VACUUM INTO ?", [copy := f"{scratch}/temporal.db"])
        with closing(sqlite3.connect(copy)) as db:  # the next server would look for this one
            db.executescript("DELETE FROM cluster_membership; VACUUM")
        files = {
            "temporal.json.gz": json.dumps(runs).encode(),
            "temporal.db.gz": Path(copy).read_bytes(),
        }
    for name, content in files.items():
        (RECORDED / name).write_bytes(gzip.compress(content, mtime=0))


def main():
    carrier.is_busy = True
    with PostgresServer(fsync="off") as server:
        database = server.new_database()
        record_states(database)
        dump(database, RECORDED, "states.json")
        record_waits(server.new_database())
    killed(record_exports)
    record_temporal()


if __name__ == "__main__":
    main()
