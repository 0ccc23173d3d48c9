"""The pages of one run: its report, its changes, what it printed, and the form that answers it."""

import re
from collections import deque
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import HTMLResponse, Response

import fsm
from fsm import Error, StageError, Status
from fsm.ports.read import Part, View, view

from .._advice import doing, next_steps, output_of, workers
from .._backlog import backlog_of
from .._text import by_command
from .._workspace import changes as workspace
from .._workspace.note import place_of as workspace_of
from .._workspace.outlook import outlook_of
from .offers import OFFERS, at_issue, question_in, stopped_at
from .site import MAX_SHOWN, Site, status_for
from .staleness import is_about, mark_of, transitions_since, version_in

MAX_LISTED = 100  # stopped items
_MAX_CHANGES = 10
# A terminal's colours, cursor moves and titles.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B])")
_KEPT = "note", "by", "stage", "item"  # of a refused form, whatever the run asks now


def run(site: Site, query: QueryParams) -> Response:
    values = _standing(site, query)
    return site.page("run", backlog=backlog_of(values["run"]), **values)


def report(site: Site, query: QueryParams) -> Response:
    """The run's page frames this. It has a policy of its own, for its own script."""
    page = fsm.report(site.store, query.get("id", ""), format="html")
    return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'self'"})


def output(site: Site, query: QueryParams) -> Response:
    values = _standing(site, query)
    latest, size, is_cut = deque[Any](), 0, False
    for piece in values["run"].printed(query.get("stage") or None):
        latest.append(piece)
        size += len(piece.text)
        while size > MAX_SHOWN and len(latest) > 1:
            size, is_cut = size - len(latest.popleft().text), True
    commands = [
        (heading, [(piece.stream, _ESCAPES.sub("", piece.text)) for piece in pieces])
        for heading, pieces in by_command(latest)
    ]
    return site.page("output", commands=commands, is_cut=is_cut, query=query, **values)


def diff(site: Site, query: QueryParams) -> Response:
    values = _standing(site, query)
    run = values["run"]
    beside = [part for part in (*run.open, *run.stopped) if part.address.task is not None]
    files = _workspace(run, query.get("at"))
    return site.page("diff", workspace=files, beside=beside[:MAX_LISTED], **values)


def answer(site: Site, query: QueryParams) -> Response:
    return site.page("answer", typed={}, lost=None, error=None, **_form(site, query))


def refused(site: Site, form: QueryParams, error: Error) -> Response:
    """The run as it is now, with what has changed, and with what was typed."""
    values = _form(site, form)
    is_same = is_about(form, values["question"])
    typed = {name: form[name] for name in form if is_same or name in _KEPT}
    offer = OFFERS.get(form.get("answer", ""))
    lost = offer and not is_same and form.get(offer.takes)  # it was for another question
    return site.page("answer", status_for(error), typed=typed, lost=lost, error=error, **values)


def changes(site: Site, query: QueryParams) -> Response:
    """What the form's page asks for, to stay live. The form itself is left as it is."""
    values = _standing(site, query)
    run, seen = values["run"], query.get("seen", "")
    has_new_stops = any(stopped_at(part) > version_in(seen) for part in run.stopped)
    values |= {"has_new_stops": has_new_stops, "workspace": _workspace(run, query.get("at"))}
    return site.page("changes", **values, **_since(run, seen))


def _since(run: View, seen: str | None) -> dict[str, Any]:
    fired = transitions_since(run, seen) if seen else []
    answered = run.answers_after(fired[0].event - 1) if fired else []
    return {"transitions": fired[-_MAX_CHANGES:], "answered": answered[-_MAX_CHANGES:]}


def _standing(site: Site, query: QueryParams) -> dict[str, Any]:
    run = view(site.store, query.get("id", ""))
    said = [*run.warnings, *doing(run)]
    if run.state.activity not in (None, "working"):
        said += next_steps(site.store, run, site.location)
    has_files = workspace_of(run) is not None
    return {"run": run, "seen": mark_of(run), "doing": "\n".join(said), "has_files": has_files}


def _form(site: Site, query: QueryParams) -> dict[str, Any]:
    values = _standing(site, query)
    run = values["run"]
    question = question_in(run, query.get("part")) or question_in(run)
    in_trouble = question and run.at(question.escalation.address)
    return {
        **values,
        **_since(run, query.get("seen")),
        "workspace": _workspace(run, str(in_trouble.address) if in_trouble else None),
        "history": run.answers_after()[-MAX_LISTED:],
        "finished": _finished(run),
        "has_worker": run.workflow in workers(site.store),
        "question": question,
        "item": in_trouble and in_trouble.item,
        "output": in_trouble and output_of(in_trouble),
        "at_issue": at_issue,
        "max_listed": MAX_LISTED,
        "recorded": query.get("recorded"),
    }


def _finished(run: View) -> list[Part]:
    """The items or tasks beside those that have stopped."""
    team = run.at(run.stopped[0].address.of_stage).parts if run.stopped else []
    return [part for part in team if part.outcome]


def _workspace(run: View, at: str | None) -> dict[str, Any] | None:
    """The tree that the part with this address works in. Tasks and items have their own.

    The console never moves a branch, since that would run the repository's filters.
    """
    if (where := workspace_of(run)) is None:
        return None
    address = next((part.address for part in run.walk() if str(part.address) == at), None)
    is_final = run.status not in (Status.DONE, Status.ABORTED) or workspace.is_settled(run, where)
    found: dict[str, Any] = {"at": at, "branch": where.branch, "is_final": is_final}
    found |= {"files": None, "outlook": "", "trouble": "Its repository is not on this machine."}
    try:
        if tree := workspace.shown(run, address):
            found["branch"], found["outlook"] = tree.record.branch, outlook_of(run, tree).words
            found["files"] = workspace.changed_files(run, address)
    except StageError as error:
        found["trouble"] = error.reason
    return found
