"""Where an output file is, and which run it belongs to."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fsm.ports.read import Part, View

PLACE = "output_file.place"  # a note of where the file is, if not where it was declared

# An id is any text, and must not lead out of the folder.
_ESCAPES = {ord(sign): f"%{ord(sign):02X}" for sign in "%/\\{"}


def filled_in(declared: str, part: Part) -> str:
    """With `{run}` and `{item}` replaced. Outside any `each`, `{item}` stays."""
    if "{" not in declared:
        return declared
    run = part.view
    # Under an `each` within another, the outer index comes first, so no two items share a name.
    indexes = [outer.name for outer in map(run.at, part.address.lineage) if outer.is_item]
    run_id = run.run_id.translate(_ESCAPES)
    run_id = f"%2E{run_id[1:]}" if run_id.startswith(".") else run_id
    # Braces in the name of the workflow file's folder mean nothing.
    name = declared.removeprefix("".join((run.definition.source or "").rpartition("/")[:2]))
    filled = name.replace("{item}", "-".join(indexes) or "{item}").replace("{run}", run_id)
    return declared.removesuffix(name) + filled


def file_of(part: Part) -> str | None:
    """Its output file. In a workspace, that is not where it was declared."""
    declared = part.definition.output_file
    notes = (note for topic, note in reversed(part.notes) if topic == PLACE)
    usual = declared and filled_in(declared, part)
    return next((note["path"] for note in notes if note["declared"] == declared), usual)


def owner_of(path: Path, run: View) -> View:
    """The nearest child workflow under `each` that writes the file, or else the whole run."""
    while parent := run.parent:
        files = _declared_in(run.definition.stages) if parent.is_item else ()
        if os.path.normpath(path) in (os.path.normpath(filled_in(f, parent)) for f in files):
            break
        run = parent.view
    return run


def _declared_in(definitions: Sequence[Any]) -> Iterator[str]:
    for whole in definitions:
        work = whole.item or whole
        if work.output_file:
            yield work.output_file
        yield from _declared_in(work.child.stages if work.child else work.tasks)
        yield from _declared_in(whole.alternative)
