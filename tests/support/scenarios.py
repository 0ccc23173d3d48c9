"""Loads specs/scenarios, plays a scenario on an engine, and holds the log against what it expects.

An engine is whatever drives one run; `support.engines.StoreEngine` is the usual one. It has:

    run(workflow, inputs)       starts or resumes, and returns once the run rests or is interrupted
    resolve(choice, **options)  as `fsm.resolve`
    rollback(stage, note)       as `fsm.rollback`
    log()                       the run's recorded lines
    crash()                     called in a handler: ends it so that no result is ever recorded
    interrupt_next_wait(after)  called in a handler: interrupts the coming wait after some seconds
"""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from attrs import frozen

import fsm
from fsm._log.chain import Chain
from fsm._machine.inputs import REUSED, Noted
from fsm.ports.read import View
from support.scripts import Cast, matches, only

FOLDER = Path(__file__).parents[2] / "specs" / "scenarios"

EXPECTATION_KEYS = {"rules", "kinds", "waits", "advice", "ends", "escalation", "outputs", "results"}
OPENING_KEYS = {"name", "about", "stages", "policy", "inputs"}
ACT_KEYS = {"answer", "rollback", "change", "edit", "resume", "inputs", "refused"}

# Rows that decide nothing. They are compared only in a list of rules that names them.
ROUTINE = {
    *("attempt_started", "revision_started", "fallback_started", "attempt_resumed", "wait_over"),
    *("output_received", "no_checks", "checks_started", "checks_passed", "noted"),
    *("no_rater", "rater_started", "green", "calibration_started", "fork_received"),
    *("review_received", "team_formed", "team_disbanded", "team_rated"),
    *("effect_begun", "undo_started", "spent", "when_asked", "wanted", "each_asked"),
    *("items_listed", "child_started", "child_finished", "child_answered"),
}


@frozen
class Scenario:
    """The first of `acts` starts the run; each later one does something to it from outside."""

    topic: str
    name: str
    acts: list[dict]

    @classmethod
    def of(cls, spec, topic=""):
        opening = {key: value for key, value in spec.items() if key != "then"}
        name, later = spec["name"], spec.get("then", [])
        acts = [only(opening, OPENING_KEYS | EXPECTATION_KEYS, name)]
        acts += [only(act, ACT_KEYS | EXPECTATION_KEYS, name) for act in later]
        for act in acts:
            assert "refused" in act or {"rules", "ends"} <= act.keys(), f"{name} expects too little"
        return cls(topic, name, acts)

    def __str__(self):
        return f"{self.topic}: {self.name}"

    @property
    def rules(self):
        """The rows that it says will fire."""
        lists = (rules for act in self.acts for rules in act.get("rules", {}).values())
        return {rule for rules in lists for rule in rules}

    def uses(self, word):
        """Whether it has this key or value (`crash`, `interrupt_wait`, `change`, ...) anywhere."""
        return _mentions(self.acts, word)


def _mentions(data, word):
    if isinstance(data, dict):
        return word in data or _mentions(list(data.values()), word)
    return any(_mentions(item, word) for item in data) if isinstance(data, list) else data == word


def load_scenarios():
    return [
        Scenario.of(spec, path.stem)
        for path in sorted(FOLDER.glob("*.yaml"))
        for spec in yaml.load(path.read_text(encoding="utf-8"), yaml.CSafeLoader)
    ]


def play(scenario, engine, folder=None):
    """Raises `AssertionError` at the first act that does not go as the scenario says."""
    with TemporaryDirectory() as scratch:
        _play(scenario, engine, Cast(engine, Path(folder or scratch)))


