"""What the command line and the console both say of a run: what it is doing, and what to do next.

The commands that they offer work when pasted into the same shell.
"""

import getpass
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from fsm import Escalation, RefusedError, Repository, StoreError
from fsm.ports.read import Part, View, view

from ._stores.locations import without_password
from ._text import briefly_when, counted

DEFAULT_STORE = ".fsm/runs.db"
_MAX_WAITS = 5  # that are shown
_MAX_NAMED = 20  # stopped items
_DOING = {
    "working": "It is working: a driver has it.",
    "waiting": "It is waiting.",
    "ready": "It is ready, and no driver has it yet.",
    "orphaned": "It is orphaned: its driver died in the middle of the work.",
    "hosted": "It is hosted: an agent or a program that steps it has the work.",
}


def login() -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None


def command_line(name: str, arguments: Sequence[str], options: Sequence[str] = ()) -> str:
    if any(argument.startswith("-") for argument in arguments):
        return shlex.join(["fsm", *name.split(), *options, "--", *arguments])
    return shlex.join(["fsm", *name.split(), *arguments, *options])


def store_words(location: str) -> list[str]:
    """The option that names this store, with no password in it."""
    from_environment = os.environ.get("FSM_STORE")
    if location == DEFAULT_STORE and not from_environment:
        return []
    public = without_password(location)
    return [] if public != location == from_environment else ["--store", public]


def worker_command(run: View, location: str) -> str:
    return command_line("worker", [run.definition.source or "MODULE:NAME"], store_words(location))


def workers(store: Repository) -> set[str]:
    """The workflows that have a live worker."""
    with suppress(StoreError):  # a read-only store may be unable to tell
        return view(store).workers
    return set()


def doing(run: View) -> Iterator[str]:
    """What a running run is doing, and what it waits for."""
    if activity := run.state.activity:
        yield _DOING[activity]
        yield from waits(run.open if activity != "ready" else ())
        if stopped := run.stopped:
            count = counted(len(stopped), "item" if stopped[0].is_item else "task")
            names = ", ".join(part.name for part in stopped[:_MAX_NAMED])
            more = ", ..." if stopped[_MAX_NAMED:] else ""
            yield f"{count} stopped, and can be answered now: {names}{more}"


def answers_meanwhile(run: View, location: str) -> Iterator[str]:
    """For a run that goes on: why the first of its stopped items did, and how to answer that."""
    if not run.escalation and run.stopped and (escalation := run.stopped[0].escalation):
        yield str(escalation)
        yield from answers(run, escalation, "resolve", store_words(location))


def waits(parts: Iterable[Part]) -> Iterator[str]:
    groups: dict[object, list[Part]] = {}  # by their service, or else their call and time
    for part in parts:
        if wait := part.wait:
            groups.setdefault(wait.service or (wait.call, wait.until), []).append(part)
    for first, *others in islice(groups.values(), _MAX_WAITS):
        verb = f"and {len(others):,} more wait" if others else "waits"
        yield f"  {first.address} {verb} {_what_for(first)}."
    if len(groups) > _MAX_WAITS:
        yield "  Others wait too."


def _what_for(part: Part) -> str:
    wait = part.wait
    assert wait
    until = wait.until and briefly_when(wait.until)
    if wait.call:
        return f"for {wait.call}" + (f", until {until}" if until else "")
    if not wait.service:
        return f"to try again at {until}"
    if wait.failing_since is None:
        return f"for a turn at the service {wait.service!r}"
    trouble = f"{'down' if wait.is_down else 'failing'} since {briefly_when(wait.failing_since)}"
    return (
        f"for the service {wait.service!r}, which has been {trouble}.\n"
        f"    The next try is due at {until}"
    )


def next_steps(store: Repository, run: View, location: str) -> Iterator[str]:
    """For a run that is not over and has no driver: how to answer it, and how to carry on."""
    if location.lower() == "memory:":
        yield "The store was in memory, so the run ends here. To resume runs, keep them in a file."
        return
    words = store_words(location)
    for topic in islice(dict.fromkeys(_topics(run)), _MAX_WAITS):
        yield f"Send one with:\n    {command_line('send', [run.run_id, topic, 'JSON'], words)}"
    if escalation := run.escalation:
        if escalation.history and any(run.printed(where := str(escalation.address))):
            command = command_line("output", [run.run_id, where], words)
            yield f"To see what it printed: {command}"
        yield from answers(run, escalation, "resolve", words)
        opening = "Then carry on"
    else:
        opening = "Carry on" if run.paused else "If nothing is working on it, carry on"
    if run.needs_host:
        yield f"{opening} from the agent or program that does its work, as run {run.run_id!r}."
    elif not escalation and _is_driven(store, run):
        yield "Its driver is alive, and goes on by itself."
    elif run.workflow in workers(store):
        yield f"A worker is running, and goes on from {'your answer' if escalation else 'here'}."
    else:
        if run.definition.source:
            yield f"{opening} with:\n    {command_line('resume', [run.run_id], words)}"
        else:
            yield f"{opening} by running its program again, with the run id {run.run_id!r}."
        yield f"Or leave that to a worker: {worker_command(run, location)}"
    if words and words[-1] != location:
        yield "The store's password is left out: set PGPASSWORD, or put the whole URL in FSM_STORE."


def _topics(run: View) -> Iterator[str]:
    return (topic for part in run.open if (wait := part.wait) for topic in wait.topics)


def _is_driven(store: Repository, run: View) -> bool:
    with suppress(StoreError):
        return bool(run.open) and store.is_held(run.run_id)
    return False


def answers(run: View, escalation: Escalation, name: str, where: list[str]) -> Iterator[str]:
    """The command `name` for each answer that fits. The options `where` say where the run is."""
    yield "Answer with one of these."
    unfit = "accept" if output_to_accept(run, escalation) is None else "write"
    for option in escalation.options:
        if option.name != unfit:
            command = command_line(name, [run.run_id, option.choice], [*option.flags, *where])
            yield f"  {option.meaning}:\n    {command}"
    if len(escalation.items) > 1:
        yield (
            f"{len(escalation.items):,} items have stopped. To answer others, give --item 0,3,7 or "
            "--item all, and leave out --escalation."
        )


def output_to_accept(run: View, escalation: Escalation) -> Any:
    """What `accept` would keep if it were given no output. None if there is nothing."""
    parts = (run.at(option.reaches) for option in escalation.options if option.name == "accept")
    return next(map(output_of, parts), None)


def output_of(part: Part) -> Any:
    """Its latest output, or its output file, which a person may have edited."""
    if part.definition.output_file and not part.fallback:
        from ._shell.edits import text_of  # here, since the shell is slow to import

        with suppress(RefusedError):
            if (text := text_of(part)) is not None:
                return text
    return part.output
