"""A picture, before it has a format. Users' text goes only into labels, never into ids."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from graphlib import TopologicalSorter
from itertools import count

from attrs import Factory, define, frozen

from ..._arguments import printable
from ..._machine.plan import UnitPlan
from ..._machine.vocabulary import State

INK, LINE, GROUP_FILL, GROUP_LINE = "#1f2933", "#616e7c", "#f8f9fb", "#cbd2d9"


class Look(Enum):
    """A box's fill and border."""

    WORK = "#e3effd", "#3b73b9"
    JUNCTION = "#e4e7eb", "#e4e7eb"
    IDLE = "#ffffff", "#9aa5b1"
    GOOD = "#e1f5e4", "#2f8540"
    DEGRADED = "#eee5fb", "#7c4dbd"
    CAUTION = "#fff3d1", "#b7791f"
    BAD = "#fde4e2", "#c53030"


STATE_LOOKS = dict.fromkeys(State, Look.WORK) | {
    State.PENDING: Look.IDLE,
    State.DONE: Look.GOOD,
    State.BLOCKED: Look.BAD,
    State.ESCALATED: Look.CAUTION,
}


@frozen
class Node:
    """The first line is its title. `bold` is of its border. `about` is the part that it shows."""

    id: str
    lines: tuple[str, ...]
    look: Look
    bold: bool = False
    about: object = None


@define(eq=False)
class Group:
    """A frame around boxes. It has no title, since both renderers draw edges through one."""

    id: str
    nodes: list[Node] = Factory(list)
    groups: "list[Group]" = Factory(list)

    def every_node(self) -> Iterator[Node]:
        yield from self.nodes
        for group in self.groups:
            yield from group.every_node()


@frozen
class Edge:
    """`back` runs against the flow."""

    source: Node
    target: Node
    lines: tuple[str, ...]
    dashed: bool
    back: bool


class Graph:
    """`spacers` are unseen edges, which only put one box after another."""

    def __init__(self, *, sideways: bool = False) -> None:
        self.sideways = sideways
        self.spacers: list[tuple[Node, Node]] = []
        self.top = Group("")
        self.edges: list[Edge] = []
        self._numbers = count(1)

    def group(self, inside: Group | None = None) -> Group:
        group = Group(f"g{next(self._numbers)}")
        (inside or self.top).groups.append(group)
        return group

    def node(
        self,
        lines: Iterable[str],
        look: Look,
        inside: Group | None = None,
        *,
        id: str | None = None,
        bold: bool = False,
        about: object = None,
    ) -> Node:
        id = id or f"n{next(self._numbers)}"
        node = Node(id, tuple(map(_printable, lines)), look, bold, about)
        (inside or self.top).nodes.append(node)
        return node

    def edge(
        self,
        source: Node,
        target: Node,
        *lines: str,
        dashed: bool = False,
        back: bool = False,
    ) -> None:
        self.edges.append(Edge(source, target, tuple(map(_printable, lines)), dashed, back))

    def ranks(self, group: Group) -> Iterator[tuple[Node | Group, ...]]:
        """What the group holds, in rows, so that each edge that is not `back` leads down."""
        holders: dict[Node, Node | Group] = {node: node for node in group.nodes}
        holders |= {node: inner for inner in group.groups for node in inner.every_node()}
        order = TopologicalSorter[Node | Group](dict.fromkeys(holders.values(), ()))
        for edge in self.edges:
            source, target = holders.get(edge.source), holders.get(edge.target)
            if source and target and source is not target and not edge.back:
                order.add(target, source)
        order.prepare()
        while row := order.get_ready():
            yield row
            order.done(*row)

    def join_tasks(
        self, start: Node, tasks: Sequence[UnitPlan], boxes: dict[str, tuple[Node, Node]]
    ) -> list[Node]:
        """`boxes` has each task's first and last. Gives the last of those that no other needs."""
        for task in tasks:
            for source in [boxes[need][1] for need in task.needs] or [start]:
                self.edge(source, boxes[task.name][0])
        needed = {need for task in tasks for need in task.needs}
        return [boxes[task.name][1] for task in tasks if task.name not in needed]


def _printable(text: str) -> str:
    if printable(text):
        return text
    return "".join(character if character.isprintable() else " " for character in text)
