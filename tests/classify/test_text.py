"""Errors as text, written in the shapes that services use."""

import runpy
from pathlib import Path

import pytest

from fsm import classify
from fsm._classify.table import RULES

ROOT = Path(__file__).parents[2]
SCORE = runpy.run_path(ROOT / "specs/errors/score.py")
TUNING = list(SCORE["labelled"]("tuning"))

# By the rule that must decide.
EXAMPLES = {
    "guardrail": ["Guardrail timeout_check triggered tripwire"],
    "sqlstate": ["FEHLER: Schlüssel 'rate limit' (SQLSTATE 23505)"],
    "bad_output": [
        "1 validation error for Job\nnote\n  Too short [input_value='rate limit hit']",
        "UnexpectedModelBehavior: Exceeded maximum output retries (1)",
    ],
    "step-limit": [
        "Max turns (4) exceeded",
        "The crew gave up: it reached its maximum number of iterations",
        "AgentStuckInLoopError",
    ],
    "no-room": [
        "Killed",
        "HTTP 500: CUDA error: out of memory",
        "write /var/lib/x/y: no space left on device",
        "status 500: this model requires more system memory (9 GiB) than is available",
    ],
    "too-large": [
        "429 Rate limit on tokens per min: Limit 8000, Requested 9100",
        "HTTP 503: input exceeds the context window",
    ],
    "bad-data": [
        "1 validation error for JobConfig\nnote\n  Too short [input_value='rate limit hit']"
    ],
    "quota": [
        "Error code: 429 - {'code': 'insufficient_quota'}",
        "Error code: 400 - the credit balance of this team is too low",
        "429: limit reached on requests per day (RPD). Try again in 12m",
        "429 Too Many Requests: quota for metric requests, limit: 0",
    ],
    "short-wait": ["429: limit reached on requests per day (RPD). Try again in 12s"],
    "credentials": [
        "HTTP 400: API key not valid",
        "HTTP 503: reauthenticate to go on",
        "HTTP 500: gateway says: invalid x-api-key",
        "NoCredentialsError: Unable to locate credentials",
    ],
    "certificate": ["ConnectError: [SSL: CERTIFICATE_VERIFY_FAILED] self-signed certificate"],
    "content-policy": ["HTTP 500: the answer was stopped by a content filter"],
    "short-window": [
        "429 You exceeded the quota of your plan. {'quotaId': 'RequestsPerMinutePerProject'}",
        "403 Quota exceeded for 'Queries per minute per user'",
    ],
    "plan-quota": [
        "HTTP 401 {'status': 'quota_exceeded'}",
        "429 Too Many Requests: quota exceeded, so check your plan",
    ],
    "rate-limit": [
        "HTTP 403: API rate limit exceeded for installation 12",
        "Rate limit reached. Add a card under billing to raise your quota.",
        "HTTP 400: ThrottlingException",
    ],
    "misreported": [
        "ClientPayloadError: <ContentLengthError: 400, message=''>",
        "PermissionError: [WinError 32] Zugriff nicht möglich: 'runs.db'",
    ],
    "unknown-tool": ["HTTP 400: unknown tool 'fetch'", "fly is not a valid tool, try [walk]"],
    "lost-session": ["HTTP 404: Session not found"],
    "empty-reply": ["the model's reply is empty"],
    "browser": ["Page crashed"],
    "unconfigured": ["HTTP 500: a required setting is missing"],
    "conflict": ["litellm.APIError: HTTP 409"],
    "http-payment": ["status=402"],
    "http-denied": [
        "HTTP/1.1 403",
        "HTTP 500: upstream returned 401",
        "502 [401]: no",
        "HTTP 400: this team is not entitled to batch jobs",
        "HTTP 403: that model does not exist for this team",
        "403 You do not have access to it, code: model_not_found",
    ],
    "retired": [
        "HTTP 400: the model `tern-1.5` has been decommissioned",
        "HTTP 400: ResourceNotFoundException",
    ],
    "http-gone": ["404 Client Error: Not Found for url: https://x.test/rate-limit-exceeded"],
    "http-bad-request": [
        "in the relay: 400 Upstream said no",
        "Error: 422 Nothing to do. Try again.",
    ],
    "http-busy": ["429", "Error 503", "curl: (22) The requested URL returned error: 504"],
    "bug": [
        "APIConnectionError: 'NoneType' object has no attribute 'get'",
        "HTTP 500: the handler raised KeyError: 'city'",
    ],
    "no-tool": [
        "bash: jq: command not found",
        "sh: 1: jq: not found",
        "Tool lookup not found in agent Triage",
    ],
    "exhausted": ["Disk snapshots: quota exceeded", "denied: upgrade to a bigger plan"],
    "denied": ["mkdir: Permission denied", "HTTP 500: authentication failed"],
    "invalid": ["MCP error -32602: no", "HTTP 500: unsupported media type"],
    "gone": [
        'ERROR: relation "orders" does not exist',
        "cat: x: No such file or directory",
        "cd: x: Not a directory",
    ],
    "timeout": ["context deadline exceeded", "Timeout 30000ms exceeded", "dial tcp: i/o timeout"],
    "connection": ["read ECONNRESET", "Could not resolve host: x.test"],
    "overloaded": ["{'type': 'overloaded_error'}", "FATAL: the database system is starting up"],
    "contention": ["OperationalError: database is locked", "ERROR: deadlock detected"],
    "confused-model": ["UnexpectedModelBehavior: an odd part"],
    "barred": ["Set TERN_API_KEY before the first call", "exports are disabled here"],
    "malformed": ["the field `topic` is required"],
    "missing": ["Not Found", "Workbook Q3 was not found", "the index has been deleted"],
    "limit": ["the limit on watchers was reached"],
    "server-error": ["Request failed with status code 500", "HTTP 502", "an internal error"],
    "server-died": ["engine 2: a worker died", "HTTP 400: the model has crashed"],
    "no-cause": ["The request was aborted.", "APIError: ", "Something went wrong"],
    "no-contact": ["TypeError: fetch failed", "Connection error."],
    "stated-wait": ["Not now. Try again in 20 seconds.", "a temporary routing problem"],
    "unrecognised": [
        "",
        "boom",
        "Please try again.",
        "Could not render the billing page",
        "The quota report is empty",
        "ValueError: timeout must be positive",
        "ValueError: rate_limit must be a number",
        "ValueError: 500",
        "RuntimeError: 500 rows were skipped",
        "expected 3, got 503",
        "job 429 stopped at line 500 after 404 ms",
        "Error: 512 MB were left over",
        "exit code 500",
        "grpc._channel._InactiveRpcError: RPC that terminated with: INTERNAL",
        "OSError: write error",
        "FAILED timed_out.py::test_connection_reset",
        "failed to parse the connection string",
        "loading the model failed",
        "Error: 4290 widgets",
        "KeyError: 'connection reset'",
        "AssertionError: expected status 200, not status 503",
        "TypeError: connect() got an unexpected keyword argument 'timeout'",
        "TypeError: the request must be a mapping",
        "ValueError: recursion_limit must be at least 1",
        "ValueError: I/O operation on closed socket",
        "KeyError: 'SQLSTATE 40001'",
        "job 40001 ended",
        "the runner process terminated: it could not start",
        "AbortError: the user aborted it",
        "The tool returned no rows.",
        "We hit the sales target this month.",
        "The deadline for the essay is Friday",
        "step 3 of the plan hit a snag",
        "could not write a temporary file",
        "the graph is not connected",
        "the model gave no answer to question 3",
        "ValueError: substring not found",
        "litellm.APIConnectionError: 'city'",
        "litellm.APIConnectionError: the moon is square",
        "InternalError: (9999, 'the moon is square')",
        "RecursionError: maximum recursion depth exceeded",
        "see https://x.test/errors/429/timed-out or /srv/logs/timed-out.txt",
    ],
}


