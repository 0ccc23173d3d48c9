"""Explains a run, or a store of runs, to a person. All of it comes from the log."""

import json
from collections.abc import Iterable

from ... import _arguments as check
from ..._errors import DefinitionError
from ..._log.repository import Repository, RunSummary, check_store
from ..view import View
from . import document, markdown

FORMATS = "markdown", "html", "json"


def report(
    store: Repository,
    run_id: str | None = None,
    *,
    format: str = "markdown",
    runs: Iterable[RunSummary] | None = None,
) -> str:
    """A run's decision log, escalation and metrics; with no `run_id`, metrics across the store.

    `format` is `markdown`, `json`, or `html` for one page that needs no other file.
    With `runs`, as `find` gives them, the metrics are of those alone.
    """
    check.one_of(format, FORMATS, "format")
    check_store(store)
    if runs is not None:
        runs = list(runs)
        if run_id is not None or not all(isinstance(run, RunSummary) for run in runs):
            raise DefinitionError("runs must be what fsm.find gives, and goes with no run_id")
    run = None if run_id is None else View.recorded(store, run_id, history=True)
    headline, data = (run.headline, document.of_run(run)) if run else document.of_store(store, runs)
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    if format == "markdown":
        return markdown.of_run(run, data) if run else markdown.of_store(data)

    from . import page  # here, since only a page needs Jinja

    return page.of_run(run, data) if run else page.of_store(headline, data)
