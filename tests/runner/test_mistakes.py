"""Mistakes in a definition, a call, an answer or a changed workflow."""

import re

import pytest

import fsm
from fsm import Alternative, Fallback, Fork, Policy, Review, Rollback, Stage, Task, Workflow


def ok(attempt):
    return True


def denied(attempt):
    raise PermissionError("no")


DEFINITIONS = {
    "a stage's name must be text": lambda: Stage(" ", ok),
    "must not hold control characters": lambda: Stage("a\n", ok),
    "stage 'a': run must be a function": lambda: Stage("a", "./run.sh"),
    "run must take one argument, the Attempt": lambda: Stage("a", lambda: 1),
    "rate must take one argument": lambda: Stage("a", ok, rate=lambda attempt, model: 1),
    "fork 'f': run must take one argument": lambda: Fork("f", lambda attempt, *, model: 1),
    "each of verify must be a function": lambda: Stage("a", ok, verify=[1]),
    "reviews must hold Reviews": lambda: Stage("a", ok, reviews=[ok]),
    "approaches must not be empty": lambda: Stage("a", ok, approaches=[]),
    "max_attempts must be a whole number of 1 or more, not 2.9": lambda: Stage(
        "a", max_attempts=2.9
    ),
    "timeout must be a number of seconds, above 0": lambda: Stage("a", ok, timeout=0),
    "idempotent must be true or false": lambda: Stage("a", ok, idempotent="false"),
    "approval must be one of before, after": lambda: Stage("a", ok, approval=True),
    "rollback must be an fsm.Rollback": lambda: Stage("a", ok, rollback="previous"),
    "two forks or reviews are named 'x'": lambda: Stage(
        "a", forks=Fork("x", ok), reviews=Review("x", ok)
    ),
    "never run again unasked": lambda: Stage("a", ok, idempotent=False, rollback=Rollback()),
    "impact must be one of": lambda: Fallback("f", ok, impact="huge"),
    "an alternative needs at least one stage": lambda: Alternative([]),
    "score_below must be a whole number from 0 to 100": lambda: Rollback(score_below=60.5),
    "score_below is 6.0: is that on a scale of 10?": lambda: Rollback(score_below=6.0),
    "a stage with tasks cannot declare run, rate": lambda: Stage(
        "a", ok, rate=ok, tasks=Task("t", ok)
    ),
    "task 't' needs 'u', which is not a task": lambda: Stage("a", tasks=Task("t", ok, needs="u")),
    "in a cycle: t -> t": lambda: Stage("a", tasks=Task("t", ok, needs="t")),
    "needs at least one stage": lambda: Workflow("w", []),
    "two stages are named 'a'": lambda: Workflow(
        "w", Stage("a", alternative=Alternative(Stage("a")))
    ),
    "names 'z', which is no stage": lambda: Workflow(
        "w", Stage("a", alternative=Alternative(Stage("b"), if_failed="z"))
    ),
    "policy must be an fsm.Policy": lambda: Workflow("w", Stage("a"), {"wait": 1}),
    "rules must hold ErrorRules": lambda: Workflow("w", Stage("a"), rules="transient"),
    "mode must be one of standard, ulw": lambda: Policy(mode="fast"),
    "wait must be a number of seconds": lambda: Policy(wait=float("nan")),
    "must not be above green_from": lambda: Policy(yellow_from=80),
    "recipes must map kinds": lambda: Policy(recipes=[]),
    "a key of recipes must be one of": lambda: Policy(recipes={"flaky": {}}),
    "a key of the recipe for logic": lambda: Policy(recipes={"logic": {"tries": 1}}),
    "the recipe for logic must be a Recipe": lambda: Policy(recipes={"logic": 1}),
    "a StageError's kind must be one of": lambda: fsm.StageError("flaky", "why"),
}


@pytest.mark.parametrize("message", DEFINITIONS)
def test_a_mistaken_definition_is_named(message):
    with pytest.raises(fsm.DefinitionError, match=re.escape(message)):
        DEFINITIONS[message]()


