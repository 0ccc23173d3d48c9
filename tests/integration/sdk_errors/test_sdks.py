"""The real exceptions of openai, anthropic, aiohttp and botocore."""

import asyncio

import aiohttp
import anthropic
import botocore.config
import botocore.session
import openai
import pytest
from botocore.retries.standard import ThrottledRetryableChecker, TransientRetryableChecker

from fsm import classify
from support.http import CUT_SHORT, DROP, HANG, Reply, refusing, serve

KEY = "sk-test-" + "Zq7" * 10
MESSAGES = [{"role": "user", "content": "hello"}]


def with_openai(url, timeout):
    with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=timeout) as client:
        client.chat.completions.create(model="m", messages=MESSAGES)


def with_anthropic(url, timeout):
    with anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0, timeout=timeout) as client:
        client.messages.create(model="m", max_tokens=1, messages=MESSAGES)


def with_aiohttp(url, timeout):
    async def fetch():
        limit = aiohttp.ClientTimeout(timeout)
        async with aiohttp.request("POST", url, timeout=limit, raise_for_status=True) as response:
            await response.read()

    asyncio.run(fetch())


def with_botocore(url, timeout):
    client = botocore.session.get_session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=botocore.config.Config(retries={"total_max_attempts": 1}, read_timeout=timeout),
    )
    client.converse(modelId="m")


def failure_of(client, url, timeout=30):
    with pytest.raises(Exception) as raised:
        client(url, timeout)
    return classify(raised.value)


every_client = pytest.mark.parametrize(
    "client", [with_openai, with_anthropic, with_aiohttp, with_botocore]
)


@every_client
@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (Reply(400), "invalid_input", None),
        (Reply(401), "permission", None),
        (Reply(402), "resource", None),
        (Reply(404), "unrecoverable", None),
        (Reply(429, headers={"Retry-After": 7}), "transient", 7),
        (Reply(429, headers={"retry-after-ms": 250}), "transient", 0.25),
        (Reply(500), "transient", None),
        (Reply(529), "transient", None),
        (DROP, "transient", None),
        (CUT_SHORT, "transient", None),
    ],
)
def test_replies(client, reply, kind, wait):
    with serve(reply) as server:
        failure = failure_of(client, server.url)
    assert (failure.kind, failure.retry_after, server.count) == (kind, wait, 1)


@every_client
def test_a_timeout(client):
    with serve(HANG) as server:
        assert failure_of(client, server.url, timeout=0.1).rule == "timeout"


@every_client
def test_a_refused_connection(client):
    with refusing() as url:
        assert failure_of(client, url).kind == "transient"


@pytest.mark.parametrize("client", [with_openai, with_anthropic])
@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": "insufficient_quota"}, "resource"),
        (429, {"message": "Tokens per min: Limit 100, Requested 101"}, "invalid_input"),
        (429, {"message": "Tokens per min: Limit 100, Used 90, Requested 20"}, "transient"),
        (400, {"type": "invalid_request_error", "message": "Credit is too low"}, "resource"),
        (400, {"code": "model_not_found"}, "unrecoverable"),
        (400, {"message": f"Incorrect API key: {KEY}"}, "permission"),
        (500, {"message": "The runner is out of memory"}, "resource"),
    ],
)
def test_the_body_outranks_the_status(client, status, error, kind):
    with serve(Reply(status, {"error": error})) as server:
        failure = failure_of(client, server.url)
    assert failure.kind == kind
    assert KEY not in failure.reason


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (400, "ThrottlingException", "transient"),
        (400, "ProvisionedThroughputExceededException", "transient"),
        (400, "RequestTimeout", "transient"),
        (400, "ValidationException", "invalid_input"),
        (400, "AccessDeniedException", "permission"),
        (400, "ExpiredTokenException", "permission"),
        (400, "ResourceNotFoundException", "unrecoverable"),
        (400, "ServiceQuotaExceededException", "resource"),
        (429, "ModelNotReadyException", "transient"),
    ],
)
def test_aws_codes(status, code, kind):
    with serve(Reply(status, {"message": "No."}, {"x-amzn-ErrorType": code})) as server:
        assert failure_of(with_botocore, server.url).kind == kind


@pytest.mark.parametrize(
    "code",
    ThrottledRetryableChecker._THROTTLED_ERROR_CODES
    + TransientRetryableChecker._TRANSIENT_ERROR_CODES,
)
def test_every_code_that_botocore_retries(code):
    with serve(Reply(400, {"message": "No."}, {"x-amzn-ErrorType": code})) as server:
        assert failure_of(with_botocore, server.url).kind == "transient"


@pytest.mark.parametrize("client", [openai.OpenAI, anthropic.Anthropic])
@pytest.mark.parametrize("header", [{}, {"x-should-retry": "true"}, {"x-should-retry": "false"}])
@pytest.mark.parametrize("status", [400, 408, 409, 429, 500])
def test_we_retry_what_the_client_itself_retries(client, status, header):
    with (
        serve(Reply(status, headers={"retry-after-ms": 1, **header})) as server,
        client(base_url=server.url, api_key=KEY, max_retries=1) as api,
        pytest.raises(Exception) as raised,
    ):
        api.models.list()
    assert (classify(raised.value).kind == "transient") == (server.count == 2)


def test_a_stream_that_breaks_inside_an_event():
    reply = Reply(200, 'data: {"id": "r\n\n', {"Content-Type": "text/event-stream"})

    def stream(url, _):
        with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
            list(client.chat.completions.create(model="m", messages=MESSAGES, stream=True))

    with serve(reply) as server:
        assert failure_of(stream, server.url).kind == "transient"
