import asyncio

import pytest

import fsm
from fsm import Stage, Worker, Workflow


def approval(*channels, **options):
    stage = Stage("a", lambda _: "draft", approval="after")
    return Workflow("flow", stage, notify=channels, **options)


def failing(times, told):
    failures = iter(range(times))

    def channel(escalation):
        if next(failures, None) is not None:
            raise ConnectionError("https://hooks.example/x?token=hunter2hunter2")
        told.append(escalation.id)

    return channel


def test_each_escalation_is_told_once_however_often_the_run_is_driven(any_store):
    told = []
    flow = approval(told.append)

    first = fsm.run(flow, any_store, run_id="r")
    assert fsm.run(flow, any_store, run_id="r") == first
    fsm.resolve(any_store, "r", "retry")
    second = asyncio.run(fsm.arun(flow, any_store, run_id="r"))

    assert told == [first.escalation, second.escalation]
    assert fsm.replay(any_store, "r").divergence is None
    assert "APPROVAL_REQUIRED" in fsm.report(any_store, "r")


def test_a_channel_that_fails_changes_nothing_and_alone_is_tried_again(memory, clock, caplog):
    good, bad = [], []
    flow = approval(failing(0, good), failing(7, bad))

    state = fsm.run(flow, memory, run_id="r")
    assert (fsm.load(memory, "r"), bad) == (state, [])
    assert "channel 2 was not told" in caplog.text
    assert "hunter2" not in caplog.text
    for _ in range(3):
        clock.advance(3600)
        Worker(memory, flow).run(until_idle=True)

    assert good == bad == [state.escalation.id]


def test_a_worker_tells_what_a_driver_died_before_telling(memory, monkeypatch):
    told = []
    with monkeypatch.context() as patch:
        patch.setattr("fsm._drivers.notifying.notice_due", lambda run: None)
        state = fsm.run(flow := approval(told.append), memory)
    assert told == []

    Worker(memory, flow).run(until_idle=True)

    assert told == [state.escalation]


def test_an_unanswered_approval_reminds_and_never_answers_itself(memory, clock):
    told = []
    fsm.run(flow := approval(told.append, remind_after=3600), memory, run_id="r")

    for seconds, times in (3599, 1), (1, 2), (1800, 2), (1800, 3):
        clock.advance(seconds)
        Worker(memory, flow).run(until_idle=True)
        assert len(told) == times

    assert fsm.load(memory, "r").escalation == told[0] == told[-1]


def test_a_channel_may_answer_at_once(memory):
    flow = approval(lambda escalation: fsm.resolve(memory, escalation.run_id, "approve"))
    id = fsm.start(flow, memory)

    Worker(memory, flow).run(until_idle=True)

    assert fsm.load(memory, id).status == "done"


def test_a_channel_that_hangs_is_given_up(memory, monkeypatch, caplog):
    monkeypatch.setattr("fsm._drivers.notifying.TIMEOUT", 0.01)

    async def hang(_):
        await asyncio.Event().wait()

    assert fsm.run(approval(hang), memory).status == "escalated"
    assert "no answer within" in caplog.text


def test_a_stepping_host_and_the_decorator_tell_too(memory):
    told = []
    host = fsm.Stepper(approval(told.append), memory)
    host.report(host.actions()[0], "mine")
    with pytest.raises(fsm.EscalationError) as raised:
        fsm.stage(memory, name="f", approval="before", notify=told.append)(lambda: 1)()

    assert told == [host.state().escalation, raised.value.escalation]


def test_mistakes_are_refused_and_an_address_is_not_quoted():
    with pytest.raises(fsm.DefinitionError, match=r"functions of an Escalation, not str$"):
        approval("slack://secret")
    with pytest.raises(fsm.DefinitionError, match="remind_after needs notify"):
        approval(remind_after=60)


def test_a_dead_channel_does_not_keep_the_others_from_being_reminded(memory, clock):
    good = []
    fsm.run(flow := approval(failing(0, good), failing(99, []), remind_after=600), memory)

    for times in 1, 2, 2, 3:
        clock.advance(300)
        Worker(memory, flow).run(until_idle=True)
        assert len(good) == times


def test_a_notification_is_recorded_though_someone_holds_the_run_just_then(memory, monkeypatch):
    told, hold = [], memory.hold

    def busy_once(run_id):
        monkeypatch.setattr(memory, "hold", hold)
        raise fsm.RunBusyError(f"run {run_id!r} is busy")

    def tell(escalation):
        told.append(escalation)
        monkeypatch.setattr(memory, "hold", busy_once)

    flow = fsm.Workflow("flow", [fsm.Stage("a", bool, approval="before")], notify=tell)
    fsm.run(flow, memory, run_id="r")
    fsm.run(flow, memory, run_id="r")

    assert len(told) == 1
