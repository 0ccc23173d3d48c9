"""The built-in rules. The first that fits decides.

There are three ranks: codes and phrases that are specific enough to overrule a status, then
statuses, then general words and exception types. Within a rank, what a retry cannot cure comes
first. Terms are matched against plain lower-case words, so `rate limit` also finds
`RateLimitError` and `rate_limit_exceeded`.
"""

from .._machine.vocabulary import Kind
from .signs import Rule, Status, Terms, allowance_spent, never_fits

_SPENT = r"exceed\w*|reach\w*|hit|exhaust\w*|used up|past|over|spent|depleted"
_MISSING = (
    r"not (?:be |been )?found|not exists?|no such|unknown|unrecogni[sz]ed|(?:not|unable to) find"
)
_REJECTED = r"invalid|incorrect|wrong|bad|not valid|expired|revoked|missing|malformed"
_SHORT_WINDOW = r"per (?:min|minute|second|sec)|[tr]pm|rate limit\w*"
_CREDENTIAL = (
    r"api ?keys?|credentials?|password|jwt|subscription key|access key|"
    r"(?:access|auth|authentication|bearer|security|session|refresh|oauth|api|id) token"
)

_SPECIFIC = (
    Rule("guardrail", Kind.PERMISSION, "a guardrail's tripwire", [Terms("tripwire")]),
    Rule(
        "step-limit",
        Kind.LOOP_DETECTED,
        "an agent's limit on turns, steps, recursion or calls, or a detected loop",
        [
            Terms("graph recursion|recursion limit|(?:tool|model) calls? limits?"),
            Terms(
                r"max(?:imum)? (?:\w+ ){0,3}(?:turns?|steps|iterations?|rounds)",
                _SPENT + "|stopped",
            ),
            Terms("(?:turn|step|iteration) limit", _SPENT + "|stopped"),
            Terms("usage limit exceeded", r"request limit of"),
            Terms("loop", "detect(?:ed|ion)|stuck", unless="event loop"),
        ],
    ),
    Rule(
        "no-room",
        Kind.RESOURCE,
        "no memory, disk space or file handles left",
        [
            Terms("out of (?:shared )?memory|memory error|oom|oom ?kill(?:ed)?|bad alloc|enomem"),
            Terms("memory", "insufficient|not enough|(?:cannot|not|unable to|failed to) allocate"),
            Terms("system memory", "available"),
            Terms("no space left|disk (?:is )?full|disk quota|not enough (?:disk )?space"),
            Terms("enospc|edquot|emfile|too many open files"),
        ],
    ),
    Rule(
        "too-large",
        Kind.INVALID_INPUT,
        "a request that can never fit the context window or a limit",
        [
            never_fits,
            Terms("context (?:length|window|size|limit)", _SPENT + "|max|maximum|greater|longer"),
            Terms(
                "too (?:long|large|big)",
                "prompt|request|input|payload|entity|messages?|body",
                unless="took|taking|takes|rate is",
            ),
        ],
    ),
    Rule(
        "quota",
        Kind.RESOURCE,
        "spent credit, budget or quota, a billing stop, or a daily or monthly cap",
        [
            Terms("insufficient (?:quota|credits?|balance|funds)|payment required"),
            Terms(
                "credits?|balance|budget|funds",
                _SPENT + "|too low|out of|not enough|more credits",
                unless="retry budget",
            ),
            Terms("billing", "hard limit|not active|inactive|disabled|not enabled|be enabled"),
            Terms(
                "per (?:day|month|week)|daily|weekly|monthly|[tr]pd",
                _SPENT + "|quota id",
                unless="per minute",
            ),
            Terms(
                "(?:usage|spend|spending|total|plan) (?:limits?|cap)", _SPENT, unless=_SHORT_WINDOW
            ),
            Terms("limit 0", "quota"),
        ],
    ),
    Rule(
        "credentials",
        Kind.PERMISSION,
        "a key, token or password that is missing, wrong or expired",
        [
            Terms(_CREDENTIAL, _REJECTED + "|not found|not set|must be set|unable to locate"),
            Terms("expired token|token (?:has |is )?expired|invalid grant|unrecognized client"),
            Terms("access denied exception|signature does not match"),
        ],
    ),
    Rule(
        "certificate",
        Kind.UNRECOVERABLE,
        "a TLS certificate that cannot be verified",
        [Terms("cert|certificate", r"verif\w+|self signed|expired|unknown authority|issuer")],
    ),
    Rule(
        "content-policy",
        Kind.INVALID_INPUT,
        "a refusal under a content policy",
        [Terms(r"content (?:management )?(?:policy|filter\w*)|safety system|model refusal")],
    ),
    Rule(
        "retired-model",
        Kind.UNRECOVERABLE,
        "a model or deployment that is retired or does not exist",
        [
            Terms("model not found|deployment not found|(?:unknown|no such) model"),
            Terms(
                "model|deployment",
                "not exist|decommissioned|retired|end of (?:its )?life|"
                "(?:been|is|now) deprecated|no longer (?:available|supported)",
            ),
        ],
    ),
    Rule(
        "rate-limit",
        Kind.TRANSIENT,
        "a rate limit or throttling, whatever the status",
        [
            allowance_spent,
            Terms("rate limit(?:s|ed)?", _SPENT + "|secondary", unless="quota"),
            Terms(
                r"throttl(?:ed|ing)|too many requests|rate exceeded|slow down|request limit exceeded"
            ),
            Terms("per (?:min|minute|second)", _SPENT),
        ],
    ),
    Rule(
        "plan-quota",
        Kind.RESOURCE,
        "a plan's quota exceeded, with no short window named",
        [Terms("quota", _SPENT, "billing|plan", unless=_SHORT_WINDOW)],
    ),
)

