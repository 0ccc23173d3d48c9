"""A summary as a row of SQLite or PostgreSQL, and the query that finds rows through an index.

A row's details belong to the version in `detailed`. A writer that knows nothing of details, such
as a process of an earlier release, leaves that column behind, and the row is then stale. Every
query also gives the stale rows, so that their details can be read from their logs and saved.

Most commits leave a working run working. They change no indexed column, and so write to no index:
`updated` is indexed only through `settled`, which stands still while the run is at work.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fsm import RunSummary, Status
from fsm.host import Query

from . import common

FIELDS = "run_id", "workflow", "status", "version", "started", "updated"
DETAILS = *common.DETAILS, "settled", "detailed"
AT_WORK = 1e300  # as `settled`: later than any `since`

_NEW_COLUMNS = {
    **dict.fromkeys(("stage", "kind", "signal", "reason", "activity", "service"), "text"),
    **dict.fromkeys(("cost", "wakes_at", "settled"), "double precision"),
    "detailed": "integer",
}
_INDEXES = {
    "status": "(status, started)",
    "workflow": "(workflow, started)",
    "since": "(settled)",
    "activity": "(activity, started) WHERE activity IS NOT NULL",
    "kind": "(kind, started) WHERE kind IS NOT NULL",
    "signal": "(signal, started) WHERE signal IS NOT NULL",
    "due": "(wakes_at) WHERE wakes_at IS NOT NULL",
    "service": "(service, settled) WHERE service IS NOT NULL",
}
_SAVED_AT_ONCE = 500  # rows, so that other writers do not wait long


class Dialect(NamedTuple):
    table: str
    mark: str  # for a parameter
    stale: str  # the condition that a row is stale


SQLITE = Dialect("summaries", "?", "detailed IS NOT version")
POSTGRES = Dialect("{schema}.fsm_summaries", "%s", "stale")


def adding_columns(table: str) -> list[str]:
    return [f"ALTER TABLE {table} ADD {name} {type}" for name, type in _NEW_COLUMNS.items()]


def adding_indexes(table: str, stale: str) -> list[str]:
    indexes = _INDEXES | {"stale": f"(id) WHERE {stale}"}
    return [f"CREATE INDEX {table}_by_{name} ON {table} {on}" for name, on in indexes.items()]


def setting(columns: Sequence[str], parameter: str) -> str:
    """For an UPDATE. `parameter` has `{}` in the place of a column's name."""
    return ", ".join(f"{name} = {parameter.format(name)}" for name in columns)


def row_of(summary: RunSummary) -> dict[str, Any]:
    """By column: `FIELDS` and `DETAILS`."""
    stage, kind, signal, reason, cost, activity, wakes_at, service = (
        getattr(summary, name) for name in common.DETAILS
    )
    is_at_work = activity == "working" and not (kind or reason or wakes_at or service)
    return {
        "run_id": summary.run_id,
        "workflow": summary.workflow,
        "status": str(summary.status),
        "version": summary.version,
        "started": summary.started,
        "updated": summary.updated,
        "stage": stage,
        "kind": kind and str(kind),
        "signal": signal and str(signal),
        # Neither database takes a lone surrogate, and PostgreSQL takes no NUL.
        "reason": reason and reason.encode(errors="replace").decode().replace("\0", "?"),
        "cost": cost,
        "activity": activity and str(activity),
        "wakes_at": wakes_at,
        "service": service,
        "settled": AT_WORK if is_at_work else summary.updated,
        "detailed": summary.version if common.has_details(summary) else None,
    }


def selecting(query: Query, dialect: Dialect) -> tuple[str, list[object]]:
    """The statement, with its parameters, that gives the rows that match and the stale ones."""
    table, mark, stale = dialect
    conditions, values = [f"NOT ({stale})"], list[object]()
    for name, condition, given in _conditions(query, mark):
        # `coalesce` keeps the planner from any index but the one that we chose.
        conditions.append(
            condition if name == _index_for(query) else f"coalesce({condition}, false)"
        )
        values += given
    matching = f"SELECT * FROM {table} WHERE {' AND '.join(conditions)}"
    if query.limit is not None:
        order = "settled" if query.order == "updated" else query.order
        way = "ASC" if query.before is None else "DESC"
        matching += f" ORDER BY {order} {way}, run_id {way} LIMIT {query.limit:d}"
    columns = ", ".join((*FIELDS, *common.DETAILS, "detailed"))
    return (
        f"SELECT {columns} FROM ({matching}) AS matching "
        f"UNION ALL SELECT {columns} FROM {table} WHERE {stale}",
        values,
    )


def summaries(
    store: str,
    rows: Sequence[Sequence[Any]],
    derive: Callable[[Sequence[RunSummary]], Sequence[RunSummary]],
    save: Callable[[list[dict[str, Any]]], object],
) -> list[RunSummary]:
    """From the rows of `selecting`, or rows of `FIELDS` alone. `save` gets the stale ones anew."""
    found: list[RunSummary] = []
    stale: list[RunSummary] = []
    for row in rows:
        is_current = len(row) > len(FIELDS) and row[-1] == row[3]
        summary = common.summary_from(store, row[:-1] if is_current else row[: len(FIELDS)])
        (found if is_current and common.has_details(summary) else stale).append(summary)
    for start in range(0, len(stale), _SAVED_AT_ONCE):
        derived = derive(stale[start : start + _SAVED_AT_ONCE])
        save([row_of(summary) for summary in derived])
        found += derived
    return found


def _conditions(query: Query, mark: str) -> Iterator[tuple[str, str, Sequence[object]]]:
    for name in "status", "activity", "kind", "signal", "workflow":
        if (allowed := getattr(query, name)) is not None:
            marks = ", ".join([mark] * len(allowed)) or "NULL"
            yield name, f"{name} IN ({marks})", [*map(str, allowed)]
    if query.since is not None:
        yield "since", f"settled >= {mark} AND updated >= {mark}", [query.since] * 2
    if query.service is not None:
        yield "service", f"service = {mark}", [query.service]
    if query.due is not None:
        yield "due", f"wakes_at <= {mark}", [query.due]
    if query.before is not None:
        yield "before", f"(started, run_id) < ({mark}, {mark})", query.before


def _index_for(query: Query) -> str | None:
    """The filter that is likely to leave the fewest runs. In time, most runs are done."""
    unfinished = ("status",) if query.status and Status.DONE not in query.status else ()
    best_first = "due", "service", "activity", "kind", "signal", *unfinished, "since", "workflow"
    return next(
        (name for name in (*best_first, "status") if getattr(query, name) is not None), None
    )