FLOW = Workflow("w", Stage("a", ok))
CALLS = {
    "stage 'a' has no `run`": lambda store: fsm.run(Workflow("w", Stage("a")), store),
    "must be an fsm.Workflow": lambda store: fsm.run([Stage("a", ok)], store),
    "must come from open_store()": lambda store: fsm.run(FLOW, "runs.db"),
    "a run id must be text": lambda store: fsm.run(FLOW, store, run_id=""),
    "inputs must map names to values": lambda store: fsm.run(FLOW, store, inputs=[1]),
    "inputs is not JSON data: a object at ['k']": lambda store: fsm.run(
        FLOW, store, inputs={"k": object()}
    ),
    "the choice must be one of": lambda store: fsm.resolve(store, "r", "again"),
    "a note must be text": lambda store: fsm.rollback(store, "r", "a", note=None),
}


@pytest.mark.parametrize("message", CALLS)
def test_a_mistaken_call_stores_nothing(memory, message):
    with pytest.raises(fsm.DefinitionError, match=re.escape(message)):
        CALLS[message](memory)

    assert not memory.list()


def stopped(**changes):
    second = {"verify": ok, "rate": ok, "reviews": Review("editor", ok), "approval": "after"}
    return [Stage("a", ok), Stage("b", denied, **second | changes), Stage("c", ok)]


def rerun(stages, **options):
    return lambda store: fsm.run(Workflow("w", stages), store, run_id="r", **options)


def answer(choice, **options):
    return lambda store: fsm.resolve(store, "r", choice, **options)


REFUSALS = {
    "not waiting for an approval": answer("approve"),
    "produced no output, and none was given": answer("accept"),
    "escalation 'e1' is not the open one": answer("retry", escalation="e1"),
    "an output goes only with accept": answer("skip", output=1),
    "has no task 't'": answer("retry", task="t"),
    "goes only with a retry of one task": answer("retry", assignee="bo"),
    "has not reached stage 'c'": lambda store: fsm.rollback(store, "r", "c"),
    "has no stage 'z'; it can go back to 'a'": lambda store: fsm.rollback(store, "r", "z"),
    "has other inputs ('topic')": rerun(stopped(), inputs={"topic": "waves"}),
    "stage 1 started as 'a', and is now 'b'": rerun(stopped()[1:]),
    "stage 'b' has started, and is gone": rerun(stopped()[:1]),
    "now has other tasks": rerun([Stage("a", tasks=Task("t", ok)), *stopped()[1:]]),
    "has lost the check 'ok'": rerun(stopped(verify=[])),
    "has lost its rater": rerun(stopped(rate=None)),
    "has lost the review 'editor'": rerun(stopped(reviews=[])),
    "has lost its approval": rerun(stopped(approval=None)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_does_not_fit_the_run_is_refused_and_leaves_it_untouched(memory, message):
    rerun(stopped(), inputs={"topic": "tides"})(memory)
    before = list(memory.read("r"))

    with pytest.raises(fsm.RefusedError, match=re.escape(message)):
        REFUSALS[message](memory)

    assert list(memory.read("r")) == before


def test_an_answer_cannot_be_given_twice(memory):
    rerun(stopped())(memory)
    fsm.resolve(memory, "r", "retry")

    with pytest.raises(fsm.RefusedError, match="no escalation is open"):
        fsm.resolve(memory, "r", "retry")


def test_the_first_and_the_current_inputs_both_resume(memory):
    rerun(stopped(), inputs={"n": 1})(memory)
    fsm.resolve(memory, "r", "retry", inputs={"n": 2})

    assert rerun(stopped(), inputs={"n": 1})(memory) == rerun(stopped(), inputs={"n": 2})(memory)


def test_a_run_that_does_not_exist_is_named(any_store):
    with pytest.raises(fsm.RunNotFoundError, match="nope"):
        fsm.resolve(any_store, "nope", "retry")


def test_a_stage_added_to_a_finished_run_is_run(memory):
    rerun(Stage("a", ok))(memory)

    assert rerun([Stage("a", denied), Stage("b", ok)])(memory).outputs == {"a": True, "b": True}


def test_a_check_that_is_swapped_in_sees_the_output_that_is_kept(memory):
    def strict(attempt):
        return False

    rerun(Stage("a", ok, verify=ok, approval="after"))(memory)
    rerun(Stage("a", ok, verify=strict, approval="after"))(memory)
    fsm.resolve(memory, "r", "approve")

    assert rerun(Stage("a", ok, verify=strict, approval="after"))(memory).status == "blocked"
