import asyncio
import operator
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_config, get_stream_writer
from langgraph.func import task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt

import fsm
from fsm.adapters.langgraph import node
from support.frameworks import LangChain, calls, run_stage, says, sent
from support.http import Reply, serve


class State(TypedDict, total=False):
    topic: Any
    a: Any
    b: Any
    seen: Annotated[list, operator.add]


def alone(step, schema=State, **options):
    return StateGraph(schema).add_node("step", step, **options).add_edge(START, "step")


class Thread:
    def __init__(self, builder, mode, by_id):
        self.graph = builder.compile(checkpointer=InMemorySaver())
        self.mode, self.by_id = mode, by_id

    def send(self, given, thread="t"):
        config = {"configurable": {"thread_id": thread}}
        result = getattr(self.graph, self.mode)(given, config)
        self.state = asyncio.run(result) if self.mode == "ainvoke" else result
        self.open = self.state.get("__interrupt__", [])
        return self.open[0].value if self.open else None

    def answer(self, value):
        return self.send(Command(resume={self.open[0].id: value} if self.by_id else value))


@pytest.fixture(params=["invoke", "ainvoke", "invoke by id"])
def thread_of(request):
    return lambda builder: Thread(builder, request.param.split()[0], "id" in request.param)


@pytest.fixture
def thread(thread_of, memory):
    return lambda *stages: thread_of(alone(node(fsm.Workflow("flow", stages), memory)))


def denied(attempt):
    raise PermissionError("no key")


def test_several_escalations_each_get_their_own_answer(thread, memory):
    done = []

    def first(attempt):
        done.append(attempt.feedback)
        return attempt.inputs["topic"] if "here" in attempt.feedback else denied(attempt)

    t = thread(fsm.Stage("a", first), fsm.Stage("b", lambda a: 2, approval="before"))
    question = t.send({"topic": "tides"})
    assert (question["signal"], question["stage"]) == ("PERMISSION_REQUIRED", "a")
    assert "no key" in question["message"]
    assert t.answer("retry")["id"] != question["id"]
    assert t.answer({"choice": "retry", "note": "here"})["signal"] == "APPROVAL_REQUIRED"
    assert t.answer({"choice": "approve", "by": "ann"}) is None
    assert (t.state["a"], t.state["b"], len(done)) == ("tides", 2, 3)
    assert '"ann"' in "".join(memory.read(question["run_id"]))


def test_bad_answers_are_asked_again(thread):
    t = thread(fsm.Stage("a", denied))
    t.send({"topic": 1})
    for bad, why in [
        ("yes", "must be one of"),
        (True, "must be one of"),
        ("approve", "not waiting for an approval"),
        ({"choice": "retry", "nite": ""}, "an answer is"),
        ({"choice": "skip", "escalation": "e0"}, "not the open one"),
    ]:
        assert why in t.answer(bad)["refused"]
    assert t.answer({"choice": "accept", "output": 7}) is None
    assert t.state["a"] == 7


def test_an_answer_is_never_used_twice(thread):
    t = thread(*(fsm.Stage(name, lambda a: 1, approval="before") for name in "ab"))
    t.send({"topic": 1})
    assert t.answer("approve")["stage"] == "b"
    assert t.send(None)["stage"] == "b"
    assert (t.answer("approve"), t.state["b"]) == (None, 1)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_inside_a_subgraph_with_an_async_checkpointer(memory, durability):
    flow = fsm.Workflow("flow", [fsm.Stage(name, lambda a: 1, approval="after") for name in "ab"])
    builder = alone(alone(node(flow, memory)).compile())

    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            graph, config = builder.compile(saver), {"configurable": {"thread_id": "t"}}
            inputs = {"topic": 1}, Command(resume="approve"), None, Command(resume="approve")
            return [await graph.ainvoke(each, config, durability=durability) for each in inputs]

    *stopped, last = asyncio.run(main())
    assert [state["__interrupt__"][0].value["stage"] for state in stopped] == ["a", "b", "b"]
    assert (last["a"], last["b"], len(memory.list())) == (1, 1, 1)


