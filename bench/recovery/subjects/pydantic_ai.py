"""Pydantic AI by itself, so a job that is killed starts again.

`advised` follows the guides that ship in the package, under `.agents/skills`: "Going to Production"
(`RetryOnModelErrors`, an idempotency key) and "Handle Provider Failures". The docstring of
`RetryOnModelErrors` says how to retry a cut answer. For crashes they advise an engine: see dbos.py.
"""

from contextlib import asynccontextmanager
from functools import partial

from httpx2 import HTTPError
from pydantic_ai import Agent
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS, RetryOnModelErrors
from pydantic_ai.exceptions import OutputTokenLimitExceeded
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from ..world import MODEL, Invoice


@asynccontextmanager
async def default(world):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=world.openai()))
    agent = Agent(model, tools=[world.read_history, world.pay])
    extractor = Agent(model, output_type=Invoice)

    async def support(order):
        return (await agent.run(world.ticket(order))).output

    async def extract(order):
        return (await extractor.run(world.document(order))).output

    yield {"agent": support, "extraction": extract}


@asynccontextmanager
async def advised(world, most=10, delay=30):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=world.openai()))
    errors = (*TRANSIENT_MODEL_ERRORS, OutputTokenLimitExceeded)  # recovery
    again = RetryOnModelErrors(retry_on=errors, max_attempts=most, max_delay=delay)  # recovery

    @retry(retry=retry_if_exception_type(HTTPError), stop=stop_after_attempt(most))  # recovery
    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    careful = partial(Agent, model, retries=most, capabilities=[again])  # recovery
    agent, extractor = careful(tools=[world.read_history, pay]), careful(output_type=Invoice)

    async def support(order):
        return (await agent.run(world.ticket(order))).output

    async def extract(order):
        return (await extractor.run(world.document(order))).output

    yield {"agent": support, "extraction": extract}


# It allows no more than 100 tries, which at its default delay would not outlast the outage.
raised = partial(advised, most=100, delay=120)
