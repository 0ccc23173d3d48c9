"""Runs with the same output file: none sees or ends with another's text."""

import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import fsm
from fsm.adapters import open_store
from support.files import workflow_of, written

WRITE = {"run": "echo $FSM_RUN > out.md", "output": "out.md"}
IS_OWN = 'test "$(cat out.md)" = $FSM_RUN'
PUBLISH = {"run": "cat out.md"}
DRIVER = """
import sys, fsm, fsm.adapters as a
state = fsm.run(a.load_workflow(sys.argv[1]), a.open_store("memory:"), run_id=sys.argv[2])
print(*state.outputs.values(), state.stages["s1"].attempts, sep="", end="")
"""
# In two steps, so that a run beside it would come between them.
SLOWLY = WRITE | {"run": ": > out.md; sleep 0.05; echo $FSM_RUN >> out.md", "verify": IS_OWN}


def other_run(folder, stage=WRITE):
    with open_store("memory:") as store:
        assert fsm.run(workflow_of(folder, stage), store, run_id="other").status == "done"


def test_runs_in_one_process(tmp_path, memory):
    written(tmp_path, f"read = lambda _: open({str(tmp_path / 'out.md')!r}).read()", "reader.py")
    flow = workflow_of(tmp_path, SLOWLY, PUBLISH, {"run": {"call": "reader:read"}})

    async def together():
        return await asyncio.gather(*(fsm.arun(flow, memory, run_id=name) for name in "abcd"))

    for state in asyncio.run(together()):
        assert list(state.outputs.values()) == [f"{state.run_id}\n"] * 3
        assert state.stages["s1"].attempts == 1


@pytest.mark.slow
def test_runs_in_processes_with_their_own_stores_and_paths_to_the_file(tmp_path):
    workflow_of(tmp_path, SLOWLY, PUBLISH)
    (tmp_path / "b").mkdir()
    (tmp_path / "b/out.md").symlink_to("../out.md")
    workflow_of(tmp_path / "b", SLOWLY, PUBLISH)
    drivers = {
        name: subprocess.Popen(
            [sys.executable, "-c", DRIVER, folder / "flow.json", name], stdout=subprocess.PIPE
        )
        for name, folder in {"a": tmp_path, "b": tmp_path / "b", "c": tmp_path}.items()
    }
    for name, driver in drivers.items():
        assert driver.communicate()[0].decode() == f"{name}\n{name}\n1"


@pytest.mark.parametrize(
    ("stages", "answer"),
    [
        ([WRITE | {"approval": "after"}, PUBLISH], "approve"),
        ([WRITE, PUBLISH | {"approval": "before"}], "approve"),
        ([{"tasks": WRITE | {"name": "t"}, "approval": "after"}, PUBLISH], "approve"),
        (
            [{"run": "exit 1", "fallbacks": WRITE | {"name": "f"}, "approval": "after"}, PUBLISH],
            "approve",
        ),
        ([WRITE | {"verify": f"test -e again && {IS_OWN} || exit 77"}, PUBLISH], "retry"),
    ],
)
def test_a_run_that_rests_holds_nobody_up_and_gets_its_text_back(
    run, tmp_path, memory, stages, answer
):
    assert run(*stages).escalation
    other_run(tmp_path)
    (tmp_path / "again").touch()
    fsm.resolve(memory, "r", answer)
    assert run(*stages).outputs["s2"] == "r\n"


def test_a_mended_text_is_the_one_that_comes_back(run, tmp_path, memory):
    stages = WRITE | {"verify": "false"}, PUBLISH
    run(*stages)
    (tmp_path / "out.md").write_text("mended")
    fsm.resolve(memory, "r", "accept")
    other_run(tmp_path)
    assert run(*stages).outputs == {"s1": "mended", "s2": "mended"}


@pytest.mark.parametrize(
    "first",
    [WRITE | {"verify": "echo tidied >> out.md"}, WRITE | {"run": r"printf '\377' >out.md"}],
)
def test_a_version_that_the_log_lacks_stops_the_run_until_a_rollback(run, tmp_path, memory, first):
    stages = first, PUBLISH | {"run": "test -e again && cat out.md || exit 77"}
    run(*stages)
    other_run(tmp_path)
    (tmp_path / "again").touch()
    fsm.resolve(memory, "r", "retry")
    assert "another run has overwritten" in run(*stages).escalation.reason
    assert (tmp_path / "out.md").read_text() == "other\n"
    fsm.rollback(memory, "r", "s1")
    assert run(*stages).outputs["s2"] in ("r\ntidied\n", "\ufffd")


