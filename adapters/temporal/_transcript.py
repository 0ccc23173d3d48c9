"""A run's log as one text that only grows, so that a byte offset means the same everywhere."""

from types import SimpleNamespace
from typing import Any

from fsm._define.workflow import Workflow
from fsm._drivers.driver import opening
from fsm._log.chain import Chain
from fsm._machine.inputs import Input
from fsm._machine.state import Run


class Transcript:
    def __init__(self, name: str) -> None:
        self.chain = Chain(name)
        self.text = bytearray()
        self._applied = 0  # a page may end in the middle of a line

    @property
    def run(self) -> Run:
        return self.chain.run

    def opening(self, workflow: Workflow, inputs: dict[str, Any] | None) -> list[Input]:
        """What a local driver would record of a changed workflow. Raises `RefusedError`."""
        journal: Any = SimpleNamespace(exists=True, run=self.run)
        return opening(journal, workflow, inputs)

    def lines(self) -> list[str]:
        return self.text[: self._applied].decode().splitlines()

    def page(self, offset: int, size: int) -> bytes:
        """Only the last page is shorter than `size`."""
        return bytes(self.text[offset : offset + size])

    def extend(self, offset: int, text: bytes) -> None:
        """Takes in what is new of a piece of the log, unless that would leave a gap."""
        if offset <= len(self.text):
            self.text += text[len(self.text) - offset :]
            end = self.text.rfind(b"\n") + 1
            self.chain.read(self.text[self._applied : end].decode().splitlines())
            self._applied = end

    def write(self, received: Input, at: float) -> None:
        self.text += f"{self.chain.write(received, at)[1]}\n".encode()
        self._applied = len(self.text)
