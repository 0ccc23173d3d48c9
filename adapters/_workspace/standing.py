"""Which layers belong on the branch, going by the log."""

from collections.abc import Iterable, Iterator

from fsm import Outcome, State
from fsm.ports.read import Part, View

from .record import Layer, Record

_WITHOUT_WORK = Outcome.SKIPPED, Outcome.DEFERRED, Outcome.REPLACED


def standing(record: Record, run: View, due: Part | None) -> list[int]:
    """Those on the branch keep their order. One that was set aside returns when it is needed."""
    by_part: dict[str, dict[int, Layer]] = {}
    for index, layer in enumerate(record.layers):
        by_part.setdefault(layer.unit, {})[index] = layer
    stacked, kept, returning = set(record.stack), set(), []
    for part in _living(run.reached):
        for index in _chosen(part, by_part.get(part.key, {})):
            if index in stacked:
                kept.add(index)
            elif part == due or part.state is State.DONE:
                returning.append((part == due, index))
    return [*(i for i in record.stack if i in kept), *(index for _, index in sorted(returning))]


def _living(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if part.outcome not in _WITHOUT_WORK and part.state not in (State.BLOCKED, State.ESCALATED):
            yield part
            if (child := part.child) is None:
                yield from _living(part.parts)
            elif not part.fallback:
                yield from _living(child.reached)


def _chosen(part: Part, layers: dict[int, Layer]) -> list[int]:
    if not layers:
        return []
    start, last = part.fresh_start, part.attempts
    if part.outcome is Outcome.ACCEPTED and (taken := _accepted(part, list(layers.values()))):
        start, last = taken.start or start, taken.attempt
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
