"""recovery-fsm, round a Pydantic AI agent and round a plain call of OpenAI's client.

`default` follows docs/integrations/agent-sdks.md and docs/typed-output.md. `advised` adds what
docs/services.md and docs/steps-and-effects.md advise: `uses=`, no retries in the client, a step
for the tool that reads, and an effect with a key and a lookup. Every number is the default.
"""

from contextlib import asynccontextmanager, contextmanager
from functools import partial

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import fsm
from fsm.adapters import open_store
from fsm.adapters.pydantic_ai import work

from ..world import MODEL, Invoice, document, ticket


@asynccontextmanager
async def default(world):
    with _stages(world, world.openai(), [world.read_history, world.pay]) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world, **limits):
    client = world.openai(max_retries=0)  # recovery

    @fsm.effect(  # recovery
        key=lambda order, kind, **_: f"{order}-{kind}",  # recovery
        lookup=lambda order, kind, **_: world.find(order, kind),  # recovery
    )  # recovery
    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay(order, kind, cents, note)

    tools = [fsm.step(world.read_history), pay]  # recovery
    with _stages(world, client, tools, uses=fsm.Service("openai"), **limits) as jobs:  # recovery
        yield jobs


raised = partial(advised, max_attempts=100)


@contextmanager
def _stages(world, client, tools, **options):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, tools=tools)
    with open_store(f"{world.folder}/runs.db") as store:  # recovery

        async def support(order):
            stage = fsm.Stage("reply", work(agent, ticket(order)), **options)  # recovery
            flow = fsm.Workflow("support", [stage])  # recovery
            state = await fsm.arun(flow, store, run_id=str(order))  # recovery
            if state.escalation:  # recovery
                raise RuntimeError(state.escalation)  # recovery
            return state.outputs["reply"]

        @fsm.stage(store, name="extract", returns=Invoice, **options)  # recovery
        async def extract(order):
            prompt = f"{document(order)}\n\n{fsm.guidance()}"  # recovery
            messages = [{"role": "user", "content": prompt}]
            reply = await client.chat.completions.create(model=MODEL, messages=messages)
            return reply.choices[0].message.content

        yield {"agent": support, "extraction": extract}
