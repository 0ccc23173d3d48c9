"""Workflows whose runs are worth replaying and drawing, and ways to tamper with their logs."""

import json
from collections.abc import Mapping
from pathlib import Path

import fsm
from fsm._log import codec
from support.command_line import invoke

FRAMES = ['  File "work.py", line 1, in work']  # a real traceback would name this machine's folders


def fails(times, kind="logic", *, then="fine"):
    """Work that fails on its first `times` attempts."""

    def work(attempt):
        if attempt.number <= times:
            raise fsm.StageError(kind, f"attempt {attempt.number} failed")
        return then

    return work


def single(times, kind="logic", policy=None, **options):
    stage = fsm.Stage("draft", fails(times, kind), **options)
    return fsm.Workflow("single", [stage], policy or fsm.Policy())


def has_sources(attempt):
    return fsm.Verdict(attempt.number > 1, "name your sources")


def self_rate(attempt):
    return fsm.Rating(85, 60, 90)


def agree(attempt):
    return True


def report():
    """Uses every feature, and rests at an approval after much trouble."""
    fine = fails(0)
    tasks = [
        fsm.Task("figures", fails(1, "transient"), assignees=["ana", "bo"]),
        fsm.Task("text", fine, verify=[agree]),
        fsm.Task("layout", fine, needs=["figures", "text"]),
        fsm.Task("index", fails(9), needs=["text"], critical=False),
    ]
    by_hand = fsm.Alternative([fsm.Stage("summarise", fine)], if_failed=["research"])
    stages = [
        fsm.Stage("plan", fine, verify=[agree]),
        fsm.Stage("research", fails(3), fallbacks=[fsm.Fallback("cache", fine, impact="low")]),
        fsm.Stage("model", fails(9, "invalid_input"), alternative=by_hand),
        fsm.Stage("outline", fine, verify=[has_sources], rollback=fsm.Rollback(failures_above=0)),
        fsm.Stage("write", tasks=tasks, reviews=[fsm.Review("editor", agree, alternative=agree)]),
        fsm.Stage("polish", fine, rate=self_rate, forks=[fsm.Fork("french", fine)]),
        fsm.Stage("publish", fine, approval="before", idempotent=False),
    ]
    return fsm.Workflow("report", stages, fsm.Policy(max_parallel=1))


def fill(store):
    """Makes the runs of a recorded store's states.json."""
    fsm.run(report(), store, run_id="report", inputs={"topic": "tides"})
    fsm.Stepper(single(0), store, run_id="crashed")
    fsm.run(single(9), store, run_id="answered")
    fsm.resolve(store, "answered", "accept", output={"by": "hand"})
    fsm.rollback(store, "answered", "draft", note="once more")
    fsm.run(single(9, policy=fsm.Policy(max_attempts=1)), store, run_id="answered")
    fsm.resolve(store, "answered", "abort")


def named(name):
    """A workflow with this name in every place that a diagram shows one."""

    def check(attempt):
        return True

    check.__name__ = name
    team = fsm.Stage(name, tasks=[fsm.Task(name, fails(1), assignees=[name], verify=[check])])
    last = fsm.Stage(
        "last",
        fails(9),
        reviews=[fsm.Review(name, check)],
        fallbacks=[fsm.Fallback(name, fails(9))],
        alternative=fsm.Alternative([fsm.Stage("other", fails(9))], if_failed=[name]),
    )
    return fsm.Workflow(name, [team, last])


def records(lines):
    return [{k: v for k, v in json.loads(line).items() if k != "hash"} for line in lines]


def sealed(events):
    """Lines with a chain of hashes that is right, whatever the events say."""
    lines = []
    for event in events:
        lines.append(codec.seal(event, codec.head_of(lines[-1]) if lines else ""))
    return lines


def put(store, run_id, lines, status=fsm.Status.DONE):
    summary = fsm.RunSummary(run_id, "flow", status, len(lines), 1.0, 1.0)
    store.append(summary, lines, expected=0)


def command(words, *, stdin=None, exits=0):
    return invoke(*words.split(), code=exits, stdin=stdin)


def survey(policy, *options):
    """What `fsm replay --all` prints for the default store, under this policy."""
    Path("policy.json").write_text(json.dumps(policy))
    return invoke("replay", "--all", "--policy", "policy.json", *options, code=None).stdout


def assert_states(store, folder):
    """The store has the runs of the folder's states.json, and each loads as it did then."""
    then = json.loads((folder / "states.json").read_text())
    now = {run.run_id: fsm.load(store, run.run_id) for run in store.list()}
    assert fields_as_in(now, then) == then


def fields_as_in(now, then):
    """`now` as JSON data, where each record has only the fields that `then` has."""
    if isinstance(now, Mapping) and isinstance(then, dict):
        return {key: fields_as_in(value, then.get(key)) for key, value in now.items()}
    if now is not None and isinstance(then, dict):
        return {key: fields_as_in(getattr(now, key), value) for key, value in then.items()}
    if isinstance(now, list | tuple) and isinstance(then, list) and len(now) == len(then):
        return [fields_as_in(*pair) for pair in zip(now, then, strict=True)]
    return now
