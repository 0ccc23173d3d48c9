"""Progress on a terminal: the same lines, and below them a moving row for all that is under way."""

import sys
import time
from typing import Self

from attrs import Factory, frozen
from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from fsm import State, Transition
from fsm.host import Meaning, meaning_of

from .output import for_terminal
from .progress import Progress, effort, place

_ROWS = 12  # on the board, which must fit the screen
_DOING = {
    State.RUNNING: "working",
    State.VERIFYING: "checking",
    State.PACS: "rating",
    State.CALIBRATING: "reviewing",
}


@frozen
class Activity:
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
        super().__init__()
        console = Console(stderr=True)
        self._activities: dict[str, Activity] = {}
        self._spinner = Spinner("dots" if console.encoding == "utf-8" else "line", style="cyan")
        self._live = Live(
            console=console,
            get_renderable=self._board,
            refresh_per_second=10,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._activities.clear()
        self._live.stop()

    def __call__(self, transition: Transition) -> None:
        where = place(transition.stage, transition.task)
        if transition.wait_until:
            wait = transition.wait_until - transition.at
            self._activities[where] = Activity("waiting", f"after {effort(transition)}", wait)
        elif transition.target in _DOING:
            is_team = Meaning.TEAM_STARTED in meaning_of(transition.rule)
            detail = "team" if is_team else effort(transition)
            self._activities[where] = Activity(_DOING[transition.target], detail)
        else:
            self._activities.pop(where, None)
        super().__call__(transition)

    def tell(self, where: str, text: str, colour: str | None) -> None:
        self._live.console.print(_text(f"[{where}]", "bold"), _text(text, colour))

    def resume_wait(self, where: str, left: float) -> None:
        self._activities[where] = Activity("waiting", wait=left)
        super().resume_wait(where, left)

    def _board(self) -> RenderableType:
        board = Table.grid(padding=(0, 1))
        # A copy, since this runs in the display's own thread.
        activities = list(self._activities.copy().items())
        for where, activity in activities[:_ROWS]:
            detail = str(self.tallies.get(where, activity.detail))
            cells = (where, "bold"), (str(activity), "cyan"), (detail, "dim")
            board.add_row(self._spinner, *(_text(*cell) for cell in cells))
        if more := len(activities[_ROWS:]):
            board.add_row("", _text(f"and {more:,} more", "dim"))
        return board
