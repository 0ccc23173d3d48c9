"""A scripted HTTP server on loopback, for tests that use real clients.

    with serve(Reply(429, headers={"Retry-After": "1"}), Reply(200, {"ok": True})) as server:
        requests.get(server.url)
        assert server.count == 1

Replies are given in order, and the last one is repeated.
"""

import json
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Reply:
    """A `body` that is neither text nor bytes is sent as JSON."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


HANG = "hang"  # says nothing until the server stops
DROP = "drop"  # closes the connection without an answer
CUT_SHORT = Reply(200, "half", {"Content-Length": "100"})


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


class Server(ThreadingHTTPServer):
    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.stopping = threading.Event()
        self._replies = replies
        self._lock = threading.Lock()

    @property
    def count(self):
        return len(self.requests)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            return self._replies[min(self.count, len(self._replies)) - 1]


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.reply_to(Request(self.command, self.path, dict(self.headers), body))
        if reply == HANG:
            self.server.stopping.wait()
        elif reply != DROP:
            self.send(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def send(self, reply):
        body, content_type = reply.body, "text/plain; charset=utf-8"
        if not isinstance(body, str | bytes):
            body, content_type = json.dumps(body), "application/json"
        if isinstance(body, str):
            body = body.encode()
        self.send_response(reply.status)
        headers = {"Content-Type": content_type, "Content-Length": len(body), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve(*replies):
    with Server(replies or [Reply()]) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            thread.join()


@contextmanager
def refusing():
    """The URL of a port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
