"""Names in any script, with the joiners that Persian, Malayalam and emoji need."""

from pathlib import Path

import pytest

import fsm
from fsm._watchdog.values import brief
from support.command_line import invoke, invoke_json, offered, paste, write_workflow

FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
JOINED = {
    "family": FAMILY,
    "persian": "\u067e\u06cc\u0634\u200c\u0646\u0648\u06cc\u0633",
    "malayalam": "\u0d05\u0d35\u0d28\u0d4d\u200d",
    "wales": "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
    "newer emoji": "\U0001fa77",
}


@pytest.mark.parametrize("store", ["runs.db", "yaml:runs"])
@pytest.mark.parametrize("name", JOINED.values(), ids=JOINED)
def test_a_name_with_a_joiner_is_taken_and_shown(name, store, monkeypatch):
    monkeypatch.setenv("FSM_STORE", store)
    flow = f"name: {name}\nstages:\n- name: {name}\n  approval: before\n  run: echo $FSM_STAGE"
    Path("flow.yaml").write_text(flow, encoding="utf-8")
    assert name in invoke("check", "flow.yaml").stdout
    asked = invoke("run", "flow.yaml", "--id", name, code=3).stdout
    assert f"Run {name} of {name} is escalated" in asked
    paste(offered(asked)["approve"])
    assert invoke_json("resume", name)["outputs"] == {name: f"{name}\n"}
    assert invoke("list").stdout.count(name) == 2
    assert f"[{name}]" in invoke("log", name).stdout
    invoke("import", "-", "--store", "copy.db", stdin=invoke("export", name).stdout)


@pytest.mark.parametrize(
    "name",
    [
        "\u200d",
        "\u200c \u200d",
        "\u200d\ufe0f",
        "\u3164\u200c",
        "a\u200bb",
        "a\u200d\u202eb",
        "a\u2066b",
        f"{FAMILY}\x1b",
        "a\U000e0067\U000e0062\U000e0077\U000e007f",
    ],
    ids=ascii,
)
def test_a_name_that_hides_something_is_refused(name):
    with pytest.raises(fsm.DefinitionError, match="invisible"):
        fsm.Stage(name, bool)


def test_a_joined_emoji_is_two_columns_wide():
    Path("flow.yaml").write_text(f"name: f\nstages: {{name: {FAMILY}, run: 'true'}}", "utf-8")
    assert f"  {FAMILY}     DONE" in invoke("run", "flow.yaml").stdout


@pytest.mark.parametrize("name", JOINED.values(), ids=JOINED)
def test_a_joiner_is_kept_where_a_command_or_a_tool_is_quoted(name):
    write_workflow({"name": "a", "run": "true", "verify": [f"grep -q {name}"]})
    assert f"What happened: grep -q {name} " in invoke("run", "flow.json", code=4).stdout
    assert brief(f"read {name}") == f"read {name}"
