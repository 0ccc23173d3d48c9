"""The JSON Schema of a workflow file. Editors show it, and `reader` follows it.

A key's value is passed to its record's class under the same name. After a change, write the schema
again with `fsm check --schema > specs/workflow.schema.json`, and the manual's table with
`PYTHONPATH=tests python tests/files/test_schema.py`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from fsm import Kind, Recipient, Signal, Tactic, checks

from .modules import REFERENCE

Schema = dict[str, Any]

FREE_KEYS = r"^(x-|\$schema)"  # for YAML anchors, and for an editor to find the schema


def ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any_of(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _many(item: Schema) -> Schema:
    return _any_of(item, {"type": "array", "items": item})


def _one_of(words: Iterable[str]) -> Schema:
    return {"enum": [str(word) for word in words]}


def _whole(least: int) -> Schema:
    return {"type": "integer", "minimum": least}


class _Required(NamedTuple):
    schema: Schema
    description: str


def _record(title: str, /, **keys: tuple[Schema, str]) -> Schema:
    """A mapping with known keys, each given as its schema and its description."""
    return {
        "title": title,
        "type": "object",
        "properties": {key: {"description": about} | form for key, (form, about) in keys.items()},
        "required": [key for key in keys if isinstance(keys[key], _Required)],
        "patternProperties": {FREE_KEYS: {}},
        "additionalProperties": False,
    }


NULL = {"type": "null"}
_TEXT = {"type": "string", "minLength": 1}
_FLAG = {"type": "boolean"}
_NUMBER = {"type": "number"}
_WORDS = {"type": "array", "items": {"type": ["string", "number", "boolean"]}}
_VALUE = {"type": ["string", "number", "boolean", "null"]}
_SECONDS = {"type": ["number", "string"], "minimum": 0, "pattern": r"^([0-9.]+ ?[a-z]* ?){1,5}$"}
_NAME, _NAMES, _DURATION, _SCORE = map(ref, ("name", "names", "duration", "score"))
_HANDLER = ref("command"), ref("call"), ref("agent")
_NAMED_HANDLER = _record("handler", run=_Required(_any_of(*_HANDLER), "A command or an agent."))

_USES = ref("uses"), "The service that run depends on."
_FUNCTION = ref("function"), "A Python function, as module:function."
_OUTPUT = (
    ref("file"),
    "A file that the command or agent writes. Its text is the output. {run} stands for the run's "
    "id, and {item} for the index under each (2-0 within a further each). A folder with either in "
    "its name is made for you.",
)
_RUN = "The work. Without it, a host that steps the run must do it."
_WORK_KEYS: dict[str, tuple[Schema, str]] = {
    "instructions": (_TEXT, "What is to be done, for the command, agent or MCP client."),
    "output": _OUTPUT,
    "uses": _USES,
    "returns": (ref("type"), "A JSON Schema, or a type as module:Name, that the output must fit."),
    "verify": (_many(ref("check")), "Checks that the output must pass."),
    "rate": (ref("rater"), "Rates the output."),
    "approaches": (ref("approaches"), "The ways to try, in order: names, or with descriptions."),
    "max_attempts": (_whole(1), "In place of the policy's."),
    "timeout": (ref("timeout"), "For the work, and for each call of a gate."),
    "idempotent": (_FLAG, "If false, work whose outcome is unknown waits for a person."),
}

_RECORDS = [
    _record(
        "workflow",
        name=_Required(_NAME, "The workflow's name."),
        stages=_Required(_many(ref("stage")), "The stages, in order."),
        policy=(ref("policy"), "Budgets, thresholds and recipes."),
        rules=(_many(ref("rule")), "Your own rules for classifying errors, tried first."),
        notify=(_many(ref("channel")), "Who is notified when a run needs a person."),
        remind_after=(ref("timeout"), "Notify again of an approval that has waited this long."),
        workspace=(
            _any_of(_one_of(["git"]), ref("workspace")),
            "Each run has a Git worktree and branch of its own.",
        ),
        land=(_NAME, "The branch that a run's work is brought into at its end. Needs workspace."),
    ),
    _record(
        "workspace",
        setup=(ref("command"), "Runs in each new worktree, and again before its tests."),
        copy=(ref("paths"), "Ignored files to copy from your checkout, such as .env."),
    ),
    _record(
        "policy",
        mode=(_one_of(["standard", "ulw"]), "Each gate budget is 10, or 15 with ulw."),
        max_attempts=(_whole(1), "Attempts of a stage's work in one round."),
        wait=(_DURATION, "The first wait before a retry. Each later one is fourfold."),
        max_wait=(_DURATION, "The longest wait."),
        revise_yellow=(_FLAG, "The first yellow rating of a round gets a revision."),
        expert_review_after=(_whole(1), "Ask a person after this many failed checks."),
        verify_budget=(_whole(1), "Failed checks in one round, in place of the mode's."),
        review_budget=(_whole(1), "Rejections in one round, in place of the mode's."),
        green_from=(_SCORE, "The lowest rating that is green."),
        yellow_from=(_SCORE, "The lowest rating that passes."),
        max_parallel=(_whole(1), "Tasks of a team, or items, that work at once."),
        max_cost=(_NUMBER, "What a run may cost."),
        max_tokens=(_whole(1), "The tokens that a run may use."),
        max_time=(_DURATION, "How long a run may take, not counting time at rest."),
        recipes=(ref("recipes"), "Changes to the recipe for each kind of failure."),
    ),
    _record("recipes", **{kind.value: (ref("recipe"), f"For {kind} failures.") for kind in Kind}),
    _record(
        "recipe",
        retries=(_any_of(_whole(0), NULL), "How often; null leaves it to max_attempts."),
        next_approach=(_FLAG, "A retry takes the next approach."),
        waits=(_FLAG, "A retry waits first."),
        tactics=(_many(_one_of(Tactic)), "One for each retry; the last repeats."),
        signal=(_one_of(Signal), "What the escalation says once the retries are spent."),
        to=(_one_of(Recipient), "Who is to answer it."),
    ),
    _record(
        "rule",
        name=_Required(_NAME, "What the log gives as the rule that decided."),
        kind=_Required(ref("kind"), "The kind of the errors that match."),
        match=_Required(_TEXT, "A regular expression, searched for in the error."),
    ),
    _record(
        "stage",
        name=_Required(_NAME, "No other stage has it."),
        run=(ref("work_or_child"), _RUN),
        **_WORK_KEYS,
        when=(
            ref("when"),
            "The stage is skipped unless this holds: a path, a mapping of paths to values, a "
            "command or a function. Text is compared trimmed; letter case counts, except in a "
            "flag (true, false, yes, no, on, off).",
        ),
        each=(
            ref("each"),
            "Gives a list. Each item goes through the work and the gates by itself. Text has an "
            "item on each line that is not blank; if a line begins with [, { or a Markdown fence, "
            "all of it must be one JSON list.",
        ),
        forks=(_many(ref("fork")), "What is derived from the output and kept beside it."),
        reviews=(_many(ref("review")), "Reviews that the output must pass."),
        approval=(_one_of(["before", "after"]), "When a person must approve."),
        fallbacks=(_many(ref("fallback")), "Tried in order when the stage gives up."),
        rollback=(ref("rollback"), "When the stage sends the run back."),
        tasks=(_many(ref("task")), "A team's tasks, in place of run."),
        alternative=(ref("alternative"), "Another path, taken when the stage gives up."),
    ),
    _record(
        "task",
        name=_Required(_NAME, "No other task has it."),
        run=(ref("work_or_child"), _RUN),
        **_WORK_KEYS,
        needs=(_many(_NAME), "Tasks that must finish first."),
        critical=(_FLAG, "If false, the team may finish without it."),
        assignees=(_NAMES, "Who is given the task, in order."),
    ),
    _record(
        "fork",
        name=_Required(_NAME, "No other fork or review has it."),
        run=_Required(ref("derivation"), "Derives something from the output."),
        uses=_USES,
        alternative=(ref("derivation"), "Stands in if run keeps breaking."),
    ),
    _record(
        "review",
        name=_Required(_NAME, "No other fork or review has it."),
        run=(ref("judge"), "Judges the output. Without it, a host or an MCP client must."),
        uses=_USES,
        instructions=(_TEXT, "What that host or client is to judge by."),
        alternative=(ref("judge"), "Stands in if run keeps breaking."),
        second_opinion=(ref("judge"), "Takes over after two rejections."),
    ),
    _record(
        "fallback",
        name=_Required(_NAME, "No other fallback has it."),
        run=_Required(ref("work"), "Lesser work, tried when the stage gives up."),
        output=_OUTPUT,
        uses=_USES,
        impact=(_one_of(["low", "medium", "high"]), "How much is lost by it."),
    ),
    _record(
        "rollback",
        to=(
            _one_of(["previous", "gate"]),
            "Back to the stage before, or to the one after the last with a gate.",
        ),
        score_below=(_SCORE, "Roll back at a rating below this."),
        failures_above=(_whole(0), "Roll back after more failed checks than this."),
        on_timeout=(_FLAG, "Roll back when the work times out."),
    ),
    _record(
        "alternative",
        stages=_Required(_many(ref("stage")), "They run in the place of the stage."),
        if_failed=(_many(_NAME), "Only if these gave up too."),
    ),
    _record(
        "service",
        name=_Required(_NAME, "Services of one name are one service."),
        per_minute=(_NUMBER, "How many may begin in a minute."),
        max_parallel=(_whole(1), "How many may be under way at once."),
        patience=(_DURATION, "How long work waits while it is down, before a person is asked."),
    ),
    _record("call", call=_Required(*_FUNCTION)),
    _record("child", workflow=_Required(ref("file"), "A workflow file, relative to this one.")),
    _record(
        "agent",
        agent=_Required(_one_of(["claude", "codex"]), "Which coding agent."),
        prompt=(_TEXT, "Its task, or for a gate its criteria."),
        prompt_file=(ref("prompt_file"), "A file that holds the prompt."),
        args=(_WORDS, "More arguments for its program, such as what it may do."),
        command=(_any_of(_TEXT, _WORDS), "Its program, if not on the PATH under the agent's name."),
    ),
]


# The arguments of each built-in check. The first may stand by itself, as in `min_length: 200`.
_ARGUMENTS: dict[str, dict[str, tuple[Schema, str]]] = {
    "sections": {"names": _Required(_NAMES, "Their titles.")},
    "min_length": {"length": _Required(_whole(1), "The least."), "words": (_FLAG, "Count words.")},
    "no_vague_terms": {"terms": (_NAMES, "They replace the built-in list.")},
    "cites_evidence": {"count": (_whole(1), "The least.")},
    "user_stories": {},
    "acceptance_criteria": {},
    "priorities": {"levels": (_NAMES, "They replace the usual scales.")},
    "covers_requirements": {
        "stage": _Required(ref("mention"), "The earlier stage, or a task that this one needs."),
        "pattern": (_TEXT, "A regular expression for an id."),
    },
    "json_schema": {"schema": _Required(ref("data"), "Nothing is fetched.")},
    "min_score": {
        "call": _FUNCTION,
        "run": (ref("scorer"), "A command that prints the score, or an agent."),
        "scorer": (ref("scorer"), "A command or a function."),
        "threshold": _Required(_NUMBER, "The lowest score that passes."),
    },
    "tests": {"run": _Required(ref("tests"), "The command.")},
    "must_change": {},
    "must_not_change": {},
    "must_keep": {"paths": _Required(ref("paths"), "Files or folders, as in .gitignore.")},
}
OF_CHANGES = {
    "must_change": "The stage changes at least one file.",
    "must_not_change": "The stage changes no file but its output. New files are deleted.",
    "must_keep": "The stage removes nothing from these files, and skips no test in them.",
}
_MARGINAL = _FLAG, "A failure is revised, and spends no attempt."
CHECKS = {
    name: _record(f"check {name}", **arguments, marginal=_MARGINAL)
    for name, arguments in _ARGUMENTS.items()
}


def first_argument(check: str) -> str | None:
    return next(iter(_ARGUMENTS[check]), None)


def _check_in_any_form(name: str) -> Schema:
    """Its arguments may stand under its name or beside it."""
    arguments, first = CHECKS[name]["properties"], first_argument(name)
    under: Schema = CHECKS[name] | {"required": []}
    forms = _any_of(under, {"enum": [None, True]}, *[arguments[first]] if first else [])
    about = OF_CHANGES.get(name, "A command that runs tests. Every failing exit is a rejection.")
    if name in checks.__all__:
        about = str(getattr(checks, name).__doc__).partition("\n")[0]
    keys = {name: {"description": about} | forms} | arguments
    return under | {"properties": keys, "required": [name]}


# A name that is also in `loading.READERS` is read by that function.
DEFINITIONS: dict[str, Schema] = {record["title"]: record for record in _RECORDS} | {
    **dict.fromkeys(["command", "file", "prompt_file"], _TEXT),
    **dict.fromkeys(["work", "derivation", "judge", "rater", "scorer"], _any_of(*_HANDLER)),
    "work_or_child": _any_of(*_HANDLER, ref("child"), ref("workflow")),
    "tests": ref("command"),
    "check": _any_of(*_HANDLER, *map(_check_in_any_form, CHECKS)),
    "channel": _any_of(_TEXT, ref("call")),
    "function": {"type": "string", "pattern": REFERENCE},
    "each": _any_of(ref("command"), ref("call"), _NAMED_HANDLER),
    "when": _any_of(
        ref("each"),
        _FLAG,
        {"type": "object", "minProperties": 1, "additionalProperties": _many(_VALUE)},
    ),
    "uses": _any_of(_NAME, ref("service")),
    "type": _any_of(ref("data"), ref("function")),
    "data": {"type": "object"},
    "approaches": _any_of(_NAMES, {"type": "object", "additionalProperties": _any_of(_TEXT, NULL)}),
    "name": {"type": ["string", "number"]},
    "names": _many(_NAME),
    "paths": _many(_NAME),
    "mention": _NAME,
    "kind": _one_of(Kind),
    "duration": _SECONDS,
    "timeout": _SECONDS | {"exclusiveMinimum": 0},
    "score": _whole(0) | {"maximum": 100},
}


def schema() -> Schema:
    """The whole of it, for editors."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A recovery-fsm workflow",
        "$comment": "This has the clean spellings only. fsm also reads numbers and flags in "
        "quotes, and fixed words in any letter case.",
        **ref("workflow"),
        "$defs": DEFINITIONS,
    }
