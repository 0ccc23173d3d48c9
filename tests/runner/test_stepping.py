import asyncio
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import fsm
from fsm import Stage, Stepper, Task, Workflow, core

pytestmark = pytest.mark.usefixtures("clock")

FLOW = Workflow(
    "flow", [Stage("draft", timeout=60, verify=lambda a: a.output == "good"), Stage("send")]
)


def only(stepper):
    [action] = stepper.actions()
    return action


def test_a_host_does_the_work_and_the_stepper_the_gates(any_store):
    answers = iter(["bad", "good", "sent"])
    while actions := (stepper := Stepper(FLOW, any_store, run_id="r")).actions():
        if actions[0].role == "work":
            stepper.report(actions[0].id, next(answers))
        else:
            stepper.perform(actions[0])

    assert stepper.state().outputs == {"draft": "good", "send": "sent"}


def test_asking_changes_nothing_and_a_second_report_is_refused(memory):
    stepper = Stepper(FLOW, memory, run_id="r")
    action = only(stepper)
    assert only(Stepper(FLOW, memory, run_id="r")) == action
    stepper.report(action, "good")

    with pytest.raises(fsm.RefusedError, match="not open"):
        stepper.report(action, "other")

    assert len(memory.read("r")) == 2


@pytest.mark.parametrize(
    ("settle", "rule"),
    [
        (lambda stepper, action: stepper.lost(action), "crash"),
        (lambda stepper, action: stepper.expire(), "timeout"),
        (lambda stepper, action: stepper.report(action, "good"), "timeout"),
    ],
)
def test_lost_and_overdue_work_is_transient(memory, clock, settle, rule):
    stepper = Stepper(FLOW, memory)
    action = only(stepper)
    stepper.expire()
    clock.advance(61)
    settle(stepper, action)

    wait = only(stepper)
    assert (wait.role, wait.attempt.history[0].rule) == ("wait", rule)
    assert 2 <= wait.until - clock.now() <= 2.2


def test_after_an_answer_a_wait_that_is_already_over_resumes_the_run(memory, clock):
    stepper = Stepper(FLOW, memory, run_id="r")
    stepper.report(only(stepper), PermissionError("no"))
    assert stepper.actions() == []
    fsm.resolve(memory, "r", "retry", note="fixed")

    assert only(stepper).until <= clock.now()
    asyncio.run(stepper.aperform(only(stepper)))
    assert only(stepper).attempt.tactic == "guided"


def test_work_with_no_handler_cannot_be_performed(memory):
    stepper = Stepper(FLOW, memory)

    with pytest.raises(fsm.RefusedError, match="no handler"):
        stepper.perform(only(stepper))


def test_a_pause_passes_through_perform(memory):
    def work(attempt):
        raise fsm.Pause

    stepper = Stepper(Workflow("flow", Stage("a", work)), memory)

    with pytest.raises(fsm.Pause):
        stepper.perform(only(stepper))
    assert stepper.state().stages["a"].state == "PENDING"


def test_hosts_may_report_at_the_same_time(any_store):
    flow = Workflow("flow", Stage("team", tasks=[Task(f"t{n}", None) for n in range(8)]))
    actions = Stepper(flow, any_store, run_id="r").actions()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda a: Stepper(flow, any_store, run_id="r").report(a.id, a.id), actions))

    assert fsm.load(any_store, "r").outputs == {"team": {a.attempt.task: a.id for a in actions}}


def test_the_core_is_pure_and_an_old_snapshot_can_go_another_way():
    first = core.start(FLOW, run_id="r", now=0)
    good, error = (core.Result(first.actions[0].id, value) for value in ("good", ValueError()))

    passed = core.decide(first.snapshot, good, now=1)
    failed = core.decide(first.snapshot, error, now=1)

    assert (passed.status, failed.status) == ("running", "escalated")
    assert core.decide(first.snapshot, good, now=1) == passed
    assert first.snapshot.actions() == list(first.actions)
    assert len({passed.snapshot, core.decide(first.snapshot, good, now=1).snapshot}) == 1