def test_interrupts_in_handlers_mix_with_escalations(thread):
    def asks(*questions):
        return lambda attempt: [interrupt(question) for question in questions]

    async def later(attempt):
        return interrupt("b1")

    checks = [lambda a: interrupt("c1") == "C1", lambda a: interrupt("c2") == "C2"]
    t = thread(
        fsm.Stage("a", asks("a1", "a2"), verify=checks, approval="after"), fsm.Stage("b", later)
    )
    asked = [t.send({"topic": 1}), *map(t.answer, ["A1", "A2", "C1", "C2", "approve", "B1"])]
    assert asked.pop(4)["signal"] == "APPROVAL_REQUIRED"
    assert asked == ["a1", "a2", "c1", "c2", "b1", None]
    assert (t.state["a"], t.state["b"]) == (["A1", "A2"], "B1")


@pytest.mark.parametrize("kind", ["subgraph", "task"])
def test_a_later_attempt_never_gets_an_earlier_ones_checkpoint(memory, kind):
    inner = alone(lambda state: {"a": state["topic"]}).compile()
    echo = task(lambda number: number)

    def work(attempt):
        if kind == "task":
            return echo(attempt.number).result()
        return inner.invoke({"topic": attempt.number})["a"]

    stage = fsm.Stage("a", work, verify=[lambda a: a.output == 4])
    t = Thread(alone(node(stage, memory)), "invoke", False)
    assert t.send({"topic": 1})["signal"] == "ATTEMPTS_EXHAUSTED"
    assert (t.answer("retry"), t.state["a"]) == (None, 4)


def test_an_agents_own_approval_passes_through_and_repeats_no_call(thread):
    paid = []

    def pay(cents: int) -> str:
        paid.append(cents)
        return "receipt"

    asking = HumanInTheLoopMiddleware({"pay": True})
    with serve(says("plan"), calls("pay", cents=5), calls("pay", cents=6), says("paid")) as server:
        work = LangChain().work(server.url, [pay], middleware=[asking])
        t = thread(fsm.Stage("a", work), fsm.Stage("b", work))
        assert t.send({"topic": 1})["action_requests"][0]["args"] == {"cents": 5}
        assert t.answer({"decisions": [{"type": "approve"}]})
        assert (bool(t.send(None)), paid) == (True, [5])
        assert t.answer({"decisions": [{"type": "approve"}]}) is None
    assert (t.state["a"], t.state["b"], paid, server.count) == ("plan", "paid", [5, 6], 4)


def test_parallel_tasks_that_interrupt_get_their_own_answers(thread):
    tasks = [fsm.Task(name, lambda a: interrupt(a.task)) for name in "xyz"]
    t = thread(fsm.Stage("a", tasks=tasks))
    question, asked = t.send({"topic": 1}), []
    while question and len(asked) < 9:
        asked.append(question)
        question = t.answer(question.upper())
    assert (sorted(asked), t.state.get("a")) == (["x", "y", "z"], {"x": "X", "y": "Y", "z": "Z"})


def test_each_visit_and_each_thread_does_the_work(thread_of, memory):
    done = []
    stage = fsm.Stage("seen", lambda a: done.append(a.run_id) or [1], approval="after")
    builder = alone(node(stage, memory, inputs=lambda state: {}))
    t = thread_of(builder.add_conditional_edges("step", lambda s: END if s["seen"][1:] else "step"))
    t.send({"topic": 1})
    assert (bool(t.answer("approve")), len(done)) == (True, 2)
    assert (t.answer("approve"), len(done)) == (None, 2)
    t.send({"topic": 1})
    t.send({"topic": 1}, thread="other")
    assert len(set(done)) == 4


def test_parallel_sends_are_apart(thread_of, memory):
    stage = fsm.Stage("seen", lambda a: [a.inputs["topic"]], approval="before")
    builder = StateGraph(State).add_node(node(stage, memory))
    builder.add_conditional_edges(START, lambda _: [Send("seen", {"topic": 1})] * 2)
    t = thread_of(builder)
    t.send({"topic": 0})
    one, other = t.open
    t.send(Command(resume={one.id: "approve", other.id: {"choice": "accept", "output": [9]}}))
    assert (sorted(t.state["seen"]), len(memory.list())) == ([1, 9], 2)


def test_an_answer_from_outside_the_graph_and_an_abort(thread, memory):
    t = thread(fsm.Stage("a", denied), fsm.Stage("b", denied))
    fsm.resolve(memory, t.send({"topic": 1})["run_id"], "skip")
    assert t.send(Command(resume="skip"))["stage"] == "b"
    with pytest.raises(fsm.EscalationError, match="aborted"):
        t.answer("abort")


