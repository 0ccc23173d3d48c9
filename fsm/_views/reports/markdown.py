"""A report in Markdown."""

from collections.abc import Iterator

from ..story import Moment, effects_of, stories_of
from ..view import Part, View
from . import decisions, markup
from .wording import METRICS_NOTE, Data, figures, recovery

_FACTS = "workflow", "status", "activity", "waits_for", "wakes_at", "started", "updated"
_ONLY_TROUBLE = (
    "Of a large batch, only the items that met trouble are listed. The JSON has them all."
)


def of_run(run: View, report: Data) -> str:
    parts = list(run.walk(listed=True))
    facts = {key: report[key] for key in _FACTS if key in report}
    facts |= {"status": run.standing, "spent": run.spent, "recovery": recovery(report["headline"])}
    blocks = [f"# Run {markup.text(run.run_id)}", markup.fields(facts)]
    blocks += [f"- {markup.text(sentence)}" for sentence in run.shortfalls + run.warnings]
    if escalation := report["escalation"]:
        long, short = escalation["messages"].values()
        blocks += [long] if "approve" in escalation["choices"] else [long, markup.block(short)]
    blocks += ["## Stages", markup.table([_row(part) for part in parts])]
    if any(part.batch and part.batch.is_large for part in parts):
        blocks.append(_ONLY_TROUBLE)
    blocks += ["## Story", *_story(run)]
    blocks += ["## Decision Log", *_decisions(report["decisions"])]
    if report["team_messages"]:
        blocks += ["## Team Messages", *_team_messages(report["team_messages"])]
    return _joined([*blocks, *metrics_of(report)])


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _row(part: Part) -> Data:
    return {
        "stage": str(part.address),
        "state": part.state,
        "outcome": "; ".join(str(words) for words in (part.result, part.batch) if words),
        "attempts": part.own_attempts,
        "pacs_score": part.score,
        "spent": part.spent or None,
        "item": part.label if part.is_item else None,
        "uses": part.definition.uses and part.definition.uses.name,
    }


def _story(run: View) -> Iterator[str]:
    for part, moments, _ in stories_of(run):
        if moments:
            yield f"### {markup.text(part.title)}"
            yield "\n".join(map(_told, moments))
    if effects := effects_of(run):
        yield "## Effects"
        yield "\n".join(map(_told, effects))


def _told(moment: Moment) -> str:
    what = markup.text(moment.what)
    beside = ", ".join(filter(None, [*moment.marks, moment.spent]))
    line = f"- **{what}**" if moment.kind == "attempt" else f"- {what}"
    shown = ((f"{key}: " if key else "", text) for key, text in moment.texts if key != "Traceback")
    texts = (f"  - {caption}{markup.text(text)}" for caption, text in shown)
    return "\n".join([line + (f" ({beside})" if beside else ""), *texts])


def _decisions(entries: list[Data]) -> Iterator[str]:
    if not entries:
        yield "Nothing has needed a decision."
    for entry in entries:
        yield f"### {markup.text(decisions.title(entry))}"
        lines = [f"- **When**: {entry['timestamp']}, event {entry['event']}"]
        if entry["reference"]:
            lines.append(f"- **Reference**: {markup.code(entry['reference'])}")
        yield "\n".join(filter(None, [*lines, markup.fields(decisions.shown(entry))]))


def _team_messages(exchanges: list[Data]) -> Iterator[str]:
    for said in exchanges:
        yield f"### Task {markup.text(said['stage'] + '/' + said['task'])}, event {said['event']}"
        yield f"From {markup.text(said['teammate'] or 'the teammate')} to the team lead:"
        yield markup.block(said["report"])
        if said["reply"]:
            yield "The team lead's reply:"
            yield markup.block(said["reply"])


def metrics_of(report: Data) -> Iterator[str]:
    yield "## Recovery Metrics"
    yield METRICS_NOTE
    yield markup.fields(figures(report))
    yield "## Failure Analysis"
    analysis = report["failure_analysis"]
    yield markup.table(analysis) if analysis else "Nothing has failed."
