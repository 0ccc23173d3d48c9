"""Graphs that release b23ff89 left in a `node`.

To record them again, run `python -m support.waiting_nodes FOLDER` with that release and its own
`support.frameworks`.
"""

import gzip
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import task
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt

import fsm
from fsm.adapters import open_store
from fsm.adapters.langgraph import node

from .frameworks import LangChain, calls, model_server, says

APPROVE = {"decisions": [{"type": "approve"}]}
# What each had been answered. The handler of "crash" was cut short, and the others wait.
ANSWERED = {"agent": [APPROVE], "escalation": ["approve"]}
ANSWERED |= {name: [] for name in ("clock", "task", "two", "crash")}
DATABASES = "runs", "graph"


def model(messages):
    paid = sum(message["role"] == "tool" for message in messages)
    return calls("pay", cents=paid + 1) if paid < 2 else says("paid")


def one_node(function):
    return StateGraph(dict).add_node("only", function).set_entry_point("only")


def stages(name, url, done, is_recording):
    def pay(cents: int) -> str:
        done.append(cents)
        return "receipt"

    def agent(attempt):
        if attempt.number == 1:
            raise ConnectionError("reset")
        asking = HumanInTheLoopMiddleware({"pay": True})
        return [LangChain().work(url, [pay], middleware=[asking])(attempt), interrupt("sure?")]

    def clock(attempt):
        work = LangChain().work(url, [pay], system_prompt="We open at 9:00.", checkpointer=False)
        return [work(attempt), interrupt("sure?")]

    def two(attempt):
        one_node(lambda state: done.append("node")).compile().invoke({})
        one_node(lambda state: interrupt("sure?")).compile().invoke({})

    def crash(attempt):
        def die(state):
            if is_recording:
                raise SystemExit

        steps = [("first", lambda state: done.append("node")), ("die", die)]
        graph = StateGraph(dict).add_sequence(steps).set_entry_point("first").compile()
        graph.invoke({}, durability="sync")

    if name == "escalation":
        return [fsm.Stage(each, lambda a: done.append(a.stage), approval="before") for each in "ab"]
    mail = task(name="mail")(lambda: done.append("task"))
    handlers = {"agent": agent, "clock": clock, "two": two, "crash": crash}
    return [fsm.Stage("a", handlers.get(name, lambda a: [mail().result(), interrupt("sure?")]))]


@contextmanager
def thread(name, folder, done, is_recording=False):
    """Gives a function that sends the graph an input, and gives its state."""
    with (
        model_server(answer=model) as server,
        open_store(f"{folder}/runs.db") as store,
        SqliteSaver.from_conn_string(f"{folder}/graph.db") as saver,
    ):
        flow = fsm.Workflow(name, stages(name, server.url, done, is_recording), fsm.Policy(wait=0))
        graph, config = one_node(node(flow, store)).compile(saver), {"thread_id": name}
        yield lambda given: graph.invoke(given, {"configurable": config})


def record(target):
    with TemporaryDirectory() as folder:
        for name, answers in ANSWERED.items():
            with thread(name, folder, [], is_recording=True) as send, suppress(SystemExit):
                for given in {}, *(Command(resume=answer) for answer in answers):
                    send(given)
        for name in DATABASES:
            with closing(sqlite3.connect(f"{folder}/{name}.db")) as database:
                Path(target, f"{name}.db.gz").write_bytes(gzip.compress(database.serialize()))


if __name__ == "__main__":
    record(sys.argv[1])