def test_a_resume_may_change_the_state(thread):
    t = thread(fsm.Stage("a", lambda a: [a.inputs["topic"], a.context["topic"]], approval="before"))
    t.send({"topic": "old"})
    t.send(Command(resume="approve", update={"topic": "new"}))
    assert t.state["a"] == ["old", "new"]


def test_a_state_of_objects_without_a_checkpointer(memory):
    @dataclass
    class Objects:
        topic: str
        lock: Any
        a: Any = None

    step = node(fsm.Stage("x", lambda a: a.inputs), memory, update=lambda r: {"a": r.outputs["x"]})
    graph = alone(step, Objects).compile()
    for topic in "tides", "waves":
        assert graph.invoke(Objects(topic, threading.Lock()))["a"] == {"topic": topic, "a": None}
    with pytest.raises(fsm.DefinitionError, match="add_node"):
        step.invoke({})


def test_a_nodes_retry_policy_adds_no_requests(thread_of, memory):
    with serve(Reply(403)) as server:
        step = node(fsm.Stage("a", LangChain().work(server.url)), memory)
        assert thread_of(alone(step, retry_policy=RetryPolicy(retry_on=Exception))).send({"a": 1})
    assert server.count == 1


def test_a_guardrail_is_never_retried(memory):
    guard = PIIMiddleware("email", strategy="block", apply_to_output=True)
    with serve(says("Write to a@example.com")) as server:
        stop = run_stage(memory, LangChain().work(server.url, middleware=[guard])).escalation
    assert (stop.kind, server.count) == ("permission", 1)


