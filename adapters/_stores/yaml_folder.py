"""The YAML store: a folder a run, with `log.jsonl` as the truth and `state.yaml` beside it.

A writer locks the log exclusively until its batch is synced or taken back, and readers share the
same lock, so no one sees a batch that may yet be lost.

Beside the runs' folders are `.format`, the store's format number; `.holds`, whose locks are the
holds; `.records`, the shared records; and `.changed`, which `yaml_index.py` explains. A listing
reads only the last line of each log. If that line is damaged, it shows the last intact one and logs
a warning to `fsm.store`.
"""

import fcntl
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fsm import RunSummary, StoreError
from fsm.ports.store import Query

from .._forks import Descriptor
from . import common
from .batches import LogFile, encode
from .disk import WORKING_ROOM, identity, make_folder, require_space, sync, sync_folder, write_whole
from .holds import DiskStore
from .state_file import StateFiles
from .yaml_index import LOG, Index

_FORMAT = 1
_MARKER = ".format"
_RECORDS = ".records"
_PLAIN = re.compile(r"[a-z0-9_]([a-z0-9._-]*[a-z0-9_-])?")

_logger = logging.getLogger("fsm.store")


def folder_name(run_id: str) -> str:
    """The id itself if every file system keeps it apart from others; else a slug and a hash."""
    if _PLAIN.fullmatch(run_id):
        return run_id
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", run_id).strip("-")[:60] or "run"
    return f"{slug}~{hashlib.sha256(run_id.encode()).hexdigest()[:20]}"


