"""A throw-away Temporal server on loopback.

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


class TemporalServer:
    """With `on_disk`, it keeps its state in an SQLite file and not in memory."""

    def __init__(self, *, on_disk=False):
        self._on_disk = on_disk

    def __enter__(self):
        if not (program := shutil.which("temporal")):
            raise RuntimeError("Temporal is not installed: no `temporal` on PATH")
        self._folder = Path(tempfile.mkdtemp(prefix="fsm-temporal-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        options = f"--headless --ip 127.0.0.1 --port {port} --disable-config-file"
        storage = ["--db-filename", self._folder / "temporal.db"] if self._on_disk else []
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


async def histories(client, run_id):
    """The history of each of a run's executions, oldest first."""
    found, execution = [], None
    while True:
        handle = client.get_workflow_handle(f"fsm:{run_id}", run_id=execution)
        found.insert(0, history := await handle.fetch_history())
        start = history.events[0].workflow_execution_started_event_attributes.input.payloads[0]
        if not (execution := json.loads(start.data).get("earlier")):
            return found
