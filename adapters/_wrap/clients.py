"""`httpx2` clients that hand a stage's model requests to an `Exchange`, and pass on all else."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from datetime import timedelta
from functools import cache, lru_cache
from queue import SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any

import httpx2

from fsm import Attempt, StageError, classify
from fsm.ports.handle import Recorder, procedure

from .._model_calls import Steps
from . import apis
from .apis import Body
from .exchange import Exchange, Options
from .receiving import Receiver, Refused
from .turns import Conversations

_POLL = re.compile(r"/responses/([^/]+)$")
_MODEL = re.compile(r"/([^/]+):\w+$")  # where the address names it

_Piece = bytes | BaseException | None  # `None` is the end


class Client(httpx2.Client):
    """Has the settings and the connections of `inner`."""

    def __init__(self, inner: httpx2.Client, options: Options) -> None:
        vars(self).update(vars(inner))
        self.inner: httpx2.Client = inner.inner if isinstance(inner, Client) else inner
        self.terms = options

    def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        try:
            with _past_the_client(request):
                response = (call := _call_of(self, request, how)) and call.begin()
        except Refused as refusal:
            return refusal.response_to(request)
        if response and not how.get("stream"):
            response.read()
        return response or self.inner.send(request, **how)


class AsyncClient(httpx2.AsyncClient):
    def __init__(self, inner: httpx2.AsyncClient, options: Options) -> None:
        vars(self).update(vars(inner))
        self.inner: httpx2.AsyncClient = inner.inner if isinstance(inner, AsyncClient) else inner
        self.terms = options

    async def send(self, request: httpx2.Request, **how: Any) -> httpx2.Response:
        try:
            with _past_the_client(request):
                response = (call := _call_of(self, request, how)) and await call.abegin()
        except Refused as refusal:
            return refusal.response_to(request)
        if response and not how.get("stream"):
            await response.aread()
        return response or await self.inner.send(request, **how)


# --- Which requests are ours


def _call_of(client: Client | AsyncClient, request: httpx2.Request, how: Body) -> "_Call | None":
    if (call := _model_call(client, request, how)) is None:
        Recorder.refuse_in_a_rerun(f"the request {request.method} {request.url.path}")
    return call


def _model_call(client: Client | AsyncClient, request: httpx2.Request, how: Body) -> "_Call | None":
    path = request.url.path
    api = apis.api_at(path) if request.method == "POST" else None
    polled = _POLL.search(path) if request.method == "GET" else None
    if not (api or polled) or not (recorder := Recorder.for_call("a wrapped client")):
        return None
    attempt = Attempt.current()
    assert attempt
    conversations, is_stream = Conversations.of(attempt, recorder), _asks_for_events(request)

    def send(request: httpx2.Request) -> Any:
        streaming: Body = how | {"stream": True}
        return client.inner.send(request, **streaming)

    def get(id: str) -> Any:
        return send(_like(request, request.url.copy_with(path=f"{path.rpartition('/')[0]}/{id}")))

    if polled and not is_stream and (exchange := conversations.in_background.get(polled[1])):
        return _Call(request, exchange.receiver, exchange.poll(get))
    if not api or (items := apis.items_in(api, body := _body_of(request))) is None:
        return None
    settings = {key: value for key, value in body.items() if key != api.key}

    def post(sent: Body) -> Any:
        is_as_given = sent == settings | {api.key: items}
        return send(request if is_as_given else _like(request, request.url, sent))

    receiver = Receiver(
        api,
        url=_without_credentials(str(request.url)),
        model=str(body.get("model") or "".join(_MODEL.findall(path))),
        post=post,
        is_stream=is_stream or bool(body.get("stream")),
        is_async=isinstance(client, AsyncClient),
    )
    exchange = Exchange(conversations, client.terms, receiver, items)
    return _Call(request, receiver, exchange.answer(settings))


@lru_cache
def _without_credentials(url: str) -> str:
    return str(httpx2.URL(url, query=None, userinfo=b""))


def _asks_for_events(request: httpx2.Request) -> bool:
    params = request.url.params
    return "sse" in params.get_list("alt") or "true" in params.get_list("stream")


def _body_of(request: httpx2.Request) -> Any:
    with suppress(httpx2.RequestNotRead, ValueError):
        return json.loads(request.content)


def _like(request: httpx2.Request, url: httpx2.URL, body: Body | None = None) -> httpx2.Request:
    headers = [pair for pair in request.headers.multi_items() if pair[0] != "content-length"]
    return httpx2.Request(
        request.method, url, headers=headers, json=body, extensions=request.extensions
    )


# --- Errors that the client must not try again


@contextmanager
def _past_the_client(request: httpx2.Request) -> Iterator[None]:
    """Anthropic's client takes any error but its own for a lost connection."""
    try:
        yield
    except Exception as error:
        anthropic = sys.modules.get("anthropic")
        if anthropic and "anthropic-version" in request.headers:
            with suppress(TypeError):  # a built-in error
                error.__class__ = _also(type(error), anthropic.AnthropicError)  # type: ignore[arg-type]
        raise


