"""`fsm temporal ...`: the commands that run and answer a workflow, with Temporal as the driver."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

import fsm
from fsm import Status, StoreError
from fsm.ports.handle import check
from fsm.ports.read import View

from .._advice import answers, waits
from .._files import load_workflow
from .._stores import open_store
from .answering import answer_from, answer_parameters, rollback_parameters, send_parameters
from .exits import EXIT_BY_STATUS, Exit
from .options import (
    Command,
    file_argument,
    id_option,
    input_option,
    json_option,
    parse_json,
    run_argument,
    store_option,
)
from .output import reply, say
from .status import last_output, stage_table

if TYPE_CHECKING:
    from temporalio.client import Client

    from ..temporal import Runs

_T = TypeVar("_T")
DEFAULT_ADDRESS = "127.0.0.1:7233"


def _keep(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta.setdefault("temporal", {})[option.name] = value


def server_options(command: Command) -> Command:
    option = partial(click.option, expose_value=False, callback=_keep)
    address = f"The server. The default is $TEMPORAL_ADDRESS, else {DEFAULT_ADDRESS}."
    namespace = "The default is $TEMPORAL_NAMESPACE, else `default`."
    command = option("--namespace", metavar="NAME", help=namespace)(command)
    return option("--address", metavar="HOST:PORT", help=address)(command)


queue_option = click.option(
    "--task-queue", metavar="NAME", help="The default is `fsm:` and the workflow's name."
)
hold_option = click.option(
    "--hold", is_flag=True, help="Only record it: the run goes on at the next `fsm temporal run`."
)


@click.group()
def temporal() -> None:
    """Run workflows on Temporal.

    TLS and API keys come from Temporal's own environment variables and configuration file.
    """


@temporal.command()
@file_argument
@queue_option
@click.option(
    "--slots", type=click.IntRange(1), default=100, metavar="N", help="Actions at once (100)."
)
@click.option(
    "--grace",
    type=float,
    default=0,
    metavar="SECONDS",
    help="How long actions may go on after Ctrl-C or SIGTERM, before they are interrupted (0).",
)
@server_options
def worker(file: Path, task_queue: str | None, slots: int, grace: float) -> None:
    """Work on the runs of the workflow in FILE, until Ctrl-C or SIGTERM."""
    from .. import temporal as adapter

    workflow, patience = load_workflow(file), timedelta(seconds=check.seconds(grace, "--grace"))

    async def serve() -> None:
        client, stop = await _connect(), asyncio.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            with suppress(NotImplementedError):  # Windows, where Ctrl-C cancels this task
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with adapter.worker(
            workflow,
            client,
            task_queue=task_queue,
            max_concurrent_activities=slots,
            graceful_shutdown_timeout=patience,
        ) as serving:
            say(f"Working on {workflow.name}, from the task queue {serving.task_queue}.", err=True)
            await stop.wait()

    try:
        asyncio.run(serve())
    except RuntimeError as error:  # how the SDK reports an unknown namespace or a lost permission
        raise StoreError(f"Temporal stopped the worker: {error}") from error


@temporal.command()
@file_argument
@id_option
@input_option
@queue_option
@click.option(
    "--lost-after",
    type=float,
    default=30,
    metavar="SECONDS",
    help="A worker that is silent for this long has crashed (30).",
)
@click.option("--detach", is_flag=True, help="Print the run's id, and do not wait.")
@server_options
@json_option
def run(file: Path, detach: bool, **details: Any) -> None:
    """Start a run of the workflow in FILE, or resume it if its id exists, and wait for it."""
    workflow = load_workflow(file).check(runnable=True)  # or no worker could take it
    run_id = _ask(lambda runs: runs.start(workflow, **details))
    if detach:
        reply({"run_id": run_id}, run_id)
        return
    say(f"Run {run_id} goes to any `fsm temporal worker`. Ctrl-C ends only this wait.", err=True)
    _conclude(run_id)


@temporal.command()
@run_argument
@server_options
@json_option
def wait(run_id: str) -> None:
    """Wait until a run is done or rests. The exit code is that of `fsm run`."""
    _conclude(run_id)


@temporal.command()
@run_argument
@server_options
@json_option
def status(run_id: str) -> None:
    """Show where a run stands and, if it rests, how to answer it."""
    _show(_ask(lambda runs: runs.load(run_id)))


@temporal.command()
@run_argument
@answer_parameters
@hold_option
@server_options
@json_option
def resolve(run_id: str, given: dict[str, Any], hold: bool) -> None:
    """Answer the escalation that a run rests on, as `fsm resolve` does. The run then goes on."""
    answer = answer_from(given)
    _show(_ask(lambda runs: runs.resolve(run_id, resume=not hold, **answer)))


@temporal.command()
@run_argument
@rollback_parameters
@hold_option
@server_options
@json_option
def rollback(hold: bool, **details: Any) -> None:
    """Reopen STAGE, and withdraw all later ones. The run then goes on."""
    _show(_ask(lambda runs: runs.rollback(resume=not hold, **details)))


@temporal.command()
@run_argument
@send_parameters
@server_options
@json_option
def send(run_id: str, topic: str, data: str, id: str | None) -> None:
    """Give a run a message for `fsm.receive(TOPIC)`, as `fsm send` does."""
    message = parse_json(data)
    _ask(lambda runs: runs.send(run_id, topic, message, id=id))
    reply({"run_id": run_id}, "Sent.")


@temporal.command()
@run_argument
@store_option
@server_options
@json_option
def save(run_id: str, location: str) -> None:
    """Put a run's log into a store, for `fsm log`, `report`, `diagram` and `replay`."""
    with open_store(location) as store:
        state = _ask(lambda runs: runs.save(run_id, store))
    reply(state, f"Saved run {run_id}, which is {state.status}.")


async def _connect() -> "Client":
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig

    given = click.get_current_context().meta.get("temporal", {})
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = given.get("address") or config.get("target_host") or DEFAULT_ADDRESS
        config["namespace"] = given.get("namespace") or config.get("namespace") or "default"
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        raise StoreError(f"cannot connect to Temporal: {error}") from error


def _ask(question: "Callable[[Runs], Awaitable[_T]]") -> _T:
    from ..temporal import Runs

    async def connected() -> _T:
        return await question(Runs(await _connect()))

    return asyncio.run(connected())


def _conclude(run_id: str) -> NoReturn:
    state = _ask(lambda runs: runs.wait(run_id))
    _show(state)
    if state.status is Status.RUNNING:
        say("It is paused. Carry on with `fsm temporal run`, giving its file and --id.", err=True)
    sys.exit(EXIT_BY_STATUS.get(state.status, Exit.ERROR))


def _show(state: fsm.RunState) -> None:
    say(f"Run {state.run_id} is {state.status}.")
    reply(state, chain(stage_table(run := View.of(state)), last_output(run)))
    for line in waits(run.open):
        say(line)
    if escalation := state.escalation:
        say(f"\n{escalation}")
        if escalation.choices:
            given = click.get_current_context().meta.get("temporal", {})
            options = [word for name, value in given.items() for word in (f"--{name}", value)]
            say("\n".join(["", *answers(run, escalation, "temporal resolve", options)]))
