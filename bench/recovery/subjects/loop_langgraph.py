"""LangGraph's functional API, round the hand-written loop. The model call and each tool are tasks.

`default` gives the model call and the read the default retry policy, and the payment none.
`advised` has what langgraph.py has: `retry_on`, `durability="sync"`, an idempotency key, and a
retry of a cut answer. The client keeps its own retries, so a try is up to three requests.
"""

from contextlib import asynccontextmanager
from functools import partial

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy
from openai import PermissionDeniedError

from .. import loop


@asynccontextmanager
async def default(world):
    client = world.openai()

    @task(retry_policy=RetryPolicy())  # recovery
    async def think(messages):
        return await loop.ask(client, messages)

    @task(retry_policy=RetryPolicy())  # recovery
    async def read_history(order, page):
        return await world.read_history(order, page)

    @task  # recovery
    async def pay(order, kind, cents, note):
        return await world.pay(order, kind, cents, note)

    async with _entered(world, think, {"read_history": read_history, "pay": pay}) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world, tries=10):
    client = world.openai()

    def may_pass(error):  # recovery
        return not isinstance(error, PermissionDeniedError)  # recovery

    retried = task(retry_policy=RetryPolicy(max_attempts=tries, retry_on=may_pass))  # recovery

    @retried  # recovery
    async def think(messages):
        choice = await loop.ask(client, messages)
        if choice["finish_reason"] == "length":  # recovery
            raise RuntimeError("the answer is cut")  # recovery
        return choice

    @retried  # recovery
    async def read_history(order, page):
        return await world.read_history(order, page)

    @retried  # recovery
    async def pay(order, kind, cents, note):
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    tools = {"read_history": read_history, "pay": pay}
    async with _entered(world, think, tools, durability="sync") as jobs:  # recovery
        yield jobs


raised = partial(advised, tries=100)


@asynccontextmanager
async def _entered(world, think, tools, **options):
    async with AsyncSqliteSaver.from_conn_string(f"{world.folder}/graph.db") as saver:  # recovery

        @entrypoint(checkpointer=saver)  # recovery
        async def support(order):
            return await loop.support(world.ticket(order), think, **tools)

        async def once(order):  # recovery
            thread = {"configurable": {"thread_id": str(order)}}  # recovery
            has_begun = (await support.aget_state(thread)).created_at  # recovery
            start = None if has_begun else order  # recovery
            return await support.ainvoke(start, thread, **options)  # recovery

        yield {"agent": once}
