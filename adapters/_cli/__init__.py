"""The `fsm` command. A subcommand's module is imported only when that subcommand is used."""

import gc
from importlib import import_module
from typing import Any

import click

from .exits import reporting_errors

# name: (module and function, its line in `fsm --help`)
COMMANDS = {
    "init": ("workflow_files:init", "Write a starter workflow."),
    "check": ("workflow_files:check", "Validate a workflow file."),
    "run": ("running:run", "Start a run, or resume it if its id exists."),
    "resume": ("running:resume", "Carry on with a run."),
    "worker": ("worker:worker", "Drive every run that is new, answered, due or orphaned."),
    "status": ("status:status", "Show where a run stands."),
    "list": ("listing:list_", "List the runs in a store."),
    "log": ("log:log", "Show a run's transitions, and why each was made."),
    "output": ("printed:output", "Show what a run's commands printed."),
    "resolve": ("answering:resolve", "Answer an escalation."),
    "rollback": ("answering:rollback", "Reopen a stage, and withdraw the later ones."),
    "send": ("answering:send", "Give a run a message."),
    "serve": ("serve:serve", "Serve a web console, to answer escalations in."),
    "report": ("report:report", "Write the report of a run, or the overview of many."),
    "diagram": ("diagram:diagram", "Draw the machine, a workflow or a run's path."),
    "replay": ("replay:replay", "Decide a recorded run again, and compare."),
    "export": ("exports:export", "Print a run as JSON Lines."),
    "import": ("exports:import_", "Put an exported run into a store."),
    "prune": ("prune:prune", "Delete runs, by id or by age."),
    "classify": ("diagnosing:classify", "Say what kind of failure an error message is."),
    "audit": ("diagnosing:audit", "Look for loops in another framework's recorded run."),
    "hook": ("hook:hook", "Guard a coding agent's session, as one of its hooks."),
    "mcp": ("mcp:mcp", "Serve the machine to an agent over MCP."),
    "temporal": ("temporal:temporal", "Run workflows on Temporal."),
}

_STARTING = object()


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, function = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f".{module}", __name__), function)
        if ctx.obj is _STARTING:
            gc.freeze()
            gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Read from the raw words, so that a call too wrong to parse is answered in JSON too.
        ctx.meta["json"] = "--json" in args
        with reporting_errors(ctx):
            if args and (option := args[0].partition("=")[0]) in ("--store", "--json"):
                ctx.fail(f"{option} follows the subcommand: fsm COMMAND {option} ...")
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_errors(ctx):
            return super().invoke(ctx)


@click.group(
    "fsm",
    cls=LazyGroup,
    commands=[click.Command(name) for name in COMMANDS],  # only the names, for "Did you mean"
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="recovery-fsm", message="%(package)s %(version)s")
def main() -> None:
    """Runs workflows, and decides durably what happens when a step fails.

    New here? Try `fsm init`, then `fsm run workflow.yaml`.
    """


def start() -> None:
    """The program. Its modules live until it ends, so the garbage collector is kept off them."""
    gc.disable()  # until the subcommand is imported
    main(obj=_STARTING)
