"""The shared records on PostgreSQL. No lock is kept between statements, so none can be left behind.

Each write gives the record a new random stamp, and lands only if the stamp is the one that it read.

Updates do not wait for the disk, so a crash of the server may undo the latest of them.
"""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from .common import as_bytes, as_text
from .postgres_connection import Connection, Server
from .postgres_schema import Schema

_ALL = "SELECT name, content FROM {schema}.fsm_records"
_ONE = "SELECT content, stamp FROM {schema}.fsm_records WHERE name = %(name)s"
_UNSYNCED = "RETURNING set_config('synchronous_commit', 'off', true)"
_AS_READ = f"WHERE name = %(name)s AND stamp = %(read)s {_UNSYNCED}"
_ADD = f"""INSERT INTO {{schema}}.fsm_records VALUES (%(name)s, %(content)s, %(stamp)s)
    ON CONFLICT DO NOTHING {_UNSYNCED}"""
_REPLACE = f"UPDATE {{schema}}.fsm_records SET content = %(content)s, stamp = %(stamp)s {_AS_READ}"
_REMOVE = f"DELETE FROM {{schema}}.fsm_records {_AS_READ}"


def read(server: Server, schema: Schema) -> dict[str, str]:
    if not schema.is_current():
        return {}
    found = server.call("read", lambda db: db.execute(schema.qualify(_ALL), ()).fetchall())
    return {as_text(name): as_text(content) for name, content in found}


def update(
    server: Server, schema: Schema, name: str, change: Callable[[str | None], str | None]
) -> None:
    schema.upgrade()
    values = {"name": as_bytes(name), "stamp": uuid.uuid4().hex}
    server.call("write to", partial(_update, schema, values, change))


def _update(
    schema: Schema,
    values: dict[str, Any],
    change: Callable[[str | None], str | None],
    db: Connection,
) -> None:
    while True:
        content, stamp = db.execute(schema.qualify(_ONE), values).fetchone() or (None, None)
        if stamp == values["stamp"]:  # it landed, and the connection broke before we heard
            return
        old = None if content is None else as_text(content)
        if (new := change(old)) == old:
            return
        statement = _REMOVE if new is None else _ADD if old is None else _REPLACE
        more = {"read": stamp, "content": as_bytes(new or "")}
        if db.execute(schema.qualify(statement), values | more).fetchone():
            return
