"""The built-in rules. The first that fits decides.

Codes and phrases that are specific enough to overrule a status come first, then statuses, then
general words and exception types. A 500 or "failed to connect" ranks last: it may wrap any cause.
An error that looks permanent is read again without what wraps it (see `unwrapping`).
"""

from itertools import islice

from attrs import evolve

from .._machine.vocabulary import Kind
from .bad_output import BAD_OUTPUTS, SPENT_TOOL_RETRIES
from .evidence import Evidence
from .permanent import PERMANENT, VAGUE
from .phrases import ABSENT, NO_RIGHT
from .signs import Rule, Terms, header, is_not_from_a_model, sqlstate, status, together
from .specific import GUARDRAIL, RETIRED, SPECIFIC
from .transient import LOOK_PERMANENT, SAID_TO_BE_TEMPORARY, TRANSIENT, WRAPPERS
from .unwrapping import unwrapped

_DO_NOT_RETRY = header("x-should-retry", "false")  # OpenAI's and Anthropic's clients obey it
_GATEWAY = status(503)  # a gateway may name its provider's 4xx only in the message
_NOT_RETRYABLE = Terms("(?:non|not) retry?i?able")

# A database's message quotes the user's data, and may be in any language, so its code goes first.
_SQL_STATES = tuple(
    Rule("sqlstate", kind, f"SQLSTATE {', '.join(codes)}", sqlstate(*codes))
    for kind, codes in {
        Kind.TRANSIENT: ("080", "40001", "40P01", "53300", "55P03", "57P01", "57P02", "57P03"),
        Kind.RESOURCE: ("53",),
        Kind.PERMISSION: ("25006", "28", "42501"),
        Kind.UNRECOVERABLE: ("3D", "3F", "42P01", "42703", "XX001", "XX002"),
        Kind.INVALID_INPUT: ("22", "23", "42"),
    }.items()
)

_STATUSES = (
    Rule(
        "should-retry", Kind.TRANSIENT, "`x-should-retry: true`", header("x-should-retry", "true")
    ),
    Rule("http-payment", Kind.RESOURCE, "HTTP 402 or 507", status(402, 507)),
    Rule(
        "http-denied",
        Kind.PERMISSION,
        "HTTP 401, 403, 407, 451 or 511, or a 400 that speaks of access",
        status(401, 403, 407, 451, 511),
        together(status(400), Terms(NO_RIGHT)),
        together(_GATEWAY, Terms("(?:authentication|permission denied) error")),
    ),
    RETIRED,  # below a denial, since a service may hide what exists from a caller without access
    Rule("http-gone", Kind.UNRECOVERABLE, "HTTP 404, 410 or 501", status(404, 410, 501)),
    Rule(
        "http-bad-request",
        Kind.INVALID_INPUT,
        "HTTP 400, 405, 406, 411, 413 to 416, 422 or 431",
        status(400, 405, 406, 411, 413, 414, 415, 416, 422, 431),
        together(_GATEWAY, Terms("bad request error|invalid argument|validation exception")),
    ),
    Rule(
        "unconfigured",
        Kind.INVALID_INPUT,
        "a setting that is missing, even behind a 5xx",
        Terms(
            r"env|environment variables?|settings?|config\w*|api base|base url|region|project id",
            f"{ABSENT}|not defined|must (?:set|specify)",
        ),
        Terms(
            r"not? (?:\w+ ){0,3}configured|misconfigur\w+|configuration error|must set|"
            r"not (?:set|specified)(?= \.| in)"
        ),
        unless=status(429),
    ),
    Rule(
        "http-busy",
        Kind.TRANSIENT,
        "HTTP 408, 425, 429, or 503 and above, except 507 and 511",
        status(408, 425, 429, *range(503, 600)),
    ),
)

_FORBIDDEN_RETRIES = (
    Rule(
        "should-not-retry",
        Kind.RESOURCE,
        "HTTP 429 with `x-should-retry: false`",
        together(status(429), _DO_NOT_RETRY),
    ),
    Rule("should-not-retry", Kind.UNRECOVERABLE, "`x-should-retry: false`", _DO_NOT_RETRY),
)

RULES = (
    GUARDRAIL,
    *_SQL_STATES,
    *BAD_OUTPUTS,
    *SPECIFIC,
    *LOOK_PERMANENT,
    *_STATUSES,
    SAID_TO_BE_TEMPORARY,
    *PERMANENT,
    *TRANSIENT,
    SPENT_TOOL_RETRIES,
    *VAGUE,
    *WRAPPERS,
    *_FORBIDDEN_RETRIES,
)


# Permanent rules that a wrapper's status or a stray word can trigger.
_OFTEN_WRONG = frozenset(
    {"credentials", "certificate", "retired", "http-gone", "http-bad-request", "unconfigured"}
    | {rule.name for rule in (*PERMANENT, *VAGUE)} - {"bug", "exhausted"}
)


def first_fit(causes: list[Evidence]) -> tuple[Rule, int] | None:
    """The rule that decides an error and its causes, and the index of the cause that it fits."""
    whole = _highest(causes)
    if whole and whole[0].name in _OFTEN_WRONG and not any(map(_NOT_RETRYABLE, causes)):
        inner = _highest(unwrapped(causes))
        if inner and inner[0].kind is Kind.TRANSIENT:
            return inner
    return whole


def _highest(causes: list[Evidence]) -> tuple[Rule, int] | None:
    if any(map(is_not_from_a_model, causes)):  # a 502 that was raised from a parser's error, say
        causes = [evolve(cause, not_from_a_model=True) for cause in causes]
    may_retry = not any(_DO_NOT_RETRY(cause) or _NOT_RETRYABLE(cause) for cause in causes)
    rules = (rule for rule in RULES if may_retry or rule.kind is not Kind.TRANSIENT)
    fits = ((rule, n) for rule in rules for n, cause in enumerate(causes) if rule.fits(cause))
    first = next(fits, None)
    if first and first[0].name == "short-wait":  # it overrules only rules that do not retry
        return next((fit for fit in islice(fits, 1) if fit[0].kind is Kind.TRANSIENT), first)
    return first
