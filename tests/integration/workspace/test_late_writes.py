"""A plain handler that times out goes on in its thread, and may write to the run's files."""

import threading

import fsm
from fsm import _limits
from fsm.adapters import Workspace
from support.timeouts import TIMEOUT


def flow_of(work):
    return Workspace().around(fsm.Workflow("w", [fsm.Stage("s", work, timeout=TIMEOUT)]))


def test_no_retry_begins_until_it_has_ended(memory, clock, timeouts):
    story = []

    def work(attempt):
        story.append(f"begin {attempt.number}")
        if attempt.number == 1:
            timeouts.expire()
            threading.Event().wait(0.5)  # in which a retry would begin
            (Workspace().folder(attempt) / "a").write_text("late\n")
        story.append(f"end {attempt.number}")

    assert fsm.run(flow_of(work), memory).status == "done"
    assert story == ["begin 1", "end 1", "begin 2", "end 2"]


def test_past_a_stated_time_a_person_is_asked(memory, clock, monkeypatch, timeouts):
    monkeypatch.setattr(_limits, "LATE_EFFECT", 0.1)
    may_end, calls = threading.Event(), []

    state = fsm.run(
        flow_of(lambda a: calls.append(1) or timeouts.expire() or may_end.wait(30)), memory
    )
    may_end.set()

    assert (state.escalation.signal, state.escalation.rule) == ("OUTCOME_UNKNOWN", "still_at_work")
    assert calls == [1]
