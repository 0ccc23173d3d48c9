"""Sending one request over HTTP, and reading its reply to the end."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import httpx2
from attrs import Factory, define, evolve, frozen

from fsm import Kind, StageError, classify
from fsm.ports.handle import MAX_VALUE, Reply, calling, give, redact

from .._model_calls import Steps, asking_for_usage, next_of
from .apis import Api, Body, calls_in, must_call
from .streams import STREAMS, said_in

_LONGEST_STREAM = 16 * MAX_VALUE  # bytes: each event repeats a heading round a word or two
_MISFITS = AttributeError, LookupError, TypeError, ValueError, RecursionError


class Refused(httpx2.HTTPStatusError):
    """A status other than 2xx. If we give up on the request, the client gets its response."""

    def response_to(self, request: httpx2.Request) -> httpx2.Response:
        if hasattr(self, "_request"):
            return self.response
        kept = self.response  # in a rerun, which has only its status and its body
        return _refused(httpx2.Response(kept.status_code, request=request), kept.content).response


class Garbled(StageError):
    """A reply that is not what its API promises. That is no sign of an outage."""

    def __init__(self, url: str, text: str) -> None:
        shown = redact(text[:2000])[:200]
        super().__init__(Kind.UNKNOWN, f"the reply from {url} is not one of its API: {shown!r}")


@frozen
class Answer:
    text: str  # the whole reply as JSON, also if it was streamed
    stream: bytes | None = None
    given: int = 0  # how many bytes of the stream the caller has
    request: str = ""  # the id of its note
    reply: Reply | None = None  # unless it is a recorded one

    @cached_property
    def body(self) -> Any:
        return json.loads(self.text)

    @property
    def unfinished(self) -> str | None:
        """Its id, if it is a background response that is still being made."""
        return self.body["id"] if self.body.get("status") in ("queued", "in_progress") else None

    @property
    def rest(self) -> bytes:
        return self.text.encode() if self.stream is None else self.stream[self.given :]

    def kept(self) -> dict[str, Any]:
        stream = self.stream and zlib.compress(self.stream, 1)
        if len(json.dumps(self.text)) + len(stream or "") * 4 // 3 > MAX_VALUE - 1024:
            raise _too_large()
        return {"request": self.request, "reply": self.text, "stream": stream}

    @classmethod
    def restored(cls, data: dict[str, Any]) -> "Answer":
        stream = data["stream"] and zlib.decompress(data["stream"])
        return cls(data["reply"], stream, request=data["request"])


@define
class Receiver:
    """One request of the caller's, which may be sent more than once, and with more messages."""

    api: Api
    url: str  # without its query, which may hold a key
    model: str
    post: Callable[[Body], Any]  # gives an open `httpx2.Response`, or something to await for it
    is_stream: bool
    is_async: bool
    headers: dict[str, str] = Factory(dict)  # of the latest reply
    has_given: bool = False  # the caller has a part of a stream

    def ask(self, body: Body) -> Steps:
        """Gives the `Answer`, and on the way those parts of a stream that the caller may have."""
        options = body.get("stream_options") or {}

        def send(adds_usage: bool) -> Steps:
            more = {"stream_options": options | {"include_usage": True}} if adds_usage else {}
            return self.receive(partial(self.post, body | more), body, adds_usage)

        if self.is_stream and self.api.name == "chat" and not options.get("include_usage"):
            return asking_for_usage(send)
        return send(False)

    def receive(self, send: Callable[[], Any], body: Body, hides_usage: bool = False) -> Steps:
        response, is_async = (yield from calling(send)), self.is_async
        try:
            self.headers = _without_framing(response.headers)
            is_events = "text/event-stream" in response.headers.get("content-type", "")
            if response.is_success and is_events and self.is_stream:
                source = httpx2.EventSource(response, max_event_size=None)
                events = aiter(source) if is_async else iter(source)
                return (yield from self._streamed(events, body, hides_usage))
            chunks = response.aiter_bytes() if is_async else response.iter_bytes()
            content = bytearray()
            while (chunk := (yield from next_of(chunks))) is not None:
                content += chunk
                if len(content) > MAX_VALUE:
                    raise _too_large()
        finally:
            yield from calling(response.aclose if is_async else response.close)
        if not response.is_success:
            raise _refused(response, bytes(content))
        if self.is_stream:
            raise Garbled(self.url, content[:2000].decode(errors="replace"))
        return self._checked(Answer(content.decode(errors="replace")))

    def _streamed(self, source: Any, body: Body, hides_usage: bool) -> Steps:
        """The end and any tool call are held back until the whole has been judged and recorded."""
        form, events, raw, given = STREAMS[self.api.name], [], bytearray(), 0
        is_answer = must_call(body) == 1  # its call is only the answer's form, and so can be live
        is_held = has_ended = False
        while sent := (yield from next_of(source)):
            try:
                event = {} if sent.data in ("", "[DONE]") else json.loads(sent.data)
                _raise_any_error(event)
                has_ended |= bool(form.ends(event))
                is_held |= has_ended or bool(not is_answer and form.calls_a_tool(event))
                has_begun = is_held or given or not form.says_nothing(event)
            except _MISFITS:
                raise Garbled(self.url, sent.data) from None
            events.append(event)
            if not (hides_usage and event.get("usage") and not event.get("choices")):
                raw += _encoded(sent)
            if len(raw) > _LONGEST_STREAM:
                raise _too_large()
            if has_begun:
                piece = None
                if not is_held:
                    piece, given, self.has_given = bytes(raw[given:]), len(raw), True
                yield from give(piece, partial(self._so_far, body, events))
        if not has_ended:
            raise StageError(Kind.TRANSIENT, f"the stream from {self.url} closed before its end")
        try:
            text = json.dumps(form.whole(events))
        except _MISFITS:
            raise Garbled(self.url, json.dumps(events[:3])) from None
        return self._checked(Answer(text, bytes(raw), given))

    def _so_far(self, body: Body, events: list[Body]) -> Reply:
        """Anthropic and Gemini count the input at the start, and OpenAI only at the end."""
        reply = None
        with suppress(*_MISFITS):
            reply = self._read(STREAMS[self.api.name].whole(events))
        return (reply or Reply(self.model, self.url)).estimated(body, said_in(events))

    def _read(self, body: Body) -> Reply | None:
        return Reply.read(body, self.api.name, self.url, self.model)

    def _checked(self, answer: Answer) -> Answer:
        with suppress(*_MISFITS):
            if not answer.body.get("background"):  # whose failure is its result
                _raise_any_error(answer.body)
            if reply := self._read(answer.body):
                if not reply.flaw(partial=True):
                    calls_in(self.api, answer.body)  # which must be readable
                return evolve(answer, reply=reply)
        raise Garbled(self.url, answer.text)


