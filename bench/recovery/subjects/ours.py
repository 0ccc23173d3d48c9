"""recovery-fsm, round a Pydantic AI agent and round a plain call of OpenAI's client.

`default` follows docs/integrations/agent-sdks.md and docs/stages.md. `advised` also marks the
tool that pays as an effect, as docs/steps-and-effects.md advises, and `raised` marks the one that
reads as a step. The client's settings and every number are the defaults.
"""

from contextlib import asynccontextmanager, contextmanager

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import fsm
from fsm.adapters import open_store, wrap
from fsm.adapters.pydantic_ai import work

from ..world import MODEL, Invoice


@asynccontextmanager
async def default(world):
    with _stages(world, world.read_history, world.pay) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world):
    with _stages(world, world.read_history, _effect(world)) as jobs:
        yield jobs


@asynccontextmanager
async def raised(world):
    read_history = fsm.step(world.read_history)  # recovery
    with _stages(world, read_history, _effect(world)) as jobs:
        yield jobs


def _effect(world):
    @fsm.effect(  # recovery
        key=lambda order, kind, **_: f"{order}-{kind}",  # recovery
        lookup=lambda order, kind, **_: world.find(order, kind),  # recovery
    )  # recovery
    async def pay(order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await world.pay(order, kind, cents, note)

    return pay


@contextmanager
def _stages(world, read_history, pay):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=world.openai()))
    agent = Agent(model, tools=[read_history, pay])
    client = wrap(world.openai())  # recovery
    with open_store(f"{world.folder}/runs.db") as store:  # recovery

        async def support(order):
            stage = fsm.Stage("reply", work(agent, world.ticket(order)))  # recovery
            flow = fsm.Workflow("support", [stage])  # recovery
            state = await fsm.arun(flow, store, run_id=str(order))  # recovery
            if state.escalation:  # recovery
                raise RuntimeError(state.escalation)  # recovery
            return state.outputs["reply"]

        @fsm.stage(store, name="extract", returns=Invoice)  # recovery
        async def extract(order):
            prompt = f"{world.document(order)}\n\n{fsm.guidance()}"  # recovery
            messages = [{"role": "user", "content": prompt}]
            reply = await client.chat.completions.create(model=MODEL, messages=messages)
            return reply.choices[0].message.content

        yield {"agent": support, "extraction": extract}
