"""LangGraph: a node for each stage, or at its best one looping node and a `DeltaChannel`."""

import operator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy

from . import connect

RETRY = RetryPolicy(initial_interval=0, jitter=False)


class Line(TypedDict):
    outputs: Annotated[list, operator.add]
    draft: str


class Loop(TypedDict):
    outputs: Annotated[list, DeltaChannel(lambda kept, writes: [*kept, *chain(*writes)])]
    draft: str


@contextmanager
def opened(folder, setting):
    if setting == "memory":
        yield partial(_prepare, InMemorySaver(), _line)
        return
    best = setting == "best"
    with closing(connect(folder / "langgraph.db", tuned=best)) as db:
        yield partial(_prepare, SqliteSaver(db), _loop if best else _line)


def _prepare(saver, build, work):
    graph = build(work).compile(checkpointer=saver)
    config = {"configurable": {"thread_id": work.id}, "recursion_limit": 3 * work.stages + 10}
    return lambda: graph.invoke({"outputs": []}, config, durability="sync")["outputs"]


def _line(work):
    graph = StateGraph(Line)
    names = [*(f"s{n}" for n in range(work.stages)), END]
    for n in range(work.stages):
        _add_stage(graph, work, names[n], lambda done: names[done])
        if not work.gated:
            graph.add_edge(names[n], names[n + 1])
    return graph.add_edge(START, names[0])


def _loop(work):
    graph = StateGraph(Loop)
    _add_stage(graph, work, "stage", lambda done: "stage" if done < work.stages else END)
    if not work.gated:
        graph.add_conditional_edges(
            "stage", lambda state: "stage" if len(state["outputs"]) < work.stages else END
        )
    return graph.add_edge(START, "stage")


def _add_stage(graph, work, name, following):
    """`following` names the node that comes after a gate, given how many stages are done."""

    def gate(state):
        if not work.accepts(state["draft"]):
            return Command(goto=name)
        done = len(state["outputs"]) + 1
        return Command(update={"outputs": [state["draft"]]}, goto=following(done))

    def do(state):
        output = work.do(len(state["outputs"]))
        return {"draft": output} if work.gated else {"outputs": [output]}

    graph.add_node(name, do, retry_policy=RETRY if work.gated else None)
    if work.gated:
        graph.add_node(f"{name}-gate", gate).add_edge(name, f"{name}-gate")
