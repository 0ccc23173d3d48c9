"""The file that a command or an agent declares as its output.

Every attempt starts from the same baseline. The baseline, and whatever is overwritten to get back
to it, is in the run's log before the file is touched, so a crash loses neither.
"""

import os
import re
import stat
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fsm import Address, Attempt, Kind, Outcome, StageError
from fsm.ports.handle import MAX_VALUE, part_of
from fsm.ports.read import Part, View

from .context import as_bytes
from .folder import workspace_of
from .paths import PLACE, file_of, filled_in, owner_of
from .stamps import mark, stamp

BASELINE = "output_file.baseline"  # what attempts start from
DRAFT = "output_file.draft"  # what one revision starts from
DISPLACED = "output_file.displaced"  # what was overwritten to get back to either
BEGUN = "output_file.begun"  # its stamp when work began that can be resumed
LEFT = "output_file.left"  # a digest of what the command left behind
CHANGED = "output_file.changed"  # the same, after another of the run's handlers or a person

# The path, and if the file exists its `text` or `base64`, its `mode` and when it was `modified`.
Snapshot = dict[str, Any]


def prepare(declared: str, path: Path, attempt: Attempt, resumes: bool) -> str:
    """Before the work that writes the file. Gives the stamp for `written_since`.

    Work that `resumes` finds the file as it left it.
    """
    place, part = {"declared": declared, "path": str(path)}, part_of(attempt)
    usual = filled_in(declared, part) if part else declared
    if usual != str(path) and place not in attempt.notes(PLACE):
        attempt.note(PLACE, place)
    if re.search(r"\{(run|item)\}.*/", declared):  # a folder for each run or item
        path.parent.mkdir(parents=True, exist_ok=True)
    begun = _latest(BEGUN, place, attempt)
    if begun and begun["key"] == attempt.key:
        return str(begun["stamp"])
    restore(path, attempt)
    marked = mark(path)
    if resumes:
        attempt.note(BEGUN, {"path": str(path), "key": attempt.key, "stamp": marked})
    return marked


def restore(path: Path, attempt: Attempt) -> None:
    """Puts the file as this attempt or revision must find it.

    A revision keeps the file. If it was cut short, it begins again with what it first found.
    """
    found = _snapshot(path)
    if not attempt.revision:
        _replace(path, found, _baseline(found, attempt), attempt)
    elif draft := _noted_start(found, attempt):
        _replace(path, found, draft, attempt)
    else:
        attempt.note(DRAFT, found | {"key": attempt.key})


def _noted_start(found: Snapshot, attempt: Attempt) -> Snapshot | None:
    """The baseline, or for a revision its own draft, if the log has it yet."""
    if not attempt.revision:
        return _latest(BASELINE, found, attempt)
    draft = _latest(DRAFT, found, attempt)
    return draft if draft and draft["key"] == attempt.key else None


def _baseline(found: Snapshot, attempt: Attempt) -> Snapshot:
    baseline, left = _latest(BASELINE, found, attempt), _latest(LEFT, found, attempt)
    upstream = _upstream(attempt)
    if baseline and baseline["upstream"] == upstream:
        return baseline
    # Either this is the first attempt, or a rollback has had earlier stages work again. If they
    # wrote this file, the old baseline is out of date.
    if not (baseline and left and left["digest"] == _digest(_content(found))):
        baseline = found
    attempt.note(BASELINE, baseline | {"upstream": upstream})
    return baseline


def _upstream(attempt: Attempt) -> str | None:
    """Changes whenever earlier work is done again: its outputs then stand elsewhere in the log."""
    part = part_of(attempt)
    outputs = part.view.output_events if part else attempt.outputs
    tree = workspace_of(attempt)  # in which a new approach may start from others' newer work
    return _digest(as_bytes([outputs, attempt.needs, *([tree.start] if tree else [])]))


def _latest(topic: str, found: Snapshot, attempt: Attempt) -> Snapshot | None:
    notes = reversed(attempt.notes(topic))
    return next((data for data in notes if data["path"] == found["path"]), None)


