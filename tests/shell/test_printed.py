"""What commands print is kept in the run's log."""

import asyncio
import json
import os
import re
import threading
from unittest.mock import Mock

import pytest

import fsm
from fsm.adapters._shell import printing
from fsm.ports.read import view
from support.files import workflow_of, written
from support.timeouts import TIMEOUT

KEY = "sk-ant-api03-" + "Ab1" * 12
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"


def text_of(store, stage=None, stream=None):
    pieces = view(store, "r").printed(stage)
    return "".join(piece.text for piece in pieces if stream in (None, piece.stream))


def test_both_streams_of_every_attempt_and_gate_are_kept_until_the_run_goes(any_store, tmp_path):
    stage = {
        "run": "echo out $FSM_ATTEMPT; printf 'no line end' >&2",
        "verify": "echo checking; grep -q 2",
        "reviews": {"name": "critic", "run": "echo fine"},
    }
    heard = []
    fsm.run(workflow_of(tmp_path, stage), any_store, run_id="r", on_transition=heard.append)
    assert [
        (p.attempt, p.role, p.gate, p.stream, p.text) for p in view(any_store, "r").printed()
    ] == [
        (1, "work", None, "stdout", "out 1\n"),
        (1, "work", None, "stderr", "no line end\n"),
        (1, "check", None, "stdout", "checking\n"),
        (2, "work", None, "stdout", "out 2\n"),
        (2, "work", None, "stderr", "no line end\n"),
        (2, "check", None, "stdout", "checking\n"),
        (2, "review", "critic", "stdout", "fine\n"),
    ]
    assert "emitted" not in [transition.rule for transition in heard]
    assert not fsm.replay(any_store, "r").divergence
    any_store.delete("r")
    with pytest.raises(fsm.RunNotFoundError):
        text_of(any_store)


@pytest.mark.slow
def test_a_timeout_keeps_even_the_last_words(run, memory, timeouts):
    hang = f"({timeouts.command()}; exec sleep 600) & wait"
    command = f"trap 'echo dying >&2; exit' TERM; echo begun; {hang}"
    state = run({"run": command, "timeout": TIMEOUT, "max_attempts": 1})
    assert (state.escalation.history[0].rule, text_of(memory)) == ("timeout", "begun\ndying\n")


def test_a_flood_keeps_its_ends_and_does_not_crowd_out_the_other_stream(run, memory):
    run({"run": "seq 100000; echo error >&2; seq 100001 200000"})
    text = text_of(memory, stream="stdout")
    kept, gaps = re.findall(r"(?m)^\d+$", text), re.findall(r"\[([\d,]+) lines? left out]", text)
    assert (kept[0], kept[-1]) == ("1", "200000")
    assert len(kept) + sum(int(gap.replace(",", "")) for gap in gaps) == 200_000 > len(kept)
    assert text_of(memory, stream="stderr") == "error\n"


@pytest.mark.slow
def test_batches_come_ever_more_rarely(monkeypatch):
    """A day of flooding, on a clock that jumps."""
    emitted, waited, due = [], [], []

    def jump(seconds, function):
        waited.append(seconds)
        due.append(function)
        return Mock()

    async def flood():
        monkeypatch.setattr(asyncio.get_running_loop(), "call_later", jump)
        printout = printing.Printout(fsm.Attempt(), "yes")
        while sum(waited) < 86_400:
            printout.add("stdout", b"- - - - - - -\n" * 4_000)
            due.pop()()

    monkeypatch.setattr(printing, "emit", emitted.append)
    asyncio.run(flood())
    assert 500_000 < sum(len(piece["text"]) for piece in emitted) < 1.4e6


def test_whoever_watches_a_run_gets_its_lines(run, memory):
    run({"run": "echo hello"})
    emitted = [event.data for event in fsm.watch(memory, "r") if event.type == "emitted"]
    assert emitted == [{"command": "echo hello", "stream": "stdout", "text": "hello\n"}]


def test_secrets_are_masked_wherever_a_read_or_a_cut_falls(run, memory):
    inputs = {"head": KEY[:9], "rest": KEY[9:], "pem": PEM_LINE}
    command = (
        "exec >&2; printf $FSM_INPUT_HEAD; env true; echo $FSM_INPUT_REST; echo $FSM_INPUT_PEM; "
        "printf '%3980s' ''; echo $FSM_INPUT_HEAD$FSM_INPUT_REST; printf 'a\\rb\\r\\n\\377\\n'"
    )
    run({"run": command}, inputs=inputs)
    assert text_of(memory).split() == ["[redacted]", "[redacted]", "[...]", "a", "b", "\ufffd"]


def refusing_lines_once(store, tmp_path, error):
    """The command stands at a FIFO until its first line has been refused."""
    os.mkfifo(tmp_path / "gate")

    def append(summary, events, *, expected):
        if '"emitted"' not in events[0]:
            return type(store).append(store, summary, events, expected=expected)
        del store.append
        threading.Thread(target=(tmp_path / "gate").write_text, args=["two\n"]).start()
        raise error

    store.append = append
    return {"run": "echo one; cat gate"}


def test_a_batch_that_the_store_refuses_costs_no_work(run, memory, tmp_path):
    state = run(refusing_lines_once(memory, tmp_path, fsm.StoreError("it is restarting")))
    assert (state.status, state.stages["s1"].attempts, text_of(memory)) == ("done", 1, "one\ntwo\n")


def test_a_second_writer_is_not_overlooked(run, memory, tmp_path):
    with pytest.raises(fsm.ConflictError):
        run(refusing_lines_once(memory, tmp_path, fsm.ConflictError("another driver")))


def test_one_stage_task_item_or_child(run, memory, tmp_path):
    child = {"name": "child", "stages": [{"name": "in", "run": "echo child $FSM_ITEM"}]}
    written(tmp_path, json.dumps(child), "child.json")
    team = {"tasks": [{"name": name, "run": f"echo {name}"} for name in "ab"]}
    run(team, {"each": "seq 2", "run": {"workflow": "child.json"}}, max_parallel=1)
    ways = ["s1", "s1/b", "s2", "s2/0", "s2/1/in"]
    assert [text_of(memory, way) for way in ways] == [
        "a\nb\n",
        "b\n",
        "1\n2\nchild 1\nchild 2\n",
        "child 1\n",
        "child 2\n",
    ]
    for wrong in "s", "s1/c", "s2/in", "s2/1/out":
        with pytest.raises(fsm.DefinitionError, match="its stages are s1, s2"):
            text_of(memory, wrong)
