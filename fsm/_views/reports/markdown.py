"""A report in Markdown."""

from collections.abc import Iterator

from . import markup
from .decisions import title
from .document import Data, analysis_table, figures
from .wording import where


def of_run(report: Data) -> str:
    spent = ("cost", "tokens") if "cost" in report else ()
    facts = {key: report[key] for key in ("workflow", "status", "started", "updated", *spent)}
    blocks = [f"# Run {markup.text(report['run_id'])}", markup.fields(facts)]
    if escalation := report["escalation"]:
        blocks += [escalation["messages"]["long"], markup.block(escalation["messages"]["short"])]
    columns = "stage", "state", "outcome", "attempts", "pacs_score"
    blocks += ["## Stages", markup.table((*columns, *spent), _stage_rows(report["steps"], spent))]
    if calls := list(_calls(report["steps"])):
        blocks += ["## Steps and Effects", *calls]
    blocks += ["## Decision Log", *_decisions(report["decisions"])]
    if report["team_messages"]:
        blocks += ["## Team Messages", *_team_messages(report["team_messages"])]
    return _joined([*blocks, *_figures(report)])


def of_store(report: Data) -> str:
    counts = markup.fields({"runs": report["runs"]} | report["statuses"])
    blocks = ["# All runs", counts, *_figures(report)]
    if report["unreadable"]:
        rows = (run.values() for run in report["unreadable"])
        blocks += ["## Runs That Could Not Be Read", markup.table(("run", "error"), rows)]
    return _joined(blocks)


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _stage_rows(steps: Data, spent: tuple[str, ...]) -> Iterator[list[object]]:
    for stage, own in steps.items():
        for step in (own, *own.get("tasks", ())):
            score = step["pacs_score"]
            yield [
                where(stage, step.get("task_id")),
                step["completion_status"],
                step["outcome"] or "",
                step["attempt_count"],
                "" if score is None else score,
                *(step.get(key, "") for key in spent),
            ]


def _calls(steps: Data) -> Iterator[str]:
    for stage, own in steps.items():
        for step in (own, *own.get("tasks", ())):
            for attempt in (each for each in step["retry_history"] if "calls" in each):
                place = markup.text(where(stage, step.get("task_id")))
                yield f"### {place}, Attempt {attempt['attempt']}"
                yield markup.block("\n".join(attempt["calls"]))


def _decisions(entries: list[Data]) -> Iterator[str]:
    if not entries:
        yield "Nothing has needed a decision."
    for entry in entries:
        yield f"### {markup.text(title(entry))}"
        lines = [f"- **When**: {entry['timestamp']}, event {entry['event']}"]
        if entry["reference"]:
            target = markup.code(entry["reference"])
            lines.append(f"- **Reference**: [state.yaml](state.yaml) → {target}")
        yield "\n".join(filter(None, [*lines, markup.fields(entry["details"])]))


def _team_messages(exchanges: list[Data]) -> Iterator[str]:
    for said in exchanges:
        yield f"### Task {markup.text(where(said['stage'], said['task']))}, event {said['event']}"
        yield f"From {markup.text(said['teammate'] or 'the teammate')} to the team lead:"
        yield markup.block(said["report"])
        if said["reply"]:
            yield "The team lead's reply:"
            yield markup.block(said["reply"])


def _figures(report: Data) -> Iterator[str]:
    yield "## Recovery Metrics"
    yield markup.fields(figures(report))
    yield "## Failure Analysis"
    analysis = report["failure_analysis"]
    yield markup.table(*analysis_table(analysis)) if analysis else "Nothing has failed."
