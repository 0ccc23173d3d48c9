"""A throw-away Temporal server on loopback, and ways to look at its runs.

with TemporalServer() as server:
    client = await Client.connect(server.address)
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from temporalio.worker import Replayer

from fsm.adapters import open_store
from fsm.adapters.temporal import RunWorkflow


class TemporalServer:
    """With `on_disk`, it keeps its state in an SQLite file, which may begin as `content`."""

    def __init__(self, *, on_disk=False, content=None):
        self._on_disk, self._content = on_disk, content

    def __enter__(self):
        if not (program := shutil.which("temporal")):
            raise RuntimeError("Temporal is not installed: no `temporal` on PATH")
        self._folder = Path(tempfile.mkdtemp(prefix="fsm-temporal-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        options = f"--headless --ip 127.0.0.1 --port {port} --disable-config-file"
        self.database = self._folder / "temporal.db"
        if self._content:
            self.database.write_bytes(self._content)
        storage = ["--db-filename", self.database] if self._on_disk else []
        with (self._folder / "server.log").open("w") as log:
            self._process = subprocess.Popen(
                [program, "server", "start-dev", *options.split(), *storage],
                env=os.environ
                | {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "OTEL_SDK_DISABLED": "true"},
                stdout=log,
                stderr=log,
            )
        try:
            self._await_banner()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _await_banner(self):
        """It prints its address once it serves."""
        deadline = time.monotonic() + 60
        while "Server:" not in (log := (self._folder / "server.log").read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the Temporal server did not start:\n{log}")
            time.sleep(0.05)


async def finish(runs, flow, **options):
    return await runs.wait(await runs.start(flow, run_id=flow.name, **options))


async def lines_of(runs, run_id):
    with open_store("memory:") as store:
        await runs.save(run_id, store)
        return store.read(run_id)


async def inputs_of(runs, run_id):
    return [json.loads(line)["input"] for line in await lines_of(runs, run_id)]


async def sorts_of(runs, run_id):
    return [received["type"] for received in await inputs_of(runs, run_id)]


async def replayed(client, run_id):
    """The history of each of a run's executions, oldest first, once it has passed the Replayer."""
    found, execution = [], None
    while True:
        handle = client.get_workflow_handle(f"fsm:{run_id}", run_id=execution)
        found.insert(0, history := await handle.fetch_history())
        await Replayer(workflows=[RunWorkflow]).replay_workflow(history)
        [started] = events(history, "workflow_execution_started")
        if not (execution := json.loads(started.input.payloads[0].data).get("earlier")):
            return found


def events(history, sort):
    name = f"{sort}_event_attributes"
    return [getattr(event, name) for event in history.events if event.HasField(name)]


def shown(runs, run_id, **options):
    """What a watcher sees, without the transitions."""
    return (event async for event in runs.watch(run_id, **options) if event.type != "transition")
