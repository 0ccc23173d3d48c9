"""Approvals, denials and waits in a LangChain agent's tools."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt

import fsm
from fsm.adapters.langgraph import node
from support.frameworks import AsyncLangChain, LangChain, calls, model_server, run_stage, says, sent

THREAD = {"configurable": {"thread_id": "t"}}


class Shop:
    def __init__(self, mark=lambda f: f):
        self.paid = paid = []

        def pay(cents: int) -> str:
            paid.append(cents)
            return "receipt"

        self.pay = mark(pay)


def two_payments():
    return model_server(calls("pay", cents=5), calls("pay", cents=6), says("done"))


def one_node(function):
    return StateGraph(dict).add_node("only", function).set_entry_point("only")


@pytest.mark.parametrize(
    ("framework", "way"),
    [(LangChain, way) for way in ("batched", "per_call", "thread", "effect")]
    + [(AsyncLangChain, way) for way in ("batched", "per_call")],
)
def test_one_call_is_approved_and_the_next_denied(memory, framework, way):
    shop = Shop(fsm.effect(approval=True)) if way == "effect" else Shop()
    mode = "per_call" if way == "per_call" else "batched"
    asking = HumanInTheLoopMiddleware({"pay": way != "effect"}, interrupt_mode=mode)
    with two_payments() as server:
        work = framework().work(server.url, [shop.pay], middleware=[asking])
        if way == "thread":
            agent = LangChain().agent(
                server.url, [shop.pay], [asking], checkpointer=InMemorySaver()
            )

            def work(attempt):
                return agent.invoke({"messages": ["Go."]}, THREAD)["messages"][-1].text

        for cents, choice in (5, "approve"), (6, "deny"):
            assert run_stage(memory, work).escalation.evidence["arguments"] == {"cents": cents}
            fsm.resolve(memory, "r", choice, note="Too much.")
        assert run_stage(memory, work).outputs == {"ask": "done"}
    assert (shop.paid, server.count, "Too much." in sent(server)) == ([5], 3, True)


def test_the_calls_of_one_answer_are_decided_one_by_one(memory):
    shop, both = Shop(), calls("pay", "pay", cents=5)
    with model_server(both, says("done")) as server:
        asking = HumanInTheLoopMiddleware({"pay": True})
        work = LangChain().work(server.url, [shop.pay], middleware=[asking])
        for choice in "deny", "approve":
            assert (run_stage(memory, work).escalation.signal, shop.paid) == (
                "APPROVAL_REQUIRED",
                [],
            )
            fsm.resolve(memory, "r", choice)
        assert (run_stage(memory, work).outputs, shop.paid) == ({"ask": "done"}, [5])


@pytest.mark.parametrize("rule", [False, {"allowed_decisions": ["respond"]}])
def test_an_interrupt_that_is_no_approval_is_left_to_the_handler(memory, rule):
    def ask() -> str:
        return interrupt("Which?")

    with model_server(calls("ask")) as server:
        agent = LangChain().agent(server.url, [ask], [HumanInTheLoopMiddleware({"ask": rule})])
        state = run_stage(memory, lambda a: "__interrupt__" in agent.invoke({"messages": ["Go."]}))
    assert state.outputs == {"ask": True}


def test_a_graph_is_resumed_with_a_denial(memory):
    shop = Shop(fsm.effect(approval=True))
    with two_payments() as server:
        stage = fsm.Stage("ask", LangChain().work(server.url, [shop.pay]))
        graph = one_node(node(stage, memory)).compile(InMemorySaver())
        graph.invoke({}, THREAD)
        graph.invoke(Command(resume={"choice": "deny", "note": "Too little."}), THREAD)
        assert graph.invoke(Command(resume="approve"), THREAD) == {"ask": "done"}
    assert (shop.paid, server.count, "Too little." in sent(server)) == ([6], 3, True)


def test_the_model_is_told_of_a_denial_for_a_tool_that_always_runs(memory):
    def pay(cents: int) -> str:
        raise fsm.ApprovalNeeded("pay?")

    (always := tool(pay, description="Pays.")).metadata = {"fsm_always_run": True}
    with model_server(calls("pay", cents=5), says("done")) as server:
        run_stage(memory, work := LangChain().work(server.url, [always]))
        fsm.resolve(memory, "r", "deny", note="Too much.")
        assert run_stage(memory, work).outputs == {"ask": "done"}
    assert "Too much." in sent(server)


def test_a_node_that_calls_a_tool_itself_gets_the_denial(memory):
    pay = tool(Shop(fsm.effect(approval=True)).pay, description="Pays.")
    graph = one_node(lambda state: {"paid": pay.invoke({"cents": 5})}).compile()
    run_stage(memory, work := lambda a: graph.invoke({}))
    fsm.resolve(memory, "r", "deny")
    assert "denied" in run_stage(memory, work).escalation.reason


@pytest.mark.parametrize("under_a_node", [False, True])
def test_a_tool_that_sleeps_costs_no_request(memory, under_a_node):
    @fsm.step
    def wait() -> str:
        fsm.sleep("2d")
        return "awake"

    with model_server(calls("wait"), says("done")) as server:
        work = LangChain().work(server.url, [wait])
        graph = one_node(node(fsm.Stage("ask", work), memory)).compile(InMemorySaver())
        outputs = graph.invoke({}, THREAD) if under_a_node else run_stage(memory, work).outputs
    assert (outputs, server.count, "awake" in sent(server)) == ({"ask": "done"}, 2, True)
