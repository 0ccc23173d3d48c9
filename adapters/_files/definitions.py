"""Every key of a workflow file. The reader, the JSON Schema and the manual's table follow this.

To add a key, add a `Key` to its record: its value is passed to the record's class by that name.
Then write the schema again with `fsm check --schema > specs/workflow.schema.json`, and the
table with `PYTHONPATH=tests python tests/files/test_schema.py`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

from fsm import (
    Alternative,
    DefinitionError,
    ErrorRule,
    Fallback,
    Fork,
    Kind,
    Policy,
    Recipient,
    Review,
    Rollback,
    Signal,
    Stage,
    Tactic,
    Task,
    Workflow,
)

from .. import _shell as shell
from .branching import EACH, WHEN
from .channels import CHANNEL
from .fitting import check_paths
from .handlers import CHECK, FORK, JUDGE, RATER, RETURNS, WORK
from .loading import load_child
from .nodes import Mistake, Node, is_mapping
from .scalars import (
    DURATION,
    FILE_NAME,
    FLAG,
    NAME,
    NUMBER,
    SCORE,
    STAGE_OR_TASK,
    TEXT,
    TIMEOUT,
    WORDS,
    name_of,
    new_name,
    one_of,
    whole,
)
from .services import USES
from .shapes import Key, Reading, Record, Shape, converted, either, many

_KIND = one_of(Kind)
_USES = Key(USES, "The service that run depends on.")


def _work(run: Any, output: str | None) -> Any:
    if output is None:
        return run
    if not isinstance(run, shell.Work):
        raise DefinitionError("output names a file that a command writes, so run must be a command")
    return shell.Work(run.command, run.folder, output=output)


def _with_work(
    part: Callable[..., Any], run: Any = None, output: str | None = None, **keys: Any
) -> Any:
    return part(run=_work(run, output), **keys)


def _stage(*, run: Any = None, output: str | None = None, **keys: Any) -> Stage:
    work = _work(run, output)
    files = (getattr(fallback.run, "output_file", None) for fallback in keys.get("fallbacks", ()))
    if "each" in keys and any(file and "{item}" not in file for file in files):
        raise DefinitionError(
            "a fallback of a stage with each cannot declare output without {item} in it"
        )
    if output is not None:
        keys["fallbacks"] = [
            fallback
            if getattr(fallback.run, "output_file", None) == work.output_file
            else evolve(fallback, run=shell.after_restoring(work.output_file, fallback.run))
            for fallback in keys.get("fallbacks", ())
        ]
    return Stage(run=work, **keys)


def _workflow(path: Path, *, stages: Any, workspace: str | None = None, **keys: Any) -> Workflow:
    workflow = Workflow(stages=stages, **keys, source=str(path))
    check_paths(workflow)
    workflow = evolve(workflow, stages=shell.taking_turns(stages))
    if workspace is None:
        return workflow
    from .._workspace.wrapping import Workspace

    return Workspace(path.parent).around(workflow)


def _name(sort: str) -> Key:
    return Key(new_name(sort), f"No other {sort} has it.", required=True)


RECIPE = Record(
    "recipe",
    dict,
    {
        "retries": Key(whole(0), "How often; null leaves it to max_attempts.", nullable=True),
        "next_approach": Key(FLAG, "A retry takes the next approach."),
        "waits": Key(FLAG, "A retry waits first."),
        "tactics": Key(many(one_of(Tactic)), "One for each retry; the last repeats."),
        "signal": Key(one_of(Signal), "What the escalation says once the retries are spent."),
        "to": Key(one_of(Recipient), "Who is to answer it."),
    },
)

RECIPES = Record("recipes", dict, {kind.value: Key(RECIPE) for kind in Kind})


def _read_recipes(node: Node, what: str, reading: Reading) -> Any:
    """The keys are kinds, which may be spelled as freely as any other enum."""
    if isinstance(node.value, dict):
        by_kind: dict[str, Node] = {}
        for key, recipe in node.value.items():
            kind = _KIND.read(Node(key, recipe.key_line), "a key of recipes", reading)
            if by_kind.setdefault(kind, recipe) is not recipe:
                raise Mistake(recipe.key_line, f"there are two recipes for {kind}")
        node = evolve(node, value=by_kind)
    return RECIPES.read(node, what, reading)


_BY_KIND = Shape(_read_recipes, RECIPES.schema)

POLICY = Record(
    "policy",
    Policy,
    {
        "mode": Key(one_of(("standard", "ulw")), "Each gate budget is 10, or 15 with ulw."),
        "max_attempts": Key(whole(1), "Attempts of a stage's work in one round."),
        "wait": Key(DURATION, "The first wait before a retry. Each later one is fourfold."),
        "max_wait": Key(DURATION, "The longest wait."),
        "revise_yellow": Key(FLAG, "The first yellow rating of a round gets a revision."),
        "expert_review_after": Key(whole(1), "Ask a person after this many failed checks."),
        "verify_budget": Key(whole(1), "Failed checks in one round, in place of the mode's."),
        "review_budget": Key(whole(1), "Rejections in one round, in place of the mode's."),
        "green_from": Key(SCORE, "The lowest rating that is green."),
        "yellow_from": Key(SCORE, "The lowest rating that passes."),
        "max_parallel": Key(whole(1), "Tasks of a team, or items, that work at once."),
        "max_cost": Key(NUMBER, "What a run may cost."),
        "max_tokens": Key(whole(1), "The tokens that a run may use."),
        "max_time": Key(DURATION, "How long a run may take, not counting time at rest."),
        "recipes": Key(_BY_KIND, "Changes to the recipe for each kind of failure."),
    },
)

RULE = Record(
    "rule",
    ErrorRule,
    {
        "name": Key(NAME, "What the log gives as the rule that decided.", required=True),
        "kind": Key(_KIND, "The kind of the errors that match.", required=True),
        "match": Key(TEXT, "A regular expression, searched for in the error.", required=True),
    },
)

FORK_GATE = Record(
    "fork",
    Fork,
    {
        "name": _name("fork or review"),
        "run": Key(FORK, "Derives something from the output.", required=True),
        "uses": _USES,
        "alternative": Key(FORK, "Stands in if run keeps breaking."),
    },
)

REVIEW = Record(
    "review",
    Review,
    {
        "name": _name("fork or review"),
        "run": Key(JUDGE, "Judges the output. Without it, a host or an MCP client must."),
        "uses": _USES,
        "instructions": Key(TEXT, "What that host or client is to judge by."),
        "alternative": Key(JUDGE, "Stands in if run keeps breaking."),
        "second_opinion": Key(JUDGE, "Takes over after two rejections."),
    },
)

_OUTPUT = Key(
    FILE_NAME,
    "A file that the command writes. Its text is the output, in place of stdout. {run} stands for "
    "the run's id, and {item} for the index under each (2-0 within a further each). A folder with "
    "either in its name is made for you.",
)

FALLBACK = Record(
    "fallback",
    partial(_with_work, Fallback),
    {
        "name": _name("fallback"),
        "run": Key(WORK, "Lesser work, tried when the stage gives up.", required=True),
        "output": _OUTPUT,
        "uses": _USES,
        "impact": Key(one_of(("low", "medium", "high")), "How much is lost by it."),
    },
)

ROLLBACK = Record(
    "rollback",
    Rollback,
    {
        "to": Key(
            one_of(("previous", "gate")),
            "Back to the stage before, or to the one after the last with a gate.",
        ),
        "score_below": Key(SCORE, "Roll back at a rating below this."),
        "failures_above": Key(whole(0), "Roll back after more failed checks than this."),
        "on_timeout": Key(FLAG, "Roll back when the work times out."),
    },
)


def _read_described(node: Node, what: str, reading: Reading) -> Any:
    assert isinstance(node.value, dict)
    return {
        name: "" if text.is_empty else TEXT.read(text, f"approach {name!r}", reading).strip()
        for name, text in node.value.items()
    }


_DESCRIBED = {"type": "object", "additionalProperties": {"anyOf": [TEXT.schema, {"type": "null"}]}}
_APPROACHES = either(WORDS, Shape(_read_described, _DESCRIBED), is_mapping)

_WORK_KEYS = {
    "run": Key(WORK, "The work. Without it, a host that steps the run must do it."),
    "instructions": Key(TEXT, "What is to be done, for the command, agent or MCP client."),
    "output": _OUTPUT,
    "uses": _USES,
    "returns": Key(RETURNS, "A JSON Schema, or a type as module:Name, that the output must fit."),
    "verify": Key(many(CHECK), "Checks that the output must pass."),
    "rate": Key(RATER, "Rates the output."),
    "approaches": Key(_APPROACHES, "The ways to try, in order: names, or names with descriptions."),
    "max_attempts": Key(whole(1), "In place of the policy's."),
    "timeout": Key(TIMEOUT, "For the work, and for each call of a gate."),
    "idempotent": Key(FLAG, "If false, work whose outcome is unknown waits for a person."),
}

TASK = Record(
    "task",
    partial(_with_work, Task),
    {
        "name": _name("task"),
        **_WORK_KEYS,
        "needs": Key(many(name_of("task")), "Tasks that must finish first."),
        "critical": Key(FLAG, "If false, the team may finish without it."),
        "assignees": Key(WORDS, "Who is given the task, in order."),
    },
)


_CHILD_FILE = converted(FILE_NAME, lambda name, reading: load_child(name, WORKFLOW, reading))
CHILD = Record(
    "child",
    lambda workflow: workflow,
    {"workflow": Key(_CHILD_FILE, "A workflow file, relative to this one.", required=True)},
)


def _is_child(node: Node) -> bool:
    keys = node.value if isinstance(node.value, dict) else ()
    return any(key.lower().startswith("work") for key in keys)  # so a misspelling gets its hint


STAGE = Record(
    "stage",
    _stage,
    {
        "name": _name("stage"),
        **_WORK_KEYS,
        "run": _WORK_KEYS["run"]._replace(shape=either(WORK, CHILD, _is_child)),
        "when": Key(
            WHEN,
            "The stage is skipped unless this holds: a path, a mapping of paths to values, a "
            "command or a function. Text is compared trimmed; letter case counts, except in a "
            "flag (true, false, yes, no, on, off).",
        ),
        "each": Key(
            EACH,
            "Gives a list. Each item goes through the work and the gates by itself. Text has an "
            "item on each line that is not blank; if a line begins with [, { or a Markdown fence, "
            "all of it must be one JSON list.",
        ),
        "forks": Key(many(FORK_GATE), "What is derived from the output and kept beside it."),
        "reviews": Key(many(REVIEW), "Reviews that the output must pass."),
        "approval": Key(one_of(("before", "after")), "When a person must approve."),
        "fallbacks": Key(many(FALLBACK), "Tried in order when the stage gives up."),
        "rollback": Key(ROLLBACK, "When the stage sends the run back."),
        "tasks": Key(many(TASK), "A team's tasks, in place of run."),
    },
    scope_of=("task", "fork or review", "fallback"),
)

ALTERNATIVE = Record(
    "alternative",
    Alternative,
    {
        "stages": Key(many(STAGE), "They run in the place of the stage.", required=True),
        "if_failed": Key(many(name_of("stage")), "Only if these gave up too."),
    },
)
STAGE.keys["alternative"] = Key(ALTERNATIVE, "Another path, taken when the stage gives up.")

WORKFLOW: Record = Record(
    "workflow",
    _workflow,
    {
        "name": Key(NAME, "The workflow's name.", required=True),
        "stages": Key(many(STAGE), "The stages, in order.", required=True),
        "policy": Key(POLICY, "Budgets, thresholds and recipes."),
        "rules": Key(many(RULE), "Your own rules for classifying errors, tried first."),
        "notify": Key(many(CHANNEL), "Who is notified when a run needs a person."),
        "remind_after": Key(TIMEOUT, "Notify again of an approval that has waited this long."),
        "workspace": Key(one_of(("git",)), "Each run has a Git worktree and branch of its own."),
    },
    scope_of=("stage", STAGE_OR_TASK),
    needs_path=True,
)
