"""The built-in rules. The first that fits decides.

Codes and phrases that are specific enough to overrule a status come first, then statuses, then
general words and exception types. A 500 or a "failed to connect" ranks last: anything may be in it.
"""

from .._machine.vocabulary import Kind
from .general import LASTING, PASSING, VAGUE, WRAPPERS
from .meanings import NO_RIGHT
from .signs import Rule, Status, Terms, Together
from .specific import RETIRED, SPECIFIC

_STATUSES = (
    Rule("http-payment", Kind.RESOURCE, "HTTP 402 or 507", Status(402, 507)),
    Rule(
        "http-denied",
        Kind.PERMISSION,
        "HTTP 401, 403, 407, 451 or 511, or a 400 that speaks of access",
        Status(401, 403, 407, 451, 511),
        Together(Status(400), Terms(NO_RIGHT)),
    ),
    RETIRED,  # below a denial, as services will not tell a stranger what exists
    Rule("http-gone", Kind.UNRECOVERABLE, "HTTP 404, 410 or 501", Status(404, 410, 501)),
    Rule(
        "http-bad-request",
        Kind.INVALID_INPUT,
        "HTTP 400, 405, 406, 411, 413 to 416, 422 or 431",
        Status(400, 405, 406, 411, 413, 414, 415, 416, 422, 431),
    ),
    Rule(
        "http-busy",
        Kind.TRANSIENT,
        "HTTP 408, 425, 429, or 503 and above, except 507 and 511",
        Status(408, 425, 429, *range(503, 600)),
    ),
)

RULES = (*SPECIFIC, *_STATUSES, *LASTING, *PASSING, *VAGUE, *WRAPPERS)
