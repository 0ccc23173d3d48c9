"""A declared output file: each attempt starts from one baseline, and no content is lost."""

import json
import subprocess
import sys

import pytest

import fsm
from fsm.adapters import open_store
from support.files import workflow_of, written

APPEND = {"run": "echo $FSM_ATTEMPT >> out.md; echo ignored", "output": "out.md"}
SECOND_TIME = "test $FSM_ATTEMPT -ge 2"
MARGINAL = """echo '{"passed": false, "marginal": true}'"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.md"


def notes(store, topic):
    def within(data):
        if isinstance(data, dict) and data.get("topic") == f"output_file.{topic}":
            yield data["data"]
        elif isinstance(data, dict | list | tuple):
            for part in data.values() if isinstance(data, dict) else data:
                yield from within(part)

    return list(within([json.loads(e) if isinstance(e, str) else e for e in store.read("r")]))


@pytest.mark.parametrize(
    ("before", "output"), [(None, "2\n"), (b"", "2\n"), (b"old\r\n", "old\r\n2\n")]
)
def test_each_attempt_starts_from_the_baseline(run, out, before, output):
    if before is not None:
        out.write_bytes(before)
    assert run(APPEND | {"verify": SECOND_TIME}).outputs == {"s1": output}


def test_bytes_that_are_not_text_are_put_back_exactly(run, out):
    out.write_bytes(b"\xff\0")
    assert run(APPEND | {"verify": SECOND_TIME}).outputs == {"s1": "\ufffd\x002\n"}
    assert out.read_bytes() == b"\xff\x002\n"


def test_a_deleted_file_comes_back_with_its_folder_mode_and_date(run, tmp_path):
    subprocess.run(
        "mkdir d; echo old >d/f; chmod 600 d/f; touch -t 200101010000 d/f", shell=True, cwd=tmp_path
    )
    command = f"if {SECOND_TIME}; then s=$(ls -l d/f); echo $s >>d/f; else rm -r d; fi"
    output = run({"run": command, "output": "d/f"}).outputs["s1"]
    assert output.startswith("old\n-rw-------")
    assert "2001" in output


def test_a_link_stays_a_link(run, out, tmp_path):
    out.symlink_to("target.md")
    assert run(APPEND | {"verify": SECOND_TIME}).outputs == {"s1": "2\n"}
    assert out.is_symlink()


def test_a_revision_keeps_the_file(run):
    stage = APPEND | {"verify": f"test $(wc -l) = 3 || {MARGINAL}"}
    assert run(stage).outputs == {"s1": "1\n1\n1\n"}


@pytest.mark.parametrize("before", [None, "stale"])
def test_a_file_that_was_not_written_is_a_logic_failure(run, out, before):
    if before:
        out.write_text(before)
    escalation = run({"run": "true", "output": "out.md"}).escalation
    assert escalation.kind == "logic"
    assert "did not write its output file" in str(escalation)


def test_writing_the_same_content_again_counts(run, out):
    out.write_text("same")
    state = run({"run": "printf same > out.md", "output": "out.md"})
    assert (state.outputs, state.stages["s1"].attempts) == ({"s1": "same"}, 1)


def test_a_persons_edit_is_logged_before_a_new_round_replaces_it(run, out, memory):
    stage = APPEND | {"verify": SECOND_TIME, "max_attempts": 1}
    run(stage)
    out.write_text("my edit")
    fsm.resolve(memory, "r", "retry")
    assert run(stage).outputs == {"s1": "2\n"}
    assert [note["text"] for note in notes(memory, "displaced")] == ["my edit"]


def test_accept_reads_the_file_afresh(run, out, memory):
    stage = APPEND | {"verify": "false"}
    run(stage)
    out.write_text("mended")
    fsm.resolve(memory, "r", "accept")
    assert run(stage).outputs == {"s1": "mended"}


@pytest.mark.parametrize("target", ["s1", "s2"])
def test_a_rollback_starts_from_the_baseline(run, out, memory, target):
    out.write_text("old\n")
    stages = {"run": "true"}, APPEND, {"run": "exit 65"}
    run(*stages)
    fsm.rollback(memory, "r", target)
    assert run(*stages).outputs["s2"] == "old\n2\n"


@pytest.mark.parametrize("declared", [{}, {"output": "out.md"}])
def test_after_a_rollback_an_earlier_stages_new_file_is_the_baseline(run, memory, declared):
    stages = {"run": "echo draft $FSM_ATTEMPT > out.md"} | declared, APPEND, {"run": "exit 65"}
    run(*stages)
    fsm.rollback(memory, "r", "s1")
    assert run(*stages).outputs["s2"] == "draft 2\n2\n"


@pytest.mark.parametrize(
    ("fallback", "output"),
    [
        ({"run": "cat out.md"}, "old\n"),
        ({"run": "echo less >> out.md", "output": "out.md"}, "old\nless\n"),
        ({"run": {"call": "lesser_work:read"}}, "old\n"),
    ],
)
def test_a_fallback_starts_from_the_baseline(run, out, tmp_path, fallback, output):
    written(tmp_path, f"def read(attempt): return open({str(out)!r}).read()", "lesser_work.py")
    out.write_text("old\n")
    stage = APPEND | {"verify": "! grep -q '[0-9]'", "fallbacks": {"name": "f"} | fallback}
    assert run(stage).outputs == {"s1": output}


@pytest.mark.parametrize(
    ("command", "kind"),
    [("mkdir out.md", "invalid_input"), ("head -c 17000000 /dev/zero > out.md", "resource")],
)
def test_a_file_that_cannot_be_logged_is_never_overwritten(run, out, memory, command, kind):
    stage = {"run": f"echo ran >> runs; {command}", "output": "out.md"}
    assert run(stage).escalation.kind == kind
    fsm.resolve(memory, "r", "retry")
    assert run(stage).escalation.kind == kind
    assert out.exists()
    assert out.with_name("runs").read_text() == "ran\n"


DRIVER = """
import fsm, fsm.adapters as a
with a.open_store("runs.db") as store:
    fsm.run(a.load_workflow("flow.json"), store, run_id="r")
