"""Every subcommand has help, and docs/command-line.md says what click does.

Run this file with Python to write the page's table of commands anew.
"""

import re
from pathlib import Path

import attrs
import click
from click.testing import CliRunner

from fsm.adapters._cli import COMMANDS, main
from fsm.adapters._cli.exits import Exit
from fsm.core import Answer

PAGE = Path(__file__).parents[2] / "docs/command-line.md"
BLOCK = r"(?s)(?<=<!-- commands -->\n).*(?=<!-- /commands)"


def subcommands(parent=None):
    parent = parent or click.Context(main, info_name="fsm")
    for name in parent.command.list_commands(parent):
        context = click.Context(parent.command.get_command(parent, name), parent, name)
        yield context
        if isinstance(context.command, click.Group):
            yield from subcommands(context)


def options(context):
    return [p for p in context.command.params if isinstance(p, click.Option) and not p.hidden]


def row(name, purpose):
    if name == "temporal":
        return "| `fsm temporal` | Run workflows on [Temporal](integrations/temporal.md). |"
    context = click.Context(main.get_command(click.Context(main), name))
    arguments = context.command.collect_usage_pieces(context)[1:]
    usage = " ".join(["fsm", name, *arguments]).replace("|", r"\|")
    return f"| `{usage}` | {purpose} |"


def page():
    rows = [row(name, purpose) for name, (_, purpose) in COMMANDS.items()]
    table = "\n".join(["| Command | Purpose |", "|---|---|", *rows])
    return re.sub(BLOCK, lambda _: f"{table}\n", PAGE.read_text())


def test_every_command_and_option_has_help():
    for context in subcommands():
        assert context.command.help, f"{context.command_path} has no help"
        for option in options(context):
            assert option.help, f"{context.command_path} {option.opts[0]} has no help"


def test_both_commands_that_answer_take_every_field_of_an_answer():
    resolving = [context.command for context in subcommands() if context.info_name == "resolve"]

    assert len(resolving) == 2
    for command in resolving:
        assert {parameter.name for parameter in command.params} > set(attrs.fields_dict(Answer))


def test_the_top_help_lists_every_command():
    shown = CliRunner().invoke(main, ["--help"]).stdout
    assert re.findall(r"^  (\w+)  ", shown, re.MULTILINE) == list(COMMANDS)


def test_the_reference_is_current():
    assert re.search(BLOCK, PAGE.read_text())
    assert PAGE.read_text() == page(), "run: python tests/cli/test_reference.py"


def test_every_exit_code_is_documented():
    assert re.findall(r"^\| (\d+) \|", PAGE.read_text(), re.MULTILINE) == list(map(str, Exit))


if __name__ == "__main__":
    PAGE.write_text(page())
