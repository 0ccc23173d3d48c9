"""Reading one file, and the child workflows that it names."""

import os
from pathlib import Path
from typing import Any

from fsm import DefinitionError, Workflow
from fsm.host import MAX_NESTING, MAX_STAGES, check

from .._text import read_text
from .nodes import Mistake, quoted
from .shapes import Reading, Record
from .syntax import MAX_SIZE, parse


def load(path: Path, shape: Record, parent: Reading | None = None) -> Any:
    text = read_text(path, limit=MAX_SIZE)
    reading = Reading(_located(path), given=path, parent=parent)
    if parent:
        reading.children, reading.services = parent.children, parent.services
    try:
        root = parse(text, is_json=path.suffix.lower() == ".json")
        value = shape.read(root, "the file", reading)
        if parent is None and reading.services.assumed & reading.services.declared.keys():
            # A service was named above its declaration, which is known now.
            again = Reading(reading.path, given=path, services=reading.services)
            value = shape.read(root, "the file", again)
        return value
    except Mistake as mistake:
        raise DefinitionError(f"{path}, line {mistake.line}: {mistake.cause}") from None


def _located(path: Path) -> Path:
    """A file that is a link keeps its own folder."""
    return Path(os.path.realpath(path.parent), path.name)


def load_child(name: str, shape: Record, parent: Reading) -> Workflow:
    """Each file is read once, however often it is named."""
    if not check.printable(name):
        raise DefinitionError(f"a file's name must not hold control characters: {quoted(name)}")
    given, outer = parent.given.parent / name, parent.chain()
    path = _located(given)
    files = " -> ".join([*(reading.path.name for reading in outer), path.name])
    if any(reading.path == path for reading in outer):
        raise DefinitionError(f"a workflow cannot contain itself: {files}")
    if len(outer) >= MAX_NESTING:
        raise DefinitionError(f"workflows nest deeper than the limit of {MAX_NESTING}: {files}")
    child: Workflow | None = parent.children.get(path)
    # One that is too deep for this place is read again, so that the message has the whole chain.
    if child is None or len(outer) + child._depth > MAX_NESTING:
        child = parent.children[path] = load(given, shape, parent)
    parent.child_stages += child._size
    if parent.child_stages > MAX_STAGES:
        raise DefinitionError(f"with its children it is past the limit of {MAX_STAGES:,} stages")
    return child
