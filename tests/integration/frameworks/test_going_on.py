"""After a rejected answer, an agent goes on from the tool calls that it has made."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import agents
import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import fsm
from fsm.adapters import open_store
from fsm.adapters.langgraph import node
from support.frameworks import (
    AGAIN,
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    StreamedLangChain,
    StreamedOpenAIAgents,
    StreamedPydanticAI,
    calls,
    model_server,
    run_stage,
    says,
    sent,
)
from support.http import Reply, serve

PLAIN = [LangChain, AsyncLangChain, PydanticAI, OpenAIAgents]
STREAMED = [StreamedLangChain, StreamedPydanticAI, StreamedOpenAIAgents]
KIND = {"verify": [lambda a: fsm.Verdict(a.output == "kind", "Be kind.")]}
marks = pytest.mark.parametrize("mark", [lambda f: f, fsm.effect], ids=["unmarked", "effect"])


@pytest.fixture(params=PLAIN)
def framework(request):
    return request.param()


class Shop:
    def __init__(self, mark=lambda f: f):
        self.ledger = ledger = []

        def refund(note: str) -> str:
            ledger.append(note)
            return f"<receipt {len(ledger)}>"

        self.refund = mark(refund)


def clerk(*answers):
    """A model that refunds, in new words each time, unless it sees a receipt. Then it answers."""
    drafts, left = itertools.count(), iter(answers)

    def answer(messages):
        if not any(m["role"] == "tool" and "receipt" in m["content"] for m in messages):
            return calls("refund", note=f"draft {next(drafts)}")
        return says(said) if isinstance(said := next(left), str) else said

    return model_server(answer=answer)


def last_request(server):
    return json.loads(server.requests[-1].body)["messages"]


@marks
@pytest.mark.parametrize("framework", PLAIN + STREAMED, indirect=True)
def test_the_model_gets_its_calls_and_then_the_feedback(framework, memory, mark):
    shop = Shop(mark)
    with clerk("rude", AGAIN, "kind") as model:
        state = run_stage(memory, framework.work(model.url, [shop.refund]), **KIND)
    assert (state.outputs, shop.ledger) == ({"ask": "kind"}, ["draft 0"])
    prompt, _, result, rejected, feedback = (m.get("content") for m in last_request(model))
    assert (prompt, result, rejected) == ("Go.", "<receipt 1>", "rude")
    assert all(part in feedback for part in ["Approach: B", "Be kind."])


CUT = says("It is", "length")
REVISE = {"verify": [lambda a: fsm.Verdict(a.output == "kind", "Be kind.", marginal=True)]}
REVIEW = {"reviews": [fsm.Review("tone", lambda a: a.output == "kind")]}


@pytest.mark.parametrize(
    ("answers", "options"),
    [
        ([CUT, CUT, "kind"], {}),
        (["rude", "kind"], REVISE),
        (["rude", "kind"], REVIEW),
        (["many", "3"], {"returns": int}),
    ],
    ids=["cut", "revision", "review", "returns"],
)
def test_every_sort_of_rejection(framework, memory, answers, options):
    shop = Shop()
    with clerk(*answers) as model:
        state = run_stage(memory, framework.work(model.url, [shop.refund]), **options)
    assert (state.status, shop.ledger, model.count) == ("done", ["draft 0"], 1 + len(answers))


def test_a_retry_with_a_note(framework, memory):
    shop = Shop()
    with clerk("rude", "kind") as model:
        work = framework.work(model.url, [shop.refund])
        run_stage(memory, work, approval="after")
        fsm.resolve(memory, "r", "retry", note="Be kind.")
        assert run_stage(memory, work, approval="after").escalation.signal == "APPROVAL_REQUIRED"
    assert (shop.ledger, "Be kind." in last_request(model)[-1]["content"]) == (["draft 0"], True)


def with_prompt(framework, url, tools, prompt):
    agent = framework.agent(url, tools)
    if isinstance(framework, LangChain):
        return lambda attempt: framework.ask(agent, prompt(attempt))
    return framework.adapter.work(agent, prompt)


@pytest.mark.parametrize("failure", ["rude", AGAIN])
def test_a_prompt_that_changes(framework, memory, failure):
    shop = Shop()
    with clerk(failure, "kind") as model:
        work = with_prompt(framework, model.url, [shop.refund], lambda a: f"Go, {a.number}.")
        assert (run_stage(memory, work, **KIND).status, shop.ledger) == ("done", ["draft 0"])


def test_each_of_a_handlers_conversations_gets_its_own_calls(framework, memory):
    shop, seen = Shop(), []

    def answer(messages):
        results = [m["content"] for m in messages if m["role"] == "tool"]
        seen.append((messages[0]["content"][:3], results))
        return says("ok") if results else calls("refund", note=messages[0]["content"])

    with model_server(answer=answer) as model:

        async def both(attempt):
            for name in ["Ann", "Bob"] if attempt.number == 1 else ["Bob", "Ann"]:
                work = with_prompt(framework, model.url, [shop.refund], lambda a, name=name: name)
                if not isinstance(said := work(attempt), str):
                    await said
            return "kind" if attempt.number > 1 else "rude"

        assert (run_stage(memory, both, **KIND).status, shop.ledger) == ("done", ["Ann", "Bob"])
    assert seen[-2:] == [("Bob", ["<receipt 2>"]), ("Ann", ["<receipt 1>"])]


@marks
def test_an_equal_call_gets_its_result_again_and_another_is_made(framework, memory, mark):
    shop = Shop(mark)
    script = [calls("refund", note="a"), says("rude")]
    script += [calls("refund", note="b"), calls("refund", note="a"), says("kind")]
    with model_server(*script) as model:
        state = run_stage(memory, framework.work(model.url, [shop.refund]), **KIND)
    assert (state.status, shop.ledger) == ("done", ["a", "b"])
    asked, result = last_request(model)[-2:]
    assert (result["tool_call_id"], result["content"]) == (
        asked["tool_calls"][0]["id"],
        "<receipt 1>",
    )


@pytest.mark.parametrize("is_inside", [False, True])
def test_it_starts_afresh_when_its_effects_were_undone(framework, memory, is_inside):
    shop = Shop(lambda f: fsm.effect(f, undo=lambda _, note: shop.ledger.remove(note)))

    def refund(note: str) -> str:
        return shop.refund(note)

    with clerk("rude", "kind") as model:
        work = framework.work(model.url, [refund if is_inside else shop.refund])
        assert (run_stage(memory, work, **KIND).status, shop.ledger) == ("done", ["draft 1"])


def test_a_full_context_window_is_not_carried_on(framework, memory):
    shop, full = Shop(), Reply(400, {"error": {"code": "context_length_exceeded"}})
    script = calls("refund", note="a"), full, calls("refund", note="a"), says("kind")
    with model_server(*script) as model:
        work = framework.work(model.url, [shop.refund])
        assert run_stage(memory, work).escalation.kind == "invalid_input"
        fsm.resolve(memory, "r", "retry", note="Read less.")
        assert (run_stage(memory, work).status, shop.ledger) == ("done", ["a"])
    assert "receipt" not in sent(model, 2)


def test_no_result_is_stored_again_however_many_rejections(framework, memory):
    shop = Shop()
    script = [turn for n in range(6) for turn in (calls("refund", note=str(n)), says(str(n)))]
    with model_server(*script) as model:
        work = framework.work(model.url, [shop.refund])
        state = run_stage(memory, work, verify=[lambda a: a.output == "5"], max_attempts=6)
    log, receipts = "".join(memory.read("r")), [f"<receipt {n}>" for n in range(1, 7)]
    assert state.status == "done"
    assert [(log.count(each), sent(model).count(each)) for each in receipts] == [(1, 1)] * 6


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents], indirect=True)
def test_an_approved_call_is_not_asked_about_again(framework, memory):
    shop = Shop()
    with clerk("rude", "kind") as model:
        work = framework.adapter.work(framework.agent(model.url, guarded=[shop.refund]), "Go.")
        run_stage(memory, work, **KIND)
        fsm.resolve(memory, "r", "approve")
        assert (run_stage(memory, work, **KIND).status, shop.ledger) == ("done", ["draft 0"])


def test_nor_is_one_that_a_graph_interrupted_for(memory):
    shop, thread = Shop(), {"configurable": {"thread_id": "t"}}
    with clerk("rude", "kind") as model:
        asking = HumanInTheLoopMiddleware({"refund": True})
        work = LangChain().work(model.url, [shop.refund], middleware=[asking])
        graph = StateGraph(dict).add_node(node(fsm.Stage("ask", work, **KIND), memory))
        graph = graph.add_edge(START, "ask").compile(InMemorySaver())
        graph.invoke({}, thread)
        state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert (state, shop.ledger) == ({"ask": "kind"}, ["draft 0"])


@pytest.mark.parametrize("keeper", ["session", "thread"])
def test_calls_that_the_framework_has_kept_are_not_sent_twice(memory, keeper):
    shop, session = Shop(), agents.SQLiteSession("s")
    script = calls("refund", note="a"), says("rude"), calls("refund", note="b"), says("kind")
    with model_server(*script) as model:
        agent = LangChain().agent(model.url, [shop.refund], checkpointer=InMemorySaver())

        def work(attempt):
            given = {"messages": [f"Go. {fsm.guidance()}"]}
            return agent.invoke(given, {"configurable": {"thread_id": "t"}})["messages"][-1].text

        if keeper == "session":
            work = OpenAIAgents().work(model.url, [shop.refund], session=session)
        assert (run_stage(memory, work, **KIND).status, shop.ledger) == ("done", ["a", "b"])
    session.close()
    assert sent(model, 2).count("<receipt 1>") == 1


def test_a_command_is_given_again_under_the_new_calls_id(memory):
    made = []

    def note(runtime: ToolRuntime) -> Command:
        made.append(1)
        return Command(update={"messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id)]})

    with model_server(calls("note"), says("rude"), calls("note"), says("kind")) as model:
        assert run_stage(memory, LangChain().work(model.url, [note]), **KIND).status == "done"
    _, asked, result = last_request(model)
    assert (made, result["tool_call_id"]) == ([1], asked["tool_calls"][0]["id"])


@pytest.mark.parametrize("since", [0, -1], ids=["all messages", "the last"])
def test_a_handover_that_is_given_again_has_this_attempts_messages(since, memory):
    made = []

    def hand_over(runtime: ToolRuntime) -> Command:
        made.append(1)
        own = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"][since:], own]})

    script = calls("hand_over"), says("rude"), calls("hand_over"), says("kind")
    with model_server(*script) as model:
        assert run_stage(memory, LangChain().work(model.url, [hand_over]), **KIND).status == "done"
    prompt, asked, result = last_request(model)
    assert (made, result["tool_call_id"]) == ([1], asked["tool_calls"][0]["id"])
    assert "Be kind." in prompt["content"]


def test_a_recovered_command_leaves_the_ids_of_earlier_results_alone(memory):
    def hand_over(runtime: ToolRuntime) -> Command:
        own = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], own]})

    script = calls("refund", note="a"), calls("hand_over"), Reply(500), says("done")
    with model_server(*script) as model:
        work = LangChain().work(model.url, [Shop().refund, hand_over])
        assert run_stage(memory, work).outputs == {"ask": "done"}
    asked = [call["id"] for each in last_request(model) for call in each.get("tool_calls", ())]
    assert [each["tool_call_id"] for each in last_request(model) if each["role"] == "tool"] == asked


PROGRAM = """
import os, signal, sys, fsm, httpx
from fsm.adapters import open_store
from support import frameworks

