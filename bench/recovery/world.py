"""What every subject is given: the same prompts, type, model address and shop."""

import asyncio
import os
import signal
from contextlib import closing
from http.client import HTTPConnection, RemoteDisconnected

import httpx2
from openai import AsyncOpenAI
from pydantic import BaseModel

MODEL = "gpt-4o-mini"
_DISCONNECTED = "Server disconnected without sending a response."  # as httpx2 says it


class Invoice(BaseModel):
    order: int
    customer: str
    cents: int


class World:
    def __init__(self, url, folder, clock, is_deployed=False):
        self.folder, self._url = folder, url
        self._added = " Be brief." if is_deployed else ""
        self.http = httpx2.AsyncClient(transport=_Network(clock), trust_env=False)
        self.provider = {"base_url": f"{url}/v1", "api_key": "none"}

    def ticket(self, order):
        task = f"Read the history of order {order}, pay what we owe, and write to the customer."
        return task + self._added

    def document(self, order):
        task = f"Give the order, customer and cents of the invoice for order {order}, as JSON."
        return task + self._added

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


class _Network(httpx2.AsyncBaseTransport):
    """Holds each reply back for as long as the server says, and carries out its kills.

    The exchange itself blocks, so the machine's load cannot change the order of requests.
    """

    def __init__(self, clock):
        self._clock = clock

    async def handle_async_request(self, request):
        self._clock.last_request = self._clock.now
        url, body = request.url, await request.aread()
        with closing(HTTPConnection(url.host, url.port)) as connection:
            connection.request(request.method, url.path, body)
            try:
                got = connection.getresponse()
            except RemoteDisconnected:
                raise httpx2.RemoteProtocolError(_DISCONNECTED) from None
            reply = httpx2.Response(got.status, headers=got.getheaders(), content=got.read())
        takes = float(reply.headers["X-Takes"])
        if "X-Kills" in reply.headers:
            await asyncio.sleep(takes / 2)
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(takes)
        return reply