_STATUSES = (
    Rule("http-payment", Kind.RESOURCE, "HTTP 402 or 507", [Status(402, 507)]),
    Rule(
        "http-denied",
        Kind.PERMISSION,
        "HTTP 401, 403, 407, 451 or 511",
        [Status(401, 403, 407, 451, 511)],
    ),
    Rule("http-gone", Kind.UNRECOVERABLE, "HTTP 404 or 410", [Status(404, 410)]),
    Rule(
        "http-bad-request",
        Kind.INVALID_INPUT,
        "HTTP 400, 405, 406, 411, 413 to 416, 422 or 431",
        [Status(400, 405, 406, 411, 413, 414, 415, 416, 422, 431)],
    ),
    Rule(
        "http-busy",
        Kind.TRANSIENT,
        "HTTP 408, 425, 429 or another 5xx",
        [Status(408, 425, 429, *range(500, 600))],
    ),
)

_GENERAL = (
    Rule(
        "no-tool",
        Kind.TOOL_NOT_FOUND,
        "a tool, command or module that is not there",
        [
            Terms(
                "tools?",
                _MISSING + "|not a valid|not registered",
                unless="(?:running|executing|calling) tool",
            ),
            Terms("no (?:tool|action)|(?:unavailable|invalid) tool(?! (?:call|input|arg))"),
            Terms("(?:command|executable|executable file|method|module) not found|no module named"),
        ],
    ),
    Rule(
        "denied",
        Kind.PERMISSION,
        "permission denied, or failed authentication",
        [
            Terms(
                "permissions?|access|privileges?", "denied|insufficient|not (?:have|held)|lacks?"
            ),
            Terms("permission error|not permitted|eacces|eperm|forbidden"),
            Terms(
                "unauthori[sz]ed|unauthenticated|not authori[sz]ed|authentication (?:error|failed|required)"
            ),
        ],
    ),
    Rule(
        "invalid",
        Kind.INVALID_INPUT,
        "a failed validation, a bad argument, or too many tokens",
        [
            Terms(
                "validation (?:errors?|exception|failed)|bad request|unprocessable|output parser"
            ),
            Terms("invalid (?:request|argument|arguments|param|params|parameters?|input)"),
            Terms("tokens?", r"exceed\w*", "max|maximum|limit", unless=_SHORT_WINDOW + "|window"),
        ],
    ),
    Rule(
        "gone",
        Kind.UNRECOVERABLE,
        "something that is no longer offered",
        [Terms("no longer (?:supported|available|exists)|resource not found|repository not found")],
    ),
    Rule(
        "timeout",
        Kind.TRANSIENT,
        "a timeout",
        [
            Terms("timed out|etimedout|deadline exceeded|timeout (?:error|exception|expired)"),
            Terms(
                "(?:read|connect|connection|request|gateway|i o|socket|handshake) timeout",
                unless="must|invalid",
            ),
            Terms("timeout", r"exceeded|reached|waiting|after|due to"),
        ],
    ),
    Rule(
        "connection",
        Kind.TRANSIENT,
        "a connection that was refused, reset or cut short, or a failed name lookup",
        [
            Terms(
                "connection|socket|stream", r"reset|refused|abort\w*|closed|lost|broken|terminat\w+"
            ),
            Terms(
                "(?:connection|connect|network) error|disconnected|broken pipe|hang up|incomplete read"
            ),
            Terms(
                "econnreset|econnrefused|econnaborted|eai again|enetunreach|ehostunreach|unreachable"
            ),
            Terms(
                "(?:not|failed to|unable to|cannot) (?:connect|resolve host)|name resolution|gaierror"
            ),
        ],
    ),
    Rule(
        "overloaded",
        Kind.TRANSIENT,
        "a service that is overloaded, unavailable or failing inside",
        [
            Terms("overloaded|high demand|(?:service|temporarily) unavailable|bad gateway"),
            Terms("internal server (?:error|exception)|server error|rate limit error"),
        ],
    ),
    Rule(
        "contention",
        Kind.TRANSIENT,
        "a deadlock, a serialization failure or a locked database",
        [Terms("deadlock|serialization failure|serialize access|database is locked")],
    ),
)

RULES = (*_SPECIFIC, *_STATUSES, *_GENERAL)
