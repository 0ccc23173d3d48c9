"""Opens the layer for a part's work, on the files that it is to begin from."""

from attrs import evolve

from fsm.ports.read import Part

from .checkpoints import Tree
from .record import Layer


def open_layer(tree: Tree, part: Part) -> None:
    record, layer = tree.record, tree.record.top
    goes_on = layer is not None and layer.unit == part.key
    if layer is None or not goes_on:
        tip, start, label = record.tip, part.fresh_start, str(part.address)
        layer = Layer(part.key, start, part.attempts, label, tip, tip, tip, base=record.since)
    elif layer.attempt != part.attempts:
        layer = evolve(layer, attempt=part.attempts, replaces=record.stack.pop())
    if layer is not record.top:
        record.stack.append(len(record.layers))
        record.layers.append(layer)
    if tree.outer:
        (_go_on if goes_on else _start)(tree, layer, tree.outer)
    for failed in tree.outwards():
        if failed.record.mender == part.key and not (goes_on and failed.record.is_mending):
            _merge_in(tree, layer, failed)
            failed.record.is_mending = True
            failed.save()


def _start(tree: Tree, layer: Layer, outer: Tree) -> None:
    """A task begins from its team's branch as it is now, less its own earlier work."""
    record, target = tree.record, outer.record.tip
    clean = outer.without(record) or target
    if not tree.git.changed(record.since, layer.tip):
        layer.base = layer.parent = clean
    elif clean != target:  # its earlier stages stand, and are laid on that again
        laid = tree.files.applied(record.since, layer.tip, clean, tree.message(layer.label))
        layer.base, layer.parent = clean, laid or target
    record.move_to(layer.parent)


def _go_on(tree: Tree, layer: Layer, outer: Tree) -> None:
    """Work that was brought in, and is now revised, finds what has come in after it."""
    record, target = tree.record, outer.record.tip
    if not record.brought or layer.tip == target:
        return
    own = record.brought[-1].after if layer.tip in record.passed else layer.tip  # once squashed
    if tree.git.contains(target, own):
        layer.base = layer.parent = outer.without(record) or target
        record.move_to(target)


def _merge_in(tree: Tree, layer: Layer, failed: Tree) -> None:
    """Gives the work the merge that has failed, with the marks of any conflict in its files."""
    if not tree.git.contains(own := layer.tip, target := failed.target):
        tree.show()
        layer.tip, layer.conflicts = tree.files.merged(own, target, tree.message(layer.label))
        # The target of a tree round this one lacks the other tasks' work, which is not this one's.
        others = failed is not tree and tree.combined(tree.record.since, target, layer.conflicts)
        if others:
            tree.keep_aside(others)
        layer.base = layer.parent = others or target
        layer.head = target
        layer.merges = None if tree.git.contains(target, own) else own
        tree.save()
