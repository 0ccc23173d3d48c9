"""Records the runs of `cut_short` and `cut_short_agents`, each in a process that ends by SIGKILL.

It needs release b23ff89 with its extras, PostgreSQL and Temporal's CLI. The modules beside it
follow today's code, so run it from the commit that added its stores:

    PYTHONPATH=tests python -m support.record_cut_short
"""

import asyncio
import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from temporalio.client import Client

import fsm
from fsm.adapters import open_store
from fsm.adapters.temporal import Runs, worker
from fsm.testing import fake_clock

from . import cut_short_agents as agents
from .cut_short import APPROVALS, CASES, ON_TEMPORAL, RECORDED, START, world
from .frameworks import model_server
from .postgres import PostgresServer, _binaries, sql
from .temporal import TemporalServer, lines_of

HEAD = """\
-- The runs of tests/support/cut_short.py, as release b23ff89 stored them in PostgreSQL 15.
-- Made by pg_dump --no-owner --no-privileges --inserts, less its comments and psql commands.
"""


def killed(work):
    """Does the work in a child process, which is killed at the end if it has not been before."""
    if not (child := os.fork()):
        try:
            # A real traceback would name this machine's folders.
            with patch("fsm._session.errors._frames", return_value=['  File "work.py", line 1']):
                work()
            os.kill(os.getpid(), signal.SIGKILL)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def record_run(location, run_id, case):
    def work():
        with fake_clock(start=START):
            state = fsm.run(case.workflow(), open_store(location), run_id=run_id)
        assert state.escalation and not case.dies

    return world_after(work, case.dies)


def world_after(work, dies, before=()):
    with TemporaryDirectory() as scratch:
        world.open(Path(scratch, "world.txt"), before, dies)
        killed(work)
        return world.lines()


def record_store(location):
    return {name: record_run(location, name, case) for name, case in (CASES | APPROVALS).items()}


def record_agent(name):
    def work():
        with fake_clock(start=START), model_server(answer=agents.model) as server:
            store = open_store(f"yaml:{RECORDED}/agents")
            fsm.run(agents.workflow(name, server.url), store, run_id=name)
        raise AssertionError("it was not killed")

    return world_after(work, agents.DIES)


def record_temporal():
    """One worker is killed inside an effect. The next looks it up, and undoes it for a fallback."""
    flow = ON_TEMPORAL.workflow()

    async def drive(address):
        runs = Runs(client := await Client.connect(address))
        async with worker(flow, client):
            await runs.start(flow, run_id="trip", lost_after=3)
            assert (await runs.wait("trip")).status == "done"
            history = await client.get_workflow_handle("fsm:trip").fetch_history()
            return history.to_json_dict(), list(await lines_of(runs, "trip"))

    def work():
        history, log = asyncio.run(drive(server.address))
        text = json.dumps({"history": history, "log": log})
        text = re.sub(r"\d+@" + re.escape(socket.gethostname()), "worker", text)
        (RECORDED / "temporal.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    with TemporalServer() as server:
        before = world_after(work, ON_TEMPORAL.dies)
        return world_after(work, None, before)


def main():
    os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
    shutil.rmtree(RECORDED, ignore_errors=True)
    RECORDED.mkdir()
    worlds = {
        "sqlite": record_store(f"sqlite:{RECORDED}/runs.db"),
        "yaml": record_store(f"yaml:{RECORDED}/runs"),
        "agents": {name: record_agent(name) for name in agents.FRAMEWORKS},
        "temporal": {"trip": record_temporal()},
    }
    with open_store(f"sqlite:{RECORDED}/runs.db") as store:
        store.list()  # closing it empties the write-ahead log
    for lock in [*RECORDED.glob("runs.db?*"), *RECORDED.glob("*/.holds")]:
        lock.unlink()
    with PostgresServer(fsync="off") as server:
        worlds["postgresql"] = record_store(location := server.new_database())
        sql(location, "DELETE FROM fsm_holds")  # they name this machine
        command = [_binaries() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", location]
        dump = subprocess.check_output(command, text=True)
    (RECORDED / "postgresql.sql").write_text(HEAD + re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump))
    (RECORDED / "worlds.json").write_text(json.dumps(worlds, indent=1) + "\n")


if __name__ == "__main__":
    main()
