import json
import random

import pytest

from fsm._errors import DefinitionError
from fsm._views.state import as_json
from fsm.adapters._transcripts import audit


def openai(calls):
    yield {"role": "user", "content": "Go."}
    for tool, arguments, result, *_ in calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        request = {"id": "reused", "function": {"name": tool, "arguments": text}}
        yield {"role": "assistant", "content": None, "tool_calls": [request]}
        yield {"role": "tool", "tool_call_id": "reused", "content": result}


def old_openai(calls):
    for tool, arguments, result in calls:
        yield {"role": "assistant", "function_call": {"name": tool, "arguments": arguments}}
        yield {"role": "function", "name": tool, "content": result}


def responses(calls):
    yield {"role": "user", "content": "Go."}
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"call_id": f"c{number}", "name": tool, "arguments": json.dumps(arguments)}
        answer = {"type": "function_call_output", "call_id": f"c{number}", "output": result}
        yield {"type": "function_call", **call}
        yield {"type": "response_item", "payload": answer}


def anthropic(calls):
    for number, (tool, arguments, result, *failed) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": f"t{number}", "is_error": bool(failed)}
        answer["content"] = [{"type": "text", "text": result}]
        yield {"role": "assistant", "content": [{"type": "text", "text": "Next."}, use]}
        yield {"type": "user", "message": {"role": "user", "content": [answer]}}


def openhands(calls):
    yield {"id": -2, "source": "user", "action": "recall", "args": {}}
    yield {"id": -1, "source": "environment", "observation": "recall", "cause": -2}
    for number, (tool, arguments, result) in enumerate(calls):
        args = arguments | {"thought": f"Idea {number}"}
        yield {"id": number, "source": "agent", "action": tool, "args": args}
        yield {"source": "agent", "observation": tool, "cause": number, "content": result}


def swe_agent(calls):
    for tool, arguments, result in calls:
        yield {"action": f"{tool} {arguments}\n", "observation": result}
    yield {"action": "", "observation": "Out of budget"}


FORMATS = [openai, old_openai, responses, anthropic, openhands, swe_agent]
CONTAINERS = {
    "list": lambda entries: json.dumps(entries, indent=1),
    "wrapped": lambda entries: json.dumps({"tags": [1], "trajectory": entries}),
    "own key": lambda entries: json.dumps({"tags": [{"a": 1}], "steps": entries}),
    "batch of one": lambda entries: json.dumps([{"traj": entries}]),
    "lines": lambda entries: "\r\n\r\n".join(map(json.dumps, entries)),
}
FIND = ("find", {"name": "tides"}, "nothing")
LOOP = [FIND, ("ls", {}, "a"), FIND, ("ls", {}, "b"), FIND, FIND, ("ls", {}, "c")]


@pytest.fixture
def audited(tmp_path):
    def run(content, encoding="utf-8"):
        path = tmp_path / "run.json"
        path.write_text(
            content if isinstance(content, str) else json.dumps(list(content)), encoding
        )
        return audit(path)

    return run


def places(result):
    return [(finding.kind, finding.call) for finding in result.findings]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("form", FORMATS)
def test_a_loop_is_found_once_in_every_format(audited, form, container):
    result = as_json(audited(CONTAINERS[container](list(form(LOOP))), "utf-16"))
    [finding] = result["findings"]
    assert "calls 1, 3, 5" in finding.pop("reason")
    assert finding == {"kind": "loop_detected", "call": 5, "tool": "find", "calls_after": 2}
    assert result["calls"] == 7


def test_the_whole_run_is_read(audited):
    other, third = ("read", {}, "x"), ("grep", {}, "y")
    calls = [FIND, other] * 4 + [third] * 3 + [FIND] * 3
    assert places(audited(openai(calls))) == [("loop_detected", 5), ("loop_detected", 11)]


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
        ("Shell", {"n": 1}, "This command requires approval", "failed"),
        ("Shell", {"n": 2}, "This command requires approval", "failed"),
        ("Surf", {}, "<tool_use_error>Error: No such tool available: Surf", "failed"),
    ]
    for form in (anthropic, openai):
        assert places(audited(form(calls))) == [("tool_not_found", 1), ("tool_not_found", 3)]


def test_words_in_ordinary_output_raise_no_alarm(audited):
    calls = [
        ("read", {}, "log: unknown tool, permission denied, timed out"),
        ("shell", {}, "Exit code 1\ncat: key: Permission denied", "failed"),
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


@pytest.mark.parametrize("form", FORMATS)
def test_damage_gives_an_audit_or_a_clear_error(audited, form):
    chance, outcomes = random.Random(5), set()
    for _ in range(200):
        text = json.dumps(damaged(list(form(LOOP)), chance))
        try:
            result = audited(text[: chance.choice([None, None, chance.randrange(len(text))])])
        except DefinitionError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert all(1 <= finding.call <= result.calls <= 7 for finding in result.findings)
            json.dumps(as_json(result), ensure_ascii=False).encode()
    assert outcomes == {"read", "refused"}
