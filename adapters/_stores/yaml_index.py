"""The summaries of a YAML store's runs, kept in memory and in order, for a worker's frequent looks.

Each write adds a line to the file `.changed`: a random token and the run's folder. A reader looks
again only at the folders that are named after the bytes it last read. If those bytes are gone, as
after the file was emptied, it looks at every folder.
"""

import os
import time
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from attrs import evolve

from fsm import RunSummary
from fsm.ports.store import ForkSafeLock, Query

from . import disk

LOG = "log.jsonl"
_CHANGED = ".changed"
_MAX_SIZE = 1_000_000  # bytes of that file
_TRUSTED = 20.0  # seconds for which it is believed: a crash or a copied folder adds no line


class Index:
    def __init__(self, root: Path, read: Callable[[Path], RunSummary | None]) -> None:
        self._root, self._read, self._lock = root, read, ForkSafeLock()
        self._runs: dict[str, tuple[tuple[int, int, int], RunSummary]] = {}  # by folder
        self._found: dict[Query, list[RunSummary]] = {}  # all that match, in the query's order
        self._offset, self._line = 0, b""  # the last line that was read, and where it begins
        self._scanned = 0.0

    def note_change(self, folder: Path | None) -> None:
        """With no folder, as after a deletion, the file is left naming no run."""
        with suppress(OSError):  # the write itself has succeeded
            file = os.open(self._root / _CHANGED, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                if folder is None or os.fstat(file).st_size > _MAX_SIZE:
                    os.ftruncate(file, 0)
                os.write(file, f"{os.urandom(8).hex()} {folder.name if folder else ''}\n".encode())
            finally:
                os.close(file)

    def runs(self, query: Query) -> list[RunSummary]:
        """Only a worker's queries go by `.changed`. For any other, each folder is looked at."""
        is_a_workers = query.workflow and (query.activity or query.due or query.service)
        with self._lock:
            try:
                if not (is_a_workers and not query.before):
                    self._look_at(self._every_folder())
                    return [run for _, run in self._runs.values()]
                self._look_at(self._changed_folders())
            except BaseException:
                self._line = b""
                raise
            if (whole := evolve(query, limit=None)) not in self._found:
                self._found[whole] = whole.pick(run for _, run in self._runs.values())
            return self._found[whole][: query.limit]

    def _every_folder(self) -> set[str]:
        self._found, self._scanned = {}, time.monotonic()
        return {*self._runs, *os.listdir(self._root)}  # noqa: PTH208 - a Path costs more than a stat

    def _changed_folders(self) -> set[str]:
        lines = self._lines_from(self._offset)
        is_whole = lines[:1] == [self._line]
        if not is_whole:
            self._offset, lines = 0, self._lines_from(0)
        self._offset += sum(map(len, lines[:-1]))
        self._line = lines[-1] if lines else b""
        if not is_whole or time.monotonic() > self._scanned + _TRUSTED:
            return self._every_folder()
        return {line.partition(b" ")[2].strip().decode(errors="replace") for line in lines[1:]}

    def _lines_from(self, offset: int) -> list[bytes]:
        with suppress(FileNotFoundError), (self._root / _CHANGED).open("rb") as file:
            file.seek(offset)
            return [line for line in file if line.endswith(b"\n")]
        return []

    def _look_at(self, folders: Iterable[str]) -> None:
        """Reads only the logs that have changed."""
        for name in folders:
            log = None if name[:1] in ("", ".") else disk.stat(f"{self._root}/{name}/{LOG}")
            stamp = log and (log.st_ino, log.st_size, log.st_mtime_ns)
            known_at, known = self._runs.get(name, (None, None))
            if stamp != known_at:
                run = self._read(self._root / name)
                self._runs.pop(name, None)
                if stamp and run:
                    self._runs[name] = stamp, run
                self._replace(known, run if stamp else None)

    def _replace(self, old: RunSummary | None, new: RunSummary | None) -> None:
        for query, runs in self._found.items():
            key = attrgetter(query.order, "run_id")
            if old and query.matches(old):
                del runs[bisect_left(runs, key(old), key=key)]
            if new and query.matches(new):
                insort(runs, new, key=key)
