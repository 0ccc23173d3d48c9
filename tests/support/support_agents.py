"""`$AGENTS` support agents of fifteen tool calls each, the fifth of which is a refund.

    python -m support.support_agents FRAMEWORK URL [hold]

It works in the current folder. With `hold`, every agent waits in its tenth call, and once all of
them do, it prints a line, so that its parent can kill it there.
"""

import asyncio
import os
import sys
from contextlib import AsyncExitStack

import fsm
from fsm.adapters import open_store

from . import frameworks
from .frameworks import calls, says

AGENTS = int(os.environ.get("AGENTS", "20"))
CALLS, REFUND, KILL = 15, 5, 10


def model(messages):
    """Goes by the conversation alone, as a model does."""
    order = next(m["content"] for m in messages if m["role"] == "user").split()[1]
    number = 1 + sum(message["role"] == "tool" for message in messages)
    if number > CALLS:
        return says(f"Order {order} is settled.")
    return calls("refund" if number == REFUND else "look", order=order, page=number)


def tools(hold):
    waiting = []

    def note(line):
        with open("calls.txt", "a") as file:  # noqa: PTH123
            print(line, file=file)
        return line

    @fsm.step
    async def look(order: str, page: int) -> str:
        if hold and page == KILL:
            waiting.append(order)
            if len(waiting) == AGENTS:
                print("all are at the tenth call", flush=True)
            await asyncio.Event().wait()
        return note(f"look {order} {page}")

    async def refund(order: str, page: int) -> str:
        return note(f"refund {order}")

    return look, refund


def prompt(attempt):
    return f"Order {attempt.inputs['order']} came broken."


def workflow(work):
    return fsm.Workflow("support", [fsm.Stage("reply", work)], fsm.Policy(wait=0))


def by_adapter(framework, url, tools, store, **options):
    flow = workflow(framework.adapter.work(framework.agent(url, tools), prompt, **options))
    return lambda order: fsm.arun(flow, store, run_id=order, inputs={"order": order})


async def by_langgraph(way, url, tools, store, stack):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph

    from fsm.adapters.langgraph import guidance, node

    saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string("graph.db"))
    own = saver if way == "langgraph-thread" else None
    agent = frameworks.LangChain().agent(url, tools, watchdog=None, checkpointer=own)

    async def reply(attempt):
        config = {"configurable": {"thread_id": attempt.run_id}} if own else None
        said = await agent.ainvoke({"messages": [f"{prompt(attempt)} {guidance()}"]}, config)
        assert len(said["messages"]) == 2 * CALLS + 2
        return said["messages"][-1].text

    if way != "langgraph-node":
        flow = workflow(reply)
        return lambda order: fsm.arun(flow, store, run_id=order, inputs={"order": order})
    graph = StateGraph(dict).add_node("support", node(workflow(reply), store))
    graph = graph.add_edge(START, "support").compile(saver)

    async def visit(order):
        thread = {"configurable": {"thread_id": order}}
        begun = (await graph.aget_state(thread)).next
        return await graph.ainvoke(None if begun else {"order": order}, thread, durability="sync")

    return visit


async def main(way, url, hold=False):
    async with AsyncExitStack() as stack:
        store, given = stack.enter_context(open_store("runs.db")), tools(hold)
        if way == "pydantic-ai":
            serve = by_adapter(frameworks.PydanticAI(), url, given, store)
        elif way == "openai-agents":
            serve = by_adapter(frameworks.OpenAIAgents(), url, given, store, max_turns=20)
        else:
            serve = await by_langgraph(way, url, given, store, stack)
        await asyncio.gather(*(serve(str(order)) for order in range(AGENTS)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
