"""The forms that change a run. Each refuses an answer to something that is no longer so."""

import json
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

import fsm
from fsm import Choice, DefinitionError, Error, RefusedError, host
from fsm.host import Run, Unit

from .._workspace.at_rest import without_filters
from . import run_pages
from .offers import OFFERS, Offer, Question, question_in
from .site import Site, link, status_for

MAX_PARTS = 200  # items that one answer reaches, since each is a commit of its own
_MOVED_ON = "the run has changed since you opened the page"


def resolve(site: Site, form: QueryParams) -> Response:
    run = host.read_run(site.store, form.get("id", ""))
    try:
        name, offer = _chosen(form)
        given = _given(offer, form)
        question = question_in(run, form.get("part"))
        if "stop" in form or offer.choice is not Choice.ABORT:  # a run at work has no escalation
            if not run_pages.is_about(form, question):
                raise RefusedError(_MOVED_ON)
            _check_fit(question, name)
        parts = question.alike() if question and "alike" in form and offer.takes != "output" else []
        if (offer.warning or parts) and "sure" not in form:
            what = _subject(run, question, offer, parts)
            return _ask(site, "resolve", form, offer.label, what, offer.warning)
        _record(site, run, question, offer, parts, given)
    except Error as error:
        return run_pages.refused(site, form, error, status_for(error))
    return RedirectResponse(link("answer", id=run.run_id, recorded=1), 303)


def rollback(site: Site, form: QueryParams) -> Response:
    run, stage = host.read_run(site.store, form.get("id", "")), form.get("stage", "")
    try:
        _check_unchanged(site, run, form.get("seen", ""))
        if "sure" not in form:
            return _ask(site, "rollback", form, "Roll back", *_rolling_back(run, stage))
        fsm.rollback(site.store, run.run_id, stage, **_signed(form))
    except Error as error:
        return run_pages.refused(site, form, error, status_for(error))
    return RedirectResponse(link("answer", id=run.run_id, recorded=1), 303)


def resolve_group(site: Site, form: QueryParams) -> Response:
    """Each `run` field is the run as it was seen, a space, and its id."""
    name, offer = _chosen(form)
    given, runs = _given(offer, form), [field.partition(" ") for field in form.getlist("run")]
    if not runs:
        raise DefinitionError("no run is ticked")
    if "sure" not in form:
        what = host.counted(len(runs), "run")
        return _ask(site, "resolve-group", form, offer.label, what, offer.warning)
    answered, refusals = [], {}
    for seen, _, run_id in runs:
        try:
            _check_unchanged(site, run := host.read_run(site.store, run_id), seen)
            question = _check_fit(question_in(run), name)
            _record(site, run, question, offer, question.alike(), given)
            answered.append(run.plan.name)
        except Error as error:
            refusals[run_id, seen] = error
    idle = sorted(set(answered) - site.workers())
    return site.page("answered", offer=offer, count=len(answered), refusals=refusals, idle=idle)


def _record(
    site: Site,
    run: Run,
    question: Question | None,
    offer: Offer,
    parts: list[Unit],
    given: dict[str, Any],
) -> None:
    def send(**address: Any) -> None:
        with without_filters():
            fsm.resolve(site.store, run.run_id, offer.choice, **given, **address)

    stop = run.current and run.current.stop
    retries_all = offer is OFFERS["retry"] and len(parts) == len(host.stopped_parts(run))
    if not (question and question.part) or offer.choice is Choice.ABORT or (retries_all and stop):
        return send(escalation=stop and stop.id)
    if len(parts) > MAX_PARTS:
        raise RefusedError(f"that answer can go to {MAX_PARTS} items at once, not {len(parts):,}")
    for part in parts or [question.part]:
        # Within a child only the outermost id is checked, and the first answer closes that one.
        opened, stop = stop if part.run.parent else part.stop, None
        named = {"item": part.index} if part.is_item else {"task": part.task}
        send(escalation=opened and opened.id, **named)
    return None


def _chosen(form: QueryParams) -> tuple[str, Offer]:
    name = host.check.one_of(form.get("answer"), tuple(OFFERS), "the answer")
    return name, OFFERS[name]


def _signed(form: QueryParams) -> dict[str, Any]:
    by = host.check.name(form.get("by", "").strip(), "your name")
    return {"note": form.get("note", ""), "by": by}


def _given(offer: Offer, form: QueryParams) -> dict[str, Any]:
    given = _signed(form)
    if offer.takes == "output":
        text = form.get("output", "")
        given["output"] = _json(text, "the output") if form.get("as") == "json" else text
    if offer.takes == "inputs" and form.get("inputs", "").strip():
        given["inputs"] = _json(form["inputs"], "the inputs")
    return given


def _json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DefinitionError(f"{what} must be JSON: {error}") from None


def _check_fit(question: Question | None, name: str) -> Question:
    if not question or name not in question.offers():
        raise RefusedError(f"{OFFERS[name].label!r} does not fit this run")
    return question


def _check_unchanged(site: Site, run: Run, seen: str) -> None:
    if run_pages.has_changed(site, run, seen):
        raise RefusedError(_MOVED_ON)


def _subject(run: Run, question: Question | None, offer: Offer, parts: list[Unit]) -> str:
    if question is None or offer.choice is Choice.ABORT:
        return f"run {run.run_id}"
    if len(parts) > 1:
        return f"{len(parts):,} parts of {parts[0].stage} in run {run.run_id}"
    return f"{run_pages.place_of(question.reached)} in run {run.run_id}"


def _rolling_back(run: Run, stage: str) -> tuple[str, str]:
    names = list(run.trail)
    again = names[names.index(host.check.one_of(stage, tuple(names), "the stage")) :]
    units = host.family(run.trail[name] for name in again)
    risky = {unit.plan.name for unit in units if unit.attempt and not unit.plan.idempotent}
    warning = f"These will run again: {', '.join(again):.500}. Effects with an undo will be undone."
    if risky:
        warning += f" Not idempotent, and already run: {', '.join(sorted(risky)):.500}."
    return f"run {run.run_id}, to {stage}", warning


def _ask(site: Site, to: str, form: QueryParams, label: str, what: str, warning: str) -> Response:
    return site.page("sure", to=to, form=form, label=label, what=what, warning=warning)
