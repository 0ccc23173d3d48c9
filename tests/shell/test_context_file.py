"""The context file is handed from command to command, and none of them can tell."""

import gc
import json
from pathlib import Path

import pytest

IO = Path("/proc/self/io")
KEEP = {"run": 'cp "$FSM_CONTEXT" $FSM_STAGE$FSM_TASK.json; echo "$FSM_STAGE é $FSM_ATTEMPT"'}


@pytest.fixture
def seen(tmp_path):
    return lambda name: json.loads((tmp_path / f"{name}.json").read_text())


def test_each_command_has_every_earlier_output(run, seen):
    outputs = run(*[KEEP | {"verify": "test $FSM_ATTEMPT = 2"}] * 5).outputs
    for number, stage in enumerate(outputs):
        assert list(seen(stage)["outputs"].items()) == list(outputs.items())[:number]
        assert (seen(stage)["stage"], seen(stage)["number"]) == (stage, 2)


@pytest.mark.skipif(not IO.exists(), reason="it needs Linux's count of the bytes written")
@pytest.mark.parametrize("child", [False, True])
def test_a_large_value_is_not_written_again_for_each_command(run, child):
    def written():
        return int(IO.read_text().split("wchar:")[1].split()[0])

    work = {"name": "child", "stages": {"name": "in", "run": "true"}} if child else "true"
    stages = {"run": "printf %1000000s"}, {"run": "true"}, {"each": "seq 10", "run": work}
    before = written()
    assert run(*stages, inputs={"large": " " * 10**6}, max_parallel=1).status == "done"
    assert written() - before < 8 * 10**6


@pytest.mark.parametrize(
    "change",
    [
        "printf X | dd of=$f bs=1 seek=20 conv=notrunc",
        "cp -p $f copy; printf X | dd of=$f bs=1 seek=20 conv=notrunc; touch -r copy $f",
        "echo {} > $f",
        "echo {} > new; mv new $f",
        "rm $f",
        'rm -rf "${f%/*/*}"',  # -f, as the garbage collector may be removing an old run's file
        "chmod 644 $f",
    ],
)
def test_a_commands_change_reaches_nobody_else(run, seen, change):
    changing, mode = {"run": f"f=$FSM_CONTEXT; {change}"}, {"run": 'ls -l "$FSM_CONTEXT"'}
    outputs = run(KEEP, changing, KEEP, mode).outputs
    assert seen("s3")["outputs"] == {"s1": "s1 é 1\n", "s2": ""}
    assert outputs["s4"].startswith("-rw-------")


def test_a_link_to_the_file_keeps_what_it_had(run, seen):
    run(KEEP, {"run": 'ln "$FSM_CONTEXT" linked.json'}, KEEP)
    assert seen("linked")["stage"] == "s2"


def test_what_a_command_left_running_cannot_write_to_the_next_ones_file(run, seen):
    later = "(read _ < go; echo junk >&3; echo > done) >&- 2>&- &"
    run(
        {"run": f"mkfifo go done; exec 3<>$FSM_CONTEXT; {later}"},
        {"run": f"echo > go; cat done; {KEEP['run']}"},
    )
    assert seen("s2")["outputs"] == {"s1": ""}


def test_a_teams_commands_each_have_their_own(run, seen):
    team = {"tasks": [KEEP | {"name": name} for name in "abc"]}
    outputs = run(KEEP, team, team).outputs
    for name in "abc":
        assert seen(f"s3{name}")["task"] == name
        assert seen(f"s3{name}")["outputs"] == {"s1": outputs["s1"], "s2": outputs["s2"]}


def test_outputs_that_a_rollback_withdrew_are_gone(run, seen):
    picky = KEEP | {"verify": "grep -q 's2 é 2' s3.json", "rollback": {"failures_above": 0}}
    assert run(KEEP, KEEP, picky).status == "done"
    assert seen("s2")["outputs"] == {"s1": "s1 é 1\n"}
    assert seen("s3")["outputs"] == {"s1": "s1 é 1\n", "s2": "s2 é 2\n"}


def test_nothing_is_left_once_the_run_has_left_memory(run):
    [path] = run({"run": 'printf %s "$FSM_CONTEXT"'}).outputs.values()
    gc.collect()
    assert not Path(path).parent.exists()
