import pytest

from fsm._classify import classify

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
        ("gave up after 30s", None),
        ("try again in 3 steps", None),
    ],
)
def test_text(text, wait):
    assert classify(f"HTTP 429: {text}", now=NOW).retry_after == wait


def test_a_header_outranks_the_text():
    assert classify(Busy({"Retry-After": "3"}, "try again in 9s")).retry_after == 3


def test_a_wait_that_the_client_has_parsed():
    error = Busy({})
    error.retry_after = 2.5
    assert classify(error).retry_after == 2.5
