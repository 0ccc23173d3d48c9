"""`{run}` and `{item}` in the name of a command's output file."""

from collections.abc import Iterator, Sequence

from .plan import Plan, UnitPlan, every_stage
from .queries import lineage
from .state import Unit

RUN, ITEM = "{run}", "{item}"
# An id is any text, and must not lead out of the folder.
_ESCAPES = {ord(sign): f"%{ord(sign):02X}" for sign in "%/\\{"}


def output_path(written: str, unit: Unit) -> str:
    """The file's name for this stage, task or item. Outside any `each`, `{item}` stays."""
    if "{" not in written:
        return written
    # Under an `each` within another, the outer index comes first, so no two items share a name.
    indexes = [str(inner.index) for inner in lineage(unit) if inner.is_item][::-1]
    run_id = unit.run.run_id.translate(_ESCAPES)
    run_id = f"%2E{run_id[1:]}" if run_id.startswith(".") else run_id
    folder, name = _parted(written, unit.run.plan)
    return folder + name.replace(ITEM, "-".join(indexes) or ITEM).replace(RUN, run_id)


def _parted(written: str, plan: Plan) -> tuple[str, str]:
    """The workflow file's folder, whose braces mean nothing, and the rest."""
    folder = "".join((plan.source or "").rpartition("/")[:2])
    return (folder, written[len(folder) :]) if written.startswith(folder) else ("", written)


def without_item(plan: Plan, units: Sequence[UnitPlan] | None = None) -> Iterator[str]:
    """The stages and tasks that name their file by an item, and lie within no `each`."""
    for unit in every_stage(plan.stages if units is None else units):
        if ITEM in _parted(unit.output_file or "", plan)[1]:
            yield unit.name
        yield from without_item(unit.child) if unit.child else without_item(plan, unit.tasks)
