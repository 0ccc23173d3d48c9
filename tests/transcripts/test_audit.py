import json
import random
from types import SimpleNamespace

import pytest

from fsm import DefinitionError
from support.command_line import invoke
from support.transcripts import FORMATS, anthropic, openai, openhands

TOOL_NAMES = {"shell_calls": "shell", "codex_exec": "command_execution", "codex_mcp": "files.find"}
CONTAINERS = {
    "list": lambda entries: json.dumps(entries, indent=1),
    "wrapped": lambda entries: json.dumps({"tags": [1], "trajectory": entries}),
    "own key": lambda entries: json.dumps({"tags": [{"a": 1}], "steps": entries}),
    "batch of one": lambda entries: json.dumps([{"traj": entries}]),
    "lines": lambda entries: "\r\n\r\n".join(map(json.dumps, entries)),
}
FIND = ("find", {"name": "tides"}, "nothing")
LIST = ("ls", {}, "a")
LOOP = [LIST, FIND, LIST, FIND, FIND, FIND, ("ls", {}, "c")]


@pytest.fixture
def audited(tmp_path):
    def run(content, encoding="utf-8"):
        path = tmp_path / "run.json"
        path.write_text(
            content if isinstance(content, str) else json.dumps(list(content)), encoding
        )
        ended = invoke("audit", str(path), "--json", code=None)
        if ended.exit_code == 2:
            raise DefinitionError(json.loads(ended.stdout)["error"])
        assert ended.exit_code in (0, 7)
        return SimpleNamespace(**json.loads(ended.stdout))

    return run


def places(result):
    return [(finding["kind"], finding["call"]) for finding in result.findings]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("form", FORMATS)
def test_a_loop_is_found_once_in_every_format(audited, form, container):
    result = vars(audited(CONTAINERS[container](list(form(LOOP))), "utf-16"))
    [finding] = result["findings"]
    assert "calls 2, 4, 5" in finding.pop("reason")
    assert finding.pop("tool") == TOOL_NAMES.get(form.__name__, "find")
    assert finding == {"kind": "loop_detected", "call": 5, "calls_after": 2}
    assert result["calls"] == 7


@pytest.mark.parametrize("form", FORMATS)
def test_results_are_read_in_every_format(audited, form):
    result = audited(form([("find", {}, f"page {n}") for n in range(5)]))
    assert (result.calls, result.findings) == (5, [])


def test_the_whole_run_is_read(audited):
    other, third = ("read", {}, "x"), ("grep", {}, "y")
    calls = [FIND, other] * 4 + [third] * 3 + [FIND] * 3
    assert places(audited(openai(calls))) == [("loop_detected", 6), ("loop_detected", 11)]


@pytest.mark.parametrize(
    "call",
    [
        ("get_job", {"id": 1}, '{"status": "in_progress"}'),
        ("check", {}, "The build is still running"),
        ("job_status", {}, json.dumps({"state": "QUEUED", "log": "x" * 400})),
        ("BashOutput", {}, "no new output"),
        ("bash", {"command": "sleep 30 && tail log"}, "compiling"),
        ("bash", {"command": ""}, ""),
    ],
)
def test_polling_is_no_loop(audited, call):
    assert places(audited(openai([call] * 40))) == []


@pytest.mark.parametrize(
    "call",
    [
        ("git_status", {}, "clean"),
        ("wait_for_job", {}, "Error: no job 7"),
        ("get_order", {}, json.dumps({"status": "pending", "items": "x" * 400})),
    ],
)
def test_what_only_looks_like_polling_is_a_loop(audited, call):
    assert places(audited(openai([call] * 3))) == [("loop_detected", 3)]


def test_a_refused_tool_is_reported_once(audited):
    calls = [
        ("Shell", {"n": 1}, "Permission to use Shell has been denied.", "failed"),
        ("Shell", {"n": 2}, "Permission to use Shell has been denied.", "failed"),
        ("Surf", {}, "<tool_use_error>Error: No such tool available: Surf", "failed"),
    ]
    for form in (anthropic, openai):
        assert places(audited(form(calls))) == [("tool_not_found", 1), ("tool_not_found", 3)]


def test_words_in_ordinary_output_raise_no_alarm(audited):
    calls = [
        ("read", {}, "log: unknown tool, permission denied, timed out"),
        ("shell", {}, "Exit code 1\ncat: key: Permission denied", "failed"),
        ("edit", {}, "The user doesn't want to proceed with this tool use.", "failed"),
        ("shell", {"command": "rm a"}, "This command requires approval", "failed"),
        ("test", {}, "Error: 1 failed\nconnection refused", "failed"),
        ("test", {}, "Error: 2 failed\nconnection refused", "failed"),
    ]
    assert places(audited(anthropic(calls))) == places(audited(openai(calls))) == []


