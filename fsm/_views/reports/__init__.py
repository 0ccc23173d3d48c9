"""Explains a run, or a store of runs, to a person. All of it comes from the log."""

import json

from ... import _arguments as check
from ..._log.repository import Repository, check_store

FORMATS = "markdown", "html", "json"


def report(store: Repository, run_id: str | None = None, *, format: str = "markdown") -> str:
    """A run's decision log, escalation and metrics; with no `run_id`, metrics across the store.

    `format` is `markdown`, `json`, or `html` for one page that needs no other file.
    """
    from . import document, markdown  # here, so that `import fsm` stays quick
    from .history import history_of

    check.one_of(format, FORMATS, "format")
    check_store(store)
    if run_id is not None:
        check.name(run_id, "a run id")
    history = None if run_id is None else history_of(store, run_id)
    data = document.of_run(history) if history else document.of_store(store)
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    if format == "markdown":
        return markdown.of_run(history, data) if history else markdown.of_store(data)

    from . import page

    return page.of_run(history, data) if history else page.of_store(data)
