"""The stores, and how a location picks one. Each is imported only when it is opened."""

import os
import re
from pathlib import Path

from fsm import DefinitionError, Error, Repository, StoreError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+._-]+):")
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_CHOICES = "use memory:, sqlite:PATH, a path ending in .db, yaml:FOLDER or postgresql://..."


def open_store(location: str | os.PathLike[str], *, create: bool = True) -> Repository:
    """Opens the store at `location`; use the result in a `with` block, or `close()` it.

    A location is `memory:`, `sqlite:PATH`, a path ending in `.db` or `.sqlite`, `yaml:FOLDER`,
    `postgresql://...`, or a scheme that another package offers in the `fsm.stores` entry-point
    group. A missing store is made, unless `create` is false: then it is a `StoreError`.

    Missing parent folders are made too, and one named `.fsm` gets a `.gitignore`. Threads may share
    a store. A forked child may open its own, or use one that it inherited, but has none of its
    parent's holds. Another package's store is not given `create`.
    """
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise DefinitionError(f"a store's location is text or a path, not {type(text).__name__}")
    if found := _SCHEME.match(text):
        scheme, rest = found[1].lower(), text[found.end() :]
    elif text.lower().endswith(_SQLITE_SUFFIXES):
        scheme, rest = "sqlite", text
    else:
        may_hold_password = "@" in text or "=" in text
        shown = "that location" if may_hold_password else repr(text)
        raise DefinitionError(f"cannot tell what kind of store {shown} is: {_CHOICES}")

    match scheme, rest:
        case "memory", "":
            from .memory import MemoryStore

            return MemoryStore()
        case "memory", _:
            raise DefinitionError("nothing may follow memory: in a store's location")
        case "sqlite", ":memory:":
            raise DefinitionError("for a store in memory, use the location memory:")
        case "sqlite", _:
            from .sqlite import SqliteStore

            return SqliteStore(_path(rest, "sqlite:runs.db"), create=create)
        case "yaml", _:
            from .yaml_folder import YamlStore

            return YamlStore(_path(rest, "yaml:runs"), create=create)
        case "postgres" | "postgresql", _:
            return _postgres(f"postgresql:{rest}", create)
    return _from_another_package(scheme, text)


def _postgres(url: str, create: bool) -> Repository:
    try:
        from .postgres import PostgresStore
    except ImportError as error:
        raise StoreError(
            f"a PostgreSQL store needs `pip install 'recovery-fsm[postgres]'`: {error}"
        ) from error
    return PostgresStore(url, create=create)


def _path(text: str, example: str) -> Path:
    """Resolved now, so that neither a later `chdir` nor a link gives one store two names."""
    if not text.strip() or "\0" in text:
        raise DefinitionError(f"the store needs a path, as in {example}, not {text!r}")
    return Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111 - this one never raises


def _from_another_package(scheme: str, location: str) -> Repository:
    from importlib.metadata import entry_points

    entry = next(iter(entry_points(group="fsm.stores", name=scheme)), None)
    if entry is None:
        raise DefinitionError(f"no installed package offers a store for {scheme}: ({_CHOICES})")
    try:
        store = entry.load()(location)
    except Error:
        raise
    except Exception as error:
        # Only the type: another package's message may quote the location, password and all.
        raise StoreError(f"{entry.value} could not open a store: {type(error).__name__}") from error
    if not isinstance(store, Repository):
        raise StoreError(f"{entry.value} returned {type(store).__name__}, not a fsm.Repository")
    return store