@pytest.mark.parametrize(
    ("rule", "text"), [(rule, text) for rule, texts in EXAMPLES.items() for text in texts]
)
def test_the_right_rule_decides(rule, text):
    assert classify(text).rule == rule


def test_every_rule_has_an_example():
    by_header = {"should-retry", "should-not-retry"}
    assert {rule.name for rule in RULES} - by_header == set(EXAMPLES) - {"unrecognised"}


@pytest.mark.parametrize(
    ("kind", "statuses"),
    [
        ("transient", [408, 429, 500, 502, 503, 504, 529]),
        ("permission", [401, 403]),
        ("invalid_input", [400, 413, 422]),
        ("unrecoverable", [404, 410, 501]),
        ("resource", [402]),
        ("unknown", [200, 302, 409]),
    ],
)
def test_statuses(kind, statuses):
    assert {classify(f"HTTP {status}").kind for status in statuses} == {kind}


WORDINGS = [
    (
        "resource",
        ["no credit is left", "you used all your credits", "the balance won't cover it"],
    ),
    ("resource", ["429 You are over your quota. See billing.", "429 Today's limit was hit"]),
    ("permission", ["400 the API key isn't valid", "400 no key for the API was given"]),
    ("invalid_input", ["429 Requested 900, limit 800", "the prompt doesn't fit"]),
    ("unrecoverable", ["400 there is no model named tern", "400 model tern can't be found"]),
    ("tool_not_found", ["tool fly doesn't exist", "fly is not one of the available tools"]),
    ("loop_detected", ["the agent ran out of steps", "turns (9) went past the maximum"]),
    ("loop_detected", ["halted at 12 steps", "the same tool was called 4 times"]),
    ("permission", ["the login has expired", "the key was revoked", "blocked by policy"]),
    ("invalid_input", ["expected 8 dimensions, got 4", "the reply could not be decoded"]),
    ("invalid_input", ["the upload exceeds the 2 MB limit", "a tool call has no result"]),
    ("tool_not_found", ["tool fly is disabled", "ffmpeg is not installed"]),
    ("transient", ["the job ran out of time", "no reply from the server", "the queue is full"]),
    ("transient", ["unable to connect", "couldn't connect", "a connection could not be made"]),
    ("transient", ["Timeout", "HTTP 429. No fallback model was found.", "demand is heavy"]),
]


