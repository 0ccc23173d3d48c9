"""`fsm status`, and the summary of a run that other commands end with.

It is run often, so it imports little.
"""

import json
from collections.abc import Iterable, Iterator

import click

from fsm import Repository, Status
from fsm.ports.read import Part, View, view

from .._advice import answers_meanwhile, doing, next_steps
from .._backlog import backlog_of
from .._text import briefly_when, counted
from .options import existing_store, json_option, run_argument, store_option
from .output import aligned, reply, say, wants_json
from .workspace import where_its_work_is

_COLOURS = {"done": "green", "degraded": "magenta", "running": "cyan", "escalated": "yellow"}
_OUTPUT_LINES, _OUTPUT_CHARACTERS = 20, 2_000
_MAX_ITEMS = 20  # that are listed of a large batch


@click.command()
@run_argument
@store_option
@json_option
def status(run_id: str, location: str) -> None:
    """Show where a run stands and, if it rests, how to answer it."""
    with existing_store(location) as store:
        run = view(store, run_id)
        if wants_json():
            reply(run.state)
        else:
            show(store, run, location)


def show(store: Repository, run: View, location: str, *, stages: bool = True) -> None:
    """Under `--json`, the state is the document, and what a person must know goes to stderr."""
    status = "paused" if run.paused and run.status is Status.RUNNING else run.status
    status += ", but degraded" * (run.standing == "degraded")
    say(
        f"Run {run.run_id} of {run.workflow} is {status}.", colour=_COLOURS.get(run.standing, "red")
    )
    reply(run.state, stage_table(run) if stages else ())
    for text, colour in _paragraphs(store, run, location):
        if text:
            say(f"\n{text}", colour=colour)
    for line in () if wants_json() else last_output(run):
        say(line)


def _paragraphs(
    store: Repository, run: View, location: str
) -> Iterator[tuple[str | None, str | None]]:
    """Each with its colour. Those that do not apply are empty."""
    yield run.spent and f"Spent: {run.spent}.", None
    more = len(run.shortfalls) - _MAX_ITEMS
    yield "\n".join(run.shortfalls[:_MAX_ITEMS] + [f"And {more:,} more."] * (more > 0)), "magenta"
    yield "\n".join(run.warnings), "yellow"
    yield "\n".join(where_its_work_is(run)), None
    yield run.short_message if run.is_stuck else None, None
    yield "\n".join(doing(run)), None
    yield "\n".join(answers_meanwhile(run, location)), None
    yield str(run.escalation or ""), None
    yield _not_notified(run), "red"
    if run.status not in (Status.DONE, Status.ABORTED) and run.state.activity != "working":
        yield "\n".join(next_steps(store, run, location)), None


def _not_notified(run: View) -> str | None:
    due = run.notification
    if due and due.failed:
        numbers = ", ".join(str(number + 1) for number in due.failed)
        return (
            f"Not notified: channel {numbers} of notify has failed {counted(due.tries, 'time')}, "
            f"last at {briefly_when(due.at)}. A worker, or resuming the run, tries again."
        )
    return "Nobody has been notified yet." if due and not due.tries else None


def stage_table(run: View) -> Iterator[str]:
    has_spent, stories = bool(run.spent), backlog_of(run)

    def rows(parts: Iterable[Part], indent: str) -> Iterator[list[str]]:
        for part in parts:
            within, counts = _within(part)
            yield [
                indent + _named(part),
                part.state,
                part.result,
                "" if part.own_attempts is None else str(part.own_attempts),
                "" if part.score is None else str(part.score),
                *[part.spent] * has_spent,
                *(stories.get(part, ("", "")) if stories else ()),
                counts,
            ]
            yield from rows(within, indent + "  ")

    head = ["  STAGE", "STATE", "OUTCOME", "ATTEMPTS", "SCORE", *["SPENT"] * has_spent]
    head += [*["CHANGE", "TASK"] * bool(stories), ""]
    yield ""
    yield from aligned([head, *rows(run.stages, "  ")])


def _named(part: Part) -> str:
    """An item has its index too, which an answer takes."""
    return (
        part.name if part.label in (part.name, f"item {part.name}") else f"{part.name} {part.label}"
    )


def _within(part: Part) -> tuple[list[Part], str]:
    """The parts to list below it, and its counts. A large batch lists only items with trouble."""
    listed, batch = part.listed, part.batch
    if batch and listed[_MAX_ITEMS:]:
        return listed[:_MAX_ITEMS], f"{batch} ({_MAX_ITEMS} of {len(listed):,} with trouble follow)"
    return listed, str(batch or "")


def last_output(run: View) -> Iterator[str]:
    """The start of the last stage's output, if the run is done."""
    if run.status is not Status.DONE:
        return
    *_, (stage, output) = run.state.outputs.items()
    text = output
    if not isinstance(output, str):
        text = json.dumps(
            output, indent=2, ensure_ascii=False, default=lambda b: f"<{len(b)} bytes>"
        )
    if output is None or not text.strip():
        return
    lines = text.rstrip()[:_OUTPUT_CHARACTERS].split("\n")[:_OUTPUT_LINES]
    yield "\n  ".join([f"\nOutput of {stage}:", *lines])
    if "\n".join(lines) != text.rstrip():
        yield "  ... (--json gives all of it)"