def test_the_watchdog_logs_with_the_attempt_and_sees_through_commands(thread, memory):
    def note(runtime: ToolRuntime) -> Command:
        return Command(update={"messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id)]})

    with serve(*(calls("note") for _ in range(3)), says("done")) as server:
        t = thread(fsm.Stage("a", LangChain().work(server.url, [note])))
        question = t.send({"topic": 1})
        assert question["kind"] == "loop_detected"
        assert '"advice":"stop"' in "".join(memory.read(question["run_id"])).replace(" ", "")
        t.answer({"choice": "retry", "note": "Just answer."})
    assert (t.state["a"], "Just answer." in sent(server)) == ("done", True)


def test_the_middleware_alone_starts_afresh_on_each_turn_of_a_thread():
    def search() -> str:
        return "nothing"

    script = [calls("search") for _ in range(5)]
    with serve(*script[:2], says("none"), *script[2:]) as server:
        agent = LangChain().agent(server.url, [search], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        assert list(agent.invoke({"messages": ["Go."]}, config)) == ["messages"]
        with pytest.raises(fsm.StageError, match="3 times"):
            agent.invoke({"messages": ["Again."]}, config)
    assert server.count == 6


PROGRAM = """
import os, sys, fsm
from fsm.adapters import open_store
from fsm.adapters.langgraph import node
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

def work(attempt):
    print(attempt.stage, attempt.number, flush=True)
    if (attempt.stage, attempt.number) == ("b", 1):
        os._exit(9)
    return attempt.number

stages = [fsm.Stage("a", work, approval="after"), fsm.Stage("b", work, approval="after")]
flow = fsm.Workflow("flow", stages, fsm.Policy(wait=0))
given = {"start": {}, "go on": None}.get(sys.argv[1], Command(resume=sys.argv[1]))
with open_store("runs.db") as store, SqliteSaver.from_conn_string("graph.db") as saver:
    graph = StateGraph(dict).add_node(node(flow, store)).add_edge(START, "flow").compile(saver)
    state = graph.invoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")
    print([each.value["stage"] for each in state.get("__interrupt__", [])] or state)
"""


def test_answers_and_a_crash_in_new_processes(tmp_path):
    def run(given):
        command = [sys.executable, "-c", PROGRAM, given]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout

    assert run("start") == "a 1\n['a']\n"
    assert run("approve") == "b 1\n"
    assert run("go on") == "b 2\n['b']\n"
    assert run("approve") == "{'a': 1, 'b': 2}\n"


# --- What a checkpointer gave a graph alone, it still gives inside a stage


def test_a_transient_failure_repeats_no_finished_node_task_or_question(thread):
    done, failures = [], [TimeoutError]
    mail = task(lambda: done.append("mail"))

    def flaky(state):
        if failures:
            raise failures.pop()
        return {"b": "ok"}

    inner = StateGraph(State).add_sequence([("first", lambda s: done.append("node")), flaky])
    inner = inner.add_edge(START, "first").compile()

    def work(attempt):
        answer = interrupt("sure?")
        mail().result()
        return [answer, inner.invoke({"topic": 1})["b"]]

    t = thread(fsm.Stage("a", work))
    assert (t.send({"topic": 1}), t.answer("yes")) == ("sure?", None)
    assert (t.state["a"], done) == (["yes", "ok"], ["mail", "node"])


@pytest.mark.parametrize("nested", [False, True])
def test_a_loop_that_asks_the_same_again_after_an_interrupt_gets_a_new_answer(thread, nested):
    with serve(says("one"), says("two"), says("three")) as server:
        model = ChatOpenAI(model="m", base_url=server.url, api_key="dummy", max_retries=0)

        def draft(state):
            return {"a": model.invoke("A name?").text}

        steps = [
            ("draft", alone(draft).compile() if nested else draft),
            ("ask", lambda state: {"b": interrupt(state["a"])}),
        ]
        loop = StateGraph(State).add_sequence(steps).add_edge(START, "draft")
        loop = loop.add_conditional_edges("ask", lambda s: END if s["b"] == "yes" else "draft")
        t = thread(fsm.Stage("a", lambda a: loop.compile().invoke({"topic": 1})["a"]))
        assert [t.send({"topic": 1}), t.answer("no"), t.answer("no")] == ["one", "two", "three"]


def test_a_graph_of_ones_own_nodes_with_a_command_and_an_artifact(memory):
    made = []

    @tool(response_format="content_and_artifact")
    def find() -> tuple:
        """Finds."""
        made.append("find")
        return "one", [Document("tides", metadata={"page": 1})]

    @tool
    def note(runtime: ToolRuntime) -> Command:
        """Notes."""
        made.append("note")
        return Command(update={"messages": [ToolMessage("ok", tool_call_id=runtime.tool_call_id)]})

    @tool
    def pay(cents: int) -> dict:
        """Pays."""
        made.append("pay")
        return {"on": date(2026, 1, 2)}

    with serve(calls("find", "note"), Reply(500), says("done")) as server:
        agent = LangChain().agent(server.url, [find, note], watchdog=None)
        steps = [
            ("pay", lambda state: {"a": pay.invoke({"cents": 5})}),
            ("ask", lambda state: {"b": agent.invoke({"messages": ["Go."]})["messages"]}),
        ]
        graph = StateGraph(State).add_sequence(steps).add_edge(START, "pay").compile()

        def work(attempt):
            state = graph.invoke({"topic": 1})
            return [state["a"]["on"].year, state["b"][2].artifact[0].page_content]

        assert run_stage(memory, work).outputs == {"ask": [2026, "tides"]}
    assert (sorted(made), server.count) == (["find", "note", "pay"], 3)


def test_an_agent_with_a_thread_of_its_own_goes_on_and_keeps_its_history(memory):
    def pay() -> str:
        return "receipt"

    with serve(says("Hello."), calls("pay"), Reply(500), says("paid")) as server:
        agent = LangChain().agent(server.url, [pay], checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}}
        agent.invoke({"messages": ["Hi."]}, config)
        run_stage(memory, lambda a: agent.invoke({"messages": ["Pay."]}, config) and "done")
    assert sent(server).split() == ["Hi.", "Hello.", "Pay.", "None", "receipt"]


def test_going_on_from_a_checkpoint_is_progress_and_skips_no_equal_effect(thread):
    paid = []

    @fsm.effect
    def pay(cents: int) -> str:
        paid.append(cents)
        return f"receipt {len(paid)}"

    def look(page: int) -> str:
        return f"page {page}"

    turns = [calls("pay", cents=5), *(calls("look", page=n) for n in range(3))]
    turns += [calls("pay", cents=5), says("paid")]
    with serve(*(reply for turn in turns for reply in (Reply(500), turn))) as server:
        t = thread(fsm.Stage("a", LangChain().work(server.url, [pay, look])))
        assert t.send({"topic": 1}) is None
    assert (t.state["a"], paid, server.count) == ("paid", [5, 5], 12)


def test_a_rejected_reply_repeats_no_effect_under_a_checkpointer(thread):
    paid = []

    @fsm.effect
    def pay(cents: int) -> str:
        paid.append(cents)
        return "receipt"

    script = calls("pay", cents=5), says("rude"), calls("pay", cents=5), Reply(500), says("kind")
    with serve(*script) as server:
        work = LangChain().work(server.url, [pay])
        t = thread(fsm.Stage("a", work, verify=[lambda a: a.output == "kind"]))
        t.send({"topic": 1})
    assert (t.state["a"], paid) == ("kind", [5])


def test_a_handler_has_the_graphs_settings_and_streams_and_leaves_no_other_thread(memory):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "t", "user": "ann"}}

    def seen(state=None):
        get_stream_writer()("working")
        settings = get_config()["configurable"]
        return [settings["thread_id"], settings["user"], get_runtime().context]

    inner = alone(lambda state: {"b": seen()}).compile()
    stage = fsm.Stage("a", lambda a: [seen(), task(seen)().result(), inner.invoke({"a": 1})["b"]])
    graph = alone(node(stage, memory)).compile(saver)
    modes = {"stream_mode": ["custom", "updates"], "subgraphs": True}
    pieces = [piece for *_, piece in graph.stream({"topic": 1}, config, context="shop", **modes)]
    each = ["t", "ann", "shop"]
    # What a task writes is not streamed.
    assert pieces == ["working", "working", {"step": {"b": each}}, {"step": {"a": [each] * 3}}]
    assert list(saver.storage) == ["t"]