@pytest.mark.parametrize(("kind", "wordings"), WORDINGS)
def test_wording_and_word_order_do_not_matter(kind, wordings):
    assert {text: classify(text).kind for text in wordings} == dict.fromkeys(wordings, kind)


LOOK_ALIKES = [
    ("429 limited to 90 calls/day", "resource", "429 limited to 90 calls/min"),
    ("429 only 9 requests each month", "resource", "exceeded 9 requests every second"),
    ("429 the trial is used up", "resource", "429 the trial's rate limit was hit"),
    ("429 Buy credits", "resource", "429 Buy more credits for a higher limit"),
    ("429 session limit reached", "resource", "429 concurrent session limit reached"),
    ("HTTP 500: roles must take turns", "invalid_input", "HTTP 500: you must try again"),
    ("[WinError 5] Accès refusé", "permission", "[WinError 10061] Connexion refusée"),
]


@pytest.mark.parametrize(("lasting", "kind", "passing"), LOOK_ALIKES)
def test_errors_that_look_alike_are_told_apart(lasting, kind, passing):
    assert (classify(lasting).kind, classify(passing).kind) == (kind, "transient")


SQL_STATES = [
    ("transient", ["08006", "40001", "40P01", "53300", "55P03", "57P03"]),
    ("permission", ["28P01", "42501"]),
    ("invalid_input", ["22P02", "23505", "42601"]),
    ("resource", ["53100", "53200"]),
    ("unrecoverable", ["3D000", "42P01", "XX001"]),
    ("unknown", ["HY000", "P0001"]),
]


@pytest.mark.parametrize(("kind", "codes"), SQL_STATES)
def test_sql_states(kind, codes):
    assert {classify(f"FEHLER: nein (SQLSTATE {code})").kind for code in codes} == {kind}


CAUSES = [
    ("the store has gone read-only", "permission"),
    ("only an admin can do that", "permission"),
    ("incorrect date value in row 2", "invalid_input"),
    ("unknown flag --fast", "invalid_input"),
    ("the field `topic` is required", "invalid_input"),
    ("could not spawn 'uvx': No such file or directory", "tool_not_found"),
    ("workbook Q3 was not found", "unrecoverable"),
    ("the limit on watchers was reached", "resource"),
    ("the request timed out", "transient"),
    ("max retries exceeded for the request", "transient"),
    ("socket /run/db.sock: No such file or directory", "transient"),
    ("{'message': 'an unexpected condition', 'param': None}", "transient"),
    ("no idea why", "transient"),
]


@pytest.mark.parametrize(
    "wrapper",
    ["HTTP 500", "HTTP 502", "Internal server error", "Failed to connect", "Connection error"],
)
@pytest.mark.parametrize(("cause", "kind"), CAUSES)
def test_a_cause_outranks_what_wraps_it(wrapper, cause, kind):
    assert classify(f"{wrapper}: {cause}").kind == kind


