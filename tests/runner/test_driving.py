import asyncio
import contextvars
import dataclasses
import datetime
import json
import logging
import signal
import threading

import attrs
import pydantic
import pytest

import fsm
from fsm import Stage, Task, Workflow
from support.timeouts import TIMEOUT

pytestmark = pytest.mark.usefixtures("clock")


def test_every_sort_of_handler_sees_the_callers_context_variables(drive):
    user = contextvars.ContextVar("user")
    user.set("ann")

    async def awaited(attempt):
        return user.get()

    class Callable:
        async def __call__(self, attempt):
            return user.get()

    state = drive(
        Stage("plain", lambda a: user.get()),
        Stage("timed", lambda a: user.get(), timeout=60),
        Stage("async", awaited),
        Stage("object", Callable()),
        Stage("wrapped", lambda a: awaited(a)),
    )

    assert list(state.outputs.values()) == ["ann"] * 5


def test_async_handlers_of_one_run_share_a_loop(drive):
    async def loop_id(attempt):
        return id(asyncio.get_running_loop())

    state = drive(Stage("a", loop_id), Stage("b", lambda a: 0), Stage("c", loop_id))

    assert state.outputs["a"] == state.outputs["c"]


def test_blocking_runs_share_a_loop_unless_one_is_inside_another(memory):
    async def loop_id(attempt):
        return id(asyncio.get_running_loop())

    def output(work):
        return fsm.run(Workflow("flow", Stage("a", work)), memory).outputs["a"]

    async def nesting(attempt):
        return output(loop_id)

    assert output(loop_id) == output(loop_id) != output(nesting)


def test_run_works_inside_a_running_loop(memory):
    async def work(attempt):
        return 1

    async def notebook():
        return fsm.run(Workflow("flow", Stage("a", work)), memory)

    assert asyncio.run(notebook()).outputs == {"a": 1}


def test_the_context_is_the_live_object_and_is_never_recorded(drive, memory):
    context = threading.Lock()

    assert drive(Stage("a", lambda a: a.context is context), context=context).outputs == {"a": True}
    assert "lock" not in "".join(memory.read("r"))


def test_tasks_really_run_at_once_up_to_the_limit(drive):
    pair, lock, busy, most = threading.Barrier(2, timeout=30), threading.Lock(), set(), []

    def work(attempt):
        with lock:
            busy.add(attempt.task)
            most.append(len(busy))
        pair.wait()
        busy.discard(attempt.task)

    tasks = [Task(f"t{n}", work) for n in range(6)]
    state = drive(Stage("team", tasks=tasks), policy=fsm.Policy(max_parallel=2))

    assert (state.status, max(most)) == ("done", 2)


def test_a_plain_function_is_abandoned_at_its_timeout_and_its_late_result_ignored(drive, timeouts):
    release, given = threading.Event(), []

    def work(attempt):
        given.append(attempt.timeout)
        timeouts.expire()
        return release.wait() and "late"

    try:
        state = drive(Stage("a", work, timeout=TIMEOUT))
    finally:
        release.set()

    assert (state.status, state.outputs) == ("blocked", {})
    assert given == [TIMEOUT, 2 * TIMEOUT, 2 * TIMEOUT]


def test_an_async_handler_is_cancelled_at_its_timeout_before_the_retry_starts(drive):
    events = []

    async def work(attempt):
        events.append("start")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            events.append("cleaned up")

    drive(Stage("a", work, timeout=0.05, max_attempts=2))

    assert events == ["start", "cleaned up"] * 2


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, SystemExit, fsm.Pause])
def test_an_interruption_passes_through_and_spends_nothing(drive, interruption):
    seen = []

    def work(attempt):
        seen.append((attempt.number, attempt.key))
        if len(seen) < 5:
            raise interruption

    for _ in range(4):
        with pytest.raises(interruption):
            drive(Stage("a", work))

    assert drive(Stage("a", work)).stages["a"].attempts == 1
    assert len(set(seen)) == 1


def test_cancelling_arun_keeps_finished_tasks_and_frees_the_run(memory):
    calls = []

    async def main():
        quick_is_done, hang = asyncio.Event(), True

        async def work(attempt):
            calls.append((attempt.task, attempt.number))
            if attempt.task == "slow" and hang:
                await asyncio.Event().wait()

        flow = Workflow("flow", Stage("team", tasks=[Task("slow", work), Task("quick", work)]))
        hook = lambda t: t.outcome and quick_is_done.set()  # noqa: E731
        running = asyncio.create_task(fsm.arun(flow, memory, run_id="r", on_transition=hook))
        await quick_is_done.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        hang = False
        return await fsm.arun(flow, memory, run_id="r")

    assert asyncio.run(main()).status == "done"
    assert calls == [("slow", 1), ("quick", 1), ("slow", 1)]


