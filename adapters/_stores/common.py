"""What every store shares: listing, checks and messages. `store` is always the store's name."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from attrs import fields_dict

from fsm import (
    ConflictError,
    CorruptRunError,
    DefinitionError,
    Repository,
    RunBusyError,
    RunNotFoundError,
    RunSummary,
    Status,
    StoreError,
)
from fsm.ports.store import Query

FIELDS = tuple(fields_dict(RunSummary))
REQUIRED = FIELDS[:6]  # the rest are its details
_REQUEST = re.compile(r"\A(?:abort|\w+ \d{20}\w*) ")  # a record's name, up to its run's id


class Store(Repository):
    """A store that keeps each summary's details, so that a listing seldom reads a log."""

    name: str  # for messages
    erases_on_closing = False  # rather than at each `delete`, which is slow for many

    def __repr__(self) -> str:
        return f"<store {self.name}>"

    @abstractmethod
    def _candidates(self, query: Query) -> Iterable[RunSummary]:
        """The stored summaries that match, and any others, in any order."""

    def select_runs(self, **filters: Any) -> Sequence[RunSummary]:
        query = Query(**filters)
        return query.pick(self.with_details(filter(query.may_match, self._candidates(query))))

    def with_details(self, runs: Iterable[RunSummary]) -> list[RunSummary]:
        """Reads the logs of those that lack them, and leaves out any that was deleted meanwhile."""
        return [*filter(None, (run if run.tally else self.read_details(run) for run in runs))]

    def list(self) -> Sequence[RunSummary]:
        return self.select_runs()

    def _drop_requests(self, run_id: str) -> None:
        """Those that no driver took before the run was deleted. A full disk may keep them."""
        with suppress(StoreError):
            for name in self.shared_records():
                if _REQUEST.match(name) and _REQUEST.sub("", name) == run_id:
                    self.update_record(name, lambda _: None)


def check_batch(summary: RunSummary, events: Sequence[str], expected: int) -> None:
    """Refuses a batch that would be read back as damage."""
    if expected < 0 or summary.version != expected + len(events):
        raise DefinitionError(
            f"{len(events)} events after {expected} do not make version {summary.version}"
        )
    for event in events:
        if not event.isascii() or "\n" in event:
            raise DefinitionError("an event must be one line of ASCII JSON")


def check_format(store: str, found: int, supported: int) -> None:
    if found > supported:
        raise StoreError(
            f"{store} has format {found}, and this version reads up to {supported}: "
            "upgrade recovery-fsm"
        )


def check_complete(store: str, run_id: str, numbers: list[int], after: int, version: int) -> None:
    """Checks that the events found past `after` are just those that the summary counts."""
    for position, number in enumerate(numbers, after + 1):
        if position > version:
            raise damaged(store, run_id, position, f"the run's summary counts {version} events")
        if number != position:
            raise damaged(store, run_id, position, "it is missing")
    if after + len(numbers) < version:
        raise damaged(store, run_id, after + len(numbers) + 1, "it is missing")


def summary_from(store: str, values: Iterable[Any]) -> RunSummary:
    """From the stored `FIELDS`. Details that make no sense are left out: the log has them."""
    run_id, workflow, status, version, started, updated, *details = values
    try:
        required = run_id, workflow, Status(status), int(version), float(started), float(updated)
    except (TypeError, ValueError, OverflowError) as error:
        raise CorruptRunError(f"the summary of {run_id!r} in {store} is damaged: {error}") from None
    try:
        stage, kind, signal, reason, cost, activity, wakes_at, service, *newer = details
        degraded, unpriced, stopped, tally = newer or (False, None, 0, None)  # old logs lack them
        return RunSummary(
            *required,
            stage,
            kind,
            signal,
            reason,
            float(cost),
            activity,
            wakes_at and float(wakes_at),
            service,
            bool(degraded),
            unpriced,
            int(stopped),
            tally,
        )
    except (TypeError, ValueError):
        return RunSummary(*required)


def as_bytes(text: str) -> bytes:
    """Any text at all, as a record's name or content may be."""
    return text.encode(errors="surrogatepass")


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def no_store(store: str) -> StoreError:
    return StoreError(f"there is no store at {store}")


def not_found(store: str, run_id: str) -> RunNotFoundError:
    return RunNotFoundError(f"there is no run {run_id!r} in {store}")


def busy(store: str, run_id: str) -> RunBusyError:
    return RunBusyError(f"run {run_id!r} in {store} is busy: another driver is working on it")


def conflict(store: str, run_id: str, expected: int) -> ConflictError:
    cause = "was changed by another writer" if expected else "already exists"
    return ConflictError(f"run {run_id!r} in {store} {cause} (expected {expected} events)")


def damaged(store: str, run_id: str, position: int, why: str) -> CorruptRunError:
    return CorruptRunError(
        f"run {run_id!r} in {store} is damaged at event {position}: {why}", position
    )


def trouble(store: str, doing: str, cause: object) -> StoreError:
    return StoreError(f"cannot {doing} the store {store}: {cause}")


def gone(path: object) -> OSError:
    return OSError(f"{path} was moved, deleted or replaced while it was in use")