def _encoded(event: httpx2.ServerSentEvent) -> bytes:
    lines = [f"event: {event.event}"] * (event.event != "message")
    return "\n".join([*lines, *(f"data: {line}" for line in event.data.split("\n")), "\n"]).encode()


def _raise_any_error(body: Body) -> None:
    """A provider that has sent a 200 reports a later failure in the body."""
    error = body.get("error") or body.get("response", {}).get("error")
    if error or body.get("type") == "error":
        failure = classify(f"the provider failed during its reply: {json.dumps(error or body)}")
        kind = Kind.TRANSIENT if failure.kind is Kind.UNKNOWN else failure.kind
        raise StageError(kind, failure.reason, retry_after=failure.retry_after)


def _refused(response: httpx2.Response, content: bytes) -> Refused:
    # The clients obey this header, and so add no tries of their own.
    headers = _without_framing(response.headers) | {"x-should-retry": "false"}
    headers["fsm-x-should-retry"] = response.headers.get("x-should-retry", "unsaid")
    whole = httpx2.Response(
        response.status_code, headers=headers, content=content, request=response.request
    )
    return Refused(
        f"HTTP {whole.status_code}: {whole.text:.2000}", request=whole.request, response=whole
    )


def _without_framing(headers: httpx2.Headers) -> dict[str, str]:
    framing = "content-length", "content-encoding", "transfer-encoding"
    return {name: value for name, value in headers.items() if name not in framing}


def _too_large() -> StageError:
    reason = f"the model's reply is larger than the limit of {MAX_VALUE >> 20} MB"
    return StageError(Kind.RESOURCE, reason)
