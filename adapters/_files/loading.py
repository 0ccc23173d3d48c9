"""Reading one file, and the child workflows that it names."""

import os
from pathlib import Path
from typing import Any

from fsm import DefinitionError, Workflow

from .._text import read_text
from .nodes import Mistake
from .shapes import Reading, Record
from .syntax import MAX_SIZE, parse

# A `Workflow` has these limits too, but is made only after all its children have been read.
MAX_NESTING = 10
MAX_STAGES = 10_000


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
    """A file is read once at each depth, however often it is named."""
    given, outer = parent.given.parent / name, parent.chain()
    path = _located(given)
    files = " -> ".join([*(reading.path.name for reading in outer), path.name])
    if any(reading.path == path for reading in outer):
        raise DefinitionError(f"a workflow cannot contain itself: {files}")
    if len(outer) >= MAX_NESTING:
        raise DefinitionError(f"workflows nest deeper than the limit of {MAX_NESTING}: {files}")
    if (path, len(outer)) not in parent.children:
        parent.children[path, len(outer)] = load(given, shape, parent)
    child: Workflow = parent.children[path, len(outer)]
    parent.child_stages += _size(child)
    if parent.child_stages > MAX_STAGES:
        raise DefinitionError(f"with its children it is past the limit of {MAX_STAGES:,} stages")
    return child


def _size(work: Any) -> int:
    stages = work.every_stage() if isinstance(work, Workflow) else ()
    return sum(1 + _size(stage.run) for stage in stages)