class YamlStore(DiskStore):
    def __init__(self, root: Path, *, create: bool) -> None:
        super().__init__(f"yaml:{root}", root / ".holds")
        self._root, self.public_location = root, self.name
        self._state_files = StateFiles()
        self._in_doubt: set[Path] = set()  # logs with a failed write that could not be taken back
        self._index = Index(root, self._summary)
        try:
            if not (root / _MARKER).exists():
                if not create:
                    raise common.no_store(self.name)
                make_folder(root)
                content = b"recovery-fsm %d\n" % _FORMAT
                write_whole(root / _MARKER, content, suffix=uuid.uuid4().hex, synced=True)
            marker = re.fullmatch(rb"recovery-fsm (\d{1,9})\s*", (root / _MARKER).read_bytes())
            self._identity = identity(root)
        except OSError as error:
            raise common.trouble(self.name, "open", error) from error
        if marker is None:
            raise StoreError(f"{self.name} is not a store of runs: its {_MARKER} is not ours")
        common.check_format(self.name, int(marker[1]), _FORMAT)

    def append(self, summary: RunSummary, events: Sequence[str], *, expected: int) -> None:
        common.check_batch(summary, events, expected)
        run_id, line = summary.run_id, encode(summary, events)
        folder = self._folder(run_id)
        with self._reporting("write to"):
            self._check_hold(run_id)
            if not expected:
                self._make_run_folder(folder)
            flags = os.O_RDWR if expected else os.O_RDWR | os.O_CREAT
            with self._locked(folder, flags) as descriptor:
                if descriptor is None:
                    raise common.conflict(self.name, run_id, expected)
                log = LogFile(descriptor, self.name, run_id)
                if log.version() != expected:
                    raise common.conflict(self.name, run_id, expected)
                if not expected:
                    sync_folder(folder)
                    sync_folder(self._root)
                self._write(folder, descriptor, log, line)
                if identity(folder / LOG) != identity(descriptor):
                    raise common.gone(folder / LOG)
                self._index.note_change(folder)

                def read(after: int) -> list[str]:
                    return LogFile(descriptor, self.name, run_id).events(after)

                self._state_files.update(folder, summary, events, read)

    def read(self, run_id: str, *, after: int = 0) -> Sequence[str]:
        with self._reporting("read"), self._locked(self._folder(run_id), os.O_RDONLY) as descriptor:
            if descriptor is not None:
                log = LogFile(descriptor, self.name, run_id)
                events = log.events(after)
                if log.end:
                    return events
        raise common.not_found(self.name, run_id)

    def delete(self, run_id: str) -> None:
        folder = self._folder(run_id)
        with self._reporting("write to"), self._locked(folder, os.O_RDWR) as descriptor:
            if descriptor is None or not LogFile(descriptor, self.name, run_id).is_log():
                raise common.not_found(self.name, run_id)
            # Renamed first, so that a crash leaves the whole run or none of it.
            folder.rename(self._root / f".deleted-{uuid.uuid4().hex[:8]}")
            sync_folder(self._root)
            self._index.note_change(None)
            for discarded in self._root.glob(".deleted-*"):  # with any that a crash has left
                while discarded.exists():
                    with suppress(FileNotFoundError):  # another process is removing it too
                        shutil.rmtree(discarded)
        self._drop_requests(run_id)

    def shared_records(self) -> Mapping[str, str]:
        with self._reporting("read"):
            return self._read_records()

    def update_record(self, name: str, change: Callable[[str | None], str | None]) -> None:
        lock = self._locked(self._root, os.O_RDWR | os.O_CREAT, f"{_RECORDS}.lock")
        with self._reporting("write to"), lock:
            records = self._read_records()
            if (new := change(records.get(name))) != records.pop(name, None):
                text = json.dumps(records if new is None else records | {name: new})
                write_whole(self._root / _RECORDS, text.encode())

    def _candidates(self, query: Query) -> Iterable[RunSummary]:
        with self._reporting("read"):
            return self._index.runs(query)

    def _require_room(self, size: int) -> None:
        require_space(self._root, size + WORKING_ROOM)

    def _status(self, run_id: str) -> str | None:
        run = self._summary(self._folder(run_id))
        return run.status if run else None

    def _read_records(self) -> dict[str, str]:
        """The file is not synced, so a power cut may leave it empty or torn."""
        try:
            return dict(json.loads((self._root / _RECORDS).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def _folder(self, run_id: str) -> Path:
        return self._root / folder_name(run_id)

    def _make_run_folder(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        # Deleting the run removes its folder, so we never move into one that is in other use.
        if any(folder.iterdir()) and not (folder / LOG).exists():
            raise common.trouble(self.name, "write to", f"{folder} holds files but no {LOG}")

    def _write(self, folder: Path, descriptor: int, log: LogFile, line: bytes) -> None:
        try:
            if log.size > log.end:
                os.ftruncate(descriptor, log.end)  # the remains of a torn write
            written = 0
            while written < len(line):
                written += os.pwrite(descriptor, line[written:], log.end + written)
            sync(descriptor)
        except BaseException:
            # After a failed sync the batch can be read, yet may never reach the disk.
            self._in_doubt.add(folder)
            os.ftruncate(descriptor, log.end)
            self._in_doubt.remove(folder)
            raise

    def _summary(self, folder: Path) -> RunSummary | None:
        """From the last intact line. One damaged run does not hide the others from a listing."""
        with self._locked(folder, os.O_RDONLY) as descriptor:
            if descriptor is None:
                return None
            for batch in LogFile(descriptor, self.name, folder.name).backwards():
                if batch is None:
                    _logger.warning("%s is damaged: its listing is out of date", folder / LOG)
                elif folder_name(batch.summary.run_id) == folder.name:
                    return batch.summary
                else:
                    _logger.warning("%s is not listed: it is a copy of another run", folder)
                    break
        return None

    @contextmanager
    def _locked(self, folder: Path, flags: int, name: str = LOG) -> Iterator[int | None]:
        """The run's log, locked for reading or for writing as `flags` say; None if it has none."""
        path = folder / name
        try:
            file = Descriptor(path, flags)
        except (FileNotFoundError, NotADirectoryError):
            yield None
            return
        try:
            fcntl.flock(file.fd, fcntl.LOCK_SH if flags == os.O_RDONLY else fcntl.LOCK_EX)
            if folder in self._in_doubt:
                raise StoreError(f"a failed write to {path} could not be undone: check the disk")
            # The run may have been deleted while we waited for its lock.
            yield file.fd if identity(path) == file.identity else None
        finally:
            # Closing is not enough: a command that is just starting has a copy of the descriptor.
            fcntl.flock(file.fd, fcntl.LOCK_UN)
            file.close()

    @contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        """Also refuses to begin on a store that is no longer the one that was opened."""
        try:
            if identity(self._root) != self._identity or not identity(self._root / _MARKER):
                raise common.gone(self._root)
            yield
        except OSError as error:
            raise common.trouble(self.name, doing, error) from error
