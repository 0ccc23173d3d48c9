"""The forms that change a run. Each refuses an answer if the run has changed under it.

An answer is first tried out on a copy of the run. If it covers several items, or bears on an effect
or on work that must not be repeated, the person is shown that and asked to confirm.

An answer to one run is one commit. A group's is one for each run: those that have changed, do not
fit or cannot be read are left out and named, and the others are answered.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

import fsm
from fsm import Choice, DefinitionError, Error, RefusedError
from fsm.core import Answer
from fsm.ports.drive import Replica, now
from fsm.ports.handle import check, read_json
from fsm.ports.read import Part, View, view

from .._advice import worker_command, workers
from .._text import counted
from .._workspace.at_rest import without_filters
from . import run_pages, staleness
from .offers import OFFERS, ROLLBACK, Offer, Question, at_issue, question_in, stopped_at
from .site import Site, link


class Preview(NamedTuple):
    """An answer to one run, tried out and not yet recorded."""

    run: View
    arguments: dict[str, Any]  # of `fsm.resolve`
    covers: list[tuple[Part, Any]]  # each part that it answers, and what is at issue there
    outlook: dict[str, list[str]]  # effects and work, by what will become of them


def resolve(site: Site, form: QueryParams) -> Response:
    run = view(site.store, form.get("id", ""))
    try:
        name, offer = _chosen(form)
        question = question_in(run, form.get("part"))
        is_asked = "stop" in form or offer.choice is not Choice.ABORT  # a run at work asks nothing
        is_same_run = staleness.is_same_run(run, form.get("seen", ""))
        staleness.require(staleness.is_about(form, question) if is_asked else is_same_run)
        seen = staleness.version_in(form["seen"]) if "alike" in form else None
        preview = _preview(
            site, run, question if is_asked else None, name, _given(offer, form), seen
        )
        count = str(len(preview.covers))
        if "sure" not in form and (offer.warning or preview.outlook or "alike" in form):
            return _confirmation(site, "resolve", form.multi_items(), offer, [preview], sure=count)
        staleness.require(form.get("sure", count) == count)
        _record(site, preview)
    except Error as error:
        return run_pages.refused(site, form, error)
    return RedirectResponse(link("answer", id=run.run_id, recorded=count), 303)


def rollback(site: Site, form: QueryParams) -> Response:
    run = view(site.store, form.get("id", ""))
    try:
        staleness.require_unchanged(run, form.get("seen", ""))
        names = tuple(part.name for part in run.reached)
        stage = check.one_of(form.get("stage"), names, "the stage")
        item = _json(form["item"], "the item") if form.get("item", "").strip() else None
        details: dict[str, Any] = _signed(form) | {"item": item}
        if "sure" not in form:
            outlook = _try_out(site, run, lambda copy: copy.rolling_back(stage, **details))
            first, *later = (part.title for part in run.reached[names.index(stage) :])
            if item is not None:
                first = run.at(fsm.Address(stage, str(item))).title
            preview = Preview(run, details, [], {"Will be done again": [first, *later]} | outlook)
            what = f"run {run.run_id}, to {first}"
            return _confirmation(
                site, "rollback", form.multi_items(), ROLLBACK, [preview], what=what
            )
        fsm.rollback(site.store, run.run_id, stage, **details)
    except Error as error:
        return run_pages.refused(site, form, error)
    return RedirectResponse(link("answer", id=run.run_id, recorded=1), 303)


def resolve_group(site: Site, form: QueryParams) -> Response:
    """Each `run` field is the run as it was seen, a space, and its id."""
    name, offer = _chosen(form)
    given, previews, refusals = _given(offer, form), {}, {}
    if not offer.fits_many:
        raise DefinitionError(f"{offer.label!r} is for one run at a time")
    if "run" not in form:
        raise DefinitionError("no run is ticked")
    for field in form.getlist("run"):
        seen, _, run_id = field.partition(" ")
        try:
            staleness.require_unchanged(run := view(site.store, run_id), seen)
            preview = _preview(site, run, question_in(run), name, given, run.version)
            if "sure" in form:
                _record(site, preview)
            previews[field] = preview
        except Error as error:
            refusals[run_id, seen] = error
    tried = list(previews.values())
    if tried and "sure" not in form:  # what is left out now stays so
        fields = [
            (key, text) for key, text in form.multi_items() if key != "run" or text in previews
        ]
        return _confirmation(site, "resolve-group", fields, offer, tried, refusals=refusals)
    served = workers(site.store)
    idle = {t.run.workflow: worker_command(t.run, site.location) for t in tried}
    return site.page(
        "answered",
        200 if tried else 409,
        offer=offer,
        what=tried and _subject(tried, offer),
        refusals=refusals,
        idle={workflow: line for workflow, line in idle.items() if workflow not in served},
    )


def _preview(
    site: Site,
    run: View,
    question: Question | None,
    name: str,
    given: dict[str, Any],
    alike_at: int | None,
) -> Preview:
    """With `alike_at`, it is also for the parts that had stopped the same way at that version."""
    offer = OFFERS[name]
    if name not in (question.offers() if question else ["abort"]):
        raise RefusedError(f"{offer.label!r} does not fit this run")
    address: dict[str, Any] = {"escalation": run.escalation and run.escalation.id}
    covers = []
    if question and offer.choice is not Choice.ABORT:
        if alike_at is not None and offer.fits_many and (parts := question.alike(alike_at)):
            address = _naming(parts)
            covers = [(part, at_issue(part, part.stop.reason)) for part in parts if part.stop]
        else:
            option = next(o for o in question.escalation.options if o.choice is offer.choice)
            address = option.arguments
            reached = run.at(option.reaches)
            covers = [(reached, at_issue(reached, question.escalation.reason))]
    arguments = {"choice": offer.choice, **given, **address}
    outlook = _try_out(site, run, lambda copy: copy.answering(Answer(**arguments)))
    return Preview(run, arguments, covers, outlook)


def _naming(parts: list[Part]) -> dict[str, Any]:
    """The newest escalation's id has the run refuse the answer if any of them has stopped since."""
    address = {"escalation": f"e{max(map(stopped_at, parts))}"}
    if parts[0].is_item:
        return address | {"item": [part.index for part in parts]}
    return address | {"task": [part.name for part in parts]}


