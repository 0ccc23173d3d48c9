"""`fsm resolve`, `rollback` and `send`. They only record; a worker or `fsm resume` carries on."""

import sys
from typing import Any

import click

import fsm
from fsm import Choice, CorruptRunError, Repository, RunBusyError, Status, StoreError
from fsm.ports.read import View, view

from .._advice import login, workers
from .._text import counted, decode
from .exits import Exit
from .options import (
    Command,
    existing_store,
    gathered,
    input_option,
    json_option,
    parse_json,
    run_argument,
    store_option,
)
from .output import reply, say
from .progress import Progress, showing_warnings
from .status import show

_NOT_STOPPED = (
    "Its driver has been asked to abort it, but has not stopped yet. It will once the handler at "
    "work returns."
)


def _items(_context: object, _option: object, given: tuple[str, ...]) -> list[int] | str | None:
    if given == ("all",):
        return "all"
    try:
        return [int(index) for listed in given for index in listed.split(",")] or None
    except ValueError:
        raise click.BadParameter("give indexes such as 3 or 0,3,7, or all") from None


# By the field of `Answer` that each one gives.
_PARAMETERS = {
    "choice": click.argument("choice", type=click.Choice([choice.value for choice in Choice])),
    "note": click.option(
        "--note",
        default="",
        metavar="TEXT",
        help="Recorded, and given to the next attempt as feedback.",
    ),
    "inputs": input_option,
    "output": click.option(
        "--output", metavar="TEXT", help="With accept: the output. With retry: an effect's result."
    ),
    "output_json": click.option(
        "--output-json", metavar="JSON", help="As --output, for a value that is not text."
    ),
    "attempt": click.option(
        "--attempt", type=int, metavar="N", help="With accept: take this attempt's output."
    ),
    "escalation": click.option(
        "--escalation", metavar="ID", help="Refuse the answer unless this one is open."
    ),
    "task": click.option(
        "--task", multiple=True, metavar="NAME", help="Answer for this task of a team. Repeatable."
    ),
    "item": click.option(
        "--item",
        multiple=True,
        callback=_items,
        metavar="INDEX",
        help="Answer for this item of an each, from 0; for several, as in 0,3,7; or for all that "
        "have stopped, with all.",
    ),
    "assignee": click.option(
        "--assignee", metavar="NAME", help="With retry of a task: who does it now."
    ),
    "drop_need": click.option(
        "--drop-need", metavar="NAME", help="With retry of a task: do without this need."
    ),
    "by": click.option(
        "--by", default=login, metavar="NAME", help="Who answers. The default is your login name."
    ),
}
answer_parameters = gathered("given", _PARAMETERS)


def answer_from(given: dict[str, Any]) -> dict[str, Any]:
    """What `answer_parameters` gathered, as the keywords of `resolve`."""
    if (text := given.pop("output_json", None)) is None:
        return given
    if "output" in given:
        raise click.UsageError("give either --output or --output-json")
    return given | {"output": parse_json(text)}


def rollback_parameters(command: Command) -> Command:
    help = "Redo only this item of the stage's each, from 0."
    item = click.option("--item", type=int, metavar="INDEX", help=help)
    return click.argument("stage")(item(_PARAMETERS["note"](_PARAMETERS["by"](command))))


def send_parameters(command: Command) -> Command:
    help = "The message's own. A second one with this id is dropped."
    command = click.option("--id", metavar="ID", help=help)(command)
    return click.argument("topic")(click.argument("data", metavar="JSON")(command))


@click.command()
@run_argument
@answer_parameters
@store_option
@json_option
def resolve(run_id: str, given: dict[str, Any], location: str) -> None:
    """Answer the escalation that a run rests on. A worker or `fsm resume` goes on from there.

    retry starts a new round of attempts. approve lets a stage that waits for approval go on.
    deny refuses the one call that waits for it, and the work goes on. accept takes an output over
    the gates. skip goes on without one. abort ends the run for good, even one that is at work.

    An answer is all or nothing, however many items it names. Items that have stopped can be
    answered while others are at work.

    If ID is -, each run whose id is on a line of stdin is answered by itself. It goes on past a run
    that refuses, and then exits 6 if those were all busy, and otherwise 1.

    If an aborted run's driver has not stopped after 8 seconds, the request stands and the exit code
    is 0.
    """
    answer = answer_from(given)
    with existing_store(location) as store, showing_warnings():
        if run_id == "-":
            sys.exit(_resolve_each(store, answer))
        fsm.resolve(store, run_id, on_transition=Progress(), **answer)
        run = view(store, run_id)
        show(store, run, location, stages=False)
        if _is_unstopped(run, answer["choice"]):
            say(_NOT_STOPPED, colour="yellow")


def _is_unstopped(run: View, choice: str) -> bool:
    return choice == Choice.ABORT and not run.aborting and run.status is not Status.DONE


def _resolve_each(store: Repository, answer: dict[str, Any]) -> Exit:
    lines = decode(sys.stdin.buffer.read(), "standard input").splitlines()
    answered: list[str] = []
    refused: dict[str, fsm.Error] = {}
    to_drive = set()
    for run_id in dict.fromkeys(line for line in lines if line.strip()):
        try:
            fsm.resolve(store, run_id, **answer)
            run = view(store, run_id)
        except fsm.Error as error:
            if isinstance(error, StoreError) and not isinstance(error, CorruptRunError):
                raise  # the rest would fare no better
            refused[run_id] = error
            say(f"Refused {run_id:.200}: {error}", err=True, colour="red")
            continue
        answered.append(run_id)
        unstopped = f" {_NOT_STOPPED}" if _is_unstopped(run, answer["choice"]) else ""
        say(f"Answered {run_id}, which is {run.status}.{unstopped}")
        if run.status is Status.RUNNING and not unstopped:
            to_drive.add(run.workflow)
    say(f"{counted(len(answered), 'run')} answered, {len(refused):,} refused.")
    if idle := sorted(to_drive - workers(store)):
        how = "`fsm worker` goes on with them all, or `fsm resume ID` with one"
        say(f"No worker is running for {', '.join(idle)}: {how}.")
    elif to_drive:
        say("A worker is running, and goes on with them.")
    reply({"answered": answered, "refused": {id: str(e) for id, e in refused.items()}})
    if all(isinstance(error, RunBusyError) for error in refused.values()):
        return Exit.BUSY if refused else Exit.FINE
    return Exit.ERROR


@click.command()
@run_argument
@rollback_parameters
@store_option
@json_option
def rollback(run_id: str, location: str, **details: Any) -> None:
    """Reopen STAGE, and withdraw all later ones. A worker or `fsm resume` goes on from there."""
    with existing_store(location) as store:
        fsm.rollback(store, run_id, on_transition=Progress(), **details)
        show(store, view(store, run_id), location, stages=False)


@click.command()
@run_argument
@send_parameters
@store_option
@json_option
def send(run_id: str, topic: str, data: str, id: str | None, location: str) -> None:
    """Give a run a message for `fsm.receive(TOPIC)`, also before it waits for one.

    Text is JSON only in double quotes, as in '"hello"'.
    """
    message = parse_json(data)
    with existing_store(location) as store:
        fsm.send(store, run_id, topic, message, id=id)
        say("Sent.")
        show(store, view(store, run_id), location, stages=False)
