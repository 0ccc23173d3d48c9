"""The file that a command declares as its output.

Every attempt starts from the same baseline. The baseline, and whatever is overwritten to get back
to it, is in the run's log before the file is touched, so a crash loses neither.
"""

import os
import stat
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from fsm._define.attempt import Attempt
from fsm._define.outputs import Published
from fsm._limits import MAX_VALUE
from fsm._machine.vocabulary import Kind
from fsm._results import StageError

from .context import as_bytes

BASELINE = "output_file.baseline"  # what attempts start from
DRAFT = "output_file.draft"  # what one revision starts from
DISPLACED = "output_file.displaced"  # what was overwritten to get back to either
LEFT = "output_file.left"  # a digest of what the command left behind

_COARSEST_CLOCK = 2 * 10**9  # nanoseconds between two times that a file system can tell apart

# The path, and if the file exists its `text` or `base64`, its `mode` and when it was `modified`.
Snapshot = dict[str, Any]


def restore(path: Path, attempt: Attempt) -> None:
    """Puts the file as this attempt or revision must find it."""
    found = _snapshot(path)
    wanted = (_draft if attempt.revision else _baseline)(found, attempt)
    if _content(wanted) != _content(found):
        attempt._notes.commit(DISPLACED, found)
        _put(path, wanted)


def _draft(found: Snapshot, attempt: Attempt) -> Snapshot:
    """A revision keeps the file. If it was cut short, it begins again with what it first found."""
    draft = _latest(DRAFT, found, attempt)
    if draft and draft["key"] == attempt.key:
        return draft
    attempt._notes.commit(DRAFT, found | {"key": attempt.key})
    return found


def _baseline(found: Snapshot, attempt: Attempt) -> Snapshot:
    baseline, left = _latest(BASELINE, found, attempt), _latest(LEFT, found, attempt)
    upstream = _upstream(attempt)
    if baseline and baseline["upstream"] == upstream:
        return baseline
    # Either this is the first attempt, or a rollback has had earlier stages work again. If they
    # wrote this file, the old baseline is out of date.
    if not (baseline and left and left["digest"] == _digest(_content(found))):
        baseline = found
    attempt._notes.commit(BASELINE, baseline | {"upstream": upstream})
    return baseline


def _upstream(attempt: Attempt) -> str | None:
    """Changes whenever earlier work is done again: its outputs then stand elsewhere in the log."""
    outputs = attempt._outputs
    places = outputs.places if isinstance(outputs, Published) else outputs
    return _digest(as_bytes([places, attempt.needs]))


def _latest(topic: str, found: Snapshot, attempt: Attempt) -> Snapshot | None:
    notes = (data for noted, data in reversed(attempt._notes.earlier) if noted == topic)
    return next((data for data in notes if data["path"] == found["path"]), None)


def mark(path: Path) -> object:
    """Something that any write from now on will change, even one of the same content."""
    with suppress(OSError):
        status, distinct = path.stat(), time.time_ns() - _COARSEST_CLOCK
        if status.st_mtime_ns > distinct:
            os.utime(path, ns=(status.st_atime_ns, distinct))
    return _stamp(path)


def note_left(path: Path, attempt: Attempt) -> None:
    with suppress(StageError, OSError):  # how the command ended is the news, not this
        attempt._notes.add(LEFT, {"path": str(path), "digest": _digest(_read(path))})


def written_since(path: Path, marked: object) -> str:
    content = _read(path)
    if content is None or _stamp(path) == marked:
        raise StageError(Kind.LOGIC, f"the command did not write its output file, {path}")
    return content.decode(errors="replace")


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise StageError(Kind.INVALID_INPUT, f"the output {path} is not a regular file")
    with path.open("rb") as file:
        content = file.read(MAX_VALUE + 1)
    if len(content) > MAX_VALUE:
        reason = f"the output file {path} is larger than the limit of {MAX_VALUE >> 20} MB"
        raise StageError(Kind.RESOURCE, f"{reason}; move it away before a retry")
    return content


def _snapshot(path: Path) -> Snapshot:
    snapshot: Snapshot = {"path": str(path)}
    if (content := _read(path)) is None:
        return snapshot
    try:
        snapshot["text"] = content.decode()
    except UnicodeDecodeError:
        snapshot["base64"] = b64encode(content).decode()
    status = path.stat()
    return snapshot | {"mode": stat.S_IMODE(status.st_mode), "modified": status.st_mtime}


def _content(snapshot: Snapshot) -> bytes | None:
    if "base64" in snapshot:
        return b64decode(snapshot["base64"])
    return as_bytes(snapshot["text"]) if "text" in snapshot else None


def _digest(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()


def _put(path: Path, snapshot: Snapshot) -> None:
    path = path.resolve()  # a link stays, and its target changes
    if (content := _content(snapshot)) is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=snapshot["mode"])
    path.write_bytes(content)
    with suppress(PermissionError):  # only its owner may date a file; `make` goes by the date
        os.utime(path, (snapshot["modified"], snapshot["modified"]))