@cache
def _also(ours: type, theirs: type) -> Any:
    bases = (ours,) if issubclass(ours, theirs) else (ours, theirs)
    return type(ours.__name__, bases, {"__module__": ours.__module__})


@procedure
def _rest_of(answering: Steps) -> Steps:
    """Gives the bytes of the answer that have not been passed on."""
    try:
        return (yield from answering).rest
    except (httpx2.RequestError, OSError) as error:
        failure = classify(error)
        raise StageError(failure.kind, failure.reason) from error


# --- Handing over the reply


class _Call:
    """Its first piece is waited for at once, so that a failed request raises from `send`."""

    def __init__(self, request: httpx2.Request, receiver: Receiver, answering: Steps) -> None:
        self._request, self._receiver, self._pending = request, receiver, _rest_of(answering)
        self._began = monotonic()

    def begin(self) -> httpx2.Response:
        pieces = self._pending.pieces()
        first = next(pieces, None)
        return self._response(_Live(first, pieces, self._pending) if first else None)

    async def abegin(self) -> httpx2.Response:
        pieces = self._pending.apieces()
        first = await anext(pieces, None)
        return self._response(_AsyncLive(first, pieces, self._pending) if first else None)

    def _response(self, live: "_Live | _AsyncLive | None") -> httpx2.Response:
        kind = "text/event-stream" if self._receiver.is_stream else "application/json"
        headers = self._receiver.headers | {"content-type": kind}
        stream = live or httpx2.ByteStream(self._pending.result)
        response = httpx2.Response(200, headers=headers, stream=stream, request=self._request)
        response.elapsed = timedelta(seconds=monotonic() - self._began)
        return response


class _Live(httpx2.SyncByteStream):
    """A stream that is read ahead of its caller, until that closes it.

    A caller may break out of its loop and never close it. The request would then keep its service's
    permit, and go uncounted, until the garbage collector came.
    """

    def __init__(self, first: bytes, pieces: Generator[bytes, None, None], pending: Any) -> None:
        self._queue, self._is_closed = SimpleQueue[_Piece](), False
        self._queue.put(first)
        Thread(target=copy_context().run, args=(self._read, pieces, pending), daemon=True).start()

    def _read(self, pieces: Generator[bytes, None, None], pending: Any) -> None:
        try:
            with closing(pieces):
                for piece in pieces:
                    if self._is_closed:
                        return
                    self._queue.put(piece)
            self._queue.put(pending.result)
        except BaseException as error:
            self._queue.put(error)
        finally:
            self._queue.put(None)

    def __iter__(self) -> Iterator[bytes]:
        while (piece := self._queue.get()) is not None:
            yield _unless_raised(piece)

    def close(self) -> None:
        self._is_closed = True


class _AsyncLive(httpx2.AsyncByteStream):
    def __init__(self, first: bytes, pieces: AsyncGenerator[bytes, None], pending: Any) -> None:
        self._queue, self._pieces = asyncio.Queue[_Piece](), pieces
        self._queue.put_nowait(first)
        self._reading = asyncio.create_task(self._read(pending))

    async def _read(self, pending: Any) -> None:
        try:
            async for piece in self._pieces:
                self._queue.put_nowait(piece)
            self._queue.put_nowait(pending.result)
        except BaseException as error:  # also a cancellation, which must not pass for the end
            self._queue.put_nowait(error)
        self._queue.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (piece := await self._queue.get()) is not None:
            yield _unless_raised(piece)

    async def aclose(self) -> None:
        if self._reading.cancel():
            await asyncio.wait([self._reading])
            await self._pieces.aclose()  # if the task had not begun


def _unless_raised(piece: bytes | BaseException) -> bytes:
    if isinstance(piece, BaseException):
        raise piece
    return piece
