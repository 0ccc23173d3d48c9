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
from fsm.ports.handle import Recorder, calling, procedure

from .._model_calls import Steps, next_of
from . import apis
from .apis import Body
from .exchange import Exchange, Options
from .receiving import Receiver, Refused
from .turns import Conversations

_POLL = re.compile(r"/responses/([^/]+)$")
_MODEL = re.compile(r"/([^/]+):\w+$")  # where the address names it

_Piece = bytes | BaseException | None  # `None` is the end


class _Copy:
    """Has the settings and the connections of `inner`."""

    def __init__(self, inner: Any, options: Options) -> None:
        vars(self).update(vars(inner))
        self.inner: Any = inner.inner if isinstance(inner, _Copy) else inner
        self.terms = options


class Client(_Copy, httpx2.Client):
    def send(self, request: httpx2.Request, **how: Any) -> Any:
        return _answered(self, request, how).run() or self.inner.send(request, **how)


class AsyncClient(_Copy, httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **how: Any) -> Any:
        return await _answered(self, request, how) or await self.inner.send(request, **how)


@procedure
def _answered(client: _Copy, request: httpx2.Request, how: Body) -> Steps:
    """The response, or `None` for a request that passes through.

    A stream's first piece is waited for here, so that a failed request raises from `send`.
    """
    began = monotonic()
    try:
        with _past_the_client(request):
            if (call := _model_call(client, request, how)) is None:
                Recorder.refuse_in_a_rerun(f"the request {request.method} {request.url.path}")
                return None
            receiver, pending = call[0].receiver, _rest_of(call[1])
            pieces = pending.apieces() if receiver.is_async else pending.pieces()
            first = yield from next_of(pieces)
    except Refused as refusal:
        return refusal.response_to(request)
    live: Any = _AsyncLive if receiver.is_async else _Live
    stream = live(first, pieces, pending, call[0]) if first else httpx2.ByteStream(pending.result)
    kind = "text/event-stream" if receiver.is_stream else "application/json"
    headers = receiver.headers | {"content-type": kind}
    response = httpx2.Response(200, headers=headers, stream=stream, request=request)
    response.elapsed = timedelta(seconds=monotonic() - began)
    if not how.get("stream"):
        yield from calling(response.aread if receiver.is_async else response.read)
    return response


# --- Which requests are ours


def _model_call(client: _Copy, request: httpx2.Request, how: Body) -> tuple[Exchange, Steps] | None:
    path = request.url.path
    api = apis.api_at(path) if request.method == "POST" else None
    polled = _POLL.search(path) if request.method == "GET" else None
    if not (api or polled) or not (recorder := Recorder.for_call("a wrapped client")):
        return None
    attempt = Attempt.current()
    assert attempt
    conversations, is_stream = Conversations.of(attempt, recorder), _asks_for_events(request)

    def send(request: httpx2.Request) -> Any:
        return client.inner.send(request, **how | {"stream": True})

    def get(id: str) -> Any:
        return send(_like(request, request.url.copy_with(path=f"{path.rpartition('/')[0]}/{id}")))

    if polled and not is_stream and (exchange := conversations.in_background.get(polled[1])):
        return exchange, exchange.poll(get)
    if not api or (items := apis.items_in(api, body := _body_of(request))) is None:
        return None
    body |= {api.key: items}

    def post(sent: Body) -> Any:
        return send(request if sent == body else _like(request, request.url, sent))

    receiver = Receiver(
        api,
        url=_without_credentials(str(request.url)),
        model=str(body.get("model") or "".join(_MODEL.findall(path))),
        post=post,
        is_stream=is_stream or bool(body.get("stream")),
        is_async=isinstance(client, AsyncClient),
    )
    exchange = Exchange(conversations, client.terms, receiver, body)
    return exchange, exchange.answer()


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


class _Live(httpx2.SyncByteStream):
    """A stream that is read ahead of its caller, until that closes it.

    A caller may break out of its loop and never close it. The request would then keep its service's
    permit, and go uncounted, until the garbage collector came.
    """

    def __init__(
        self, first: bytes, pieces: Generator[bytes, None, None], pending: Any, exchange: Exchange
    ) -> None:
        self._queue, self._is_closed, self._exchange = SimpleQueue[_Piece](), False, exchange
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
            self._exchange.hand_over()
            yield _unless_raised(piece)

    def close(self) -> None:
        self._is_closed = True


class _AsyncLive(httpx2.AsyncByteStream):
    def __init__(
        self, first: bytes, pieces: AsyncGenerator[bytes, None], pending: Any, exchange: Exchange
    ) -> None:
        self._queue, self._pieces, self._exchange = asyncio.Queue[_Piece](), pieces, exchange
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
            self._exchange.hand_over()
            yield _unless_raised(piece)

    async def aclose(self) -> None:
        if self._reading.cancel():
            await asyncio.wait([self._reading])
            await self._pieces.aclose()  # if the task had not begun


def _unless_raised(piece: bytes | BaseException) -> bytes:
    if isinstance(piece, BaseException):
        raise piece
    return piece
