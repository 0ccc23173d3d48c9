"""What Claude Code and Codex have used, by their own logs. Reading it loads no prices."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fsm.ports.handle import Reply

from .entries import Entry, object_at

_COUNTS = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"


def of_claude(message: Entry) -> Reply:
    """Only its tokens. `Reply.read` knows the rest, such as web searches, but is slow to start."""
    said = object_at(message, "usage")
    names = "input", "output", "cache_read_input", "cache_creation_input"
    new, output, read, written = (said.get(f"{name}_tokens") or 0 for name in names)
    usage = dict(zip(_COUNTS, [new + read + written, output, read, written], strict=True))
    tier, speed = said.get("service_tier"), said.get("speed")
    return Reply(str(message.get("model")), "anthropic", usage, tier=tier, speed=speed)


def of_codex(said: Entry, model: str) -> Reply:
    names = "input", "output", "cached_input", "cache_write_input"
    counts = (said.get(f"{name}_tokens") or 0 for name in names)
    return Reply(model, "openai", dict(zip(_COUNTS, counts, strict=True)))


def lines_from(log: Path, start: int) -> Iterator[bytes]:
    """Without a last line that is still being written."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(start)
        while (line := file.readline()).endswith(b"\n"):
            yield line
