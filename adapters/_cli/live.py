"""Progress on a terminal: the same lines, and below them a moving row for all that is under way."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from attrs import Factory, frozen
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from fsm import Address, Attempt, State, Transition
from fsm.ports.read import Meaning

from .._shell.printing import LINE, redacted
from .output import for_terminal
from .progress import Progress

_ROWS = 12  # on the board, which must fit the screen
_LINES = 5  # of what a command prints, below its row
_RECENT = 2 * LINE  # characters in which to find them
_DOING = {
    State.RUNNING: "working",
    State.VERIFYING: "checking",
    State.PACS: "rating",
    State.CALIBRATING: "reviewing",
}


@frozen
class Row:
    doing: str
    detail: str = ""
    wait: float | None = None
    since: float = Factory(time.monotonic)

    def __str__(self) -> str:
        spent = time.monotonic() - self.since
        if self.wait is None:
            return f"{self.doing} for {spent:.0f}s"
        return f"{self.doing} {max(self.wait - spent, 0):.1f}s"


def _text(text: str, style: str | None = None) -> Text:
    """A `Text` is never read as markup."""
    return Text(for_terminal(text, err=True), style or "")


class LiveProgress(Progress):
    def __init__(self) -> None:
        super().__init__(self._print)
        console = Console(stderr=True)
        self._rows: dict[Address, Row] = {}
        self._latest: dict[Address, str] = {}  # what each has printed, not yet redacted
        self._spinner = Spinner("dots" if console.encoding == "utf-8" else "line", style="cyan")
        self._live = Live(
            console=console,
            get_renderable=self._board,
            refresh_per_second=10,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._live, super().watching():
            try:
                yield
            finally:
                self._rows.clear()

    def __call__(self, transition: Transition) -> None:
        where = transition.address
        if transition.source is not transition.target or transition.failure:
            self._latest.pop(where, None)
        if transition.means & (Meaning.HELD_UP | Meaning.WAITS):
            self._rows[where] = Row(f"waiting for {transition.service or transition.call}")
        elif transition.wait_until:
            wait = transition.wait_until - transition.at
            self._rows[where] = Row("waiting", f"after {transition.effort}", wait)
        elif transition.target in _DOING:
            is_team = Meaning.TEAM_STARTED in transition.means
            detail = "team" if is_team else transition.effort
            self._rows[where] = Row(_DOING[transition.target], detail)
        else:
            self._rows.pop(where, None)
        super().__call__(transition)

    def _print(self, where: object, text: str, colour: str | None) -> None:
        self._live.console.print(_text(f"[{where}]", "bold"), _text(text, colour))

    def printing(self, attempt: Attempt, text: str) -> None:
        where = attempt.address
        self._latest[where] = (self._latest.get(where, "") + text[-_RECENT:])[-_RECENT:]

    def printed(self, attempt: Attempt, text: str) -> None:
        """The board has shown these lines already."""

    def _board(self) -> RenderableType:
        # A copy, since this runs in the display's own thread.
        rows = list(self._rows.copy().items())
        shown = rows[:_ROWS]
        each = min(_LINES, (2 * _ROWS - 4) // max(len(shown), 1) - 1)
        board: list[RenderableType] = []
        for where, row in shown:
            detail = str(self.batches.get(where) or row.detail)
            cells = (str(where), "bold"), (str(row), "cyan"), (detail, "dim")
            grid = Table.grid(padding=(0, 1))
            grid.add_row(self._spinner, *(_text(*cell) for cell in cells))
            lines = _last_lines(self._latest.get(where, ""))[-each:] if each else ()
            board += grid, *map(_printed_line, lines)
        if more := len(rows[_ROWS:]):
            board.append(_text(f"  and {more:,} more", "dim"))
        return Group(*board)


@lru_cache(_ROWS)
def _last_lines(text: str) -> list[str]:
    if len(text) == _RECENT:  # its first line is cut, and half a secret cannot be recognised
        text = text.partition("\n")[2]
    return [line for line in redacted(text).split("\n") if line.strip()][-_LINES:]


def _printed_line(line: str) -> Text:
    text = _text(f"  | {line}", "dim")
    text.no_wrap, text.overflow = True, "crop"
    return text