def test_a_timeout_is_a_finding_only_when_its_retry_fails(audited):
    late = ("get", {}, "Error: request timed out")
    assert places(audited(openai([late, ("get", {}, "page")]))) == []
    assert places(audited(openai([late, late]))) == [("transient_ipc", 2)]


def test_each_run_of_malformed_calls_is_one_finding(audited):
    bad = [("find", '{"name": ' + str(n), "Error") for n in range(7)]
    found = places(audited(openai([*bad[:4], FIND, *bad[4:]])))
    assert found == [("model_confusion", 3), ("model_confusion", 8)]


def test_a_result_belongs_to_the_latest_call_of_its_id(audited):
    entries = list(openai([("lost", {}, ""), FIND, FIND, FIND]))
    del entries[2]
    result = audited(entries)
    assert (result.calls, places(result)) == (3, [("loop_detected", 3)])


def test_parallel_calls_count_in_the_order_they_were_made(audited):
    entries = list(anthropic([FIND, FIND, FIND, ("ls", {}, "a")]))
    assert places(audited(entries[::2] + entries[::-2])) == [("loop_detected", 3)]


def test_different_thoughts_are_no_loop(audited):
    assert places(audited(openhands([("think", {}, "Logged.")] * 3))) == []


def in_progress_records(agent, entry):
    data = {"type": "agent_progress", "agentId": agent, "message": entry}
    return {"type": "progress", "data": data}


def in_a_sidechain(agent, entry):
    return entry | {"isSidechain": True, "agentId": agent}


def in_a_stream(agent, entry):
    return entry | {"parent_tool_use_id": agent}


@pytest.mark.parametrize("mark", [in_progress_records, in_a_sidechain, in_a_stream])
def test_each_agent_is_judged_apart(audited, mark, tmp_path):
    entries = list(anthropic([FIND] * 2))
    for step in anthropic([FIND] * 2):
        entries += [mark(agent, step) for agent in ("ann", "bob")]
    result = audited(entries)
    assert (result.calls, result.sub_agents, result.findings) == (6, 2, [])

    [finding] = audited(entries + [mark("bob", step) for step in anthropic([FIND])]).findings
    assert (finding["agent"], finding["call"]) == ("bob", 3)
    shown = invoke("audit", str(tmp_path / "run.json"), code=7).stdout
    assert "7 tool calls, with those of 2 sub-agents, 1 finding" in shown
    assert "sub-agent bob, call 3, find: loop_detected" in shown


def test_sidechains_with_no_agent_id_are_told_apart_by_their_parents(audited):
    entries = [
        step | {"isSidechain": True, "uuid": f"{agent}{n}", "parentUuid": f"{agent}{n - 1}"}
        for n, step in enumerate(anthropic([FIND] * 2))
        for agent in "ab"
    ]
    result = audited(entries)
    assert (result.calls, result.sub_agents, result.findings) == (4, 2, [])


@pytest.mark.parametrize(
    ("options", "code"),
    [("", 7), ("--repeats 5", 0), ("--repeats 4 --window 4", 0), ("--window 2", 2)],
)
def test_the_count_and_the_window_can_be_set(audited, tmp_path, options, code):
    audited(openai(LOOP))
    invoke("audit", str(tmp_path / "run.json"), *options.split(), code=code)


def test_edits_that_codex_records_without_their_patch_are_each_new(audited):
    edit = {"type": "file_change", "changes": [{"path": "a.py"}], "status": "completed"}
    test = {"type": "command_execution", "command": "make", "exit_code": 2, "status": "failed"}
    items = [item | {"id": f"item_{n}"} for n, item in enumerate([edit, test] * 4)]
    result = audited({"type": "item.completed", "item": item} for item in items)
    assert (result.calls, result.findings) == (8, [])


def test_mini_swe_agent_is_known_by_its_label_whatever_its_templates(audited):
    turn = [
        {"role": "assistant", "content": "```bash\nls\n```"},
        {"role": "user", "content": "It printed: a"},
    ]
    assert audited(turn * 3).calls == 0  # a chat about commands
    run = {"messages": turn * 3, "trajectory_format": "mini-swe-agent-1"}
    assert places(audited(json.dumps(run))) == [("loop_detected", 3)]


