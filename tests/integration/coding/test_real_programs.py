"""The real Claude Code and Codex, with a scripted model. Needs npm, git and unshare."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow, open_store
from fsm.adapters.coding import agent
from fsm.testing import fake_clock
from support import repositories
from support.coding_models import TOKENS, Error, Shell, Tool
from support.files import workflow_of, written

ALLOWED = {"claude": ["--allowedTools", "Bash"], "codex": ["--sandbox", "workspace-write"]}
COST = {"claude": 0.0045, "codex": 0.00225}  # of one answer, at the models' list prices
OVERLOADED = Error(529, "overloaded_error", "Overloaded")

both = pytest.mark.parametrize("name", ALLOWED)


def work(name, *args, prompt="Mend the parser."):
    return {"agent": name, "prompt": prompt, "args": [*ALLOWED[name], *args]}


def assert_paid_for(state, name, answers):
    assert (state.cost, state.tokens) == (pytest.approx(answers * COST[name]), answers * TOKENS)


@both
def test_it_works_in_the_folder_and_its_final_message_is_the_output(
    name, model, repository, memory
):
    prompt = "--help $(touch spliced) `touch spliced`; é"
    flow = workflow_of(repository, {"run": "echo the plan"}, {"run": work(name, prompt=prompt)})
    model.replies += Shell("echo mended > parser"), "It is mended."

    state = fsm.run(flow, memory, inputs={"ticket": "T-7"})

    assert (state.status, state.outputs["s2"]) == ("done", "It is mended.")
    assert (repository / "parser").read_text() == "mended\n"
    assert all(told in model.asked(0) for told in (prompt, "T-7", "the plan"))
    assert not (repository / "spliced").exists()
    assert_paid_for(state, name, 2)


@both
def test_after_an_overload_the_session_goes_on_and_no_command_repeats(
    name, model, repository, memory
):
    flow = workflow_of(repository, {"run": work(name)})
    model.replies += Shell("echo one >> log"), OVERLOADED, Shell("echo two >> log"), "Done."

    state = fsm.run(flow, memory)

    assert (state.status, state.outputs["s1"]) == ("done", "Done.")
    assert (repository / "log").read_text() == "one\ntwo\n"
    assert "echo one >> log" in model.asked(2)
    assert model.asked(2).count("Mend the parser.") == 1
    assert_paid_for(state, name, 3)


@both
def test_a_rejected_attempt_is_followed_by_a_new_session_with_the_feedback(
    name, model, repository, memory
):
    check = "grep -q right || { echo it is not so; exit 1; }"
    model.replies += Shell("echo first-session"), "wrong", "right"

    state = fsm.run(workflow_of(repository, {"run": work(name), "verify": check}), memory)

    assert state.outputs["s1"] == "right"
    assert "it is not so" in model.asked()
    assert "first-session" not in model.asked()
    assert_paid_for(state, name, 3)


@both
def test_a_bad_key_stops_it_at_once(name, model, repository, memory):
    model.replies += [Error(401, "authentication_error", "Incorrect API key")]

    state = fsm.run(workflow_of(repository, {"run": work(name)}), memory)

    assert state.escalation.kind == "permission"
    assert "API key" in state.escalation.reason
    assert len(model.requests) == 1


@both
def test_a_new_session_follows_a_full_context_window_and_rates_its_work(
    name, model, repository, memory
):
    said = "prompt is too long: 250000 tokens > 200000 maximum"
    full = Error(400, "invalid_request_error", said, {"code": "context_length_exceeded"})
    model.scripts["Be honest."] = ['{"F": 90, "C": 75, "L": 80}']
    model.scripts["is in the files"] = [Shell("echo two >> log"), "Done."]
    model.scripts["Mend the parser."] = [Shell("echo one >> log"), full]
    flow = workflow_of(repository, {"run": work(name), "rate": work(name, prompt="Be honest.")})

    state = fsm.run(flow, memory)

    assert (state.stages["s1"].attempts, state.stages["s1"].score) == (1, 75)
    assert (repository / "log").read_text() == "one\ntwo\n"
    assert ["echo one" in model.asked(), "echo two" in model.asked()] == [False, True]
    assert_paid_for(state, name, 4)


def test_claude_is_not_waited_for_and_its_servers_are_ended(model, repository, memory):
    os.mkfifo(repository / "pipe")
    pipe = os.open(repository / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    detached = Shell("exec 9>pipe; echo up >&9; setsid -f sleep 600 >/dev/null 2>&1")
    tracked = Tool("Bash", {"command": "sleep 600 > pipe", "run_in_background": True})
    model.replies += detached, tracked, Tool("StructuredOutput", {"port": 80})
    run = work("claude", "--json-schema", '{"type": "object"}')

    state = fsm.run(workflow_of(repository, {"run": run, "timeout": 60}), memory)

    assert json.loads(state.outputs["s1"]) == {"port": 80}
    assert (os.read(pipe, 9), os.read(pipe, 9)) == (b"up\n", b"")  # nobody has it open
    os.close(pipe)


def usage_limit(resets):
    """As each provider says it to a subscriber."""
    headers = {"status": "rejected", "reset": resets, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in headers.items()}
    return Error(429, "usage_limit_reached", "Limit reached", {"resets_at": resets}, headers)


@both
def test_a_usage_limit_is_waited_out(name, model, repository, memory, monkeypatch):
    monkeypatch.chdir(repository)
    mend = agent(name, "Mend the parser.", args=ALLOWED[name])
    flow = fsm.Workflow("w", [fsm.Stage("mend", mend, max_attempts=1)])
    resets = (int(time.time()) // 60 + 120) * 60  # Codex gives it to the minute
    model.subscribe()
    model.replies += Shell("echo one >> log"), usage_limit(resets)

    with fake_clock(start=time.time()) as clock:
        model.replies += [lambda: f"{clock.now() - resets:.0f}"]
        state = fsm.run(flow, memory)

    assert state.status == "done"
    assert -1 <= int(state.outputs["mend"]) < 120  # seconds from the reset to the next request
    assert (repository / "log").read_text() == "one\n"
    assert "echo one >> log" in model.asked()


def test_at_claudes_usage_limit_codex_goes_on_with_the_same_files(model, tmp_path, memory):
    shop = repositories.repository(tmp_path / "shop", {"log": ""})
    stage = {
        "name": "mend",
        "run": work("claude"),
        "fallbacks": {"name": "f", "run": work("codex")},
    }
    flow = written(shop, json.dumps({"name": "w", "workspace": "git", "stages": [stage]}))
    model.subscribe()
    model.replies += Shell("echo claude >> log"), usage_limit(int(time.time()) + 7200)
    model.replies += Shell("echo codex >> log"), "Done."

    state = fsm.run(load_workflow(flow), memory, run_id="r")

    assert state.status == "done"
    assert repositories.git("-C", shop, "show", "fsm/r:log").split() == ["claude", "codex"]
    assert ["is in the files" in model.asked(2), "simpler" in model.asked(2)] == [True, False]


def test_the_turn_limit_is_no_pass(model, repository, memory):
    model.replies += [Shell(f"echo {number}") for number in range(9)]

    state = fsm.run(workflow_of(repository, {"run": work("claude", "--max-turns", "2")}), memory)

    assert state.escalation.kind == "loop_detected"
    assert "maximum number of turns (2)" in state.escalation.reason
    assert_paid_for(state, "claude", len(model.requests))


PATCH = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: parser\n+mended\n*** End Patch\nE"


@pytest.mark.parametrize(
    ("name", "args", "command"),
    [
        ("claude", [], "echo mended > parser"),
        ("claude", ["--disallowedTools", "Bash"], "echo mended > parser"),
        ("codex", [], "echo mended > parser"),
        ("codex", [], PATCH),
    ],
    ids=["claude asks", "claude lacks it", "codex's sandbox", "codex asks"],
)
def test_denied_tools_that_kept_it_from_finishing(name, args, command, model, repository, memory):
    model.replies += Shell(command), "That is all."
    flow = workflow_of(repository, {"run": work(name) | {"args": args}})

    state = fsm.run(flow, memory)

    assert state.escalation.kind == "permission"
    assert "Allow it in args" in state.escalation.reason
    assert not (repository / "parser").exists()


def test_a_denial_that_it_got_round_is_no_failure(model, repository, memory):
    write = Tool("Write", {"file_path": str(repository / "parser"), "content": "mended"})
    model.replies += Shell("python3 mend.py"), write, "It is mended."
    run = work("claude") | {"args": ["--permission-mode", "acceptEdits"]}

    state = fsm.run(workflow_of(repository, {"run": run}), memory)

    assert "approval" in model.asked(1)
    assert (state.status, (repository / "parser").read_text()) == ("done", "mended")


@both
def test_we_end_a_loop(name, model, repository, memory):
    ended = threading.Event()
    model.replies += *[Shell("cat missing")] * 3, lambda: ended.wait(60) and "Too late."

    state = fsm.run(workflow_of(repository, {"run": work(name)}), memory)
    ended.set()

    assert state.escalation.kind == "loop_detected"
    assert "cat missing" in state.escalation.reason
    assert state.tokens >= 2 * TOKENS


@both
def test_a_spending_limit_ends_it_and_once_raised_it_goes_on(name, model, repository, memory):
    ended = threading.Event()
    model.replies += Shell("echo one >> log"), Shell("echo two >> log"), Shell("echo three >> log")
    model.replies += [lambda: ended.wait(60) and "Too late."]

    state = fsm.run(workflow_of(repository, {"run": work(name)}, max_tokens=1500), memory)
    ended.set()
    assert state.escalation.signal == "BUDGET_EXHAUSTED"

    model.replies[:] = ["Done."]
    raised = workflow_of(repository, {"run": work(name)}, max_tokens=99_000)
    fsm.resolve(memory, state.run_id, "retry")
    assert fsm.run(raised, memory, run_id=state.run_id).status == "done"
    assert "echo one >> log" in model.asked()


@both
def test_after_a_kill_of_the_driver_its_command_is_dead_and_the_session_goes_on(
    name, model, repository
):
    workflow_of(repository, {"run": work(name)})
    os.mkfifo(repository / "pipe")
    # Claude Code saves its session a moment after each event.
    stuck = Shell("sleep 0.5; { echo; sleep 30; } > pipe")
    model.replies += Shell("echo one >> log"), stuck
    store = f"sqlite:{repository}/runs.db"
    command = [
        Path(sys.executable).with_name("fsm"),
        "run",
        "flow.json",
        "--id",
        "r",
        "--store",
        store,
    ]

    pipe = os.open(repository / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with subprocess.Popen(command, cwd=repository) as driver:
        is_at_work = select.select([pipe], [], [], 30)[0] and os.read(pipe, 9)
        driver.send_signal(signal.SIGKILL)
    assert is_at_work
    assert select.select([pipe], [], [], 10)[0], "the agent's command outlived the driver"
    os.close(pipe)
    model.replies[:] = ["Done."]
    with open_store(store) as opened:
        state = fsm.run(load_workflow(repository / "flow.json"), opened, run_id="r")

    assert (state.status, state.outputs["s1"]) == ("done", "Done.")
    assert (repository / "log").read_text() == "one\n"
    assert "echo one >> log" in model.asked()
    assert 2 * TOKENS <= state.tokens <= 3 * TOKENS  # the answer that was cut off may be missing


@both
def test_a_session_that_is_gone_is_begun_again(name, model, repository, memory):
    def forgetting():
        (model.bin / name).write_text(
            (model.bin / name).read_text().replace("exec ", f"rm -rf {sessions}; exec ", 1)
        )
        return OVERLOADED

    home = model.bin.parent / "home"
    sessions = f"{home}/.claude/projects {home}/.codex/sessions"
    model.replies += forgetting, "Done."

    state = fsm.run(workflow_of(repository, {"run": work(name)}), memory)

    assert (state.status, state.stages["s1"].attempts) == ("done", 1)
    assert "Mend the parser." in model.asked()


@both
def test_it_reviews_and_is_resumed_as_a_reviewer(name, model, repository, memory):
    review = {"name": "second", "run": {"agent": name, "prompt": "Is the change right?"}}
    flow = workflow_of(repository, {"run": 'echo "draft $FSM_FEEDBACK"', "reviews": [review]})
    rejection = json.dumps({"passed": False, "reason": "name the cause"})
    model.replies += f"I looked.\n```json\n{rejection}\n```", Shell("ls -a"), OVERLOADED
    model.replies += ['{"passed": true}']

    state = fsm.run(flow, memory)

    assert state.status == "done"
    assert "name the cause" in state.outputs["s1"]
    assert all(told in model.asked() for told in ("Is the change right?", "draft", "ls -a"))
    assert_paid_for(state, name, 3)


@both
def test_an_argument_that_it_does_not_know_is_named(name, model, repository, memory):
    state = fsm.run(workflow_of(repository, {"run": work(name, "--nonsense")}), memory)

    assert state.escalation.kind == "invalid_input"
    assert "--nonsense" in state.escalation.reason
