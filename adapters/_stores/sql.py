"""What SQLite and PostgreSQL share: a summary as a row, and finding rows through an index.

Most commits leave a working run working. They change no indexed column, and so write to no index:
`updated` is indexed only through `settled`, which stands still while the run is at work. The
text for searches has a table of its own, which is written only when a run is given inputs.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

from fsm import CorruptRunError, RunNotFoundError, RunSummary, Status, StoreError
from fsm.ports.store import Brief, Query, gives_inputs, search_text

from .common import FIELDS, REQUIRED, Store, summary_from
from .migration import add_details

AT_WORK = 1e300  # as `settled`: later than any `since`
COLUMNS = *FIELDS, "settled", "detailed"  # the last is the version that the details describe
_MAX_NAMED = 900  # ids in one statement
_MAX_AT_ONCE = 4_000  # characters of inputs
_values_of = attrgetter(*FIELDS)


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
    _unsearchable: str  # that it lacks its search text
    _containing: str  # that this text has the parameter in it

    @abstractmethod
    def _select(self, selection: Selection) -> Iterable[Iterable[Any]]:
        """Rows of the table of summaries."""

    @abstractmethod
    def _has_detail_columns(self) -> bool:
        """May upgrade an old store's tables, and raise `StoreError` if it cannot."""

    def _candidates(self, query: Query) -> Iterable[RunSummary]:
        is_indexed = self._has_details()
        return self._summaries(_matching(query, self._placeholder) if is_indexed else Selection())

    def select_briefs(self, **filters: Any) -> Sequence[Brief]:
        if not self._has_details():
            return super().select_briefs(**filters)
        selection = _matching(query := Query(**filters), self._placeholder)
        briefs = map(Brief._make, self._select(selection._replace(select=", ".join(Brief._fields))))
        return [run for run in briefs if query.run_ids is None or run.run_id in query.run_ids]

    def search_runs(self, part: bytes) -> Collection[str] | None:
        if not self._has_details(lacking := self._unsearchable):
            return None
        found = self._select(Selection("run_id", self._containing, [part]))
        damaged = (run.run_id for run in self._summaries(Selection(where=lacking)))
        return [id for (id,) in found] + [id for id in damaged if part in search_text(id, [])]

    def _has_details(self, lacking: str = "") -> bool:
        """The indexes find only rows that have their details, so this saves those that are missing.

        False if the store is too old, or cannot be written to.
        """
        with suppress(StoreError):
            if self._has_detail_columns():
                add_details(self, self._summaries(Selection(where=lacking or self._stale)))
                return True
        return False

    def _search_text(self, run_id: str, events: Sequence[str], expected: int) -> bytes | None:
        """The run's text after this append, or None to leave it as it is.

        To mask long inputs takes time, so their text is left empty until a search needs it.
        """
        if expected and events and not any(map(gives_inputs, events)):
            return None
        with suppress(RunNotFoundError, CorruptRunError):
            earlier = self.read(run_id)[:expected] if expected else ()
            return search_text(run_id, [*earlier, *events], _MAX_AT_ONCE if events else None)
        return None

    def _summaries(self, selection: Selection) -> Iterable[RunSummary]:
        return [summary_from(self.name, row) for row in self._select(selection)]


def row_of(summary: RunSummary) -> dict[str, Any]:
    """A value for each of `COLUMNS`."""
    row = dict(zip(FIELDS, _values_of(summary), strict=True))
    for name in "status", "kind", "signal", "activity":
        row[name] = row[name] and str(row[name])
    for name in "reason", "unpriced":  # neither database takes a lone surrogate, PostgreSQL no NUL
        row[name] = row[name] and row[name].encode(errors="replace").decode().replace("\0", "?")
    row["settled"] = AT_WORK if summary.activity == "working" else summary.updated
    row["detailed"] = summary.version if summary.tally else None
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
    limit = None if len(query.run_ids or ()) > _MAX_NAMED else query.limit
    order = None if limit is None else f"{column} {direction}, run_id {direction}"
    return Selection(", ".join(FIELDS), where.replace("?", placeholder), values, order, limit)


def _conditions(query: Query) -> Iterator[tuple[str, Sequence[object]]]:
    """With their values. The one that is likely to leave the fewest runs comes first."""
    if query.run_ids is not None and len(query.run_ids) <= _MAX_NAMED:
        yield _one_of("run_id", query.run_ids)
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
            yield _one_of(name, allowed)


def _one_of(column: str, allowed: Collection[str]) -> tuple[str, Sequence[object]]:
    return f"{column} IN ({', '.join('?' * len(allowed)) or 'NULL'})", [*map(str, allowed)]
