"""Explains a run, or a store of runs, to a person. All of it comes from the log."""

import json
from collections.abc import Iterable
from datetime import datetime, timedelta

from ... import _arguments as check
from ..._errors import DefinitionError
from ..._log.query import time_of
from ..._log.repository import Repository, RunSummary, check_store
from ..view import View
from . import document, markdown, of_store

FORMATS = "markdown", "html", "json"


def report(
    store: Repository,
    run_id: str | None = None,
    *,
    format: str = "markdown",
    runs: Iterable[RunSummary] | None = None,
    since: float | datetime | timedelta | None = None,
) -> str:
    """A run's decision log, escalation and metrics; with no `run_id`, the overview of the store.

    `format` is `markdown`, `json`, or `html` for one page that needs no other file.
    With `runs`, as `find` gives them, the overview is of those alone. With `since`, as `find` takes
    it, it is of what happened and was spent from then on.

    A run's JSON has these keys:

    * `headline`: how many runs met a failure, how many recovered with no person, and their cost.
    * `escalation`: why it stopped, with `messages` in a `long` form and a `short` one for a pager.
    * `shortfalls`: why it is degraded.
    * `calls`: each model call, step and effect, with `arguments`, `result`, `cost` and `status`.
    * `decisions`: each retry, fallback, rollback, outage, escalation and answer.
    * `steps`: each stage's failures, attempts, scores and outputs.
    * `failure_analysis`: by stage and kind of failure, the first cause and what worked in the end.
    * `workflow_metrics`: `recovery_rate` divides the stages that recovered by those that were
      retried, and `retry_success_rate` divides them by the retries, a person's included.
    * `team_messages`: each failed task's report and its lead's reply, worded from the log.

    The overview's has `causes` (by kind, the runs `stopped` and `failed`, and the `cost`),
    `workflows`, `unpriced` (runs by model) and `run_ids` (those that each figure counts). Its
    `failure_analysis` and `workflow_metrics` count the whole life of each run. In them an outage,
    or a request that was sent again in place, is one failure for each stage or item that met it.
    """
    check.one_of(format, FORMATS, "format")
    check_store(store)
    if runs is not None:
        runs = list(runs)
        if run_id is not None or not all(isinstance(run, RunSummary) for run in runs):
            raise DefinitionError("runs must be what fsm.find gives, and goes with no run_id")
    if run_id is None:
        return of_store.report(store, runs, time_of(since), format)
    if since is not None:
        raise DefinitionError("since goes with no run_id")
    data = document.of_run(store, run := View.recorded(store, run_id))
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    if format == "markdown":
        return markdown.of_run(run, data)

    from . import page  # here, since only a page needs Jinja

    return page.of_run(run, data)
