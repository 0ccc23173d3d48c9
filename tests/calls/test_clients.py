"""What real HTTP clients' errors prove about an effect, against a server that counts its writes."""

import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import requests
from urllib3.util import Retry

import fsm


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.posts += 1
        status, _, target = self.path[1:].partition("/")
        if status == "hang-up":
            return
        if status == "500-then-429":
            status = 500 if self.server.posts == 1 else 429
        self.reply(int(status), target)

    def do_GET(self):
        self.reply(404, "")

    def reply(self, status, target):
        body = b'{"error": "rate limit exceeded"}'
        self.send_response(status)
        self.send_header("Location", f"http://127.0.0.1:{target or self.server.server_port}/")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as ours:  # bound, so that nobody else has it, and not listening
        ours.bind(("127.0.0.1", 0))
        yield ours.getsockname()[1]


def with_requests(url, retries=0):
    with requests.Session() as session:
        session.trust_env = False
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        session.post(url).raise_for_status()


def with_httpx(url):
    httpx.post(url, follow_redirects=True, trust_env=False, verify=False).raise_for_status()


def with_urllib(url):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"")


def is_in_doubt(memory, call):
    flow = fsm.Workflow("w", [fsm.Stage("s", lambda a: fsm.effect(call)(), max_attempts=1)])
    return fsm.run(flow, memory).escalation.signal == "OUTCOME_UNKNOWN"


@pytest.mark.parametrize("post", [with_requests, with_httpx, with_urllib])
@pytest.mark.parametrize(
    ("path", "in_doubt"),
    [
        ("400", False),
        ("429", False),
        ("408", True),
        ("500", True),
        ("hang-up", True),
        ("303", True),  # to a page that is not found
        ("303/{closed}", True),
    ],
)
def test_only_a_refusal_of_the_first_request_clears_it(
    memory, server, closed_port, post, path, in_doubt
):
    url = f"http://127.0.0.1:{server.server_port}/{path.format(closed=closed_port)}"

    assert (is_in_doubt(memory, lambda: post(url)), server.posts) == (in_doubt, 1)


@pytest.mark.parametrize("post", [with_requests, with_httpx, with_urllib])
def test_a_request_that_was_never_sent_clears_it(memory, closed_port, post):
    assert not is_in_doubt(memory, lambda: post(f"http://127.0.0.1:{closed_port}/"))


def test_a_refusal_of_the_clients_own_retry_proves_nothing(memory, server):
    again = Retry(1, status_forcelist=[500], allowed_methods=None)
    url = f"http://127.0.0.1:{server.server_port}/500-then-429"

    assert (is_in_doubt(memory, lambda: with_requests(url, again)), server.posts) == (True, 2)


@pytest.mark.parametrize("post", [with_requests, with_httpx, with_urllib])
@pytest.mark.parametrize("first", ["500", "hang-up"])
def test_nor_does_that_of_the_effects_own_second_request(memory, server, closed_port, post, first):
    def twice():
        try:
            post(f"http://127.0.0.1:{server.server_port}/{first}")
        except Exception:
            post(f"http://127.0.0.1:{closed_port}/")

    assert is_in_doubt(memory, twice)
