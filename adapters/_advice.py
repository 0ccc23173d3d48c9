"""What to do next with a run, as commands that work when pasted into the same shell."""

import getpass
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fsm import Choice, Escalation, Repository, RunState, StoreError, host
from fsm.host import (
    PRINTED,
    Activity,
    Meaning,
    Printed,
    Run,
    Unit,
    addressee,
    answer_options,
    counted,
    family,
    meaning_of,
    notice_due,
    now,
    speaker,
)

from ._stores.locations import without_password
from ._text import briefly_when, place

DEFAULT_STORE = ".fsm/runs.db"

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


def login() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None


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


_WAITS = 5  # that are shown
_DOING = {
    Activity.WORKING: "It is working: a driver has it.",
    Activity.WAITING: "It is waiting.",
    Activity.READY: "It is ready, and no driver has it yet.",
    Activity.ORPHANED: "It is orphaned: its driver died in the middle of the work.",
    Activity.HOSTED: "It is hosted: an agent or a program that steps it has the work.",
}


def doing(run: Run, state: RunState, store: Repository) -> Iterator[str]:
    if state.activity is None:
        return
    yield f"\n{_DOING[state.activity]}"
    if state.activity is Activity.READY:
        return
    together: dict[str | float, list[Unit]] = {}  # by their service, or else their time
    for unit in run.open.values():
        if unit.action and unit.action.until:
            key = unit.held.service.name if unit.held else unit.action.until
            together.setdefault(key, []).append(unit)
    for first, *others in islice(together.values(), _WAITS):
        verb = f"and {len(others):,} more wait" if others else "waits"
        yield f"  {place(first.place, first.task)} {verb} {_what_for(first, store)}."
    if len(together) > _WAITS:
        yield "  Others wait too."


def _what_for(unit: Unit, store: Repository) -> str:
    assert unit.action and unit.action.until
    if not unit.held:
        return f"to try again at {briefly_when(unit.action.until)}"
    name = unit.held.service.name
    health = host.health_of(store, name)
    opens = max(health.opens_at() if unit.action.gate else unit.action.until, now())
    if health.since is None:
        return f"for a turn at the service {name!r}"
    trouble = "down" if health.down else "failing"
    return (
        f"for the service {name!r}, which has been {trouble} since {briefly_when(health.since)}.\n"
        f"    The next try is due at {briefly_when(opens)}"
    )


def untold(run: Run, escalation: Escalation) -> Iterator[str]:
    told = run.telling
    if notice_due(run) is None:
        return
    if told is None or told.escalation != escalation.id:
        yield "\nNobody has been notified yet."
    elif told.failed:
        numbers = ", ".join(str(number + 1) for number in told.failed)
        yield (
            f"\nNot notified: channel {numbers} of notify has failed "
            f"{counted(told.tries, 'time')}, last at {briefly_when(told.at)}. "
            "A worker, or resuming the run, tries again."
        )


def heading(piece: Printed) -> str:
    parts = [
        piece.attempt and f"attempt {piece.attempt}",
        piece.revision and f"revision {piece.revision}",
        piece.role != "work" and " ".join(filter(None, [piece.role, piece.gate])),
    ]
    what = ", ".join(part for part in parts if part)
    return f"[{place(piece.stage, piece.task)}] {what}: {piece.command}"
