"""The machine, laid out for SVG. The states are placed by hand, and the edges are the table's.

The way through runs down the middle. The two stops are tall bars on either side, so that every
edge to or from one is a level line. Edges that go back curve out to the right.
"""

from attrs import frozen

from ..._machine.table import RULES, STOPPED
from ..._machine.vocabulary import State

WIDTH, HEIGHT = 400, 330

_LINE = [state for state in State if state not in STOPPED]
_PITCH, _BOW = 52, 22  # from one state to the next; how far a curve swings for each that it passes


@frozen
class Box:
    state: State
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def centre(self) -> tuple[int, int]:
        return self.x + self.width // 2, self.y + self.height // 2


@frozen
class Edge:
    source: State
    target: State
    rules: list[str]
    path: str


BOXES = {state: Box(state, 112, 8 + _PITCH * row, 124, 30) for row, state in enumerate(_LINE)} | {
    State.BLOCKED: Box(State.BLOCKED, 4, 8, 34, 290),
    State.ESCALATED: Box(State.ESCALATED, 362, 8, 34, 290),
}


def edges() -> list[Edge]:
    """One for each pair of different states that some rule joins."""
    rules: dict[tuple[State, State], dict[str, None]] = {}
    for rule in RULES.values():
        for source, _ in rule.on:
            if rule.target and rule.target is not source:
                rules.setdefault((source, rule.target), {})[rule.name] = None
    return [
        Edge(source, target, list(names), _path(BOXES[source], BOXES[target]))
        for (source, target), names in rules.items()
    ]


def _path(source: Box, target: Box) -> str:
    if source.state in STOPPED and target.state in STOPPED:
        return f"M{source.centre[0]} {source.bottom}v22H{target.centre[0]}V{target.bottom}"
    if source.state in STOPPED or target.state in STOPPED:
        level = target.y + 5 if source.state in STOPPED else source.bottom - 5
        start, end = (source.right, target.x) if source.x < target.x else (source.x, target.right)
        return f"M{start} {level}H{end}"
    rows = _LINE.index(target.state) - _LINE.index(source.state)
    if rows == 1:
        return f"M{source.centre[0]} {source.bottom}V{target.y}"
    (_, start), (_, end) = source.centre, target.centre
    side, swing = (source.right, _BOW * (1 - rows)) if rows < 0 else (source.x, -_BOW * rows // 2)
    return f"M{side} {start}C{side + swing} {start} {side + swing} {end} {side} {end}"
