"""`fsm init` and `fsm check`."""

import json
from pathlib import Path

import click

from fsm import RefusedError

from .._advice import command_line
from .._stores.disk import rewrite
from .._stores.locations import without_password
from .._text import counted
from .coding_starter import coding_starter, project
from .options import ignored_store_option, json_option
from .output import print_json, reply, say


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
@click.option(
    "--hooks",
    is_flag=True,
    help="For your own sessions of Claude Code and Codex: also add hooks to their settings.",
)
@click.option("--store", metavar="LOCATION", help="With --hooks: where they keep their runs.")
@json_option
def init(file: Path, coding: bool, backlog: bool, hooks: bool, store: str | None) -> None:
    """Write a starter workflow to FILE (workflow.yaml). Nothing is ever overwritten.

    With --hooks, a FILE that exists is used as it is.
    """
    if coding + backlog + hooks > 1:
        raise click.UsageError("give only one of --coding, --backlog and --hooks")
    if hooks:
        _init_hooks(file, ["--store", without_password(store)] if store else [])
        return
    if coding or backlog:
        text, choices = coding_starter(file.parent, backlog=backlog)
    else:
        text, choices = _starter("starter.yaml"), ""
    _write(file, text)
    task = ["--input", "task=Make the failing test pass."] if coding else []
    how = f"{choices}\nRead it, commit your own changes, and run it" if choices else "Run it"
    reply(
        {"file": str(file)},
        f"Wrote {file}. {how} with:\n  {command_line('run', [str(file)], task)}",
    )


def _init_hooks(file: Path, options: list[str]) -> None:
    from .._hooks import runs, settings

    contents = dict(settings.with_hooks(file, options))
    if file.exists():
        runs.load(file)
        news = f"Kept {file}."
    else:
        tests = project(file.parent).tests
        _write(file, _starter("hooks_starter.yaml").replace("@TESTS@", tests))
        news = f"Wrote {file}. It tests with: {tests}"
    for path, content in contents.items():
        path.parent.mkdir(exist_ok=True)
        rewrite(path, content)
    names = list(map(str, settings.SETTINGS))
    reply(
        {"file": str(file), "settings": names},
        f"{news}\nThe hooks are in {' and '.join(names)}.\nNow start claude or codex in this "
        "folder. Codex runs the hooks only once you have trusted them, with /hooks.",
    )
    for path in settings.turning_them_off():
        say(f"No hook runs until you take disableAllHooks out of {path}.", err=True, colour="red")


def _starter(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _write(file: Path, text: str) -> None:
    if file.suffix.lower() == ".json":
        import yaml

        text = json.dumps(yaml.safe_load(text), indent=2) + "\n"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as starter:
            starter.write(text)
    except FileExistsError:
        raise RefusedError(f"{file} already exists: give another name") from None


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--schema", is_flag=True, help="Print the JSON Schema of workflow files instead.")
@ignored_store_option
@json_option
def check(file: Path | None, schema: bool) -> None:
    """Validate the workflow in FILE. It imports the modules that FILE calls, and runs no stage.

    FILE is YAML or JSON, in UTF-8, UTF-16 or UTF-32. JSON may have comments and trailing commas.
    Flags may be yes, no, on or off, and an empty value means the default. Names and commands stay
    as written, even `no` or `1.10`.

    A file may have 16 MB, 500,000 values and 100 levels, also with its aliases expanded. A command
    may have 100,000 bytes, and instructions 16,000 characters.
    """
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
