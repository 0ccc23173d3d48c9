"""The options by which `list`, `report` and `replay` pick runs. They are those of `fsm.find`."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from fsm import Activity, DefinitionError, Kind, Signal, Status
from fsm.ports.drive import now
from fsm.ports.handle import check

from .options import gathered


def _since(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(DefinitionError):
        return now() - check.duration(text, "--since")
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    raise click.BadParameter(
        f"write an age such as 90m or 7d, or a time such as 2026-01-31T09:00, not {text!r:.60}"
    )


def _one_of(name: str, words: Iterable[str], about: str, listed: bool = True) -> Any:
    choices = click.Choice([str(word) for word in words], case_sensitive=False)
    metavar = None if listed else name.upper()
    return click.option(f"--{name}", type=choices, multiple=True, metavar=metavar, help=about)


_OPTIONS = {
    "status": _one_of("status", Status, "Only runs with this status. Repeat it for more."),
    "activity": _one_of("activity", Activity, "Only running runs that are doing this."),
    "kind": _one_of("kind", Kind, "Only runs that rest on such a failure, as transient.", False),
    "signal": _one_of("signal", Signal, "Only runs that ask this, as APPROVAL_REQUIRED.", False),
    "workflow": click.option(
        "--workflow", multiple=True, metavar="NAME", help="Only this workflow's runs."
    ),
    "text": click.option(
        "--search",
        "text",
        metavar="TEXT",
        help="Only runs with this in their id or inputs, in any letter case.",
    ),
    "since": click.option(
        "--since",
        metavar="WHEN",
        callback=_since,
        help="Only runs with an event since then: an age such as 2h, or a local date or time.",
    ),
}
filter_options = gathered("filters", _OPTIONS)