def test_a_snapshot_survives_json_and_pickle_between_any_two_decisions():
    decision = core.start(FLOW, run_id="r", now=0)
    script = [
        lambda id: core.Lost(id),
        lambda id: core.Result(id),
        lambda id: core.Lost(id, timed_out=True),
        lambda id: core.Result(id),
        lambda id: core.Result(id, fsm.classify("401 Unauthorized")),
        lambda id: core.Answer("accept", output="mine"),
        lambda id: core.Reopen("draft", note="again"),
        lambda id: core.Result(id),
        lambda id: core.Result(id, "good"),
        lambda id: core.Result(id, [True]),
        lambda id: core.Result(id, "sent"),
    ]
    for now, news in enumerate(script):
        snapshot = core.Snapshot(json.loads(json.dumps(decision.snapshot.dump())))
        action = decision.actions[0].id if decision.actions else None
        decision = core.decide(pickle.loads(pickle.dumps(snapshot)), news(action), now=now)

    assert decision.snapshot.state().outputs == {"draft": "good", "send": "sent"}


@pytest.mark.parametrize("news", [core.Result("a9"), core.Answer("approve"), "done"])
def test_the_core_refuses_what_does_not_fit(news):
    snapshot = core.start(FLOW, run_id="r", now=0).snapshot

    with pytest.raises(fsm.Error):
        core.decide(snapshot, news, now=1)

    assert snapshot.state().status == "running"


@pytest.mark.parametrize(
    ("news", "now"),
    [(core.Result("a1"), float("nan")), (core.Result("a1"), "soon"), (core.Lost(["a1"]), 1)],
)
def test_the_core_refuses_a_time_or_an_id_that_is_none(news, now):
    with pytest.raises(fsm.DefinitionError):
        core.decide(core.start(FLOW, run_id="r", now=0).snapshot, news, now=now)


def test_the_core_takes_rules_and_a_changed_workflow():
    first = core.start(FLOW, run_id="r", now=0)
    stricter = Workflow("flow", FLOW.stages, fsm.Policy(max_attempts=1))
    changed = core.decide(first.snapshot, stricter, now=1)
    rules = [fsm.ErrorRule("ours", "logic", ValueError)]

    failed = core.decide(changed.snapshot, core.Result("a1", ValueError()), now=2, rules=rules)

    assert (failed.status, failed.transitions[0].failure.rule) == ("blocked", "ours")


def test_an_action_can_be_sent_to_another_process(memory):
    stepper = Stepper(Workflow("flow", [Stage("a"), Stage("b")]), memory)
    stepper.report(only(stepper), [1])

    arrived = pickle.loads(pickle.dumps(only(stepper)))

    assert (arrived, arrived.attempt.outputs) == (only(stepper), {"a": [1]})


def test_an_action_of_another_run_is_refused(memory):
    ours, theirs = (Stepper(FLOW, memory, run_id=id) for id in ("ours", "theirs"))

    with pytest.raises(fsm.RefusedError, match="is of run 'theirs'"):
        ours.report(only(theirs), "good")


def test_a_host_with_an_outdated_workflow_may_report_work_but_not_judge(memory):
    old = Stepper(FLOW, memory, run_id="r")
    Stepper(Workflow("flow", Stage("draft", verify=[bool, callable])), memory, run_id="r")
    old.report(only(old), "good")

    for judge in old.perform, lambda action: old.report(action, [True, True]):
        with pytest.raises(fsm.RefusedError, match="another host has changed 'draft'"):
            judge(only(old))


def test_notes_outlive_a_lost_race(memory, monkeypatch):
    flow = Workflow("flow", Stage("team", tasks=[Task("p", None), Task("q", None)]))
    stepper = Stepper(flow, memory, run_id="r")
    p, q = stepper.actions()
    p.attempt.note("topic", "kept", save="later")

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        Stepper(flow, memory, run_id="r").report(q, 2)
        memory.append(*arguments, **options)

    monkeypatch.setattr(memory, "append", overtaken)
    stepper.report(p, 1)

    assert stepper.state().outputs == {"team": {"p": 1, "q": 2}}
    assert sum("kept" in line for line in memory.read("r")) == 1
