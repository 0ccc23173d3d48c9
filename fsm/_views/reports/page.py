"""A report as one HTML page, which needs no other file, no network and no Graphviz."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2

from ..._machine.state import Run
from ..history import Fired, History
from ..records import AttemptRecord, Past
from ..text import visible
from . import decisions, picture, wording
from .document import METRICS_NOTE, analysis_table, figures, rows, tiles
from .wording import Data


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
        label=wording.label, words=wording.in_words, text=wording.as_text, explain=wording.explain
    )
    templates.globals.update(
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        picture=picture,
        decisions=decisions,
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
    run, shown = history.run, rows(history)
    decided = {(entry["stage"], entry["task"]) for entry in report["decisions"]}
    template = page_templates().get_template("run.jinja")
    return template.render(
        report=report,
        rows=[row | _details(run, row, decided) for row in shown],
        replay=_replay(history, [row["past"] for row in shown]),
        policy=run.plan.policy,
        timed=run.updated > run.started,
        took=wording.duration(run.updated - run.started),
    )


def _details(run: Run, row: Data, decided: set[tuple[str, str | None]]) -> Data:
    past, address = row["past"], row["past"].unit.address
    failures: dict[int, list[Data]] = {}
    for failure in row["step"]["failures"]:
        failures.setdefault(failure["attempt"], []).append(failure)
    has_decision = (str(address.of_stage), address.task) in decided
    return {
        "failures": failures,
        "eventful": bool(has_decision or past.failures or past.unit.stop or past.wait),
        "nested": bool(address.task or address.within),
        "bars": [_bar(run, attempt) for attempt in past.attempts],
    }


def _bar(run: Run, attempt: AttemptRecord) -> str:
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


def _replay(history: History, shown: list[Past]) -> Data:
    """What the script steps through. Transitions are lists, to keep a long run's page small."""
    run, row_of = history.run, {past: row for row, past in enumerate(shown)}
    only_counted = set(history.pasts()) - row_of.keys()
    rules = sorted({transition.rule for _, transition in history.fired})
    return {
        "started": run.started,
        "seconds": run.updated - run.started,
        "events": run.version,
        "rules": {rule: wording.explain(rule) for rule in rules},
        "moves": [
            [
                t.event,
                round(t.at - run.started, 3),
                row_of.get(past),
                t.source,
                t.target,
                t.rule,
                t.attempt,
                t.failure and visible(f"{t.failure.kind}: {t.failure.reason}"),
            ]
            for past, t in _without_repeats(history.fired)
            if past not in only_counted
        ],
    }


def _without_repeats(fired: list[Fired]) -> Iterator[Fired]:
    """A wait for a service is shown as it begins, and not for each try."""
    in_wait: dict[Past, bool] = {}
    for past, transition in fired:
        if not (transition.in_wait and in_wait.get(past)):
            yield past, transition
        in_wait[past] = transition.in_wait
