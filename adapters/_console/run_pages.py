"""The pages of one run: its report, what its commands printed, and the form that answers it."""

from collections import deque
from contextlib import suppress
from itertools import groupby
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import HTMLResponse, Response

import fsm
from fsm import Error, RunSummary, StageError, Status, Transition, host
from fsm.host import Activity, Printed, Run, Unit

from .._advice import doing, heading, next_steps
from .._text import place
from .._workspace import changes as workspace
from .._workspace.note import place_of as workspace_of
from .offers import Question, question_in
from .site import MAX_SHOWN, Site

MAX_LISTED = 100  # stopped items
_MAX_CHANGES = 10


def run(site: Site, query: QueryParams) -> Response:
    return site.page("run", **_standing(site, query))


def report(site: Site, query: QueryParams) -> Response:
    """The run's page frames this. It has a policy of its own, for its own script."""
    page = fsm.report(site.store, query.get("id", ""), format="html")
    return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'self'"})


def output(site: Site, query: QueryParams) -> Response:
    values = _standing(site, query)
    latest, size, is_cut = deque[Printed](), 0, False
    for piece in host.read_printed(site.store, query["id"], query.get("stage") or None):
        latest.append(piece)
        size += len(piece.text)
        while size > MAX_SHOWN and len(latest) > 1:
            size, is_cut = size - len(latest.popleft().text), True
    groups = (list(group) for _, group in groupby(latest, lambda p: (p.action, p.command)))
    commands = [(heading(pieces[0]), pieces) for pieces in groups]
    return site.page("output", commands=commands, is_cut=is_cut, query=query, **values)


def answer(site: Site, query: QueryParams) -> Response:
    return site.page("answer", typed={}, error=None, **_form(site, query))


def refused(site: Site, form: QueryParams, error: Error, status: int) -> Response:
    """The run as it is now, with what has changed, and with what was typed."""
    values = _form(site, form)
    is_same = is_about(form, values["question"])
    typed = {name: form[name] for name in form if is_same or name in ("note", "by")}
    lost = None if is_same or form.get("answer") not in ("edit", "write") else form.get("output")
    return site.page("answer", status, typed=typed, lost=lost, error=error, **values)


def changes(site: Site, query: QueryParams) -> Response:
    """What the form's page asks for, to stay live. The form itself is left as it is."""
    values = _standing(site, query)
    return site.page("changes", **values, **_since(site, values["run"], query.get("seen")))


def mark_of(run: Run | RunSummary) -> str:
    """The run as a page shows it. An id may be used again, so the start counts too."""
    return f"{run.version}@{run.started!r}"


def is_about(form: QueryParams, question: Question | None) -> bool:
    """Whether the form was filled in for this very escalation."""
    return bool(
        question
        and form.get("seen", "").endswith(f"@{question.run.started!r}")
        and form.get("stop") == question.escalation.id
        and form.get("part") == (question.part and question.part.task)
    )


def has_changed(site: Site, run: Run, seen: str) -> bool:
    """An event that only records a notification is no change."""
    return not seen.endswith(f"@{run.started!r}") or bool(_moves_since(site, run, seen))


def place_of(unit: Unit) -> str:
    return place(unit.place, unit.task)


def _version(seen: str) -> int:
    with suppress(ValueError):
        return int(seen.partition("@")[0])
    return 0


def _moves_since(site: Site, run: Run, seen: str) -> list[Transition]:
    if (version := _version(seen)) == run.version:
        return []
    moves = host.transitions_in(site.store.read(run.run_id), run.run_id)
    return [move for move in moves if move.event > version]


def _since(site: Site, run: Run, seen: str | None) -> dict[str, Any]:
    moves = _moves_since(site, run, seen) if seen else []
    answers = host.answers_in(site.store.read(run.run_id), run.run_id) if moves else ()
    return {
        "moves": moves[-_MAX_CHANGES:],
        "answered": [given for given in answers if given.event >= moves[0].event][-_MAX_CHANGES:],
    }


def _standing(site: Site, query: QueryParams) -> dict[str, Any]:
    run, state = host.observed(site.store, query.get("id", ""))
    said = [*doing(run, state, site.store)]
    if state.activity and state.activity is not Activity.WORKING:
        said += next_steps(site.store, run, None, site.location)
    return {
        "run": run,
        "state": state,
        "seen": mark_of(run),
        "doing": "\n".join(said).strip(),
        "owed": host.undos_owed(run),
    }


def _form(site: Site, query: QueryParams) -> dict[str, Any]:
    values = _standing(site, query)
    run = values["run"]
    question = question_in(run, query.get("part")) or question_in(run)
    return {
        **values,
        **_since(site, run, query.get("seen")),
        **_workspace(run),
        "has_worker": run.plan.name in site.workers(),
        "question": question,
        "place": question and place_of(question.unit),
        "request": question and host.request_of(question.escalation),
        "item": question and host.item_of(question.unit),
        "parts": host.stopped_parts(run),
        "max_listed": MAX_LISTED,
        "answers": list(host.answers_in(site.store.read(run.run_id), run.run_id))[-MAX_LISTED:],
        "recorded": "recorded" in query,
    }


def _workspace(run: Run) -> dict[str, Any]:
    """The console never moves a branch, since that would run the repository's filters."""
    if (where := workspace_of(run)) is None:
        return {"branch": None}
    is_final = run.status not in (Status.DONE, Status.ABORTED) or workspace.is_settled(run, where)
    try:
        diff, trouble = workspace.diff(run, filters=False), "Its repository is not on this machine."
    except StageError as error:
        diff, trouble = None, error.reason
    return {"branch": where.branch, "diff": diff, "trouble": trouble, "is_final": is_final}