def test_an_async_task_is_not_run_again_after_an_interrupt(memory):
    mails = []

    @task
    async def mail():
        mails.append(1)

    async def work(attempt):
        return [await mail(), interrupt("sure?")]

    t = Thread(alone(node(fsm.Stage("a", work), memory)), "ainvoke", False)
    assert (t.send({"topic": 1}), t.answer("yes"), mails) == ("sure?", None, [1])


def test_a_subgraphs_breakpoint_stops_the_graph(thread):
    inner = alone(lambda state: {"a": 1}).compile(interrupt_before=["step"])
    t = thread(fsm.Stage("a", lambda a: inner.invoke({"topic": 1})["a"]))
    assert (t.send({"topic": 1}), "a" in t.state) == (None, False)
    assert (t.send(None), t.state["a"]) == (None, 1)


def test_a_checkpointer_that_fails_once_costs_an_attempt_and_no_work(memory):
    class Flaky(InMemorySaver):
        def get_tuple(self, config):
            if "|" in config["configurable"].get("checkpoint_ns", "") and next(failures, False):
                raise ConnectionError("reset")
            return super().get_tuple(config)

    failures = iter([False] * 3 + [True])  # the fourth is when the handler's graph begins
    graph = alone(node(fsm.Stage("a", lambda a: a.number), memory)).compile(Flaky())
    assert graph.invoke({"topic": 1}, {"configurable": {"thread_id": "t"}})["a"] == 2


def test_a_handler_with_no_graph_must_reach_its_recorded_calls(thread):
    paid = []
    pay = fsm.effect(name="pay")(lambda cents: paid.append(cents))
    order = fsm.step(name="order")(lambda cents: pay(cents))

    def work(attempt):
        order(attempt.number)
        raise ConnectionError("reset")

    question = thread(fsm.Stage("a", work)).send({"topic": 1})
    assert (question["signal"], paid) == ("OUTCOME_UNKNOWN", [1])


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["plain", "checkpointed"])
def test_each_node_of_a_graph_in_a_stage_receives_a_message_of_its_own(memory, clock, saver):
    def listen(state):
        return {"seen": [fsm.receive("t", timeout=1), fsm.receive("t", timeout=1)]}

    builder = alone(listen).add_node("next", listen).add_edge("step", "next")
    graph, thread = builder.compile(checkpointer=saver()), {"configurable": {"thread_id": "t"}}

    def work(attempt):
        state = graph.invoke({"topic": fsm.receive("t")}, thread)
        return [state["topic"], *state["seen"], fsm.receive("t")]

    flow = fsm.Workflow("w", [fsm.Stage("s", work)])
    fsm.start(flow, memory, run_id="r")
    for number in range(6):
        fsm.send(memory, "r", "t", number)

    assert fsm.run(flow, memory, run_id="r").outputs == {"s": [0, 1, 2, 3, 4, 5]}
