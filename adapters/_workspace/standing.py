"""Which layers belong on the branch, going by the log."""

from collections.abc import Iterable, Iterator

from fsm import Outcome, State
from fsm.host import Meaning, Run, Unit, meaning_of

from .record import Layer, Record

_WITHOUT_WORK = Outcome.SKIPPED, Outcome.DEFERRED, Outcome.REPLACED


def key_of(unit: Unit) -> str:
    return f"{unit.run.identity}/{unit.stage}/{unit.serial or unit.task or ''}"


def start_of(unit: Unit) -> str:
    """Changes with a rollback, a new approach or a fallback, and with nothing else."""
    taken_back = Meaning.REOPENED | Meaning.WITHDRAWN
    rollbacks = sum(bool(meaning_of(rule) & taken_back) for rule, *_ in unit.path)
    way = f"{unit.round} {unit.fallback}" if unit.fallback else unit.approach_index
    return f"{rollbacks} {way}"


def standing(record: Record, run: Run, due: Unit | None) -> list[int]:
    """Those on the branch keep their order. One that was set aside returns when it is needed."""
    by_unit: dict[str, dict[int, Layer]] = {}
    for index, layer in enumerate(record.layers):
        by_unit.setdefault(layer.unit, {})[index] = layer
    stacked, kept, returning = set(record.stack), set(), []
    for unit in _living(run.trail.values()):
        for index in _chosen(unit, by_unit.get(key_of(unit), {})):
            if index in stacked:
                kept.add(index)
            elif unit is due or unit.state is State.DONE:
                returning.append((unit is due, index))
    return [*(i for i in record.stack if i in kept), *(index for _, index in sorted(returning))]


def _living(units: Iterable[Unit]) -> Iterator[Unit]:
    for unit in units:
        if unit.outcome not in _WITHOUT_WORK and unit.state not in (State.BLOCKED, State.ESCALATED):
            yield unit
            inner = unit.child.trail if unit.child and not unit.fallback else unit.tasks
            yield from _living(inner.values())


def _chosen(unit: Unit, layers: dict[int, Layer]) -> list[int]:
    if not layers:
        return []
    start, last = start_of(unit), unit.attempt
    if unit.outcome is Outcome.ACCEPTED and (taken := _accepted(unit, list(layers.values()))):
        start, last = taken.start or start, taken.attempt
    chosen = [i for i, layer in layers.items() if layer.start == start and layer.attempt <= last]
    replaced = {layers[index].replaces for index in chosen}
    return [index for index in chosen if index not in replaced]


def _accepted(unit: Unit, layers: list[Layer]) -> Layer | None:
    """Of the attempt that gave the accepted output. None stands for the worktree as it is."""
    drafts = [(layer, unit.drafts.get(layer.attempt)) for layer in reversed(layers)]
    drafts = [(layer, draft) for layer, draft in drafts if draft is not None]
    if kept := next((layer for layer, draft in drafts if draft == unit.output), None):
        return None if layers[-1].edited else kept
    given = unit.run.value(unit.output)  # the log has only the output of `accept --attempt`
    return next((layer for layer, draft in drafts if unit.run.value(draft) == given), None)