"""


@pytest.mark.parametrize(
    ("signal", "lines", "output"), [("KILL", 2, "old\nx\nx\n"), ("TERM", 3, "old\nx\nx\n")]
)
@pytest.mark.slow
def test_work_that_was_cut_short_leaves_nothing_in_the_file(tmp_path, out, signal, lines, output):
    """The first case dies in an attempt, the second is interrupted in a revision."""
    out.write_text("old\n")
    cut = f"mkdir once && echo half >> out.md && kill -{signal} $PPID && sleep 600"
    command = f"echo x >> out.md; test $(wc -l < out.md) = {lines} && {cut}; true"
    stage = {"run": command, "output": "out.md", "verify": f"test $(wc -l) -ge 3 || {MARGINAL}"}
    flow = workflow_of(tmp_path, stage)
    assert subprocess.run([sys.executable, "-c", DRIVER], cwd=tmp_path).returncode
    with open_store(str(tmp_path / "runs.db")) as store:
        assert fsm.run(flow, store, run_id="r").outputs == {"s1": output}
        assert notes(store, "displaced")[0]["text"].endswith("half\n")


@pytest.mark.parametrize("fallback", ["echo junk", "echo junk | tee out.md"])
@pytest.mark.parametrize(
    ("answer", "text"), [({}, "3\n"), ({"attempt": 1}, "1\n"), ({"output": "mine"}, "mine")]
)
def test_later_stages_find_the_accepted_output_in_the_file(run, memory, fallback, answer, text):
    first = APPEND | {"verify": "false", "fallbacks": {"name": "f", "run": fallback}}
    stages = first, {"run": "cat out.md; echo more >> out.md"}, {"run": "cat out.md"}
    run(*stages)
    fsm.resolve(memory, "r", "accept", **answer)
    assert run(*stages).outputs == {"s1": text, "s2": text, "s3": f"{text}more\n"}


def test_an_edit_after_an_accept_stays_in_the_file(run, memory, out):
    stages = APPEND | {"verify": "false"}, {"run": "cat out.md"}
    run(*stages)
    fsm.resolve(memory, "r", "accept", attempt=1)
    out.write_text("edited")
    assert run(*stages).outputs == {"s1": "1\n", "s2": "edited"}


def test_with_no_plugin_installed_a_file_is_not_approved_unchecked(run, memory, monkeypatch):
    run({"run": "echo draft > out.md", "output": "out.md", "approval": "after"})
    monkeypatch.setattr("fsm._drivers.edits._plugins", list)

    with pytest.raises(fsm.RefusedError, match="install recovery-fsm again"):
        fsm.resolve(memory, "r", "approve")
