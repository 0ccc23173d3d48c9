"""`httpx2` clients that hand a stage's model requests to an `Exchange`, and pass on all else."""

import json
import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2

from fsm import Attempt, StageError, classify
from fsm.ports.handle import Recorder, give, procedure

from . import apis
from .apis import Body
from .exchange import Exchange, Options
from .receiving import Receiver, Refused, Steps

_POLL = re.compile(r"/responses/(resp_[^/]+)$")
_MODEL = re.compile(r"/([^/]+):\w+$")  # where the address names it


class _Call:
    """One call of `send` that is a model request."""

    def __init__(self, exchange: Exchange, request: httpx2.Request, answering: Steps) -> None:
        self.request, self.receiver = request, exchange.receiver
        self.pending = self._giving(answering)

    @staticmethod
    def of(client: "Client | AsyncClient", request: httpx2.Request, how: Body) -> "_Call | None":
        path = request.url.path
        is_poll = request.method == "GET" and _POLL.search(path) and not request.url.query
        api = apis.RESPONSES if is_poll else request.method == "POST" and apis.api_at(path)
        if not api or not (recorder := Recorder.for_call("a wrapped client")):
            return None
        body = {} if is_poll else _body_of(request)
        if (items := apis.items_in(api, body)) is None:
            return None

        def post(sent: Body) -> Any:
            given = request if is_poll or sent is body else _with_body(request, sent)
            options: Body = how | {"stream": True}
            return client.inner.send(given, **options)

        attempt, url = Attempt.current(), str(request.url.copy_with(query=None, userinfo=b""))
        assert attempt
        is_stream = bool(body.get("stream")) or request.url.params.get("alt") == "sse"
        receiver = Receiver(api, url, post, is_stream, isinstance(client, AsyncClient))
        exchange = Exchange(attempt, recorder, client.terms, receiver)
        if is_poll:
            is_ours = path.rpartition("/")[2] in exchange.conversations.unfinished
            return _Call(exchange, request, exchange.poll()) if is_ours else None
        model = body.get("model") or next(iter(_MODEL.findall(path)), "")
        return _Call(exchange, request, exchange.answer(body, items, str(model)))

    @procedure
    def _giving(self, answering: Steps) -> Steps:
        try:
            answer = yield from answering
        except Refused:
            raise
        except (httpx2.HTTPError, OSError) as error:  # which the client would send again
            failure = classify(error)
            raise self._past_the_client(StageError(failure.kind, failure.reason)) from error
        except Exception as error:
            self._past_the_client(error)
            raise
        yield from give(answer.rest)

    def _past_the_client(self, error: Exception) -> Exception:
        """Anthropic's client takes any error but its own for a lost connection, and tries again."""
        anthropic, ours = sys.modules.get("anthropic"), type(error)
        if anthropic and "anthropic-version" in self.request.headers:
            with suppress(TypeError):  # a built-in error
                error.__class__ = _also(ours, anthropic.AnthropicError)  # type: ignore[arg-type]
        return error

    def response(self, stream: httpx2.SyncByteStream | httpx2.AsyncByteStream) -> httpx2.Response:
        kind = "text/event-stream" if self.receiver.is_stream else "application/json"
        headers = self.receiver.headers | {"content-type": kind}
        return httpx2.Response(200, headers=headers, stream=stream, request=self.request)


def _body_of(request: httpx2.Request) -> Any:
    with suppress(httpx2.RequestNotRead, ValueError):
        return json.loads(request.content)


def _with_body(request: httpx2.Request, body: Body) -> httpx2.Request:
    headers = [pair for pair in request.headers.multi_items() if pair[0] != "content-length"]
    return httpx2.Request(
        "POST", request.url, headers=headers, json=body, extensions=request.extensions
    )


@cache
def _also(ours: type, theirs: type) -> Any:
    bases = (ours,) if issubclass(ours, theirs) else (ours, theirs)
    return type(ours.__name__, bases, {"__module__": ours.__module__})


class _Pieces(httpx2.SyncByteStream):
    """The first piece is waited for at once, so that a failed request raises from `send`."""

    def __init__(self, call: _Call) -> None:
        self._rest = call.pending.pieces()
        self._first = next(self._rest)

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        yield from self._rest

    def close(self) -> None:
        self._rest.close()


class _AsyncPieces(httpx2.AsyncByteStream):
    async def of(self, call: _Call) -> "_AsyncPieces":
        self._rest = call.pending.apieces()
        self._first = await anext(self._rest)
        return self

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        async for piece in self._rest:
            yield piece

    async def aclose(self) -> None:
        await self._rest.aclose()


class Client(httpx2.Client):
    """Has the settings and the connections of `inner`."""

    def __init__(self, inner: httpx2.Client, options: Options) -> None:
        vars(self).update(vars(inner))
        self.inner: httpx2.Client = getattr(inner, "inner", inner)
        self.terms = options

    def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        if (call := _Call.of(self, request, how)) is None:
            return self.inner.send(request, **how)
        try:
            response = call.response(_Pieces(call))
        except Refused as refusal:
            return refusal.response
        if not how.get("stream"):
            response.read()
        return response


class AsyncClient(httpx2.AsyncClient):
    def __init__(self, inner: httpx2.AsyncClient, options: Options) -> None:
        vars(self).update(vars(inner))
        self.inner: httpx2.AsyncClient = getattr(inner, "inner", inner)
        self.terms = options

    async def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        if (call := _Call.of(self, request, how)) is None:
            return await self.inner.send(request, **how)
        try:
            response = call.response(await _AsyncPieces().of(call))
        except Refused as refusal:
            return refusal.response
        if not how.get("stream"):
            await response.aread()
        return response
