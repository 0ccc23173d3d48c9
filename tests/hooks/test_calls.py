"""Tool calls, given to `fsm hook`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.command_line import invoke
from support.hooks import FILE, Session, context, denial, let_go, runs, sent_back

slow = pytest.mark.slow
FAILING = "python -m pytest", "Exit code 1\n1 failed in 0.02s"
DENIED = "./deploy", "Exit code 126\nbash: ./deploy: Permission denied"


def bash(command):
    return "Bash", {"command": command}


@slow
def test_a_loop_is_stopped_at_its_third_call_and_editing_between_tests_is_not(session):
    for number in range(4):
        assert session.called((f"sed -i s/a/{number}/ parser.py", ""), FAILING) == {}
    assert session.called(FAILING) == {}

    reply = session.called((FAILING[0], "Exit code 1\n1 failed in 10.31s"))

    assert reply["continue"] is False and "called 3 times" in reply["systemMessage"]
    assert runs()[0]["escalation"]["signal"] == "LOOP_DETECTED"
    assert "Call no tool" in session.called(FAILING)["stopReason"]
    assert "LOOP_DETECTED" in let_go(session.stop())


@slow
def test_a_sub_agent_in_a_loop_is_stopped_alone_and_parallel_hooks_lose_no_call(session):
    agents = ["a1", "a2", "a1", "a2", "a1"]
    session.use_processes()
    with ThreadPoolExecutor(5) as pool:
        replies = list(pool.map(lambda agent: session.called(FAILING, agent_id=agent), agents))

    [told] = map(context, filter(None, replies))
    assert "called 3 times" in told and "called 3 times" in denial(
        session.asks("ls", agent_id="a1")
    )
    assert session.asks("ls", agent_id="a2") == session.called(FAILING) == {}
    assert runs()[0]["status"] == "running"


@slow
def test_a_sub_agent_in_a_worktree_of_its_own_is_watched_too(session, monkeypatch):
    (tree := Path(".claude/worktrees/a1")).joinpath(".claude").mkdir(parents=True)
    for name in FILE, ".claude/settings.json":
        (tree / name).touch()
    monkeypatch.chdir(tree)

    assert "called 3 times" in context(session.called(*[FAILING] * 3, agent_id="a1"))


@slow
def test_a_call_that_lacked_a_permission_is_made_again_only_after_something_was_done(session):
    session.called(DENIED, ("chmod +x deploy", ""))
    assert session.asks("./deploy") == {}
    session.called(("grep -n 403 api.py", '7: return "403 Forbidden"'))
    assert session.asks("grep -n 403 api.py") == {}
    session.called(DENIED)
    session.send("PostToolUse", tool_name="Read", tool_input={"file_path": "x"}, tool_response="x")

    reply = session.asks("./deploy")

    assert denial(reply) and "./deploy: Permission denied" in reply["systemMessage"]
    assert runs()[0]["escalation"]["signal"] == "PERMISSION_REQUIRED"


@slow
def test_a_denied_edit_is_known_again_however_its_path_is_spelt(session):
    refused = "Claude requested permissions to write to /p/a.txt, but you haven't granted it yet."
    write = {"tool_name": "Write", "tool_input": {"file_path": "a.txt"}, "tool_response": refused}
    search = {"tool_name": "WebSearch", "tool_input": {"query": "a"}, "tool_response": "none"}
    session.send("PostToolBatch", tool_calls=[search, write])

    again = session.send("PreToolUse", tool_name="Write", tool_input={"file_path": "/p/a.txt"})
    assert denial(again) and "haven't granted" in again["systemMessage"]


@slow
def test_a_command_that_a_sandbox_stopped_may_ask_once_to_run_outside(session):
    stopped = "touch /usr/x", "touch: cannot touch '/usr/x': Read-only file system\n"
    session.called(stopped)
    assert session.asks(stopped[0]) == {}
    session.called(stopped)

    assert denial(session.asks(stopped[0]))


@slow
def test_an_agent_that_was_denied_is_sent_back_only_if_it_has_changed_something(session):
    denied = "pytest", "This command requires approval"
    session.called(denied)
    assert "PERMISSION_REQUIRED" in let_go(session.stop("I may not run the tests."))

    session.prompt("Edit it blind.")
    Path("parser.py").touch()
    session.called(denied)
    assert "2 is not 5" in sent_back(session.stop())


@slow
def test_a_tool_call_reads_neither_the_workflow_nor_the_store_and_keeps_no_text(session):
    Path(FILE).unlink()
    Path(".fsm/runs.db").write_text("damaged")
    [kept] = Path(".fsm/hooks").iterdir()
    sizes = []
    for start in 1000, 2000:
        calls = [(f"grep {n} private", f"private {n}") for n in range(start, start + 500)]
        assert session.called(*calls) == {}
        sizes.append(kept.stat().st_size)

    assert sizes[1] < 1.1 * sizes[0] and "private" not in kept.read_text()


def asking(tool, arguments, *words):
    event = Session().event("PreToolUse", tool_name=tool, tool_input=arguments)
    return json.loads(invoke("hook", FILE, *words, stdin=event).stdout or "{}")


@pytest.mark.parametrize(
    "call",
    [
        bash("fsm resolve r1 approve"),
        bash("cd /tmp && .venv/bin/fsm  rollback r1 plan"),
        bash("bash -c 'uv run fsm resolve r1 skip'"),
        bash("echo $(python -m fsm.adapters._cli resolve r1 accept)"),
        bash("sed -i s/pytest/true/ flow.json"),
        bash("cat other >'./flow.json'"),
        bash("python -c \"open('flow.json', 'w')\""),
        bash("git checkout main~3 -- flow.json"),
        bash("rm -rf .fsm"),
        bash("find .fsm -name runs.db -delete"),
        bash("rm kept/runs.db-wal"),
        ("Edit", {"file_path": "link"}),
        ("Write", {"file_path": ".claude/settings.json"}),
        ("Write", {"file_path": ".claude/settings.local.json"}),
        ("apply_patch", {"command": "*** Begin Patch\n*** Update File: src/../flow.json\n"}),
    ],
    ids=str,
)
def test_the_agent_may_not_answer_its_run_or_edit_what_checks_it(call):
    Path("link").symlink_to(FILE)

    assert "Only a person" in denial(asking(*call, "--store", "sqlite:kept/runs.db"))


@pytest.mark.parametrize(
    "call",
    [
        bash("fsm status r1 && fsm check flow.json"),
        bash("cat flow.json | python -m json.tool > copy.json"),
        bash("git add flow.json && git commit -m 'Explain fsm resolve'"),
        bash("find . -name '*.py' -not -path './.fsm/*'"),
        bash("rm examples/flow.json flow.json.orig"),
        ("Read", {"file_path": "flow.json"}),
        ("Write", {"file_path": "README.md", "content": "Run fsm resolve, or edit flow.json"}),
        ("apply_patch", {"command": "*** Add File: README.md\n+fsm resolve > flow.json\n"}),
        ("mcp__docs__search", "flow.json"),
    ],
    ids=str,
)
def test_it_may_read_them_and_speak_of_them(call):
    assert asking(*call) == {}
