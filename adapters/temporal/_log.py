"""A run's log as one text that only grows, so that a byte offset means the same everywhere."""

from datetime import timedelta
from typing import Any

from temporalio.client import Client

from fsm.ports.drive import Replica

from ._protocol import LOG, QUERY_PAGE, STATUS

PATIENCE = timedelta(seconds=30)  # for a worker to answer


class Log:
    def __init__(self, run: Replica) -> None:
        self.run = run
        self.text = bytearray()
        self._applied = 0  # a page may end in the middle of a line

    def lines(self, offset: int = 0) -> list[str]:
        return self.text[offset : self._applied].decode().splitlines()

    def page(self, offset: int, size: int) -> bytes:
        """Only the last page is shorter than `size`."""
        return bytes(self.text[offset : offset + size])

    def extend(self, offset: int, text: bytes) -> None:
        """Takes in what is new of a piece of the log, unless that would leave a gap."""
        if offset <= len(self.text):
            self.text += text[len(self.text) - offset :]
            end = self.text.rfind(b"\n") + 1
            self.run.read(self.text[self._applied : end].decode().splitlines())
            self._applied = end

    def append(self, lines: list[str]) -> None:
        """Adds lines that the run has already applied."""
        self.text += "".join(f"{line}\n" for line in lines).encode()
        self._applied = len(self.text)


async def catch_up(log: Log, client: Client, workflow_id: str, execution: str) -> None:
    """Reads the rest of an execution's log, from outside the workflow."""

    async def query(name: str, *args: Any) -> Any:
        handle = client.get_workflow_handle(workflow_id, run_id=execution)
        return await handle.query(name, args=args, rpc_timeout=PATIENCE)

    while True:
        offset = len(log.text)
        if (page := await query(LOG, offset)) is None:  # it has yet to take the log over
            execution = (await query(STATUS))["earlier"]
            continue
        log.extend(offset, page)
        if len(page) < QUERY_PAGE:
            return
