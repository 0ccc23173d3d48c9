"""The hand-written loop with no library, so a job that is killed starts again.

`advised` raises `max_retries`, as the README of OpenAI's client says under "Retries". It also asks
again for a cut answer, and retries a write with an idempotency key.
"""

from contextlib import asynccontextmanager
from functools import partial

from httpx2 import HTTPError
from tenacity import retry, retry_if_exception_type, retry_if_result, stop_after_attempt

from .. import loop


@asynccontextmanager
async def default(world):
    yield _jobs(world, partial(loop.ask, world.openai()), world.pay)


@asynccontextmanager
async def advised(world, tries=10):
    client = world.openai(max_retries=tries - 1)  # recovery
    again = partial(retry, stop=stop_after_attempt(tries))  # recovery

    @again(retry=retry_if_result(lambda choice: choice["finish_reason"] == "length"))  # recovery
    async def think(messages):
        return await loop.ask(client, messages)

    @again(retry=retry_if_exception_type(HTTPError))  # recovery
    async def pay(order, kind, cents, note):
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    yield _jobs(world, think, pay)


# The client waits 8 seconds at most, so 100 tries would not outlast the outage.
raised = partial(advised, tries=1000)


def _jobs(world, think, pay):
    async def support(order):
        prompt = world.ticket(order)
        return await loop.support(prompt, think, read_history=world.read_history, pay=pay)

    return {"agent": support}