def _try_out(site: Site, run: View, inputs: Callable[[Replica], list[Any]]) -> dict[str, list[str]]:
    copy = Replica(run.run_id)
    copy.read(site.store.read(run.run_id))
    with without_filters():
        return copy.try_out(inputs(copy), now())


def _record(site: Site, preview: Preview) -> None:
    with without_filters():
        fsm.resolve(site.store, preview.run.run_id, **preview.arguments)


def _chosen(form: QueryParams) -> tuple[str, Offer]:
    name = check.one_of(form.get("answer"), tuple(OFFERS), "the answer")
    return name, OFFERS[name]


def _signed(form: QueryParams) -> dict[str, Any]:
    by = check.name(form.get("by", "").strip(), "your name")
    return {"note": form.get("note", ""), "by": by}


def _given(offer: Offer, form: QueryParams) -> dict[str, Any]:
    given, text = _signed(form), form.get(offer.takes, "")
    if offer.takes == "inputs":
        return given | ({"inputs": _json(text, "the inputs")} if text.strip() else {})
    if not offer.takes:
        return given
    if not text.strip():
        raise DefinitionError(f"the {offer.takes} is empty. If it is nothing, give null as JSON")
    is_json = f"{offer.takes}-is-json" in form
    return given | {"output": _json(text, f"the {offer.takes}") if is_json else text}


def _json(text: str, what: str) -> Any:
    try:
        return read_json(text)
    except ValueError as error:
        raise DefinitionError(f"{what} must be JSON: {error}") from None


def _subject(previews: list[Preview], offer: Offer) -> str:
    """Such as "4 calls in 2 runs"."""
    parts = [part for preview in previews for part, _ in preview.covers]
    runs = counted(len(previews), "run") if previews[1:] else f"run {previews[0].run.run_id}"
    if len(parts) == 1:
        return f"{parts[0].title} in {runs}"
    nouns = Counter(offer.counts or _noun(part) for part in parts)
    if nouns.keys() <= {"stage"}:
        return runs
    return f"{' and '.join(counted(count, noun) for noun, count in nouns.items())} in {runs}"


def _noun(part: Part) -> str:
    return "stage" if part.address.task is None else "item" if part.is_item else "task"


def _confirmation(
    site: Site,
    to: str,
    fields: Sequence[tuple[str, str]],
    offer: Offer,
    previews: list[Preview],
    **values: Any,
) -> Response:
    usual = {"what": _subject(previews, offer), "sure": "yes", "refusals": {}}
    return site.page(
        "confirm", to=to, fields=fields, offer=offer, previews=previews, **usual | values
    )
