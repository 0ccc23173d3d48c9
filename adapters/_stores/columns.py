"""The detail columns and indexes of the table of summaries, in both SQLite and PostgreSQL."""

DETAIL_COLUMNS = {
    **dict.fromkeys(("stage", "kind", "signal", "reason", "activity", "service"), str),
    **dict.fromkeys(("cost", "wakes_at", "settled"), float),
    "detailed": int,
}

# By the filter that each serves.
INDEXES = {
    "status": ("status", "started"),
    "workflow": ("workflow", "started"),
    "since": ("settled",),
}
PARTIAL_INDEXES = {
    "activity": "(activity, started) WHERE activity IS NOT NULL",
    "kind": "(kind, started) WHERE kind IS NOT NULL",
    "signal": "(signal, started) WHERE signal IS NOT NULL",
    "due": "(wakes_at) WHERE wakes_at IS NOT NULL",
    "service": "(service, settled) WHERE service IS NOT NULL",
}
