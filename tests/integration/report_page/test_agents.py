"""The story of an agent reads the same, whatever ran it."""

import os

import pytest

import fsm
from support import frameworks, shop, stand_in_agent as events
from support.files import workflow_of
from support.frameworks import calls, model_server, says
from support.loops import LOOPS, OnServer
from support.provider import providing
from support.reported import run
from support.told import assert_in_order, read

os.environ |= {"LANGCHAIN_TRACING_V2": "false", "PYDANTIC_AI_NO_BANNER": "1"}
pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the shop keeps its ledger


@pytest.mark.parametrize("sort", [*LOOPS, OnServer])
def test_a_loop_under_wrap(memory, sort):
    with providing() as provider:
        provider.rewords, provider.preface = False, "Let me see."
        run(memory, fsm.Stage("s", sort(provider.url).handler("Do track 1, ship 2, repay 3.")))

    text = read(memory).partition("Story")[2].partition("attempt 1 passed")[0]
    assert_in_order(
        text,
        f"{sort.model} cost 0.00",
        "1,100 tokens Asked Do track 1, ship 2, repay 3. Answered Let me see.",
        "Calls track(order=1, why='asked') track(order=1, why='asked') Gave <track 1 ok>",
        "ship(order=2, why='asked') effect Gave",
        "<ship 2 ok>",
        "repay(order=3, why='asked') effect Gave <repay 3 ok>",
        "Answered Done:",
    )
    assert (text.count("Asked"), text.count("Tools gave"), text.count("role")) == (1, 0, 0)


def stock(order: int, why: str) -> dict:
    """Counts what is left."""
    return {"left": 4}


@pytest.mark.parametrize("name", ["PydanticAI", "OpenAIAgents", "LangChain", "StreamedLangChain"])
def test_a_frameworks_agent(memory, name):
    tools = shop.track, shop.ship, shop.repay, stock
    replies = [calls(tool.__name__, order=n, why="w") for n, tool in enumerate(tools)]
    with model_server(*replies, says("All settled.")) as server:
        run(memory, fsm.Stage("s", getattr(frameworks, name)().work(server.url, tools)))

    text = read(memory).partition("Story")[2].partition("attempt 1 passed")[0]
    assert_in_order(
        text,
        "m cost not known, 10 tokens Asked Go. Calls track(order=0, why='w')",
        "track(order=0, why='w') Gave <track 0 ok> m cost",
        "ship(order=1, why='w') effect Gave <ship 1 ok> m cost",
        "repay(order=2, why='w') effect Gave <repay 2 ok> m cost",
        """stock(order=3, why='w') effect Gave {"left":""",
        "Answered All settled.",
    )
    assert (text.count("Asked"), text.count("Tools gave"), text.count("fsm_")) == (1, 0, 0)


def test_a_coding_agent(memory, tmp_path):
    program = events.StandIn(tmp_path / "agent")
    failing = events.calls("1", got="1 failed", failed=True, command="pytest")
    editing = events.calls("2", "Edit", "updated", file_path="a.py")
    program.will(events.INIT, events.says("I will look."), failing, editing, events.result())
    fsm.run(workflow_of(tmp_path, {"name": "s", "run": program.as_()}), memory, run_id="r")

    assert_in_order(
        read(memory),
        "Asked Mend it.",
        "Answered I will look.",
        "Bash(command='pytest') failed Gave 1 failed",
        "Edit(file_path='a.py') Gave updated",
        "gave its output Done.",
    )
