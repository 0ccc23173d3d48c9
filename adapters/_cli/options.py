"""The options that several subcommands take, and what reads their values."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

import click

from fsm import Repository
from fsm.ports.handle import read_json

from .._advice import DEFAULT_STORE
from .._stores import open_store
from .output import reserve_stdout

Command = Callable[..., None]

_NOT_TEXT = ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".docx"

store_option = click.option(
    "--store",
    "location",
    envvar="FSM_STORE",
    default=DEFAULT_STORE,
    metavar="LOCATION",
    help="Where runs are kept: PATH.db, sqlite:PATH, yaml:FOLDER, memory: or postgresql://... "
    f"The default is $FSM_STORE, else {DEFAULT_STORE}.",
)
# So that a script can pass the same options to every subcommand.
ignored_store_option = click.option("--store", hidden=True, expose_value=False)
json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda _context, _option, given: reserve_stdout() if given else None,
    help="Print one JSON document on stdout, and nothing else.",
)
run_argument = click.argument("run_id", metavar="ID")
file_argument = click.argument("file", type=click.Path(path_type=Path))
id_option = click.option(
    "--id", "run_id", metavar="ID", help="The run's id. The default is a new one."
)


def gathered(keyword: str, parameters: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Adds these parameters to a command, which gets those that are given in one dictionary."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathering(**values: Any) -> None:
            own = {name: values.pop(name) for name in parameters}
            given = {name: value for name, value in own.items() if value not in (None, ())}
            command(**values, **{keyword: given})

        for parameter in reversed([*parameters.values()]):
            gathering = parameter(gathering)
        return gathering

    return decorate


def existing_store(location: str) -> Repository:
    """For subcommands that start no run: a mistyped location must not leave an empty store."""
    return open_store(location, create=False)


def lasting_store(location: str) -> Repository:
    """For subcommands that leave their runs to another process, or take them from one."""
    if location.lower() == "memory:":
        raise click.UsageError("a worker cannot share a store in memory: keep the runs in a file")
    return open_store(location)


def format_for(path: Path, by_suffix: Mapping[str, str], default: str) -> str:
    """The format that a file's ending asks for. Text under a picture's name would not open."""
    suffix = path.suffix.lower()
    if suffix in _NOT_TEXT and suffix not in by_suffix:
        raise click.UsageError(f"cannot write {suffix}: use {', '.join(by_suffix)}")
    return by_suffix.get(suffix, default)


def parse_json(text: str) -> Any:
    try:
        return read_json(text, strict=True)
    except ValueError as error:
        raise click.BadParameter(f"{text!r:.60} is not JSON: {error}") from None


def _parse_inputs(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    inputs = {}
    for pair in pairs:
        head, equals, value = pair.partition("=")
        key = head.removesuffix(":")
        if not equals or not key:
            raise click.BadParameter(f"write KEY=VALUE or KEY:=JSON, not {pair!r:.60}")
        if key in inputs:
            raise click.BadParameter(f"{key!r} is given twice")
        inputs[key] = value if key == head else parse_json(value)
    return inputs or None


input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_inputs,
    help="An input of the run, as text; KEY:=JSON gives other data. Repeat it for more.",
)
