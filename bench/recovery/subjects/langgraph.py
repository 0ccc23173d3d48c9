"""LangGraph, with its SQLite checkpointer and a retry policy on every node.

`advised` follows "Fault tolerance" and "Durable execution" in its docs, which are at
docs.langchain.com/oss/python/langgraph: `retry_on`, `durability="sync"` and an idempotency key. It
also retries a cut or unreadable answer. The client keeps its own retries, so a try is up to three
requests.
"""

from contextlib import asynccontextmanager
from functools import partial

from httpx2 import HTTPError
from langchain_core.exceptions import ModelError, OutputParserException
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy
from openai import LengthFinishReasonError
from pydantic import ValidationError

from ..world import MODEL, Invoice


class State(MessagesState):
    result: object


@asynccontextmanager
async def default(world):
    model = ChatOpenAI(model=MODEL, http_async_client=world.http, **world.provider)
    tools = [world.read_history, world.pay]
    with_tools = model.bind_tools(tools)

    async def think(state):
        answer = await with_tools.ainvoke(state["messages"])
        return {"messages": [answer], "result": answer.text}

    async with _graphs(world, model, think, tools, RetryPolicy()) as jobs:  # recovery
        yield jobs


@asynccontextmanager
async def advised(world, tries=10):
    model = ChatOpenAI(model=MODEL, http_async_client=world.http, **world.provider)

    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    tools = [world.read_history, pay]
    with_tools = model.bind_tools(tools)

    async def think(state):
        answer = await with_tools.ainvoke(state["messages"])
        is_cut = answer.response_metadata["finish_reason"] == "length"  # recovery
        if is_cut or answer.invalid_tool_calls:  # recovery
            raise OutputParserException("the answer is cut or unreadable")  # recovery
        return {"messages": [answer], "result": answer.text}

    def may_pass(error):  # recovery
        bad = OutputParserException | ValidationError | LengthFinishReasonError  # recovery
        is_transient = isinstance(error, ModelError) and error.is_retryable  # recovery
        return is_transient or isinstance(error, bad | HTTPError)  # recovery

    policy = RetryPolicy(max_attempts=tries, retry_on=may_pass)  # recovery
    async with _graphs(world, model, think, tools, policy, durability="sync") as jobs:  # recovery
        yield jobs


raised = partial(advised, tries=100)


@asynccontextmanager
async def _graphs(world, model, think, tools, policy, **options):
    typed = model.with_structured_output(Invoice)

    async def extract(state):
        return {"result": dict(await typed.ainvoke(state["messages"]))}

    agent = StateGraph(State).add_node(think).add_node(ToolNode(tools)).add_edge(START, "think")
    agent.add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    extractor = StateGraph(State).add_node(extract).add_edge(START, "extract")

    async def run(graph, prompt, order):
        thread = {"configurable": {"thread_id": str(order)}}  # recovery
        has_begun = (await graph.aget_state(thread)).created_at  # recovery
        start = None if has_begun else {"messages": [prompt(order)]}  # recovery
        return (await graph.ainvoke(start, thread, **options))["result"]  # recovery

    async with AsyncSqliteSaver.from_conn_string(f"{world.folder}/graph.db") as saver:  # recovery
        agent, extractor = (
            graph.set_node_defaults(retry_policy=policy).compile(saver)  # recovery
            for graph in (agent, extractor)
        )
        yield {
            "agent": partial(run, agent, world.ticket),
            "extraction": partial(run, extractor, world.document),
        }
