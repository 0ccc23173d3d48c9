"""The forms that change a run. Each refuses an answer to something that is no longer so."""

from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

import fsm
from fsm import Choice, DefinitionError, Error, Escalation, RefusedError
from fsm.ports.handle import check, read_json
from fsm.ports.read import Part, View, view

from .._advice import workers
from .._text import counted
from .._workspace.at_rest import without_filters
from . import run_pages
from .offers import OFFERS, Offer, Question, question_in
from .site import Site, link

MAX_PARTS = 200  # items that one answer reaches, since each is a commit of its own
_MOVED_ON = "the run has changed since you opened the page"


def resolve(site: Site, form: QueryParams) -> Response:
    run = view(site.store, form.get("id", ""))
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
        return run_pages.refused(site, form, error)
    return RedirectResponse(link("answer", id=run.run_id, recorded=1), 303)


def rollback(site: Site, form: QueryParams) -> Response:
    run, stage = view(site.store, form.get("id", "")), form.get("stage", "")
    try:
        _check_unchanged(run, form.get("seen", ""))
        if "sure" not in form:
            return _ask(site, "rollback", form, "Roll back", *_rolling_back(run, stage))
        fsm.rollback(site.store, run.run_id, stage, **_signed(form))
    except Error as error:
        return run_pages.refused(site, form, error)
    return RedirectResponse(link("answer", id=run.run_id, recorded=1), 303)


def resolve_group(site: Site, form: QueryParams) -> Response:
    """Each `run` field is the run as it was seen, a space, and its id."""
    name, offer = _chosen(form)
    given, runs = _given(offer, form), [field.partition(" ") for field in form.getlist("run")]
    if not runs:
        raise DefinitionError("no run is ticked")
    if "sure" not in form:
        what = counted(len(runs), "run")
        return _ask(site, "resolve-group", form, offer.label, what, offer.warning)
    answered, refusals = [], {}
    for seen, _, run_id in runs:
        try:
            _check_unchanged(run := view(site.store, run_id), seen)
            question = _check_fit(question_in(run), name)
            _record(site, run, question, offer, question.alike(), given)
            answered.append(run.workflow)
        except Error as error:
            refusals[run_id, seen] = error
    idle = sorted(set(answered) - workers(site.store))
    return site.page("answered", offer=offer, count=len(answered), refusals=refusals, idle=idle)


def _record(
    site: Site,
    run: View,
    question: Question | None,
    offer: Offer,
    parts: list[Part],
    given: dict[str, Any],
) -> None:
    with without_filters():
        for address in _addresses(run, question, offer, parts):
            fsm.resolve(site.store, run.run_id, offer.choice, **given, **address)


def _addresses(
    run: View, question: Question | None, offer: Offer, parts: list[Part]
) -> list[dict[str, Any]]:
    """For each answer to send, the arguments that say what it is for."""
    retries_all = offer is OFFERS["retry"] and len(parts) == len(run.stopped)
    if not question or offer.choice is Choice.ABORT or (retries_all and run.escalation):
        return [{"escalation": run.escalation and run.escalation.id}]
    if not (parts and question.part):
        return [_address(question.escalation, offer)]
    if len(parts) > MAX_PARTS:
        raise RefusedError(f"that answer can go to {MAX_PARTS} items at once, not {len(parts):,}")
    first, *others = (_address(part.escalation, offer) for part in parts)
    if question.part.address.within:  # these share the run's escalation, which the first closes
        others = [other | {"escalation": None} for other in others]
    return [first, *others]


def _address(escalation: Escalation | None, offer: Offer) -> dict[str, Any]:
    """If the answer does not fit this part, it is addressed all the same, for the run to refuse."""
    assert escalation
    fitting = (option for option in escalation.options if option.choice is offer.choice)
    return next(fitting, escalation.options[0]).arguments


def _chosen(form: QueryParams) -> tuple[str, Offer]:
    name = check.one_of(form.get("answer"), tuple(OFFERS), "the answer")
    return name, OFFERS[name]


def _signed(form: QueryParams) -> dict[str, Any]:
    by = check.name(form.get("by", "").strip(), "your name")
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
        return read_json(text)
    except ValueError as error:
        raise DefinitionError(f"{what} must be JSON: {error}") from None


def _check_fit(question: Question | None, name: str) -> Question:
    if not question or name not in question.offers():
        raise RefusedError(f"{OFFERS[name].label!r} does not fit this run")
    return question


def _check_unchanged(run: View, seen: str) -> None:
    if run_pages.has_changed(run, seen):
        raise RefusedError(_MOVED_ON)


def _subject(run: View, question: Question | None, offer: Offer, parts: list[Part]) -> str:
    if question is None or offer.choice is Choice.ABORT:
        return f"run {run.run_id}"
    if len(parts) > 1:
        return f"{len(parts):,} parts of {parts[0].address.stage} in run {run.run_id}"
    options = question.escalation.options
    reached = next((o.reaches for o in options if o.name == "write"), question.escalation.address)
    return f"{reached} in run {run.run_id}"


def _rolling_back(run: View, stage: str) -> tuple[str, str]:
    names = [part.name for part in run.reached]
    first = names.index(check.one_of(stage, tuple(names), "the stage"))
    again, parts = names[first:], (part for each in run.reached[first:] for part in each.walk())
    risky = {p.definition.name for p in parts if p.attempts and not p.definition.idempotent}
    warning = f"These will run again: {', '.join(again):.500}. Effects with an undo will be undone."
    if risky:
        warning += f" Not idempotent, and already run: {', '.join(sorted(risky)):.500}."
    return f"run {run.run_id}, to {stage}", warning


def _ask(site: Site, to: str, form: QueryParams, label: str, what: str, warning: str) -> Response:
    return site.page("sure", to=to, form=form, label=label, what=what, warning=warning)
