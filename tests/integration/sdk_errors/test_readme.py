"""The README's ten lines do what the text below them says, through OpenAI's own client."""

import re
from pathlib import Path

import pytest

import fsm
from support.http import Reply, serve

README = Path(__file__).parents[3] / "README.md"
EXAMPLE = re.search(r"^```python\n(.*?)^```$", README.read_text(), re.M | re.S)[1]


def answer(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return Reply(200, {"output": [{"type": "message", "role": "assistant", "content": content}]})


@pytest.fixture
def run_example(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "none")

    def run(server):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        exec(compile(EXAMPLE, str(README), "exec"), {"__name__": "__main__"})

    return run


def test_it_is_ten_lines():
    assert len([line for line in EXAMPLE.splitlines() if line]) == 10


def test_it_outlasts_a_limit_an_outage_and_a_bad_answer_and_asks_no_more(run_example, capsys):
    troubles = [Reply(429, headers={"Retry-After": "20"}), *[Reply(503)] * 30]
    with serve(*troubles, answer('{"total": "twelve"}'), answer('{"total": 12}')) as server:
        run_example(server)
        run_example(server)

    assert capsys.readouterr().out == "total=12\n" * 2
    assert server.count == len(troubles) + 2
    assert b"valid integer" in server.requests[-1].body


def test_a_403_stops_it_at_once(run_example):
    with serve(Reply(403)) as server, pytest.raises(fsm.EscalationError, match="PERMISSION"):
        run_example(server)

    assert server.count == 1
