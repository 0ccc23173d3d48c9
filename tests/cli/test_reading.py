import json
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow, open_store
from support.command_line import invoke, invoke_json, write_workflow


def test_list_shows_runs_and_filters_them(clock):
    assert invoke("list").stdout == "No runs.\n"
    assert invoke_json("list") == []
    assert not Path(".fsm").exists()
    write_workflow({"name": "a", "run": "test $FSM_RUN = good"})
    invoke("run", "flow.json", "--id", "good")
    clock.advance(1)
    invoke("run", "flow.json", "--id", "bad", code=3)
    rows = [line.split()[:3] for line in invoke("list").stdout.splitlines()]
    assert rows[1:] == [["good", "flow", "done"], ["bad", "flow", "escalated"]]
    assert [run["run_id"] for run in invoke_json("list", "--status", "escalated")] == ["bad"]


def test_log_says_why_for_each_transition(clock):
    rate = """echo '{"F": 80, "C": 90, "L": 90}'"""
    flaky = "test $FSM_ATTEMPT = 2 || { echo 'HTTP 503' >&2; exit 1; }"
    write_workflow({"name": "a", "run": flaky, "rate": rate, "approval": "after"}, wait=3)
    invoke("run", "flow.json", "--id", "r", code=3)
    text, transitions = invoke("log", "r").stdout, invoke_json("log", "r")
    assert [t["target"] for t in transitions[:2]] == ["RUNNING", "PENDING"]
    assert transitions[1]["failure"]["kind"] == "transient"
    for transition in transitions:
        assert f"by {transition['rule']}: {transition['reason']}" in text
    for detail in "HTTP 503", "waits 3.", "attempt 2, tactic", "score 80", "APPROVAL_REQUIRED":
        assert detail in text


def test_users_text_cannot_steer_the_terminal():
    write_workflow({"name": "a", "run": r"printf 'x\033]0;title\007\rover' >&2; exit 1"})
    results = [invoke("run", "flow.json", "--id", "r", code=3), invoke("log", "r")]
    for result in results:
        assert r"x\x1b]0;title\x07" in result.output
        assert not {"\x1b", "\x07", "\r"} & set(result.output)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("HTTP 429 Too Many Requests. Retry-After: 7", ["transient", "7s", "after a wait"]),
        ("HTTP 403 Forbidden", ["permission", "never retried: escalated as PERMISSION_REQUIRED"]),
    ],
)
def test_classify(text, lines):
    shown = invoke("classify", text).stdout
    assert all(line in shown for line in lines)
    assert invoke("classify", "-", stdin=text).stdout == shown
    assert invoke("classify", "-", stdin=text.encode("utf-16")).stdout == shown
    failure = invoke_json("classify", text)
    assert failure.keys() == {"kind", "reason", "rule", "retry_after"}
    assert failure["kind"] == lines[0]


def write_transcript(queries):
    messages = []
    for number, query in enumerate(queries):
        function = {"name": "search", "arguments": json.dumps({"q": query})}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": f"no {query}"})
    Path("chat.json").write_text(json.dumps(messages))


def test_audit_exits_7_on_a_finding():
    write_transcript("abc")
    assert "3 tool calls, 0 findings" in invoke("audit", "chat.json").stdout
    write_transcript("aaab")
    assert "call 3, search: loop_detected" in invoke("audit", "chat.json", code=7).stdout
    audit = invoke_json("audit", "chat.json", code=7)
    assert audit["calls"] == 4
    assert [(f["kind"], f["call"], f["tool"]) for f in audit["findings"]] == [
        ("loop_detected", 3, "search")
    ]


def test_a_run_whose_work_a_host_does_is_not_sent_to_resume():
    write_workflow({"name": "a"})
    with open_store(".fsm/runs.db") as store:
        fsm.Stepper(load_workflow("flow.json"), store, run_id="r")

    advice = invoke("status", "r").stdout

    assert "from the agent or program that does its work" in advice
    assert "fsm resume" not in advice


def test_log_masks_a_key_in_an_answers_note():
    write_workflow({"name": "a", "run": "exit 1"})
    invoke("run", "flow.json", "--id", "r", code=3)
    invoke("resolve", "r", "retry", "--note", "use api_key=hunter2secret")
    assert "with the note: use api_key=[redacted]" in invoke("log", "r").stdout
