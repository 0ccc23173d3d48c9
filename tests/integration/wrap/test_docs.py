"""The examples of the README and docs/wrap.md do what the text says."""

import json
import re
from pathlib import Path

import pytest

import fsm
from support import shop
from support.loops import KEY

ROOT = Path(__file__).parents[3]


@pytest.fixture
def examples_of(provider, monkeypatch, clock):
    for maker in "OPENAI", "ANTHROPIC", "GOOGLE_GEMINI":
        monkeypatch.setenv(f"{maker}_BASE_URL", provider.url)
        monkeypatch.setenv(f"{maker.removeprefix('GOOGLE_')}_API_KEY", KEY)

    def run(page, **names):
        text = (ROOT / page).read_text()
        for example in re.findall(r"^```python\n(.*?)^```$", text, re.M | re.S):
            exec(compile(example, page, "exec"), names)
        return names

    return run


def run_tool(call):
    output = shop.TOOLS[call.name](**json.loads(call.arguments))
    return {"type": "function_call_output", "call_id": call.call_id, "output": output}


def test_the_readmes_loop_outlasts_failures_and_resumes(examples_of, provider):
    tools = [{"type": "function", "name": "ship"}]
    names = {"__name__": "__main__", "TOOLS": tools, "run_tool": run_tool}
    support = examples_of("README.md", **names)["support"]
    provider.fail({2: 429, 3: 500, 4: 500, 5: 500, 6: 500, 8: 403})

    assert [support("Do ship 1."), support("Do ship 1.")] == ["Done: <ship 1 ok>"] * 2
    with pytest.raises(fsm.EscalationError, match="PERMISSION"):
        support("Do ship 2.")
    assert (shop.made(), len(provider.requests)) == (["ship 1"], 8)


def test_the_pages_examples_run(examples_of, run):
    client, model = examples_of("docs/wrap.md")["gemini"], "gemini-2.5-flash"

    state = run(lambda _: client.models.generate_content(model=model, contents="Hi").text)

    assert (state.outputs, state.tokens) == ({"s": "Done:"}, 1100)