@pytest.mark.parametrize("durable", [False, True], ids=["before the write", "after the write"])
def test_ctrl_c_during_a_commit_loses_no_finished_work(memory, monkeypatch, durable):
    append, calls = memory.append, []

    def interrupted(summary, events, *, expected):
        if expected == 1:
            monkeypatch.undo()
            if durable:
                append(summary, events, expected=expected)
            raise KeyboardInterrupt
        append(summary, events, expected=expected)

    def work(attempt):
        calls.append((attempt.stage, attempt.number))

    flow = Workflow("flow", [Stage("a", work), Stage("b", work, idempotent=False)])
    monkeypatch.setattr(memory, "append", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fsm.run(flow, memory, run_id="r")

    assert fsm.run(flow, memory, run_id="r").status == "done"
    assert calls == [("a", 1), ("b", 1)]


def test_sigterm_is_an_interruption_and_its_handler_is_put_back(memory):
    flow = Workflow("flow", Stage("a", lambda a: signal.raise_signal(signal.SIGTERM)))

    with pytest.raises(SystemExit) as raised:
        fsm.run(flow, memory, run_id="r")

    assert raised.value.code == 143
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert fsm.load(memory, "r").stages["a"].state == "PENDING"


@pytest.mark.parametrize("inside_the_handler", [True, False])
def test_sigterm_under_arun_never_cuts_a_callback_of_the_loop_short(memory, inside_the_handler):
    finished = []

    def terminate():
        signal.raise_signal(signal.SIGTERM)
        finished.append(True)

    async def work(attempt):
        if inside_the_handler:
            terminate()
        asyncio.get_running_loop().call_soon(terminate, context=contextvars.Context())
        await asyncio.Event().wait()

    with pytest.raises(SystemExit):
        asyncio.run(fsm.arun(Workflow("flow", Stage("a", work)), memory, run_id="r"))

    assert finished == ([] if inside_the_handler else [True])
    assert fsm.load(memory, "r").stages["a"].state == "PENDING"


@pytest.mark.parametrize("hook", ["print", asyncio.sleep])
def test_a_hook_that_could_never_be_called_is_refused(drive, hook):
    with pytest.raises(fsm.DefinitionError, match="on_transition must be a plain function"):
        drive(Stage("a", bool), on_transition=hook)


def test_an_escalation_shows_the_output_that_waits_for_approval(drive):
    escalation = drive(Stage("a", lambda a: {"text": "x" * 3000}, approval="after")).escalation

    assert escalation.output == {"text": "x" * 3000}
    assert 'Output: {"text": "xxx' in str(escalation)
    assert len(str(escalation)) < 3000


def test_a_restart_waits_only_what_is_left(memory, clock):
    def work(attempt):
        if attempt.number == 1:
            raise fsm.StageError("transient", "busy", retry_after=100)

    flow = Workflow("flow", Stage("a", work))
    stepper = fsm.Stepper(flow, memory)
    stepper.perform(stepper.actions()[0])
    clock.advance(90)

    assert fsm.run(flow, memory, run_id=stepper.run_id).status == "done"
    assert 10 <= clock.waits[0] <= 20


def test_nobody_else_may_drive_answer_or_roll_back_a_live_run(drive, memory):
    def work(attempt):
        for intrude in (
            lambda: fsm.run(Workflow("flow", Stage("a", work)), memory, run_id="r"),
            lambda: fsm.resolve(memory, "r", "retry"),
            lambda: fsm.rollback(memory, "r", "a"),
        ):
            with pytest.raises(fsm.RunBusyError):
                intrude()
        return "alone"

    assert drive(Stage("a", work)).outputs == {"a": "alone"}


@dataclasses.dataclass
class Order:
    day: datetime.date
    tags: set[str]
    size: tuple[int, int]


@attrs.define
class Batch:
    orders: list[Order]


class Invoice(pydantic.BaseModel):
    day: datetime.date
    total: float = pydantic.Field(alias="Total")


DAY = datetime.date(2026, 1, 2)


@pytest.mark.parametrize("value", [Batch([Order(DAY, {"x"}, (1, 2))]), Invoice(day=DAY, Total=1)])
def test_records_become_json_data_and_come_back(drive, memory, value):
    state = drive(Stage("a", lambda a: value, verify=lambda a: a.output_as(type(value)) == value))

    assert state.status == "done"
    assert json.loads(json.dumps(state.outputs)) == state.outputs == fsm.load(memory, "r").outputs


def test_values_are_normalised_before_a_later_stage_sees_them(drive):
    value = {1: (DAY, fsm.Kind.LOGIC)}
    state = drive(Stage("a", lambda a: value), Stage("b", lambda a: repr(a.outputs["a"])))

    assert state.outputs["b"] == "{'1': ['2026-01-02', 'logic']}"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"k": [object()]}, "a object at ['k'][0]"),
        (float("nan"), "nan"),
        ({1, 2}, "a set"),
        ({(1, 2): 3}, "the key (1, 2)"),
        ({1: "a", "1": "b"}, "two keys"),
        (Order, "a type"),
        (10**4000, "a int"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_result_that_is_not_json_data_is_unknown(drive, value, reason):
    escalation = drive(Stage("a", lambda a: value)).escalation

    assert escalation.kind == "unknown"
    assert reason in escalation.reason


@pytest.mark.parametrize(
    ("gate", "answer"),
    [
        ("verify", None),
        ("verify", "yes"),
        ("verify", fsm.Verdict("false")),
        ("verify", fsm.Verdict(True, score=0.9)),
        ("verify", fsm.Verdict(False, kind="odd")),
        ("verify", fsm.Verdict(False, tasks="nobody")),
        ("rate", fsm.Rating(150, 80, 80)),
        ("rate", fsm.Rating(True, 80, 80)),
        ("rate", 80),
    ],
    ids=str,
)
def test_nonsense_breaks_the_gate_and_keeps_the_work(drive, gate, answer):
    state = drive(Stage("a", lambda a: "draft", **{gate: lambda a: answer}))

    assert (state.escalation.signal, state.escalation.kind) == ("GATE_BROKEN", "logic")
    assert state.stages["a"].attempts == 1


def test_the_key_changes_only_when_the_work_is_to_be_done_differently(drive):
    keys, errors = [], [TimeoutError(), fsm.StageError("logic", "wrong")]

    def work(attempt):
        keys.append(attempt.key)
        if errors:
            raise errors.pop(0)

    forks = [fsm.Fork("de", work), fsm.Fork("fr", work)]
    drive(Stage("a", work, forks=forks), Stage("b", tasks=[Task("x", work), Task("y", work)]))

    assert keys[0] == keys[1]
    assert len(set(keys)) == len(keys) - 1 == 6


def test_work_that_asks_for_approval_goes_on_from_where_it_stood(drive, memory):
    def work(attempt):
        if not attempt.approved:
            raise fsm.ApprovalNeeded("delete 3 files?", {"files": 3})
        return [attempt.number, attempt.approved]

    assert "approve" in drive(Stage("a", work)).escalation.choices
    fsm.resolve(memory, "r", "approve")

    assert drive(Stage("a", work)).outputs == {"a": [1, {"files": 3}]}


def test_a_users_rule_comes_first(memory):
    def work(attempt):
        raise ValueError("warming up")

    flow = Workflow("flow", Stage("a", work), rules=fsm.ErrorRule("cold", "transient", "warming"))

    assert [setback.rule for setback in fsm.run(flow, memory).escalation.history] == ["cold"] * 3


def test_the_hook_hears_each_transition_once_it_is_durable(drive, memory):
    heard = []
    drive(Stage("a", lambda a: 1), on_transition=lambda t: heard.append((t, len(memory.read("r")))))

    assert [t.target for t, _ in heard] == ["RUNNING", "VERIFYING", "PACS", "CALIBRATING", "DONE"]
    assert all(t.event <= stored for t, stored in heard)
    assert [t.status for t, _ in heard] == ["running"] * 4 + ["done"]


def test_a_broken_hook_is_logged_and_stops_nothing(drive, caplog):
    assert drive(Stage("a", lambda a: 1), on_transition=lambda t: 1 / 0).status == "done"
    assert "the transition hook failed" in caplog.text


def test_info_logging_shows_failures_and_endings_and_no_library_noise(drive, caplog):
    caplog.set_level(logging.INFO)
    drive(Stage("a", lambda a: 1), Stage("b", lambda a: 1 / 0))

    assert [record.getMessage() for record in caplog.records] == [
        "r a: CALIBRATING -> DONE by passed",
        "r b: RUNNING -> ESCALATED by past_limit (unknown: 'ZeroDivisionError: division by zero')",
    ]
