"""recovery-fsm, round the hand-written loop.

`default` has only `wrap` and a stage. `advised` also marks the tool that pays as an effect, as
docs/steps-and-effects.md advises, and `raised` marks the one that reads as a step. The client's
settings and every number are the defaults.
"""

from contextlib import asynccontextmanager, contextmanager
from functools import partial

import fsm
from fsm.adapters import open_store, wrap

from .. import loop


@asynccontextmanager
async def default(world):
    with _staged(world, world.read_history, world.pay) as jobs:
        yield jobs


@asynccontextmanager
async def advised(world):
    with _staged(world, world.read_history, _effect(world)) as jobs:
        yield jobs


@asynccontextmanager
async def raised(world):
    read_history = fsm.step(world.read_history)  # recovery
    with _staged(world, read_history, _effect(world)) as jobs:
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
def _staged(world, read_history, pay):
    client = wrap(world.openai())  # recovery
    think = partial(loop.ask, client)
    with open_store(f"{world.folder}/runs.db") as store:  # recovery

        @fsm.stage(store, name="support")  # recovery
        async def support(order):
            prompt = world.ticket(order)
            return await loop.support(prompt, think, read_history=read_history, pay=pay)

        yield {"agent": support}
