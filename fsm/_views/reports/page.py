"""A report as one HTML page, which needs no other file, no network and no Graphviz."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2

from ..._machine.state import Unit
from ..text import visible
from . import picture, wording
from .decisions import title
from .document import METRICS_NOTE, Data, analysis_table, figures, rows, tiles
from .history import History
from .records import AttemptRecord


@cache
def page_templates() -> jinja2.Environment:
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
        label=wording.label, words=wording.in_words, text=wording.as_text, explain=wording.explain
    )
    templates.globals.update(
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        picture=picture,
        decision_title=title,
        analysis_table=analysis_table,
        figures_of=figures,
        tiles=tiles,
        metrics_note=METRICS_NOTE,
    )
    return templates


def _visible(value: Any) -> Any:
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return visible(value) if is_text else value


def of_store(report: Data) -> str:
    return page_templates().get_template("store.jinja").render(report=report)


def of_run(history: History, report: Data) -> str:
    run = history.run
    shown = rows(history, report)
    troubled = {decision.unit for decision in history.decisions.entries}
    template = page_templates().get_template("run.jinja")
    return template.render(
        report=report,
        rows=[row | _details(history, row, row["unit"] in troubled) for row in shown],
        replay=_replay(history, [row["unit"] for row in shown]),
        policy=run.plan.policy,
        timed=run.updated > run.started,
        took=wording.duration(run.updated - run.started),
    )


def _details(history: History, row: Data, decided: bool) -> Data:
    record, step = history.of(row["unit"]), row["step"]
    failures: dict[int, list[Data]] = {}
    for failure in step["failures"]:
        failures.setdefault(failure["attempt"], []).append(failure)
    return {
        "failures": failures,
        "eventful": decided or bool(record.failures or record.unit.stop or record.wait),
        "bars": [_bar(history, attempt) for attempt in record.attempts],
    }


def _bar(history: History, attempt: AttemptRecord) -> str:
    """Where an attempt starts and ends, as shares of the run's time and of its events."""
    run, start = history.run, attempt.start
    ended = run.updated if attempt.ended is None else attempt.ended
    seconds = (run.updated - run.started) or 1
    events = max(run.version - 1, 1)
    shares = {
        "t0": (start.at - run.started) / seconds,
        "t1": (ended - run.started) / seconds,
        "e0": (start.event - 1) / events,
        "e1": ((attempt.last_event or run.version) - 1) / events,
    }
    return ";".join(f"--{name}:{min(max(share, 0), 1):.4f}" for name, share in shares.items())


def _replay(history: History, units: list[Unit]) -> Data:
    """What the script steps through. Moves are lists, to keep a long run's page small."""
    run, row_of = history.run, {unit: row for row, unit in enumerate(units)}
    only_counted = {record.unit for record in history.records()} - row_of.keys()
    return {
        "started": run.started,
        "seconds": run.updated - run.started,
        "events": run.version,
        "rules": {rule: wording.explain(rule) for rule in sorted({m.rule for m in history.moves})},
        "moves": [
            [
                move.event,
                round(move.at - run.started, 3),
                row_of.get(move.unit),
                move.source,
                move.target,
                move.rule,
                move.attempt,
                move.failure and visible(f"{move.failure.kind}: {move.failure.reason}"),
            ]
            for move in history.moves
            if move.unit not in only_counted and not move.probes_again
        ],
    }
