"""A run's report as JSON data. Markdown and HTML are made from this."""

from collections import Counter

from attrs import asdict
from attrs.filters import exclude

from ..._log.repository import Repository, brief_of
from ..calls import Call
from ..overview import Overview
from ..text import MAX_OUTPUT
from ..view import Part, View
from . import messages, metrics, steps
from .decisions import decisions
from .wording import Data, masked_data


def of_run(store: Repository, run: View) -> Data:
    counts, analysis = figures(run)
    return steps.heading(run) | {
        "escalation": messages.escalation(run, store.public_location),
        "headline": headline(Overview(store, [brief_of(run.summary)]), analysis),
        "shortfalls": run.shortfalls,
        "steps": {stage.name: _step(stage) for stage in run.stages},
        "calls": [_call(call) for call in run.calls],
        "workflow_metrics": metrics.workflow_metrics(counts),
        "failure_analysis": analysis,
        "decisions": decisions(run),
        "team_messages": [said for part in run.walk() for said in messages.team_messages(part)],
    }


def headline(overview: Overview, analysis: list[Data]) -> Data:
    failures = Counter[str]()
    for entry in analysis:
        failures[entry["failure_type"]] += entry["failures"]
    return overview.headline | {"failures": dict(failures.most_common())}


def _step(part: Part) -> Data:
    own, key = steps.step(part), steps.parts_key(part)
    inner = {each.name: _step(each) for each in part.parts}
    return own | {key: list(inner.values()) if key == "tasks" else inner} if inner else own


def _call(call: Call) -> Data:
    where = {"stage": str(call.address.of_stage), "task": call.address.task}
    values = {
        "arguments": masked_data(call.arguments),
        "result": masked_data(call.result, MAX_OUTPUT),
    }
    return where | asdict(call, recurse=False, filter=exclude("address")) | values


def figures(run: View) -> tuple[Counter[str], list[Data]]:
    return metrics.total(
        [*map(metrics.figures_of, run.walk()), *map(metrics.figures_of_gone, run.gone)]
    )
