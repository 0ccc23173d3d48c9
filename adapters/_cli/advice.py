"""What to do next with a run, as commands that work when pasted into the same shell."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fsm import Choice, Escalation, Repository, StoreError, host
from fsm.host import (
    PRINTED,
    Meaning,
    Run,
    Unit,
    addressee,
    answer_options,
    family,
    meaning_of,
    speaker,
)

from .._stores.locations import without_password
from .options import DEFAULT_STORE
from .output import place

_PURPOSES = {
    Choice.APPROVE: "Let it go on",
    Choice.RETRY: "Try again (add --note TEXT for guidance, or --input KEY=VALUE)",
    Choice.ACCEPT: "Take its last output as it is",
    Choice.SKIP: "Go on without it",
    Choice.ABORT: "End the run for good",
}
_BY_CAUSE: dict[tuple[str, Choice], str] = {
    ("effect", Choice.RETRY): "Say that it did not happen",
    ("limit", Choice.RETRY): "Go on where it was, once you have raised the limit",
    ("undo", Choice.RETRY): "Try the undo again",
    ("undo", Choice.SKIP): "Go on without this undo",
}


def command_line(name: str, arguments: Sequence[str], options: Sequence[str] = ()) -> str:
    if any(argument.startswith("-") for argument in arguments):
        return shlex.join(["fsm", name, *options, "--", *arguments])
    return shlex.join(["fsm", name, *arguments, *options])


def store_words(location: str) -> list[str]:
    """The option that names this store, with no password in it."""
    from_environment = os.environ.get("FSM_STORE")
    if location == DEFAULT_STORE and not from_environment:
        return []
    public = without_password(location)
    return [] if public != location == from_environment else ["--store", public]


def has_worker(store: Repository, workflow: str) -> bool:
    with suppress(StoreError):  # a read-only store may be unable to tell
        return workflow in host.workers_of(store)
    return False


def _is_driven(store: Repository, run: Run) -> bool:
    with suppress(StoreError):
        return bool(run.open) and store.is_held(run.run_id)
    return False


def worker_command(run: Run, location: str) -> str:
    return command_line("worker", [run.plan.source or "MODULE:NAME"], store_words(location))


def next_steps(
    runs: Repository, run: Run, escalation: Escalation | None, location: str
) -> Iterator[str]:
    """For a run that is not over: how to answer it if it rests, and how to carry on."""
    if location.lower() == "memory:":
        yield "The store was in memory, so the run ends here. To resume runs, keep them in a file."
        return
    store = store_words(location)
    if escalation:
        unit = speaker(run.stages[escalation.stage])
        if unit.history and any(topic == PRINTED for topic, _ in unit.notes):
            where = place(unit.place, unit.task)
            yield f"To see what it printed: {command_line('output', [run.run_id, where], store)}"
        yield from _answers(run, escalation, store)
        opening = "Then carry on"
    else:
        opening = "Carry on" if run.paused else "If nothing is working on it, carry on"
    if _has_hosts_work(run):
        yield f"{opening} from the agent or program that does its work, as run {run.run_id!r}."
    elif not escalation and _is_driven(runs, run):
        yield "Its driver is alive, and goes on by itself."
    elif has_worker(runs, run.plan.name):
        yield f"A worker is running, and goes on from {'your answer' if escalation else 'here'}."
    else:
        if run.plan.source:
            yield f"{opening} with:\n    {command_line('resume', [run.run_id], store)}"
        else:
            yield f"{opening} by running its program again, with the run id {run.run_id!r}."
        yield f"Or leave that to a worker: {worker_command(run, location)}"
    if store and store[-1] != location:
        yield "The store's password is left out: set PGPASSWORD, or put the whole URL in FSM_STORE."


def _has_hosts_work(run: Run) -> bool:
    """Work with no `run` is done by an MCP agent, or a host that steps the run."""
    units = list(family(run.stages.values()))
    work = (unit.plan for unit in units if not (unit.tasks or unit.plan.child))
    reviews = (review for unit in units for review in (unit.plan.item or unit.plan).reviews)
    return any(part.run is None for part in work) or any(part.run is None for part in reviews)


def _answers(run: Run, escalation: Escalation, store: list[str]) -> Iterator[str]:
    unit, reached = speaker(run.stages[escalation.stage]), addressee(run, escalation)
    yield "Answer with one of these."
    for choice in escalation.choices:
        purpose, options = _PURPOSES[choice], [*answer_options(escalation, choice), *store]
        if choice is Choice.ACCEPT and not _has_output(reached):
            purpose = "Give the output yourself, in place of TEXT"
            options += ["--output", "TEXT"]
        if choice in (Choice.ACCEPT, Choice.SKIP) and (reached.is_item or reached.run.parent):
            purpose += f" ({place(reached.place, reached.task)})"
        if choice is Choice.RETRY and Meaning.BEFORE_WORK in meaning_of(
            unit.stop.rule if unit.stop else ""
        ):
            purpose = "Be asked again, after a change with --note TEXT or --input KEY=VALUE"
        if unit.stop and (particular := _BY_CAUSE.get((unit.stop.cause, choice))):
            purpose = particular
            if unit.stop.cause == "effect":
                happened = command_line(
                    "resolve", [run.run_id, choice], [*options, "--output-json", "RESULT"]
                )
                yield f"  Say that it did happen, with its RESULT:\n    {happened}"
        yield f"  {purpose}:\n    {command_line('resolve', [run.run_id, choice], options)}"
    if len(escalation.items) > 1:
        yield (
            f"{len(escalation.items):,} items have stopped. To answer another, give --item INDEX "
            "and leave out --escalation."
        )


def _has_output(unit: Unit) -> bool:
    file = None if unit.fallback else host.output_file_of(unit)
    return unit.output is not None or bool(file and Path(file).is_file())
