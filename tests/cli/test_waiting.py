"""Timers, messages, denied calls and emitted output, as the commands and the views show them."""

import json

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import assert_replays
from support.command_line import invoke, invoke_json, offered, paste
from support.reported import left_waiting, wrong

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setenv("FSM_STORE", "runs.db")
    with open_store("runs.db") as store:
        yield store


def flow(handler):
    return fsm.Workflow("w", [fsm.Stage("s", handler)])


@pytest.mark.parametrize("timeout", [None, "2d"])
def test_a_run_says_what_it_waits_for_and_takes_the_message_that_it_offers(store, timeout):
    def work(_):
        return fsm.receive("paid", timeout=timeout)

    left_waiting(store, flow(work))
    said, state = invoke("status", "r").stdout, invoke_json("status", "r")

    assert "s waits for a message on 'paid'" in said
    assert ("until" in said, bool(state["wakes_at"])) == (bool(timeout),) * 2
    assert (state["activity"], state["waits_for"]) == ("waiting", "a message on 'paid'")
    for words in ["list"], ["log", "r"], ["diagram", "--run", "r"], ["report", "r", "--json"]:
        assert "a message on 'paid'" in invoke(*words).stdout
    assert 'class="WAITING"' in fsm.report(store, "r", format="html")

    invoke("send", "r", "paid", "not json", code=2)
    for _ in range(2):
        sent = paste(offered(said)["send"].replace("JSON", "5 --id once")).stdout
    assert "its message has come" in sent
    assert fsm.run(flow(work), store, run_id="r").outputs == {"s": 5}
    assert "it is done" in invoke("send", "r", "paid", "6", code=1).stderr


def test_a_message_that_no_call_received_is_named_at_the_end(store):
    workflow = flow(lambda _: fsm.receive("paid"))
    fsm.start(workflow, store, run_id="r")
    for euros in 1, 2, 3:
        fsm.send(store, "r", "paid", euros)
    assert "without receiving" not in invoke("status", "r").stdout

    fsm.run(workflow, store, run_id="r")

    assert "It ended without receiving 2 messages on 'paid'." in invoke("status", "r").stdout


def test_progress_says_so_while_the_run_blocks(tmp_path):
    (tmp_path / "naps.py").write_text("import fsm\ndef nap(_): fsm.sleep('2d')")
    (tmp_path / "w.yaml").write_text("name: w\nstages: [{name: s, run: {call: 'naps:nap'}}]")

    said = invoke("run", "w.yaml").stderr

    assert "[s] waiting for a timer, until " in said
    assert "[s] the time is up for a timer" in said


def test_a_call_can_be_denied(store):
    pay = fsm.effect(approval=True)(lambda euros: euros)

    def work(_):
        try:
            return pay(200)
        except fsm.Denied as denied:
            return denied.note

    assert fsm.run(flow(work), store, run_id="r").escalation.choices[:2] == ("approve", "deny")
    paste(offered(invoke("status", "r").stdout)["deny"] + " --note 'too much' --by ana")

    state = fsm.run(flow(work), store, run_id="r")
    assert state.outputs == {"s": "too much"}
    assert "ana answered deny" in fsm.diagram(state)
    assert not fsm.replay(store, "r").diverged


def test_a_conversation_replays_also_under_another_policy(store, tmp_path):
    def work(attempt):
        if attempt.number == 1:
            raise wrong("reset", "transient")
        fsm.sleep("1h")
        return [fsm.receive("t"), fsm.receive("t", timeout=60)]

    left_waiting(store, flow(work), "a message on 't'")
    sooner = {"wait": 0.5}
    assert fsm.replay(store, "r", policy=sooner).unanswered == ("s: wait, attempt 2",)
    fsm.send(store, "r", "t", "hello")
    assert fsm.run(flow(work), store, run_id="r").outputs == {"s": ["hello", None]}

    (tmp_path / "r.jsonl").write_text(invoke("export", "r").stdout)
    assert_replays(tmp_path / "r.jsonl")
    what_if = fsm.replay(store, "r", policy=sooner)
    assert (what_if.diverged, what_if.ending) == (True, "done")
    assert what_if.replayed.waiting < what_if.recorded.waiting < 60
    attempt = json.loads(fsm.report(store, "r", format="json"))["steps"]["s"]["retry_history"][1]
    assert attempt["status"] == "PASS"
    assert "got a message on 't'" in fsm.report(store, "r")


def test_emitted_output_is_shown_once_though_the_stream_restarts(store):
    def prints(text):
        fsm.emit({"command": "make", "stream": "stdout", "text": f"{text}\n"})
        fsm.step(lambda text: None)(text)  # which saves it

    @fsm.step
    def fails():
        prints("b")
        raise ValueError

    def work(_):
        fsm.emit("a piece of a reply")
        prints("a")
        with pytest.raises(ValueError):
            fails()
        prints("a")

    fsm.run(flow(work), store, run_id="r")

    assert "restart" in [event.type for event in fsm.watch(store, "r")]
    assert invoke("output", "r").stdout == "[s] attempt 1: make\na\nb\na\n"
