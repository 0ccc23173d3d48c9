"""Options that carry users' data."""

import json
from typing import Any

import click

from fsm._values import to_data


def parse_json(text: str) -> Any:
    try:
        return to_data(json.loads(text), "it")
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{text!r:.60} is not JSON: {error}") from None


def _inputs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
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
    callback=_inputs,
    help="An input of the run, as text; KEY:=JSON gives other data. Repeat it for more.",
)
run_argument = click.argument("run_id", metavar="ID")
