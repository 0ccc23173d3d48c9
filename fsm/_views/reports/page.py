"""A report as one HTML page, which needs no other file, no network and no Graphviz."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import groupby, islice
from typing import Any

import jinja2

from ..diagrams.run import draw_run
from ..records import AttemptRecord, Entry
from ..story import effects_of, stories_of
from ..text import cost_in_words, counted, masked, money, shortened, visible
from ..view import Part, View
from . import wording
from .wording import Data

_MOST_OPEN = 12  # stories at first. With more, only that of the part which has stopped the run is.


@cache
def page_templates() -> jinja2.Environment:
    """The report's Jinja environment, which escapes text and spells out control characters.

    Its global `style` is the report's style sheet. Use `.overlay(loader=...)` for your own pages.
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(
        label=wording.label,
        words=wording.in_words,
        masked=masked,
        shortened=shortened,
        money=money,
        counted=counted,
        cost_in_words=cost_in_words,
    )
    templates.globals.update(
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        wording=wording,
    )
    return templates


def _visible(value: Any) -> Any:
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return visible(value) if is_text else value


def of_run(run: View, report: Data) -> str:
    rows = stories_of(run)
    worth_reading = [row.part for row in rows if row.has_trouble or row.has_calls or not rows[1:]]
    stopped = [run.at(run.escalation.address)] if run.escalation else []
    template = page_templates().get_template("run.jinja")
    return template.render(
        run=run,
        report=report,
        tiles=_tiles(run, report["headline"]),
        rows=rows,
        opened=worth_reading if len(worth_reading) <= _MOST_OPEN else stopped,
        effects=effects_of(run),
        graph=draw_run(run),
        row_of={row.part: number for number, row in enumerate(rows)},
        bar=_bar,
        replay=_replay(run, [row.part for row in rows]),
    )


def _tiles(run: View, headline: Data) -> list[tuple[str, str]]:
    made = (call for call in run.calls if call.status != "not made")
    numbers = Counter(
        "effect" if c.is_effect else "model call" if c.name == "model" else "step" for c in made
    )
    numbers["failure"] = sum(headline["failures"].values())
    tiles = [(f"{number:,}", noun + "s" * (number != 1)) for noun, number in numbers.items()]
    cost = cost_in_words(run.cost, run.unpriced), "cost"
    return [*[cost] * bool(run.spent), *tiles, (wording.recovery(headline), "recovery")]


def _bar(run: View, attempt: AttemptRecord) -> str:
    """Where an attempt starts and ends, as shares of the run's time and of its events."""
    start, end = attempt.start, attempt.end
    seconds = (run.updated - run.started) or 1
    events = max(run.version - 1, 1)
    shares = {
        "t0": (start.at - run.started) / seconds,
        "t1": ((end.at if end else run.updated) - run.started) / seconds,
        "e0": (start.event - 1) / events,
        "e1": ((end.event if end else run.version) - 1) / events,
    }
    return ";".join(f"--{name}:{min(max(share, 0), 1):.4f}" for name, share in shares.items())


def _replay(run: View, listed: list[Part]) -> Data:
    """What the script steps through. Transitions are lists, to keep a long run's page small."""
    moves = [
        (e, row) for row, part in enumerate(listed) for e in _without_repeats(part.history.entries)
    ]
    moves.sort(key=lambda move: move[0].number)
    return {
        "started": run.started,
        "seconds": run.updated - run.started,
        "events": run.version,
        "rules": {entry.rule: entry.reason for entry, _ in moves},
        "moves": [
            [
                t.event,
                round(t.at - run.started, 3),
                row,
                t.source,
                t.target,
                t.rule,
                t.attempt,
                t.failure and visible(f"{t.failure.kind}: {t.failure.reason}"),
            ]
            for t, row in moves
        ],
    }


def _without_repeats(entries: list[Entry]) -> Iterator[Entry]:
    """A wait for a service is shown as it begins, and not for each try."""
    for in_wait, alike in groupby(entries, lambda entry: entry.in_wait):
        yield from islice(alike, 1 if in_wait else None)
