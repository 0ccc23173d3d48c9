"""The YAML store's log file: JSON Lines, one line for each append.

    {"crc":"1c291ca3","run":[six fields],"details":[...],"sizes":[712,98],"events":[{...},{...}]}

The checksum covers the rest of the line, and `sizes` lets us cut the events out unparsed. A write
can only be torn before its line break, which gives one rule: whatever follows the last line break
was never acknowledged and is ignored, and anything wrong before it is damage.
"""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import astuple

from fsm import CorruptRunError, RunSummary

from .common import REQUIRED, damaged, summary_from

_OPENING = b'{"crc":"'
_BODY_AT = len(b'{"crc":"1c291ca3",')
_EVENTS = ',"events":['  # cannot occur earlier in a line: inside a string, quotes are escaped
_CHUNK = 8192
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Batch(NamedTuple):
    summary: RunSummary
    events: list[str]

    @property
    def follows(self) -> int:
        """How many events came before this batch."""
        return self.summary.version - len(self.events)


def encode(summary: RunSummary, events: Sequence[str]) -> bytes:
    values, cut = astuple(summary), len(REQUIRED)
    head = _to_json({"run": values[:cut], "details": values[cut:], "sizes": [*map(len, events)]})
    body = f"{head[1:-1]}{_EVENTS}{','.join(events)}]}}\n".encode("ascii")
    return _checksum(body) + body


def decode(line: bytes) -> Batch | None:
    """The batch on this line, which includes its line break; None if the line is not intact."""
    body = line[_BODY_AT:]
    if line[:_BODY_AT] != _checksum(body):
        return None
    try:
        head, _, text = body.decode("ascii").partition(_EVENTS)
        fields = json.loads(f"{{{head}}}")
        events, start = [], 0
        for size in fields["sizes"]:
            events.append(text[start : start + size])
            start += size + 1
        values = [*fields["run"], *(fields.get("details") or ())]
        return Batch(summary_from("the log", values), events)
    except (ValueError, TypeError, KeyError, CorruptRunError):
        return None


def _checksum(body: bytes) -> bytes:
    return b'%b%08x",' % (_OPENING, zlib.crc32(body))


class LogFile:
    """Reads one run's open log. The caller has locked it."""

    def __init__(self, descriptor: int, store: str, run_id: str) -> None:
        self._descriptor = descriptor
        self._store = store
        self._run_id = run_id
        self.size = os.fstat(descriptor).st_size
        self.end = self._line_start(self.size)  # of the last whole line

    def events(self, after: int = 0) -> list[str]:
        """The events past the first `after`. If their lines are sound, no other is read."""
        if after and (last := self._last()):
            later, end = list[Batch](), last.summary.version
            for batch in self.backwards():
                if not batch or (batch.summary.run_id, batch.summary.version) != (
                    self._run_id,
                    end,
                ):
                    break
                later.append(batch)
                if (end := batch.follows) <= after:
                    return [event for each in later[::-1] for event in each.events][after - end :]
        return self._check_all()[after:]

    def version(self) -> int:
        """How many events the log holds, going by its last line."""
        return last.summary.version if (last := self._last()) else len(self._check_all())

    def is_log(self) -> bool:
        """Whether any line is ours, however damaged the rest may be."""
        return any(self.backwards()) or os.pread(self._descriptor, len(_OPENING), 0) == _OPENING

    def backwards(self) -> Iterator[Batch | None]:
        """Each whole line, last first; None for one that is damaged."""
        end = self.end
        while end:
            start = self._line_start(end - 1)
            yield decode(os.pread(self._descriptor, end - start, start))
            end = start

    def _last(self) -> Batch | None:
        """None if the log is empty, or does not end as this run's should."""
        last = next(self.backwards(), None)
        is_ours = last and last.summary.run_id == self._run_id
        return last if is_ours and self._tail_is_torn() else None

    def _check_all(self) -> list[str]:
        """Every event, read from the start, so that an error names the first damage."""
        events: list[str] = []
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and self._tail_is_torn():
                    break
                batch = decode(line)
                if batch is None:
                    why = "is not as it was written"
                elif batch.summary.run_id != self._run_id:
                    why = f"belongs to run {batch.summary.run_id!r}"
                elif batch.follows != len(events):
                    why = f"goes on from event {batch.follows}"
                else:
                    events += batch.events
                    continue
                where = f"line {number} of its log {why}"
                raise damaged(self._store, self._run_id, len(events) + 1, where)
        return events

    def _tail_is_torn(self) -> bool:
        """Whether a write cut short explains what follows the last line break, if anything does."""
        if self.end == self.size:
            return True
        tail = os.pread(self._descriptor, self.size - self.end, self.end)
        opening = tail[: len(_OPENING)].rstrip(b"\0")  # a power cut can leave zeros
        is_another_file = not self.end and not _OPENING.startswith(opening)
        break_was_overwritten = decode(tail[:-1] + b"\n") is not None
        return not (is_another_file or break_was_overwritten)

    def _line_start(self, end: int) -> int:
        """The offset just past the last line break before `end`, or 0."""
        while end:
            start = max(end - _CHUNK, 0)
            found = os.pread(self._descriptor, end - start, start).rfind(b"\n")
            if found >= 0:
                return start + found + 1
            end = start
        return 0
