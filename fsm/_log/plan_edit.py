"""A changed workflow as the log holds it: only what differs from the plan before.

    {"stages": [[0, 399], {"name": "new", ...}], "policy": {...}}

A pair is a slice of the earlier stages. A key that is left out keeps its earlier value.
"""

from typing import Any

from attrs import evolve

from .._limits import MAX_STAGES
from .._machine.plan import Plan, UnitPlan
from .format import converter, fields_of, require_known


def edit_between(old: Plan, new: Plan) -> dict[str, Any]:
    differing = (n for n in fields_of(Plan) if getattr(old, n) != getattr(new, n))
    return {
        name: _stages_edit(old, new)
        if name == "stages"
        else converter.unstructure(getattr(new, name))
        for name in differing
    }


def _stages_edit(old: Plan, new: Plan) -> list[Any]:
    positions = {stage.name: position for position, stage in enumerate(old.stages)}
    parts: list[Any] = []
    for stage in new.stages:
        at = positions.get(stage.name)
        if at is None or old.stages[at] != stage:
            parts.append(converter.unstructure(stage))
        elif parts and isinstance(parts[-1], list) and parts[-1][1] == at:
            parts[-1][1] += 1
        else:
            parts.append([at, at + 1])
    return parts


def edited(old: Plan, edit: dict[str, Any]) -> Plan:
    require_known(edit, fields_of(Plan))
    stages: list[UnitPlan] = []
    for part in edit.get("stages", [[0, len(old.stages)]]):
        is_slice = isinstance(part, list)
        stages += old.stages[slice(*part)] if is_slice else [converter.structure(part, UnitPlan)]
        if len(stages) > MAX_STAGES:
            raise ValueError("too many stages")
    rest = converter.unstructure(evolve(old, stages=())) | edit | {"stages": []}
    return evolve(converter.structure(rest, Plan), stages=tuple(stages))
