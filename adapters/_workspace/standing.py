"""Which tree a part works in, and which layers belong on its branch, going by the log."""

from collections.abc import Iterable, Iterator

from fsm import Address, Outcome, State
from fsm.ports.read import Part, View

from .record import Layer, Record

WITHOUT_WORK = Outcome.SKIPPED, Outcome.DEFERRED, Outcome.REPLACED


def owner_of(run: View, address: Address) -> Part | None:
    """The task or item whose tree this works in, which may be itself. None for the run's tree."""
    tasks = [each for each in address.lineage if each.task is not None]
    return run.at(tasks[-1]) if tasks else None


def is_team(part: Part) -> bool:
    return bool(part.definition.tasks or part.definition.each)


def living(run: View, owner: Part | None) -> dict[str, Part]:
    """The parts whose work counts in the owner's tree, in order and by key."""
    return {part.key: part for part in _living([owner] if owner else run.reached)}


def standing(record: Record, parts: Iterable[Part]) -> list[int]:
    by_part: dict[str, dict[int, Layer]] = {}
    for index, layer in enumerate(record.layers):
        by_part.setdefault(layer.unit, {})[index] = layer
    return [index for part in parts for index in _chosen(part, by_part.get(part.key, {}))]


def is_in_step(record: Record, run: View) -> bool:
    """Whether the run's own branch has just the layers that count."""
    return standing(record, living(run, None).values()) == record.stack


def _living(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if part.outcome not in WITHOUT_WORK and part.state not in (State.BLOCKED, State.ESCALATED):
            if part.child and not part.fallback:
                yield from _living(part.child.reached)
            yield part


def _chosen(part: Part, layers: dict[int, Layer]) -> list[int]:
    if not layers:
        return []
    start, last = part.fresh_start, part.attempts
    if part.outcome is Outcome.ACCEPTED and (taken := _accepted(part, list(layers.values()))):
        start, last = taken.start, taken.attempt
    chosen = [i for i, layer in layers.items() if layer.start == start and layer.attempt <= last]
    replaced = {layers[index].replaces for index in chosen}
    return [index for index in chosen if index not in replaced]


def _accepted(part: Part, layers: list[Layer]) -> Layer | None:
    """Of the attempt that gave the accepted output. None stands for the worktree as it is."""
    drafts, output = part.drafts, part.output
    newest_first = [layer for layer in reversed(layers) if layer.attempt in drafts]
    if kept := next((layer for layer in newest_first if part.is_output_of(layer.attempt)), None):
        return None if layers[-1].edited else kept
    # The log has only the output of `accept --attempt`, and not its number.
    return next((layer for layer in newest_first if drafts[layer.attempt] == output), None)