def take_back(path: Path, attempt: Attempt, run: View, *, writing: bool) -> None:
    """Puts the file as `run` last had it, after another run has used it.

    `writing` says that `restore` comes next, which may not need that version.
    """
    part, digest = _last_seen(path, _latest_first(run, path, attempt))
    if part is None or digest is None:
        return
    found = _snapshot(path)
    if (content := _logged_content(path, digest, part, run)) is not None:
        _replace(path, found, {"base64": b64encode(content)}, attempt)
    elif digest != _digest(_content(found)) and not (writing and _noted_start(found, attempt)):
        reason = f"another run has overwritten {path}, and this run's version is not in its log"
        raise StageError(Kind.RESOURCE, f"{reason}; roll back to the stage that writes it")


def put_accepted(path: Path, attempt: Attempt, run: View) -> None:
    """If an answer took another output than the last attempt's, later work must find that one."""
    part, digest = _last_seen(path, _latest_first(run, path, attempt, recent=True))
    if not part or part.outcome is not Outcome.ACCEPTED or file_of(part) != str(path):
        return
    text = part.output
    if not isinstance(text, str) or text == part.drafts.get(part.attempts):
        return
    found = _snapshot(path)
    # Neither a person's edit nor a binary file, which the log lacks, is overwritten.
    if digest == _digest(_content(found)) and "base64" not in found:
        _replace(path, found, {"text": text}, attempt)


def _latest_first(
    run: View, path: Path, attempt: Attempt, *, recent: bool = False
) -> Iterator[Part]:
    """The stages and tasks that may have had the file for `run`, its children's and parents' too.

    `recent` keeps to the current stage and the last, and leaves out their items, which may be many.
    """

    def tasks_of(stage: Part, *, items: bool) -> Iterable[Part]:
        if not stage.definition.each:
            return stage.parts if stage.definition.tasks else ()
        with suppress(KeyError):
            twin = run.at(Address(stage.name, attempt.task or "", stage.address.within))
            if file_of(twin) == str(path):
                return [twin]  # the file is one item's
        return stage.parts if items else ()

    def within(run: View, *, items: bool) -> Iterator[Part]:
        for stage in islice(run.newest_first(), 2 if recent else None):
            tasks = tasks_of(stage, items=items)
            for part in (stage, *sorted(tasks, key=lambda task: -task.since)):
                if (child := part.child) is None:
                    yield part
                elif owner_of(path, child).parent != part:
                    yield part
                    yield from within(child, items=items)

    if run.parent:
        yield run.parent  # the gates on a child's output come after the child
    yield from within(run, items=not recent)
    while run.parent:
        yield from within(run := run.parent.view, items=False)


def _last_seen(path: Path, latest_first: Iterable[Part]) -> tuple[Part | None, str | None]:
    """The stage or task that last saw the file change, and the digest that it noted."""
    for part in latest_first:
        for topic, data in reversed(part.notes):
            if topic in (LEFT, CHANGED) and data["path"] == str(path):
                return part, data["digest"]
    return None, None


def _logged_content(path: Path, digest: str, part: Part, run: View) -> bytes | None:
    """The output or baseline with this digest."""
    output = part.output
    for text in chain([output], run.texts()):  # the likeliest first, as there may be many
        if isinstance(text, str) and _digest(as_bytes(text)) == digest:
            # A person's answer may have replaced the output that the command left in the file.
            is_output = file_of(part) == str(path) and output is not None and not part.fallback
            return as_bytes(output if is_output else text)
    baselines = (_content(data) for topic, data in part.notes if topic == BASELINE)
    return next((content for content in baselines if _digest(content) == digest), None)


def note_content(topic: str, path: Path, attempt: Attempt) -> None:
    with suppress(StageError, OSError):  # must not hide how the command ended
        attempt.note(topic, {"path": str(path), "digest": _digest(_read(path))}, save="later")


def written_since(path: Path, marked: str) -> str:
    content = _read(path)
    if content is None or stamp(path) == marked:
        raise StageError(Kind.LOGIC, f"the command did not write its output file, {path}")
    return content.decode(errors="replace")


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


def _replace(path: Path, found: Snapshot, wanted: Snapshot, attempt: Attempt) -> None:
    if (content := _content(wanted)) == _content(found):
        return
    attempt.note(DISPLACED, found)
    path = path.resolve()  # a link stays, and its target changes
    if content is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=wanted.get("mode", 0o666))
    path.write_bytes(content)
    if "modified" in wanted:
        with suppress(PermissionError):  # only its owner may date a file; `make` goes by the date
            os.utime(path, (wanted["modified"], wanted["modified"]))