def die(at):
    if at == sys.argv[4]:
        os.kill(os.getpid(), signal.SIGKILL)

def refund(note: str) -> str:
    reply = httpx.post(sys.argv[3], json=note, trust_env=False)
    die("in the tool")
    return reply.text

agent = getattr(frameworks, sys.argv[1])().work(sys.argv[2], [refund])

async def work(attempt):
    said = agent(attempt)
    said = said if isinstance(said, str) else await said
    die(f"after {said}")
    return said

with open_store("runs.db") as store:
    stage = fsm.Stage("ask", work, verify=[lambda a: a.output == "kind"], max_attempts=5)
    fsm.run(fsm.Workflow("flow", [stage], fsm.Policy(wait=0)), store, run_id="r")
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["LangChain", "PydanticAI", "OpenAIAgents"])
def test_kills_in_the_tool_and_after_a_rejection(name, tmp_path):
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}}
    with serve(Reply(body="receipt 17")) as shop, clerk("rude", "curt", "kind") as model:

        def run(dies):
            command = [sys.executable, "-c", PROGRAM, name, model.url, shop.url, dies]
            return subprocess.run(command, **place).returncode

        assert (run("in the tool"), run("never")) == (-9, 0)
        with open_store(tmp_path / "runs.db") as store:
            assert fsm.load(store, "r").escalation.signal == "OUTCOME_UNKNOWN"
            fsm.resolve(store, "r", "retry", output="receipt 17")
            assert (run("after curt"), run("never")) == (-9, 0)
            assert fsm.load(store, "r").outputs == {"ask": "kind"}
    assert (shop.count, model.count) == (1, 4)
