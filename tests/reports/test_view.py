"""The view of a run, as an adapter reads it."""

import pytest

import fsm
from fsm import Address, Stage, Task
from fsm.ports.handle import Recorder
from fsm.ports.read import Meaning, View, as_json, view
from support.outages import LLM, down_for
from support.reported import incident, run, script, wrong

pytestmark = pytest.mark.usefixtures("clock")
fine, denied = script("fine"), script(wrong("no access", "permission"))


def options(escalation):
    return {option.name: str(option.reaches) for option in escalation.options}


def test_the_parts_of_a_run(memory, clock):
    state = incident(memory, clock)
    seen = view(memory, "r")

    assert (seen.run_id, seen.workflow, seen.status) == ("r", "tide-report", "blocked")
    assert seen.state == state == View.of(memory.read("r")).state
    assert [str(part.address) for part in seen.walk()][2:5] == [
        "planning",
        "planning/tables",
        "planning/analysis",
    ]
    assert [part.name for part in seen.reached][-2:] == ["draft", "review"]
    research, fetch = seen.at(Address("research")), seen.stages[0]
    assert (research.score, research.definition.checks) == (82, ("has_assumptions",))
    fetch.output.clear()
    assert (fetch.output, fetch.attempts, fetch.result) == ({"rows": 412}, 2, "passed")
    assert [attempt.result for attempt in fetch.history.attempts] == ["FAIL", "PASS"]
    assert not (fetch.not_taken or fetch.batch or fetch.wait or fetch.item)
    assert not (seen.needs_host or seen.aborting or seen.notification or seen.open or seen.inputs)
    assert not (seen.is_stuck or seen.warnings)
    assert seen.transitions[-1].escalation == seen.escalation == state.escalation


def test_a_view_stays_as_it_was_read(memory):
    run(memory, Stage("s", denied))
    before = view(memory, "r")
    fsm.resolve(memory, "r", "accept", output="mine", note="by hand", by="ana")
    fsm.rollback(memory, "r", "s", by="bo")

    assert {before.at(Address("s"))} == {*before.stages}
    assert repr(before.stages) == "[<Part s>]"
    assert (before.status, before.answers) == ("escalated", [])
    assert [given[2:] for given in view(memory, "r").answers] == [
        ("accept", None, "ana", "by hand", "gave the output"),
        ("rollback", "s", "bo", "", "rolled back to s"),
    ]


def test_a_state_gives_the_view_of_its_own_time(memory):
    stepper = fsm.Stepper(fsm.Workflow("flow", [Stage("s")]), memory, run_id="r")
    before = stepper.state()
    stepper.report(*stepper.actions(), "done")

    seen = View.of(before)
    assert (seen.state, seen.version, seen.needs_host) == (before, 1, True)
    assert View.of(stepper.state()).stages[0].output == "done"


def test_filters_are_for_the_view_of_a_store(memory):
    run(memory, Stage("s", denied))
    assert view(memory, status="done").headline["runs"] == 0
    with pytest.raises(fsm.DefinitionError, match="filters"):
        view(memory, "r", status="done")


def test_an_empty_log_is_damage():
    with pytest.raises(fsm.CorruptRunError, match="the export"):
        View.of([], "the export")


def test_each_option_says_which_part_it_reaches(memory):
    child = fsm.Workflow("child", [Stage("inner", denied)])
    state = run(memory, Stage("s", child, each=lambda _: [*"ab"]))

    assert state.escalation.address == Address("inner", None, Address("s", "0"))
    assert options(state.escalation) == {
        "retry": "s",
        "write": "s/0/inner",
        "skip": "s/0/inner",
        "abort": "s",
    }
    assert "options" not in as_json(state.escalation)


@pytest.mark.parametrize("nested", [False, True])
def test_stopped_items_are_answered_one_by_one(memory, nested):
    batch = Stage("s", fine, each=lambda _: [*"abc"], verify=[script(wrong("no", "permission"))])
    run(memory, Stage("outer", fsm.Workflow("child", [batch])) if nested else batch)

    for left in "abc", "bc", "c":
        stopped = view(memory, "r").stopped
        assert "".join(part.item for part in stopped) == left
        [accept] = [o for o in stopped[0].escalation.options if o.name == "accept"]
        assert accept.reaches == stopped[0].address
        fsm.resolve(memory, "r", accept.choice, **accept.arguments)
    assert view(memory, "r").stages[0].escalation is None


def test_an_approval_reads_as_no_failure(memory):
    stop = run(memory, Stage("s", script(wrong(), "fine"), approval="after")).escalation

    assert stop.is_approval
    assert list(options(stop)) == ["approve", "retry", "accept", "write", "skip", "abort"]
    assert "approval_blocked" not in str(stop)
    assert "  attempt 1: logic: wrong\n" in str(stop)