def _play(scenario, engine, cast):
    workflow, lines, escalations = cast.workflow(scenario.acts[0]), [], []
    for number, act in enumerate(scenario.acts):
        for name, text in act.get("edit", {}).items():
            (cast.folder / name).write_text(text)
        if "refused" in act:
            with pytest.raises((fsm.RefusedError, fsm.DefinitionError)) as refusal:
                _perform(act, _changed(act, cast) or workflow, engine, escalations)
            assert act["refused"] in str(refusal.value), refusal.value
            assert list(engine.log()) == lines, "a refusal changed the log"
            continue
        workflow, before = _changed(act, cast) or workflow, len(lines)
        _perform(act, workflow, engine, escalations)
        lines = list(engine.log())
        problems = cast.problems + differences(act, lines, after=before)
        assert not problems, "\n".join([f"{scenario}, act {number + 1}:", *problems])
        if escalation := state_in(lines).escalation:
            escalations.append(escalation.id)
    assert not cast.unused(), "\n".join(cast.unused())


def _changed(act, cast):
    return "change" in act and cast.workflow(only(act["change"], {"stages", "policy"}, "a change"))


def _perform(act, workflow, engine, escalations):
    if answer := act.get("answer"):
        options = dict(answer) if isinstance(answer, dict) else {"choice": answer}
        if "escalation" in options:
            options["escalation"] = escalations[{"first": 0, "latest": -1}[options["escalation"]]]
        engine.resolve(options.pop("choice"), **options)
    if rollback := act.get("rollback"):
        engine.rollback(
            only(rollback, {"to", "note"}, "a rollback")["to"], rollback.get("note", "")
        )
    if act.get("resume", True):
        engine.run(workflow, act.get("inputs"))


def state_in(lines):
    return View.of(lines, "the log").state


def differences(expected, lines, *, after=0):
    """How the events past number `after`, and the final state, differ from what an act expects."""
    fired = [t for t in View.of(lines).transitions if t.event > after]
    state = state_in(lines)
    seen = {
        "rules": _rules(fired, expected["rules"]),
        "kinds": _by_unit(fired, lambda t: t.failure and t.failure.kind),
        "waits": _waits(fired, expected.get("waits", {})),
        "advice": _advice(lines, after),
        "ends": state.status,
        "outputs": state.outputs,
    }
    pairs = [(key, seen[key], expected[key]) for key in seen if key in expected]
    for field, value in expected.get("escalation", {}).items():
        pairs.append((f"escalation's {field}", getattr(state.escalation, field, "none"), value))
    for path, fields in expected.get("results", {}).items():
        stage, _, task = path.partition("/")
        unit = state.stages[stage].tasks[task] if task else state.stages[stage]
        pairs += [(f"{field} of {path}", getattr(unit, field), v) for field, v in fields.items()]
    return [
        f"{what}: expected {wanted!r}, got {actual!r}"
        for what, actual, wanted in pairs
        if not matches(actual, wanted)
    ]


def _path(transition):
    return f"{transition.stage}/{transition.task}" if transition.task else transition.stage


def _by_unit(transitions, pick):
    """Grouped by stage or task, since parallel tasks may finish in any order."""
    groups = defaultdict(list)
    for transition in transitions:
        if value := pick(transition):
            groups[_path(transition)].append(value)
    return dict(groups)


def _rules(fired, expected):
    def telling(t):
        return (t.rule not in ROUTINE or t.rule in expected.get(_path(t), ())) and t.rule

    return _by_unit(fired, telling)


def _waits(fired, expected):
    """A wait that is its expected length plus up to 10% is reported as that length."""

    def length(t):
        if t.wait_until and t.failure:
            seconds = round(t.wait_until - t.at, 3)
            nominal = expected.get(_path(t), ())
            return next((n for n in nominal if n <= seconds <= n * 1.1), seconds)
        return None

    return _by_unit(fired, length)


def _advice(lines, after):
    inputs = (event.input for event in Chain("the log").follow(lines) if event.seq > after)
    notes = (each for each in inputs if isinstance(each, Noted) and each.topic != REUSED)
    return [note.data["advice"] for note in notes]
