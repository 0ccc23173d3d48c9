"""Whatever comes in, a failure comes out that can be stored."""

import pytest
from hypothesis import given, settings, strategies as st

from fsm import classify
from fsm.ports.handle import CommandError

FRAGMENTS = [
    *("HTTP ", "429", "Error: ", "retry in ", "Retry-After: ", "1e999", "9" * 30, "ms", "٣"),
    *("Traceback (most recent call last):", "The above exception was the direct cause", "  | "),
    *("warning: ", "Retrying", '{"kind": ', '"logic"', ', "retry_after": ', "NaN", "}", "\n"),
    *("Limit 1, Requested ", "Fri, 99 Jan 9999 ", "0001-01-01T00:00:00+23:59", "\x1b[", "\ud800"),
    *("token=", "://", "@", "Authorization: ", "\x00", " ", "\r"),
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=15).map("".join)
values = st.one_of(
    st.none(), st.integers(), st.floats(), st.binary(), texts, st.lists(st.integers(), max_size=2)
)
headers = st.dictionaries(
    st.sampled_from(["Retry-After", "retry-after-ms", "x-ratelimit-reset"]), values
)
FIELDS = ["status", "code", "errno", "body", "headers", "response", "retry_after", "returncode"]


@st.composite
def odd_exceptions(draw):
    error = RuntimeError(draw(values))
    vars(error).update(draw(st.dictionaries(st.sampled_from(FIELDS), values | headers)))
    return error


errors = st.recursive(
    odd_exceptions() | st.builds(CommandError, st.integers(-70, 300), texts),
    lambda members: st.builds(ExceptionGroup, texts, st.lists(members, min_size=1, max_size=3)),
    max_leaves=4,
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(errors | texts)
@pytest.mark.slow
def test_any_error_gives_a_storable_failure(error):
    failure = classify(error, now=0)
    assert failure.retry_after is None or 0 <= failure.retry_after <= 1e9
    assert len(failure.reason.encode().decode()) <= 4_000
    # What is too strange to read gets only its class's name, which would hide a fault of our own.
    assert failure.reason != type(error).__name__ or not str(error).strip()


@seeded
@given(texts)
def test_nothing_above_a_final_error_makes_it_worth_a_retry(noise):
    stderr = f"{noise}\nHTTP 503\nPermissionError: not yours\n"
    assert classify(CommandError(1, stderr)).kind == "permission"


@seeded
@given(texts, texts)
def test_a_key_never_survives(before, after):
    assert "Zq7Zq7" not in classify(f"{before} sk-{'Zq7' * 10} {after}").reason
