"""`fsm diagram`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

import fsm
from fsm import DefinitionError, Error, RunState, Workflow, load

from .._stores.disk import rewrite
from .diagram_blocks import refresh
from .exports import read_export
from .options import existing_store, format_for, json_option, store_option
from .output import reply, wants_json

_FORMATS = {".mmd": "mermaid", ".svg": "svg", ".dot": "dot", ".gv": "dot"}
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE, required=False)
@click.option("--run", "run_id", metavar="ID", help="Draw the path that this run took.")
@click.option("--full", is_flag=True, help="Draw the machine with every rule, not the overview.")
@click.option(
    "--format",
    type=click.Choice(["mermaid", "dot", "svg"]),
    help="The default follows the ending of -o, else mermaid. SVG needs Graphviz.",
)
@click.option(
    "--direction",
    type=click.Choice(["TB", "LR"], case_sensitive=False),
    metavar="TB|LR",
    help="Top to bottom, or left to right.",
)
@click.option("-o", "--output", type=_FILE, metavar="PATH", help="Write here, not to stdout.")
@click.option(
    "--update",
    "pages",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    metavar="PAGE",
    help="Refresh the marked blocks of this Markdown file. Repeat it for more.",
)
@click.option("--check", is_flag=True, help="With --update: write nothing, and exit 1 if stale.")
@store_option
@json_option
def diagram(
    file: Path | None,
    run_id: str | None,
    full: bool,
    format: str | None,
    direction: str | None,
    output: Path | None,
    pages: tuple[Path, ...],
    check: bool,
    location: str,
) -> None:
    """Draw the machine, a workflow FILE, an exported run (FILE.jsonl) or a stored run.

    With --update, it draws between the lines `<!-- fsm diagram: FILE -->` and
    `<!-- /fsm diagram -->`. FILE is relative to the page. Write `full` in its place for every rule,
    or nothing for the overview, and add `LR` to draw from left to right.
    """
    subjects = sum([file is not None, run_id is not None, full])
    if pages:
        if subjects or format or direction or output:
            raise click.UsageError("with --update, each block's marker says what to draw")
        _update_pages(pages, check)
        return
    if check:
        raise click.UsageError("--check goes with --update PAGE")
    if subjects > 1:
        raise click.UsageError("give only one of FILE, --run and --full")

    subject = _load_subject(file) if file else None
    if run_id is not None:
        with existing_store(location) as store:
            subject = load(store, run_id)
    format = format or (format_for(output, _FORMATS, "mermaid") if output else "mermaid")
    text = fsm.diagram(subject, format=format, full=full, direction=direction)
    if output:
        output.write_bytes(text.encode())
    reply({"format": format, "diagram": text})
    if not (output or wants_json()):
        click.echo(text.encode(), nl=False)  # each format is UTF-8, whatever the locale


def _load_subject(file: Path) -> Workflow | RunState:
    if file.suffix == ".jsonl":
        return read_export(str(file)).state
    from .._files import load_workflow

    with redirect_stdout(sys.stderr):  # the modules that it imports may print
        return load_workflow(file)


def _update_pages(pages: tuple[Path, ...], check: bool) -> None:
    stale = {page: content for page in pages if (content := _refreshed(page)) is not None}
    if stale and check:
        names = ", ".join(map(str, stale))
        raise Error(f"a diagram is stale in {names}: run this again without --check")
    for page, content in stale.items():
        rewrite(page, content)
    lines = (f"Updated {page}." if page in stale else f"{page} is up to date." for page in pages)
    reply({"updated": [str(page) for page in stale]}, lines)


def _refreshed(page: Path) -> bytes | None:
    """The page's new content, if it differs, in the same encoding and with the same line ends."""

    def draw(subject: str) -> str:
        direction = None
        if (words := subject.rsplit(maxsplit=1)) and words[-1] in ("TB", "LR"):
            subject, direction = "".join(words[:-1]), words[-1]
        if subject in ("", "full"):
            return fsm.diagram(full=bool(subject), direction=direction)
        return fsm.diagram(_load_subject(page.parent / subject), direction=direction)

    content = page.read_bytes()
    encoding = json.detect_encoding(content)
    try:
        old = content.decode(encoding)
    except UnicodeDecodeError:
        raise DefinitionError(f"{page}: is not UTF-8 text; save the file as UTF-8") from None
    new = refresh(old, draw, str(page))
    return None if new == old else new.encode(encoding)
