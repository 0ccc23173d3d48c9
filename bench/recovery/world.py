"""What every subject is given: the same prompts, type, model address and shop."""

import asyncio
import os
import signal

import httpx2
from openai import AsyncOpenAI
from pydantic import BaseModel

MODEL = "gpt-4o-mini"


class Invoice(BaseModel):
    order: int
    customer: str
    cents: int


def ticket(order):
    return f"Read the history of order {order}, pay what we owe, and write to the customer."


def document(order):
    return f"Give the order, customer and cents of the invoice for order {order}, as JSON."


class World:
    def __init__(self, url, folder, clock):
        self.folder, self._url = folder, url
        self.http = httpx2.AsyncClient(transport=_Network(clock), trust_env=False)
        self.provider = {"base_url": f"{url}/v1", "api_key": "none"}

    def openai(self, **options):
        return AsyncOpenAI(**self.provider, http_client=self.http, **options)

    async def read_history(self, order: int, page: int) -> str:
        """Gives one page of an order's history."""
        return await self._post("history", order=order, page=page)

    async def pay(self, order: int, kind: str, cents: int, note: str) -> str:
        """Pays the customer, and gives the receipt."""
        return await self.pay_once(None, order, kind, cents, note)

    async def pay_once(self, key, order, kind, cents, note):
        """The same with an idempotency key."""
        return await self._post("pay", key=key, order=order, kind=kind, cents=cents, note=note)

    async def find(self, order, kind):
        """The receipt of a payment, or `None` if it has not been made."""
        return await self._post("find", order=order, kind=kind)

    async def _post(self, path, **fields):
        reply = await self.http.post(f"{self._url}/{path}", json=fields)
        return reply.raise_for_status().json()


class _Network(httpx2.AsyncHTTPTransport):
    """Holds each reply back for as long as the server says, and carries out its kills."""

    def __init__(self, clock):
        super().__init__(verify=False)  # there is no TLS, and loading certificates is slow
        self._clock = clock

    async def handle_async_request(self, request):
        self._clock.may_jump = True
        with self._clock.stopped():
            reply = await super().handle_async_request(request)
            await reply.aread()
        takes = float(reply.headers["X-Takes"])
        if "X-Kills" in reply.headers:
            await asyncio.sleep(takes / 2)
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(takes)
        return reply
