"""DBOS on SQLite, round the hand-written loop. The model call and each tool are steps.

`default` gives the model call and the read the default retries, and the payment none. `advised`
follows docs.dbos.dev/python/tutorials/step-tutorial ("Configurable Retries"), gives the write an
idempotency key, and retries a cut answer. The client keeps its own retries, so a try is up to three
requests. With no Conductor key it connects to nothing.
"""

from contextlib import asynccontextmanager, contextmanager
from functools import partial

from dbos import DBOS, SetWorkflowID
from openai import PermissionDeniedError

from .. import loop

_QUIET = {"name": "bench", "enable_otlp": False, "run_admin_server": False}


@asynccontextmanager
async def default(world):
    client = world.openai()

    @DBOS.step(retries_allowed=True)  # recovery
    async def think(messages):
        return await loop.ask(client, messages)

    @DBOS.step(retries_allowed=True)  # recovery
    async def read_history(order, page):
        return await world.read_history(order, page)

    @DBOS.step()  # recovery
    async def pay(order, kind, cents, note):
        return await world.pay(order, kind, cents, note)

    with _launched(world, think, read_history=read_history, pay=pay) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world, tries=10):
    client = world.openai()
    step = partial(DBOS.step, retries_allowed=True, max_attempts=tries)  # recovery

    @step(should_retry=lambda error: not isinstance(error, PermissionDeniedError))  # recovery
    async def think(messages):
        choice = await loop.ask(client, messages)
        if choice["finish_reason"] == "length":  # recovery
            raise RuntimeError("the answer is cut")  # recovery
        return choice

    @step()  # recovery
    async def read_history(order, page):
        return await world.read_history(order, page)

    @step()  # recovery
    async def pay(order, kind, cents, note):
        return await world.pay_once(f"{order}-{kind}", order, kind, cents, note)  # recovery

    with _launched(world, think, read_history=read_history, pay=pay) as jobs:
        yield jobs


raised = partial(advised, tries=100)


@contextmanager
def _launched(world, think, **tools):
    DBOS(config=_QUIET | {"system_database_url": f"sqlite:///{world.folder}/dbos.db"})  # recovery

    @DBOS.workflow()  # recovery
    async def support(order):
        return await loop.support(world.ticket(order), think, **tools)

    async def once(order):  # recovery
        with SetWorkflowID(str(order)):  # recovery
            return await support(order)  # recovery

    DBOS.launch()  # recovery
    yield {"agent": once}
    DBOS.destroy(destroy_registry=True)
