"""DBOS on SQLite, round the same Pydantic AI agents, through their official integration.

`advised` follows docs.dbos.dev/python/tutorials/step-tutorial ("Configurable Retries") and "Use
Durable Execution" in Pydantic AI's guides: tools are steps, the engine owns the retries, the client
makes none, and a write has an idempotency key. With no Conductor key it connects to nothing.
"""

from contextlib import asynccontextmanager, contextmanager
from functools import partial

from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS, RetryOnModelErrors
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.exceptions import OutputTokenLimitExceeded
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from ..world import MODEL, Invoice

_QUIET = {"name": "bench", "enable_otlp": False, "run_admin_server": False}


@asynccontextmanager
async def default(world):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=world.openai()))
    DBOS(config=_QUIET | {"system_database_url": f"sqlite:///{world.folder}/dbos.db"})  # recovery

    @DBOS.step()  # recovery
    async def read_history(order: int, page: int) -> str:
        """Gives one page of an order's history."""
        return await world.read_history(order, page)

    @DBOS.step()  # recovery
    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay(order, kind, cents, note)

    durable = partial(Agent, model, capabilities=[DBOSDurability()])  # recovery
    agent = durable(name="support", tools=[read_history, pay])
    extractor = durable(name="extract", output_type=Invoice)
    with _launched(world, agent, extractor) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world, tries=10):
    client = world.openai(max_retries=0)  # recovery
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    DBOS(config=_QUIET | {"system_database_url": f"sqlite:///{world.folder}/dbos.db"})  # recovery
    retries = {"retries_allowed": True, "max_attempts": tries}  # recovery

    @DBOS.step(**retries)  # recovery
    async def read_history(order: int, page: int) -> str:
        """Gives one page of an order's history."""
        return await world.read_history(order, page)

    @DBOS.step(**retries)  # recovery
    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    passing = {"should_retry": lambda error: isinstance(error, TRANSIENT_MODEL_ERRORS)}  # recovery
    steps = DBOSDurability(model_step_config=retries | passing)  # recovery
    uncut = RetryOnModelErrors(retry_on=(OutputTokenLimitExceeded,), max_attempts=tries)  # recovery
    durable = partial(Agent, model, retries=tries, capabilities=[uncut, steps])  # recovery
    agent = durable(name="support", tools=[read_history, pay])
    extractor = durable(name="extract", output_type=Invoice)
    with _launched(world, agent, extractor) as jobs:
        yield jobs


raised = partial(advised, tries=100)


@contextmanager
def _launched(world, agent, extractor):
    @DBOS.workflow()  # recovery
    async def support(order):
        return (await agent.run(world.ticket(order))).output

    @DBOS.workflow()  # recovery
    async def extract(order):
        return (await extractor.run(world.document(order))).output

    async def once(workflow, order):  # recovery
        with SetWorkflowID(str(order)):  # recovery
            return await workflow(order)  # recovery

    DBOS.launch()  # recovery
    yield {"agent": partial(once, support), "extraction": partial(once, extract)}
    DBOS.destroy(destroy_registry=True)
