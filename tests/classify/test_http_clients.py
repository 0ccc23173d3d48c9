"""The real exceptions of requests, httpx and urllib."""

import urllib.error
import urllib.request

import httpx
import pytest
import requests

from fsm import classify
from support.http import CUT_SHORT, DROP, HANG, Reply, refusing, serve


def with_requests(url, timeout):
    requests.get(url, timeout=timeout).raise_for_status()


def with_httpx(url, timeout):
    httpx.get(url, timeout=timeout, verify=False).raise_for_status()  # loading CAs is slow


def with_urllib(url, timeout):
    with urllib.request.urlopen(url, timeout=timeout) as response:
        response.read()


def failure_of(client, url, timeout=30):
    with pytest.raises(Exception) as raised:
        client(url, timeout)
    return classify(raised.value)


every_client = pytest.mark.parametrize("client", [with_requests, with_httpx, with_urllib])


@every_client
@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (Reply(400), "invalid_input", None),
        (Reply(401), "permission", None),
        (Reply(402), "resource", None),
        (Reply(403, headers={"X-RateLimit-Remaining": 55}), "permission", None),
        (Reply(403, headers={"X-RateLimit-Remaining": 0}), "transient", None),
        (Reply(404), "unrecoverable", None),
        (Reply(408), "transient", None),
        (Reply(413), "invalid_input", None),
        (Reply(429, headers={"Retry-After": 7}), "transient", 7),
        (Reply(500), "transient", None),
        (Reply(503, "<html>Invalid API key? See our FAQ</html>"), "transient", None),
        (DROP, "transient", None),
        (CUT_SHORT, "transient", None),
    ],
)
def test_replies(client, reply, kind, wait):
    with serve(reply) as server:
        failure = failure_of(client, server.url + "/insufficient_quota")
    assert (failure.kind, failure.retry_after, server.count) == (kind, wait, 1)


@every_client
def test_a_timeout(client):
    with serve(HANG) as server:
        assert failure_of(client, server.url, timeout=0.05).rule == "timeout"


@every_client
def test_a_refused_connection(client):
    with refusing() as url:
        assert failure_of(client, url).kind == "transient"


@every_client
def test_tls_to_a_plain_port_is_not_retried(client):
    with serve() as server:
        assert failure_of(client, server.url.replace("http", "https")).kind == "unrecoverable"


@pytest.mark.parametrize("client", [with_requests, with_httpx])
def test_the_body_outranks_the_status(client):
    with serve(Reply(429, {"error": {"code": "insufficient_quota"}})) as server:
        assert failure_of(client, server.url).kind == "resource"


@pytest.mark.parametrize("client", [with_requests, with_httpx])
def test_secrets_in_the_url_are_not_kept(client):
    with serve(Reply(401)) as server:
        url = server.url.replace("//", "//ann:opensesame@") + "/?api_key=letmein&page=2"
        reason = failure_of(client, url).reason
    assert "ann:[redacted]@" in reason
    assert "api_key=[redacted]&page=2" in reason
