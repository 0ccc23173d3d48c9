"""Putting a recorded run into a store, and taking old ones out."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

from attrs import frozen

from ... import _clock as clock
from ..._errors import CorruptRunError, RefusedError, RunBusyError, RunNotFoundError
from ..._log.repository import Repository, RunSummary
from ..._machine.vocabulary import Status
from .recording import Recording


def import_run(store: Repository, recording: Recording) -> int:
    """Adds the events that the store lacks, and counts them. No stored event ever changes."""
    run_id = recording.summary.run_id
    with store.hold(run_id):
        try:
            stored = store.read(run_id)
        except RunNotFoundError:
            stored = []
        for position, (ours, theirs) in enumerate(zip(stored, recording.lines, strict=False), 1):
            if ours != theirs:
                raise RefusedError(
                    f"the store has another run {run_id!r}, which differs from {recording.name} "
                    f"at event {position}: import it into another store"
                )
        if new := recording.lines[len(stored) :]:
            store.append(recording.summary, new, expected=len(stored))
    return len(new)


@frozen
class Expired:
    """A finished run past the age. `kept` says why it stays all the same."""

    summary: RunSummary
    kept: str | None = None


def prune(
    store: Repository, older_than: float, *, delete: bool, clear: Callable[[str], object] = str
) -> Iterator[Expired]:
    """The done and aborted runs whose last event is more than `older_than` seconds old.

    `clear` gets each one's id first, to see to what the run has outside the store. If it raises
    `RefusedError`, the run is kept.
    """
    cutoff = clock.current.now() - older_than

    def expired(summary: RunSummary) -> bool:
        return summary.status in (Status.DONE, Status.ABORTED) and summary.updated < cutoff

    for listed in filter(expired, store.list()):
        run_id = listed.run_id
        try:
            with store.hold(run_id) if delete else nullcontext():
                # A rollback may have reopened it since the listing, and the log is the truth.
                if not expired(Recording.stored(store, run_id).summary):
                    continue
                clear(run_id)
                if delete:
                    store.delete(run_id)
        except RunNotFoundError:
            continue
        except (RunBusyError, CorruptRunError, RefusedError) as error:
            yield Expired(listed, str(error))
        else:
            yield Expired(listed)
