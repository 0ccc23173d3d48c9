"""What SQLite and PostgreSQL share: a summary as a row, and finding rows through an index.

Most commits leave a working run working. They change no indexed column, and so write to no index:
`updated` is indexed only through `settled`, which stands still while the run is at work.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import asdict

from fsm import RunSummary, Status, StoreError
from fsm.ports.store import Query

from .common import FIELDS, REQUIRED, Store, has_details, summary_from
from .migration import add_details

AT_WORK = 1e300  # as `settled`: later than any `since`
COLUMNS = *FIELDS, "settled", "detailed"  # the last is the version that the details describe


class Selection(NamedTuple):
    """The parts of a SELECT, as the `rows_where` of `sqlite-utils` names them."""

    select: str = ", ".join(REQUIRED)
    where: str = "true"
    where_args: Sequence[object] = ()
    order_by: str | None = None
    limit: int | None = None


class SqlStore(Store):
    _placeholder: str  # for a statement's parameter
    _stale: str  # the condition that a row lacks its details

    @abstractmethod
    def _select(self, selection: Selection) -> Iterable[Sequence[Any]]:
        """Rows of the table of summaries."""

    @abstractmethod
    def _has_detail_columns(self) -> bool:
        """May upgrade an old store's tables, and raise `StoreError` if it cannot."""

    def _candidates(self, query: Query) -> Iterable[RunSummary]:
        """The indexes find only rows that have their details, so those are saved first."""
        selection = Selection()  # every run, if the store is too old or cannot be written to
        with suppress(StoreError):
            if self._has_detail_columns():
                add_details(self, self._summaries(Selection(where=self._stale)))
                selection = _matching(query, self._placeholder)
        return self._summaries(selection)

    def _summaries(self, selection: Selection) -> Iterable[RunSummary]:
        return [summary_from(self.name, row) for row in self._select(selection)]


def row_of(summary: RunSummary) -> dict[str, Any]:
    """A value for each of `COLUMNS`."""
    row = asdict(summary, recurse=False)
    for name in "status", "kind", "signal", "activity":
        row[name] = row[name] and str(row[name])
    # Neither database takes a lone surrogate, and PostgreSQL takes no NUL.
    row["reason"] = summary.reason.encode(errors="replace").decode().replace("\0", "?")
    row["settled"] = AT_WORK if summary.activity == "working" else summary.updated
    row["detailed"] = summary.version if has_details(summary) else None
    return row


def _matching(query: Query, placeholder: str) -> Selection:
    """Selects the `FIELDS` of the runs that pass the query's filters."""
    where, values = "true", list[object]()
    for number, (condition, given) in enumerate(_conditions(query)):
        # `coalesce` keeps the planner from any index but the first condition's.
        where += f" AND coalesce({condition}, false)" if number else f" AND {condition}"
        values += given
    column = "settled" if query.order == "updated" else query.order
    direction = "ASC" if query.before is None else "DESC"
    order = None if query.limit is None else f"{column} {direction}, run_id {direction}"
    return Selection(", ".join(FIELDS), where.replace("?", placeholder), values, order, query.limit)


def _conditions(query: Query) -> Iterator[tuple[str, Sequence[object]]]:
    """With their values. The one that is likely to leave the fewest runs comes first."""
    if query.due is not None:
        yield "wakes_at <= ?", [query.due]
    if query.service is not None:
        yield "service = ?", [query.service]
    yield from _among(query, "activity", "kind", "signal")
    if Status.DONE not in (query.status or ()):  # in time, most runs are done
        yield from _among(query, "status")
    if query.since is not None:
        yield "settled >= ? AND updated >= ?", [query.since] * 2
    yield from _among(query, "workflow", "status")
    if query.before is not None:
        yield "(started, run_id) < (?, ?)", query.before


def _among(query: Query, *names: str) -> Iterator[tuple[str, Sequence[object]]]:
    for name in names:
        if (allowed := getattr(query, name)) is not None:
            yield f"{name} IN ({', '.join('?' * len(allowed)) or 'NULL'})", [*map(str, allowed)]