@pytest.mark.parametrize("outer", [400, 404, 422, 424, 500, 502, 503])
@pytest.mark.parametrize(
    ("inner", "kind"),
    [(429, "transient"), (502, "transient"), (529, "transient"), (401, "permission")],
)
def test_the_status_inside_a_gateways_decides(outer, inner, kind):
    assert classify(f"Error code: {outer} - {{'raw': {{'code': {inner}}}}}").kind == kind
    error = answered(outer, {})
    error.__cause__ = answered(inner, {})
    assert classify(error).kind == kind


@pytest.mark.parametrize(
    "lasting", ["the API key is invalid", "the model was not found", "validation failed"]
)
@pytest.mark.parametrize("passing", ["connection reset", "read timed out", "service unavailable"])
def test_what_was_being_done_and_guesses_at_a_cause_do_not_count(lasting, passing):
    assert classify(f"{lasting}: {passing}").kind == "transient"
    assert classify(f"{passing}. Check whether {lasting}.").kind == "transient"
    assert classify(f"{passing}: {lasting}").kind == classify(lasting).kind != "transient"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("denied on //ml.test/teams/a/models/tern, which may not exist", "permission"),
        ("invalid port in db://me:password@host:x/main", "invalid_input"),
        ("InternalError(1366, 'Incorrect integer value for column age')", "invalid_input"),
        ("the run exceeded 8 successive tool executions", "loop_detected"),
    ],
)
def test_addresses_hedges_and_catch_all_types_do_not_mislead(text, kind):
    assert classify(text).kind == kind


def test_the_middle_of_a_long_error_is_read_before_it_is_cut():
    padding = "lorem ipsum " * 2_000
    failure = classify(RuntimeError(f"HTTP 429 {padding} insufficient_quota {padding}"))
    assert failure.kind == "resource"
    assert "insufficient_quota" not in failure.reason


@pytest.mark.parametrize(
    "last", ["Error: the request failed", "fatal: The remote end hung up unexpectedly"]
)
def test_a_last_line_with_no_cause_gives_way_to_the_line_above(last):
    assert classify(last).kind == "transient"
    assert classify(f"Error: permission denied\n{last}").kind == "permission"


def test_a_lone_warning_is_classified_when_asked_about():
    assert classify("WARNING: read timed out").kind == "transient"


def test_the_errors_that_the_rules_were_written_against():
    lines = (ROOT / "specs/errors/tuning.txt").read_text("utf-8").splitlines()
    missed = [text for kind, text in TUNING if classify(text, now=SCORE["NOW"]).kind != kind]
    assert missed == [line[2:].replace("\\n", "\n") for line in lines if line.startswith("! ")]


def answered(status, headers):
    return type("Refused", (Exception,), {"status_code": status, "headers": headers})()


BY_HEADER = [
    (answered(400, {"x-should-retry": "true"}), "transient"),
    (answered(429, {"x-should-retry": "false"}), "resource"),
    (answered(503, {"x-should-retry": "false"}), "unrecoverable"),
    (answered(401, {"x-should-retry": "false"}), "permission"),
    (answered(409, {"retry-after": "5"}), "transient"),
    (answered(403, {"x-ratelimit-remaining": "0"}), "transient"),
]


@pytest.mark.parametrize(("error", "kind"), BY_HEADER)
def test_headers_that_decide(error, kind):
    assert classify(error).kind == kind


def every_example():
    yield from (text for texts in EXAMPLES.values() for text in texts)
    yield from (text for _, texts in WORDINGS for text in texts)
    yield from (text for lasting, _, passing in LOOK_ALIKES for text in (lasting, passing))
    yield from (f"HTTP 500: {cause}" for cause, _ in CAUSES)
    yield from (f"SQLSTATE {code}" for _, codes in SQL_STATES for code in codes)
    yield from (text for _, text in TUNING)
    yield from (error for error, _ in BY_HEADER)


@pytest.mark.slow
def test_every_sign_decides_an_example(monkeypatch):
    """A sign whose removal changes no tested result is either untested or of no use."""
    verdicts = [(error, classify(error, now=0)) for error in every_example()]
    idle = []
    for rule in RULES:
        decided = [(error, failure) for error, failure in verdicts if failure.rule == rule.name]
        for number, sign in enumerate(rule.signs):
            with monkeypatch.context() as patch:
                patch.setattr(rule, "signs", [other for other in rule.signs if other is not sign])
                if all(classify(error, now=0) == failure for error, failure in decided):
                    idle.append((rule.name, number))
    assert idle == []


def test_the_docs_give_todays_figures():
    page = (ROOT / "docs/failure_scenarios.md").read_text("utf-8")
    assert SCORE["figures"]("held_out") in page
