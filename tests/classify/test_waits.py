import time

import pytest

from fsm import classify

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


class Busy(Exception):
    status_code = 429

    def __init__(self, headers, message=""):
        super().__init__(message)
        self.headers = headers


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "0"}, 0),
        ({"retry-after": " 1.5 "}, 1.5),
        ({"Retry-After": "2", "retry-after-ms": "1250"}, 1.25),
        ({"Retry-After": "Fri, 15 Jan 2027 08:01:30 GMT"}, 90),
        ({"Retry-After": "Friday, 15-Jan-27 08:01:30 GMT"}, 90),
        ({"Retry-After": "Fri Jan 15 08:01:30 2027"}, 90),
        ({"Retry-After": "Fri, 15 Jan 2027 07:00:00 GMT"}, 0),
        ({"X-RateLimit-Reset": NOW + 40, "X-RateLimit-Remaining": 0}, 40),
        ({"X-RateLimit-Reset": NOW + 40, "X-RateLimit-Remaining": 12}, None),
        ({"X-RateLimit-Reset": (NOW + 40) * 1000}, 40),
        ({"anthropic-ratelimit-tokens-reset": "2027-01-15T08:00:09Z"}, 9),
        (
            {
                "x-ratelimit-reset-requests": "6h0m0s",
                "x-ratelimit-remaining-requests": "90",
                "x-ratelimit-reset-tokens": "1m2s",
                "x-ratelimit-remaining-tokens": "0",
            },
            62,
        ),
        ({"a-ratelimit-unified-reset": NOW + 90, "a-ratelimit-unified-status": "allowed"}, None),
        ({"a-ratelimit-unified-5h-reset": NOW + 90, "a-ratelimit-unified-status": "allowed"}, None),
        (
            {
                "a-ratelimit-unified-5h-reset": NOW + 90,
                "a-ratelimit-unified-5h-status": "rejected",
                "a-ratelimit-unified-7d-reset": NOW + 9_000,
                "a-ratelimit-unified-7d-status": "allowed_warning",
            },
            90,
        ),
        *(({"Retry-After": junk}, None) for junk in ["soon", "-3", "nan", "inf", "", "9" * 400]),
    ],
)
def test_headers(headers, wait):
    assert classify(Busy(headers), now=NOW).retry_after == wait


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("Try again in 644ms.", 0.644),
        ("try again in 1m47.5s", 107.5),
        ("retry after 2 minutes and 5 seconds", 125),
        ("Please wait 30 seconds", 30),
        ("resets in 1h2m", 3720),
        ("{'retryDelay': '34s'}", 34),
        ("retry_delay {\n  seconds: 12\n}", 12),
        ("Retry-After: 120", 120),
        ('{"retry_after": 0.5}', 0.5),
        ('{"retry_after_ms": 500}', 0.5),
        ("Retry-After: Fri, 15 Jan 2027 08:00:20 GMT", 20),
        ("retry_delay {\n  seconds: 1\n  nanos: 500000000\n}", 1.5),
        (f"usage limit reached|{NOW + 900}", 900),
        (f'{{"resets_at": {NOW + 900}}}', 900),
        ('{"resets_in_seconds": 900}', 900),
        ("it resets at 2027-01-15T09:00:00+00:30", 1800),
        ("resets 4pm (Europe/Lisbon)", 8 * 3600),
        ("will reset at 1am (Etc/GMT+5).", 22 * 3600),
        ("resets 5:30pm (Asia/Tokyo)", 1800),
        ("resets 8am (UTC)", 0),
        ("resets at 14:30 UTC+5:30", 3600),
        ("resets at midnight PST", 0),
        ("resets Mon 8am (UTC)", 3 * 86400),
        ("resets tomorrow at 9am UTC", 25 * 3600),
        ("resets Jan 17, 8am (Europe/London)", 2 * 86400),
        ("try again at Jan 16th, 2027 9:00 AM UTC", 25 * 3600),
        ("you regain access on 2027-01-16 at 00:00 UTC.", 16 * 3600),
        ("resets 4pm (Mars/Olympus)", None),
        ("resets 4pm IST", None),
        ("resets Feb 31, 25:00", None),
        ("it failed at 12:16 PM", None),
        ("gave up after 30s", None),
        ("try again in 3 steps", None),
    ],
)
def test_text(text, wait):
    assert classify(f"HTTP 429: {text}", now=NOW).retry_after == wait


def test_retry_after_outranks_the_text():
    assert classify(Busy({"Retry-After": "3"}, "try again in 9s")).retry_after == 3


@pytest.mark.parametrize(
    "message",
    [
        "Rate limit reached on requests per day (RPD): Limit 10000. Please try again in 8.64s.",
        "Try again in 8.64s. The limit resets in 23h59m.",
    ],
)
def test_a_stated_wait_outranks_the_time_until_the_whole_allowance_is_back(message):
    headers = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "23h59m56s"}
    failure = classify(Busy(headers, message))
    assert (failure.kind, failure.retry_after) == ("transient", 8.64)


def test_a_wait_that_the_client_has_parsed():
    error = Busy({})
    error.retry_after = 2.5
    assert classify(error).retry_after == 2.5


def test_a_time_with_no_zone_is_this_machines(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        failure = classify("You've hit your usage limit. Try again at 12:16 PM.", now=NOW)
    time.tzset()
    assert (failure.kind, failure.retry_after) == ("resource", 3 * 3600 + 16 * 60)


def test_a_reset_time_beside_a_servers_error_is_no_hint():
    error = Busy({"X-RateLimit-Reset": NOW + 9_000})
    error.status_code = 529
    assert classify(error, now=NOW).retry_after is None


def test_litellm_keeps_the_headers_apart():
    error = Busy({})
    error.litellm_response_headers = {"Retry-After": "11"}
    assert classify(error).retry_after == 11


def test_the_retry_info_in_a_grpc_errors_trailers():
    # A google.rpc.Status with a RetryInfo of 130.5 s, as grpcio-status serialises it.
    status = (
        b"\x08\x08\x1a7\n(type.googleapis.com/google.rpc.RetryInfo"
        b"\x12\x0b\n\t\x08\x82\x01\x10\x80\xca\xb5\xee\x01"
    )
    error = RuntimeError("status = StatusCode.RESOURCE_EXHAUSTED")
    error.trailing_metadata = lambda: (("grpc-status-details-bin", status),)
    failure = classify(error)
    assert (failure.kind, failure.retry_after) == ("transient", 130.5)