@pytest.mark.parametrize(
    "entry",
    [
        {"role": "assistant", "content": [{"type": "toolCall", "name": "ls"}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "ls"}}]},
        {"type": "item.completed", "item": {"type": "teleport_call"}},
    ],
)
def test_one_unreadable_call_among_readable_ones_is_refused(audited, entry):
    with pytest.raises(DefinitionError, match=r"entry \d+: has .*known format"):
        audited([*anthropic([FIND]), entry])


@pytest.mark.parametrize(
    "rest",
    [
        {"messages": [{"role": "assistant", "content": "<function=ls>\n</function>"}]},
        {"messages": [{"role": "assistant", "content": "Action: ls\nAction Input: ."}]},
        {"messages": [{"role": "assistant", "parts": [{"type": "tool-ls", "input": {}}]}]},
        {"messages": [{"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [{}]}}]},
        {"steps": [{"turn": {"toolInvocations": [{"name": "ls"}]}}]},
    ],
)
def test_calls_in_text_or_deep_down_do_not_pass_for_none(audited, rest):
    with pytest.raises(DefinitionError, match=r"has .*known format"):
        audited(json.dumps({"messages": [{"role": "user", "content": "Go."}]} | rest))


def test_calls_whose_results_cannot_be_read_are_refused(audited):
    requests = [entry for entry in openai([FIND] * 2) if entry["role"] != "tool"]
    assert audited(requests[:2]).calls == 0  # cut short in its first call
    with pytest.raises(DefinitionError, match=r"entry 2: .* no known result"):
        audited(requests)


def test_a_chat_with_no_tools_has_no_calls(audited):
    assert audited([*openai([]), {"role": "assistant", "tool_calls": None}]).calls == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"content": [{"toolUse": {"name": "ls"}}]}, "entry 1: has 'toolUse'.*known format"),
        ({"content": [{"type": "tool-call"}]}, "entry 1: has 'tool-call'.*known format"),
        ({"toolCalls": [{"name": "ls"}]}, "entry 1: has 'toolCalls'.*known format"),
        ({"tool_calls": [{"id": "c1", "name": "ls"}]}, "entry 2: .* no call's id"),
    ],
)
def test_calls_that_cannot_be_read_do_not_pass_for_none(audited, call, cause):
    with pytest.raises(DefinitionError, match=cause):
        audited([{"role": "assistant", **call}, {"role": "tool", "content": "a"}])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "known format"),
        ('{"name": "package", "history": [{"a": 1}]}', "known format"),
        ('{"role": "user", "content": "a"}\n{"role": ', "line 2, column 10: not JSON"),
        ("\n7", "line 2: expected a JSON object"),
        ('[{"role": "user"}, 7]', "entry 2: expected a JSON object"),
        ('[{"role": "assistant", "tool_calls": [{}]}]', "entry 1: a tool call has no name"),
        ('{"role": "assistant", "tool_calls": 3}', "must be a list"),
        ('{"source": "agent", "action": "run", "args": 3}', "must be an object"),
        ('{"action": 3, "observation": ""}', "must be text"),
        pytest.param("[" * 101 + "]" * 101, "limit of 100", id="deep"),
        pytest.param("[" * 100_000, "limit of 100", id="very deep"),
        pytest.param(f"[{'1' * 5000}]", "too long", id="long number"),
        pytest.param(json.dumps([{"traj": list(openai(LOOP))}] * 2), "holds 2 runs", id="batch"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(audited, text, cause):
    with pytest.raises(DefinitionError, match=rf"run\.json.*{cause}"):
        audited(text)


def damaged(data, chance):
    if chance.random() < 0.02:
        return chance.choice([None, 7, "", "\ud800", [], {}, [[]], [None], {"type": []}, True])
    if isinstance(data, dict):
        return {key: damaged(item, chance) for key, item in data.items() if chance.random() > 0.01}
    return [damaged(item, chance) for item in data] if isinstance(data, list) else data


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_damage_gives_an_audit_or_a_clear_error(audited, form):
    chance, outcomes = random.Random(5), set()
    entries = list(form(LOOP))
    for _ in range(40):
        text = json.dumps(damaged(entries, chance))
        try:
            result = audited(text[: chance.choice([None, None, chance.randrange(len(text))])])
        except DefinitionError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert all(1 <= finding["call"] <= result.calls for finding in result.findings)
            assert result.calls <= len(entries)
            json.dumps(vars(result), ensure_ascii=False).encode()
    assert outcomes == {"read", "refused"}
