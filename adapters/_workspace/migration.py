"""Opens a record of format 1, in which tasks and items took turns in one tree."""

from collections.abc import Iterator

from attrs import evolve

from fsm import Kind, StageError, State
from fsm.ports.read import Part, View

from .checkpoints import Tree
from .git import Git
from .opening import named
from .record import FORMAT, Brought, Layer, Record, record_path
from .standing import is_team, living, standing


def migrate(git: Git, run: View, owner: Part | None, record: Record) -> None:
    """Each task gets a record with its layers, and its team a layer with those that finished."""
    worked = {layer.unit for layer in record.layers}
    teams = filter(is_team, living(run, owner).values())
    if shared := [team for team in teams if any(part.key in worked for part in team.walk())]:
        tree = Tree(git, run, record, owner)
        tree.keep_changes()
        record.changer = "nobody"
        for team in shared:
            _split(tree, team)
    record.format, record.rollbacks = FORMAT, run.reached[0].rollbacks
    record.save(record_path(git.folder, run, owner))


def _split(tree: Tree, team: Part) -> None:
    record, run = tree.record, tree.run
    owners = {part.key: task for task in team.parts for part in task.walk()}
    stacked = [index for index in record.stack if record.layers[index].unit in owners]
    done = (task for task in team.parts if task.state is State.DONE)
    finished = set(standing(record, (part for task in done for part in _within(run, task))))
    start = tip = record.layers[stacked[0]].parent if stacked else record.tip
    brought: dict[str, list[Brought]] = {}
    for index in dict.fromkeys([*filter(finished.__contains__, stacked), *sorted(finished)]):
        before, tip = tip, _laid(tree, record.layers[index], tip)
        task = owners[record.layers[index].unit]
        brought.setdefault(task.key, []).append(Brought(before, tip, len(brought)))

    numbers: dict[Part, list[int]] = {}
    for index, layer in enumerate(record.layers):
        if layer.unit in owners:
            numbers.setdefault(owners[layer.unit], []).append(index)
    for task, indexes in numbers.items():
        own = _record_for(tree, task, indexes)
        own.brought = brought.get(task.key, [])
        own.save(record_path(tree.git.folder, run, task))

    if stacked or finished:
        position = record.stack.index(stacked[0]) if stacked else len(record.stack)
        record.stack[position : position + len(stacked)] = [len(record.layers)]
        label = str(team.address)
        record.layers += [Layer(team.key, team.fresh_start, team.attempts, label, start, tip, tip)]


def _within(run: View, task: Part) -> Iterator[Part]:
    for part in living(run, task).values():
        yield part
        for inner in part.parts if is_team(part) else ():
            yield from _within(run, inner)


def _laid(tree: Tree, layer: Layer, onto: str) -> str:
    if layer.parent == onto:
        return layer.tip
    if laid := tree.files.applied(layer.parent, layer.tip, onto, tree.message(layer.label)):
        return laid
    reason = f"the changes of {layer.label} conflict with those now on {tree.record.branch}"
    raise StageError(Kind.RESOURCE, f"{reason}: roll back to its stage. They are in {layer.tip}")


def _record_for(tree: Tree, task: Part, indexes: list[int]) -> Record:
    layers = [tree.record.layers[index] for index in indexes]
    with tree.git.locking() as git:
        name = ".".join([tree.record.name, *task.address.path])
        own = named(git, name, tree.record.checkout, layers[0].parent)
    for layer in layers:
        replaces = None if layer.replaces is None else indexes.index(layer.replaces)
        own.layers.append(evolve(layer, replaces=replaces, base=layer.parent))
    own.format = 1 if any(map(is_team, task.walk())) else FORMAT
    return own
