"""The approval, or the denial, of one call."""

from contextlib import suppress

import pytest

import fsm
from fsm import RefusedError, Stage, Workflow


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @fsm.effect(approval=lambda euros, why="": euros > 100)
    def refund(euros, why=""):
        paid.append(euros)
        return euros

    return refund


def answering(workflow, store, *answers):
    state = fsm.run(workflow, store, run_id="r")
    for choice, details in answers:
        fsm.resolve(store, "r", choice, **details)
        state = fsm.run(workflow, store, run_id="r")
    return state


def test_an_approval_covers_one_call_and_a_denial_lets_the_work_go_on(memory, refund, paid):
    def work(attempt):
        said = []
        for euros in 5, 150, 900, 900, 7:
            try:
                said.append(refund(euros))
            except fsm.Denied as denied:
                said.append(denied.note)
        return said

    answers = ("approve", {}), ("deny", {"note": "too much"})
    state = answering(Workflow("w", [Stage("s", work)]), memory, *answers)

    assert state.outputs == {"s": [5, 150, "too much", "too much", 7]}
    assert (paid, state.stages["s"].attempts) == ([5, 150, 7], 1)


@pytest.mark.parametrize("is_lost", [False, True])
@pytest.mark.parametrize("key", [None, lambda euros: "order 7"], ids=["keyless", "keyed"])
def test_a_denied_call_is_denied_again_whatever_was_made_after_it(memory, clock, key, is_lost):
    paid, errors = [], [TimeoutError()] * is_lost

    @fsm.effect(key=key, idempotent=True, approval=lambda euros: euros > 100)
    def refund(euros):
        paid.append(euros)
        if errors:
            raise errors.pop()
        return euros

    def work(attempt):
        try:
            said = ["granted", refund(900)]
        except fsm.Denied:
            said = ["less", refund(90)]
        fsm.sleep(1)
        return said

    state = answering(Workflow("w", [Stage("s", work)]), memory, ("deny", {}))

    assert (state.outputs, set(paid)) == ({"s": ["less", 90]}, {90})


@pytest.mark.parametrize(("choice", "last"), [("approve", 900), ("deny", 90)])
def test_a_call_in_doubt_is_not_made_again_with_other_arguments_unasked(
    memory, clock, choice, last
):
    paid, amounts = [], iter([90, 900, 900])

    @fsm.effect(key=lambda euros: "order 7", idempotent=True, approval=lambda euros: euros > 100)
    def refund(euros):
        paid.append(euros)
        if len(paid) == 1:
            raise TimeoutError

    def work(attempt):
        with suppress(fsm.Denied):
            refund(next(amounts))

    workflow = Workflow("w", [Stage("s", work)])

    assert answering(workflow, memory).escalation.signal == "APPROVAL_REQUIRED"
    assert 900 not in paid
    assert (answering(workflow, memory, (choice, {})).status, paid[-1]) == ("done", last)


def test_an_effect_that_failed_before_an_approval_is_not_made_after_it(memory, refund):
    tries = []

    @fsm.effect
    def repair():
        tries.append(1)
        raise fsm.StageError("logic", "no parts")

    def work(attempt):
        try:
            return repair()
        except fsm.StageError:
            return refund(150)

    state = answering(Workflow("w", [Stage("s", work)]), memory, ("approve", {}))

    assert (state.outputs, tries) == ({"s": 150}, [1])


def test_the_person_sees_the_arguments_but_no_secret(memory, refund):
    why = "see https://ann:hunter2secret@example.com/x"
    workflow = Workflow("w", [Stage("s", lambda a: refund(150, why))])

    escalation = answering(workflow, memory).escalation

    assert escalation.evidence["arguments"]["euros"] == 150
    assert "refund(euros=150, why='see https://" in escalation.reason
    assert "hunter2secret" not in "".join(memory.read("r"))


def test_a_denial_that_is_not_caught_is_not_retried(memory, refund, paid):
    workflow = Workflow("w", [Stage("s", lambda a: refund(150))])

    escalation = answering(workflow, memory, ("deny", {"note": "no"})).escalation

    assert (escalation.kind, escalation.reason) == ("permission", "a person denied this call: no")
    assert paid == []


def test_nobody_is_asked_about_an_effect_that_its_lookup_finds(memory):
    made = fsm.effect(key=lambda: 1, lookup=lambda: "found", approval=True)(lambda: "made")

    assert answering(Workflow("w", [Stage("s", lambda a: made())]), memory).outputs == {
        "s": "found"
    }


def test_a_step_that_asks_by_itself_can_be_denied_in_an_item_of_a_child(memory):
    @fsm.step
    def risky(item):
        if not fsm.current_attempt().approved:
            raise fsm.ApprovalNeeded("may I?")
        return item

    def work(attempt):
        try:
            return risky(attempt.item)
        except fsm.Denied:
            return "denied"

    workflow = Workflow("w", [Stage("s", Workflow("c", [Stage("x", work)]), each=lambda a: [0, 1])])

    state = answering(workflow, memory, ("deny", {}), ("approve", {}))

    assert state.outputs == {"s": [{"x": "denied"}, {"x": 1}]}


def test_only_a_call_can_be_denied(memory):
    answering(Workflow("w", [Stage("s", lambda a: 1, approval="after")]), memory)

    with pytest.raises(RefusedError, match="no single call"):
        fsm.resolve(memory, "r", "deny")
