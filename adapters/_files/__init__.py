"""Workflow and policy files.

`syntax` turns YAML or JSON into `nodes`, which are text with line numbers. `definitions` and
`handlers` say what each key may hold, with the building blocks in `shapes` and `scalars`. The same
definitions read a file and make its JSON Schema. `branching` reads `when` and `each`, whose `paths`
are followed at run time and checked beforehand by `fitting`. `loading` reads a file and its
children.
"""

from os import PathLike
from pathlib import Path
from typing import Any

from attrs import evolve

from fsm import Workflow

from . import definitions, handlers
from .agents import AGENT
from .definitions import POLICY, WORKFLOW
from .loading import load
from .services import SERVICE
from .shapes import Record

__all__ = ["load_policy", "load_workflow", "schema"]


def load_workflow(path: str | PathLike[str]) -> Workflow:
    """Reads a YAML or JSON workflow file and its children, and imports the modules they call.

    Two files may have modules of the same name, and each gets its own. That holds for what those
    import at their top; an `import` inside a function gets whichever module took the name first.

    Args:
        path: The file. Its commands run in its folder, and its modules are looked for there first.

    Raises:
        DefinitionError: The file has a mistake. The message gives the line and the cause.
    """
    workflow: Workflow = load(Path(path), WORKFLOW)
    return workflow


def load_policy(path: str | PathLike[str]) -> dict[str, Any]:
    """Reads a file with keys of a workflow's `policy`, or `rules`, and gives those that it has."""
    keys = POLICY.keys | {"rules": WORKFLOW.keys["rules"]}
    return dict(load(Path(path), evolve(POLICY, build=dict, keys=keys)))


def schema() -> dict[str, Any]:
    """The JSON Schema of a workflow file, for editors."""
    records = [handlers.CALL, AGENT, SERVICE]
    records += (r for r in vars(definitions).values() if isinstance(r, Record))
    defined = {record.name: record.definition() for record in records}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A recovery-fsm workflow",
        "$comment": "This has the clean spellings only. fsm also reads numbers and flags in "
        "quotes, and fixed words in any letter case.",
        **WORKFLOW.schema,
        "$defs": defined | {"check": handlers.check_definition()},
    }
