"""`fsm init` and `fsm check`."""

import json
from pathlib import Path

import click

from fsm import RefusedError

from .._advice import command_line
from .._text import counted
from .coding_starter import coding_starter
from .options import ignored_store_option, json_option
from .output import print_json, reply


@click.command()
@click.argument("file", default="workflow.yaml", type=click.Path(path_type=Path))
@click.option(
    "--coding",
    is_flag=True,
    help="For a coding agent: plan, implement, test, review and approve, on a Git branch.",
)
@click.option(
    "--backlog",
    is_flag=True,
    help="For several stories: coding agents work side by side, and what passes lands.",
)
@ignored_store_option
@json_option
def init(file: Path, coding: bool, backlog: bool) -> None:
    """Write a starter workflow to FILE (workflow.yaml). Nothing is ever overwritten."""
    if coding and backlog:
        raise click.UsageError("give either --coding or --backlog")
    if coding or backlog:
        text, choices = coding_starter(file.parent, backlog=backlog)
    else:
        text, choices = Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8"), ""
    if file.suffix.lower() == ".json":
        import yaml

        text = json.dumps(yaml.safe_load(text), indent=2) + "\n"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as starter:
            starter.write(text)
    except FileExistsError:
        raise RefusedError(f"{file} already exists: give another name") from None
    task = ["--input", "task=Make the failing test pass."] if coding else []
    how = f"{choices}\nRead it, commit your own changes, and run it" if choices else "Run it"
    reply(
        {"file": str(file)},
        f"Wrote {file}. {how} with:\n  {command_line('run', [str(file)], task)}",
    )


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--schema", is_flag=True, help="Print the JSON Schema of workflow files instead.")
@ignored_store_option
@json_option
def check(file: Path | None, schema: bool) -> None:
    """Validate the workflow in FILE. It imports the modules that FILE calls, and runs no stage."""
    from .. import _files

    if schema == (file is not None):
        raise click.UsageError("give either FILE or --schema")
    if file is None:
        print_json(_files.schema())
        return
    workflow = _files.load_workflow(file).check()
    stages = [stage.name for stage in workflow.every_stage()]
    text = f"{file} is valid: workflow '{workflow.name}', {counted(len(stages), 'stage')}."
    reply({"valid": True, "name": workflow.name, "stages": stages}, text)