def test_calls_say_what_they_gave_and_cost_and_what_was_reused(memory):
    @fsm.step
    def ask(question):
        fsm.current_attempt().spend(0.5, 10)
        return question.upper()

    @fsm.effect(undo=lambda *_, **__: None)
    def refund(amount):
        return f"refunded {amount}"

    def work(attempt):
        ask("a"), refund(5)
        if attempt.number == 1:
            raise ConnectionError("reset")
        return ask("b")

    run(memory, Stage("s", work, approval="after"))
    calls = view(memory, "r").calls

    assert [(c.name, c.result, c.cost, c.tokens, bool(c.reused_at), c.status) for c in calls] == [
        ("ask", "A", 0.5, 10, 1, "done"),
        ("refund", "refunded 5", 0, 0, 1, "done"),
        ("ask", "B", 0.5, 10, 0, "done"),
    ]
    assert calls[1].summary == "refund(amount=5)"

    fsm.resolve(memory, "r", "abort")
    seen = view(memory, "r")
    owed = "Owed, when it is next driven: the undo of refund(amount=5)."
    assert (seen.aborting, seen.stopped, seen.warnings) == (True, [], [owed])
    assert seen.calls[1].status == "to be undone"
    run(memory, Stage("s", work, approval="after"))
    assert view(memory, "r").calls[1].status == "undone"


@pytest.mark.parametrize(
    ("answer", "ends"), [({"output": "paid"}, ("done", "paid")), ({}, ("not made", None))]
)
def test_an_effect_in_doubt(memory, answer, ends):
    @fsm.effect
    def pay():
        raise TimeoutError("no reply")

    stop = run(memory, Stage("s", tasks=[Task("t", lambda _: pay())])).escalation

    assert options(stop)["happened"] == options(stop)["not-happened"] == "s/t"
    assert stop.options[0].flags == ["--escalation", stop.id, "--output-json", "RESULT"]
    assert [call.status for call in view(memory, "r").calls] == ["in doubt"]
    fsm.resolve(memory, "r", "retry", **answer)
    assert [(call.status, call.result) for call in view(memory, "r").calls] == [ends]


@pytest.mark.parametrize("uses", [LLM, None])
def test_what_a_part_waits_for(memory, clock, uses):
    waits, began = [], clock.now()

    def look(transition):
        if transition.wait_until:
            waits.extend(part.wait for part in view(memory, "r").open)

    flow = fsm.Workflow("flow", [Stage("s", down_for(clock, 600), uses=uses)])
    fsm.run(flow, memory, run_id="r", on_transition=look)

    assert waits[-1].until > began
    assert (waits[-1].service, waits[-1].failing_since) == (("llm", began) if uses else (None,) * 2)


def test_the_tries_of_an_outage_belong_to_its_wait(memory, clock):
    run(memory, Stage("s", down_for(clock, 600), uses=LLM))
    transitions = view(memory, "r").transitions

    held = [n for n, t in enumerate(transitions) if Meaning.HELD_UP in t.means]
    assert all(t.in_wait and t.service == "llm" for t in transitions[held[0] : held[-1]])
    assert not (transitions[0].in_wait or transitions[-1].in_wait)


def test_a_large_batch(memory):
    run(memory, Stage("s", fine, each=lambda _: range(21)))
    seen = view(memory, "r")

    assert seen.stages[0].batch.is_large
    assert all(t.in_large_batch == (t.task is not None) for t in seen.transitions)


def test_a_notification_that_is_still_due(memory):
    def broken(_):
        raise ConnectionError("no route")

    fsm.run(fsm.Workflow("flow", [Stage("s", denied)], notify=[broken]), memory, run_id="r")

    told = view(memory, "r").notification
    assert (told.tries, told.failed) == (1, (0,))
    assert View.of(memory.read("r")[:-1]).notification.tries == 0


def test_a_tool_call_that_was_only_the_form_of_the_answer_is_no_effect(memory):
    def work(_):
        call = Recorder.of().shown("final_answer", {"text": "hi"}, is_answer=False, is_forced=True)
        call.recall().run()
        call.begin()
        return {"text": "hi"}

    run(memory, Stage("s", work))
    seen = view(memory, "r")
    assert any("final_answer" in (t.call or "") for t in seen.transitions)
    assert seen.calls == []


def test_a_small_cost_is_written_out(memory):
    run(memory, Stage("s", lambda attempt: attempt.spend(0.00004, 1)))
    assert view(memory, "r").spent == "cost 0.00004, 1 token"
