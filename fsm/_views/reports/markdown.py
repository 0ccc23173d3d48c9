"""A report in Markdown."""

from collections.abc import Iterator

from ..history import History
from . import decisions, markup
from .document import METRICS_NOTE, analysis_table, figures, recovery, rows
from .wording import Data


def of_run(history: History, report: Data) -> str:
    shown = rows(history)
    spent = ("cost", "tokens") if "cost" in report else ()
    keys = "workflow", "status", "activity", "waits_for", "wakes_at", "started", "updated", *spent
    facts = {key: report[key] for key in keys if key in report} | {"recovery": recovery(report)}
    extra = (*spent, "uses") if any("uses" in row["step"] for row in shown) else spent
    blocks = [f"# Run {markup.text(report['run_id'])}", markup.fields(facts)]
    if escalation := report["escalation"]:
        blocks += [escalation["messages"]["long"], markup.block(escalation["messages"]["short"])]
    columns = "stage", "state", "outcome", "attempts", "pacs_score"
    blocks += ["## Stages", markup.table((*columns, *extra), _stage_rows(shown, extra))]
    blocks += _batches(shown)
    if calls := list(_calls(shown)):
        blocks += ["## Steps and Effects", *calls]
    blocks += ["## Decision Log", *_decisions(report["decisions"])]
    if report["team_messages"]:
        blocks += ["## Team Messages", *_team_messages(report["team_messages"])]
    return _joined([*blocks, *_figures(report)])


def of_store(report: Data) -> str:
    headline = report["headline"]
    spent = {key: headline[key] for key in ("cost", "tokens") if headline[key]}
    counts = markup.fields({"runs": report["runs"]} | report["statuses"] | spent)
    blocks = ["# All runs", headline["summary"], counts, *_figures(report)]
    if report["unreadable"]:
        runs = (run.values() for run in report["unreadable"])
        blocks += ["## Runs That Could Not Be Read", markup.table(("run", "error"), runs)]
    return _joined(blocks)


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _stage_rows(shown: list[Data], extra: tuple[str, ...]) -> Iterator[list[object]]:
    for row in shown:
        step, score = row["step"], row["step"]["pacs_score"]
        yield [
            row["name"],
            step["completion_status"],
            "; ".join(str(part) for part in (row["outcome"], row["batch"]) if part),
            step["attempt_count"],
            "" if score is None else score,
            *(step.get(key, "") for key in extra),
        ]


def _batches(shown: list[Data]) -> Iterator[str]:
    if any(row["batch"] and row["batch"].is_large for row in shown):
        yield "Of a large batch, only the items that met trouble are listed. The JSON has them all."


def _calls(shown: list[Data]) -> Iterator[str]:
    for row in shown:
        for attempt in (each for each in row["step"]["retry_history"] if "calls" in each):
            yield f"### {markup.text(row['name'])}, Attempt {attempt['attempt']}"
            yield markup.block("\n".join(attempt["calls"]))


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


def _figures(report: Data) -> Iterator[str]:
    yield "## Recovery Metrics"
    yield METRICS_NOTE
    yield markup.fields(figures(report))
    yield "## Failure Analysis"
    analysis = report["failure_analysis"]
    yield markup.table(*analysis_table(analysis)) if analysis else "Nothing has failed."
