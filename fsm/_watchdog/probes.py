"""Reads the host's probes. They are read when things are going wrong, so they may fail or hang."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._classify import classify, redact
from .values import as_text, brief

Probe = Callable[[], Any]

LOG_LINES = 100
TIMEOUT = 5.0  # seconds for each probe


def read(probes: Mapping[str, Probe]) -> dict[str, Any]:
    return {name: _reading(probe) for name, probe in probes.items()}


def _reading(probe: Probe) -> Any:
    readings = [f"the probe gave no answer in {TIMEOUT:g} seconds"]

    def take() -> None:
        try:
            readings.append(probe())
        except Exception as error:
            readings.append(f"the probe failed: {classify(error).reason}")

    thread = threading.Thread(target=contextvars.copy_context().run, args=(take,), daemon=True)
    thread.start()
    thread.join(TIMEOUT)
    return readings[-1]


def last_lines(log: str | bytes | Iterable[Any]) -> list[str]:
    if isinstance(log, bytes):
        log = log.decode(errors="replace")
    lines = deque(log.splitlines() if isinstance(log, str) else log, maxlen=LOG_LINES)
    # Redacted as a whole, since a private key takes many lines.
    text = redact("\n".join(as_text(line).rstrip("\r\n") for line in lines))
    return [brief(line) for line in text.splitlines()[-LOG_LINES:]]