def test_a_run_alone_keeps_whatever_its_stages_do_to_the_file(run):
    assert run(WRITE, {"run": "echo more >> out.md"}, PUBLISH).outputs["s3"] == "r\nmore\n"


@pytest.mark.parametrize(("is_shared", "kept"), [(False, "edited"), (True, "r\n")])
def test_a_persons_edit_is_told_from_another_runs_text(run, tmp_path, memory, is_shared, kept):
    run(WRITE | {"approval": "after"})
    (tmp_path / "out.md").write_text("edited")
    if is_shared:
        other_run(tmp_path)
    assert fsm.resolve(memory, "r", "approve").outputs == {"s1": kept}


@pytest.mark.slow
def test_a_run_inside_a_command_does_not_wait_for_that_command(run, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    workflow_of(inner, {"run": "echo inner > ../out.md", "output": "../out.md"})
    written(tmp_path, DRIVER, "driver.py")
    outer = WRITE | {"run": f"{sys.executable} driver.py inner/flow.json i", "timeout": 60}
    assert run(outer, max_attempts=1).outputs == {"s1": "inner\n"}


def test_a_wait_ends_with_the_timeout_and_starts_no_work(run, tmp_path, caplog):
    subprocess.run(["mkfifo", "started", "finish"], cwd=tmp_path, check=True)
    holding = WRITE | {"run": "echo > started; cat finish > out.md"}
    with ThreadPoolExecutor(1) as thread, caplog.at_level(logging.WARNING):
        other = thread.submit(other_run, tmp_path, holding)
        (tmp_path / "started").read_text()
        state = run({"run": "touch ran", "output": "out.md", "timeout": 0.2}, max_attempts=1)
        (tmp_path / "finish").write_text("theirs")
        other.result()
    assert "timeout" in state.escalation.reason
    assert "another run is using" in caplog.text
    other_run(tmp_path)  # the abandoned wait has let go
    assert not (tmp_path / "ran").exists()


def test_a_function_cancelled_while_it_waits_never_starts(tmp_path, memory, caplog, monkeypatch):
    subprocess.run(["mkfifo", "started", "finish"], cwd=tmp_path, check=True)
    written(tmp_path, f"send = lambda _: open({str(tmp_path / 'sent')!r}, 'w').close()", "mail.py")
    flow = workflow_of(tmp_path, WRITE | {"approval": "after"}, {"run": {"call": "mail:send"}})
    fsm.run(flow, memory, run_id="r")
    fsm.resolve(memory, "r", "approve")

    async def cancel_once_it_waits():
        cancel, loop = asyncio.current_task().cancel, asyncio.get_running_loop()
        monkeypatch.setattr(caplog.handler, "emit", lambda _: loop.call_soon_threadsafe(cancel))
        await fsm.arun(flow, memory, run_id="r")

    with ThreadPoolExecutor(1) as thread:
        holding = WRITE | {"run": "echo > started; cat finish > out.md"}
        other = thread.submit(other_run, tmp_path, holding)
        (tmp_path / "started").read_text()
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancel_once_it_waits())
        waiting = next(thread for thread in threading.enumerate() if thread.name == "fsm-s2")
        (tmp_path / "finish").write_text("theirs")
        other.result()
    waiting.join()
    assert not (tmp_path / "sent").exists()
    assert (tmp_path / "out.md").read_text() == "theirs"


NESTING = """
import fsm, fsm.adapters as a, pathlib
def inner(attempt):
    flow = a.load_workflow(pathlib.Path(__file__).parent / "inner/flow.json")
    return fsm.run(flow, a.open_store("memory:")).outputs["s1"]
"""


def test_a_run_inside_a_function_does_not_wait_for_that_function(run, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    workflow_of(inner, {"run": "echo inner > ../out.md", "output": "../out.md"})
    written(tmp_path, NESTING, "nesting.py")
    outer = {"run": {"call": "nesting:inner"}, "timeout": 60}
    assert run(WRITE, outer, max_attempts=1).outputs["s2"] == "inner\n"
