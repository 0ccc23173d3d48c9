"""Rules for errors whose status, if they have one, has not decided."""

from .._machine.vocabulary import Kind
from .meanings import (
    A_SETTING,
    BROKEN,
    CREDENTIAL,
    EXCEEDED,
    FAILED,
    FIELD,
    FOR_NOW,
    INPUT,
    INVALID,
    LIMIT,
    LINK,
    MISSING,
    MODEL,
    RATE_LIMIT,
    REFUSED,
    SERVICE,
    SHORT_WINDOW,
    SPENT,
    TOOL,
    UNAVAILABLE,
    UNSUPPORTED,
    WITHDRAWN,
)
from .signs import Alone, Rule, SqlState, Terms

_NAMED_THING = (
    f"{MODEL}|resource|entity|object|record|key|file|directory|path|page|endpoints?|project|user|"
    "database|schema|table|relation|column|index|collection|bucket|repo|repository|branch|refs?|"
    "revision|package|distribution|version|image|manifest|container|channel|session|thread|id"
)

# What a retry cannot cure.
LASTING = (
    Rule(
        "bug",
        Kind.UNKNOWN,
        "a programming error, even inside a gateway's 500 or connection error",
        Terms("object no attribute|unexpected keyword argument|not (?:subscriptable|iterable)"),
        Terms(r"index out of range|name \w+ not defined|(?:nil|null) pointer|of undefined"),
    ),
    Rule(
        "no-tool",
        Kind.TOOL_NOT_FOUND,
        "a tool, command or module that is not there",
        Terms(
            f"{TOOL}|function(?! call)|action",
            f"{MISSING}|{UNAVAILABLE}|undefined|unregistered|"
            r"not (?:registered|defined|among|one of|tool)|missing from|no (?:\w+ )?registered",
            unless="(?:running|executing|calling) (?:mcp )?tool|tool (?:call id|use id|result)",
        ),
        Terms(f"(?:no|not have|invalid) (?:{TOOL})", unless=f"{FIELD}|input"),
        Terms("available (?:tools|actions)|(?:tools|actions) available", "no|not|only"),
        Terms("command|executable|binary|binaries", "not (?:found|locate|recognized|installed)"),
        Terms(r"(?:no such|not git) command|(?:sh \d+|exec) (?:\w+ ){1,3}not found"),
        Terms("(?:method|module) not found|(?:no|not find) module|(?:error|code) 32601"),
        Terms("spawn", "enoent"),
    ),
    Rule(
        "denied",
        Kind.PERMISSION,
        "permission denied, or failed authentication",
        SqlState("28", "42501"),
        Terms(
            "permissions?|(?<!not )access|privileges?|rights|scopes?",
            f"{REFUSED}|restricted|insufficient|not (?:have|held)|lacks?|missing|requires?",
            unless="connection refused",
        ),
        Terms("denied|forbidden|permission error|no (?:access|permissions?)|not accessible by"),
        Terms("operation|command|action|tool|you|user", "not (?:allowed|permitted)"),
        Terms("unauthori[sz]ed|unauthenticated|not (?:authori[sz]ed|authenticated?|logged in)"),
        Terms(
            "auth|authentication|authorization|authenticate|login|(?:log|sign) in",
            f"{FAILED}|{INVALID}|rejected|required|missing|again|not resolve",
            unless="timed out|timeout|reset|refused",
        ),
        Terms("(?:must|to) (?:authenticated|logged in|owner|member)"),
        Terms("read ?only (?:file system|database|transaction)"),
        Terms(f"(?:{INVALID}|bad|revoked) token|token (?:{INVALID})", unless="syntax|json|parse"),
        Terms("eacces|eperm|host key verification|not read username|protected branch|gated repo"),
    ),
    Rule(
        "invalid",
        Kind.INVALID_INPUT,
        "a failed validation, a bad or unsupported argument, or too many tokens",
        SqlState("22", "23", "42601"),
        Terms("validat(?:e|ion|ing)", f"{FAILED}|not validate"),
        Terms("bad request|unprocessable|failed precondition|code out of range|zod error"),
        Terms("(?:error|code) 3260[02]"),  # JSON-RPC
        Terms(f"(?:invalid|unsupported|unknown|unrecognized) (?:request )?(?:{FIELD})"),
        Terms("(?:invalid|unsupported) (?:request|input|type|value|protocol|media|file)"),
        Terms(UNSUPPORTED, f"model|tools?|images?|{FIELD}"),
        Terms(
            "tokens?",
            f"{EXCEEDED}|must|at most|(?:less|more|longer) than|maximum|shorten|reduce",
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|window|wait|deadline|timeout",
        ),
        Terms("size|length", EXCEEDED, LIMIT, unless="pool|queue"),
        Terms("url|uri|hostname|filename|header", f"{INVALID}|missing schema"),
        Terms("constraint|unique|foreign key|not null", r"violat\w+|failed|fails"),
        Terms("already exists|duplicate (?:key|entry)"),
        Terms("syntax", "near|sql"),
    ),
    Rule(
        "exhausted",
        Kind.RESOURCE,
        "a quota or a key's limit used up, with no status that says to wait",
        SqlState("53000", "531", "532", "534"),
        Terms(
            r"quota|your (?:\w+ )?limit|(?:key|account) (?:\w+ )?limit",
            SPENT,
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|check quota",
        ),
    ),
    Rule(
        "gone",
        Kind.UNRECOVERABLE,
        "a file, model, table or other named thing that is missing, damaged or withdrawn",
        SqlState("3D", "3F", "42P01", "42703", "XX001", "XX002"),
        Terms(f"{WITHDRAWN}|not found (?:error|exception)|enoent"),
        Terms("(?:code|error|detail|failed) not found"),
        Alone("not found"),
        Terms(
            _NAMED_THING,
            f"{MISSING}|not match any|undefined (?:table|column)",
            unless=r"fallback|host|connect\w*",
        ),
        Terms("not directory|enotdir"),
        Terms("corrupt(?:ed)?|data loss|disk image malformed|not git repository"),
        Terms("moved permanently|not implemented|unimplemented|too many redirects"),
    ),
)

# What may pass by itself.
PASSING = (
    Rule(
        "timeout",
        Kind.TRANSIENT,
        "a timeout",
        Terms("timed ?out|etimedout|took too long|too slow|(?:error|code) 32001"),
        Alone(r"(?:\w+ )?timeout"),
        Terms(
            "time ?out|deadline",
            f"{LINK}|{FAILED}|{SPENT}|read|write|request|gateway|i o|handshake|idle|operation|"
            r"expired|passed|a?waiting|while|during|after|due to|occurred|performing",
            unless=f"{A_SETTING}|with timeout",
        ),
        Terms(
            r"no (?:response|reply|answer)|not (?:respond|reply|answer)\w*", r"within|after|in time"
        ),
    ),
    Rule(
        "connection",
        Kind.TRANSIENT,
        "a connection that was refused, reset or cut short, or a failed name lookup",
        SqlState("08"),
        Terms(LINK, BROKEN, unless=f"{A_SETTING}|(?:on|to|already) closed"),
        Terms("response|ssl|tls", r"ended early|premature\w*|(?:closed|shut|ended) unexpectedly"),
        Terms(
            f"(?:connect(?:ion|or)?|network|proxy|transport|stream|remote protocol) (?:{FAILED})"
        ),
        Terms(r"connect(?:ion)? (?:\w+ ){1,6}failed|error (?:on|in) connection"),
        Terms("not (?:connect|reach|establish|fetch)|fetch failed|error sending request"),
        Terms("disconnect(?:ed)?|broken pipe|h[au]ng up|gone away"),
        Terms("unreachable|no route to|actively refused"),
        Terms("network|internet", "down|not connected|no internet|offline"),
        Terms("incomplete (?:read|chunked)|premature close|chunked encoding|other side closed"),
        Terms("eof", "unexpected|early|occurred|get|post|head|read", unless="parsing|looking"),
        Terms(
            "host|hostname|dns|name",
            r"not resolved?|resolution|lookup (?:\w+ ){0,2}fail\w+|no such host|not known",
        ),
        Terms("econn(?:reset|refused|aborted)|epipe|e(?:net|host)unreach|eai again|enotfound"),
        Terms("gaierror|getaddrinfo|goaway|rst stream|httpx (?:read|write) error"),
    ),
    Rule(
        "overloaded",
        Kind.TRANSIENT,
        "a service that is overloaded, starting, unavailable or failing inside",
        SqlState("57P01", "57P02", "57P03"),
        Terms(r"overload\w*|bad gateway|no healthy|retryable true|admin shutdown"),
        Terms("demand|traffic|load(?! factor)", "high|heavy|peak|too much"),
        Terms("capacity", f"{SPENT}|(?:at|over|no|insufficient) capacity"),
        Terms(
            UNAVAILABLE,
            rf"{FOR_NOW}|servers?|service|upstream|model unavailable|(?:code|\d+) unavailable",
        ),
        Terms(
            f"{SERVICE}|database",
            "busy|not ready|(?:starting|warming) up|(?:still|currently) loading|"
            "recovery mode|maintenance",
        ),
        Terms(f"(?:{SERVICE}) shutting down"),
        Terms(f"(?:server|internal|temporary) (?:side |ran into |encountered )?(?:{FAILED})"),
        Terms(f"(?:{FAILED}) (?:occurred |happened )?on server|on our (?:side|end)"),
        Terms(f"{RATE_LIMIT}|resource exhausted", unless=A_SETTING),
        Terms(r"empty (?:or \w+ )?(?:response|reply)"),
    ),
    Rule(
        "contention",
        Kind.TRANSIENT,
        "a deadlock, a serialization failure, a held lock or a full connection pool",
        SqlState("40001", "40P01", "53300", "55P03"),
        Terms(r"deadlock\w*|serialization failure|serialize access|write conflict"),
        Terms("database|table", "locked"),
        Terms("resource busy|ebusy|code aborted|used by another process"),
        Terms("lock", r"not (?:get|obtain\w*|available)|acqui\w+|contention|held|another"),
        Terms(r"concurrent\w*|another (?:transaction|process)", r"updated?|modifi\w+"),
        Terms("not (?:master|primary)|no primary|leader (?:changed|election)"),
        Terms("connections?|clients|pool", "too many|slots|exhausted"),
    ),
)

# Words that count only when nothing better was found.
VAGUE = (
    Rule(
        "confused-model",
        Kind.MODEL_CONFUSION,
        "an agent framework's report that the model did not follow the protocol",
        Terms("unexpected model behavior|model behavior error|structured output error"),
    ),
    Rule(
        "no-key",
        Kind.PERMISSION,
        "a failure to get a key, or advice to supply one",
        Terms(CREDENTIAL, "set|pass|provide|supply|check|needs?|failed"),
    ),
    Rule(
        "malformed",
        Kind.INVALID_INPUT,
        "a request, field or format that is called required, unsupported or malformed",
        Terms(
            f"{INPUT}|{FIELD}|format|json|roles?|tool (?:calls?|use|result)",
            f"{INVALID}|{UNSUPPORTED}|required|missing|must|out of range|"
            "not (?:allowed|permitted|match|empty)",
        ),
        Terms("not parsed?|pars(?:e|ing)", f"{FAILED}|not", f"{FIELD}|input|output|response|reply"),
        Terms("expected", "string|array|object|integer|number|list", "got|received"),
        Terms("context", "tokens", "only|holds?|limit"),
        Terms("not supported"),
        Terms("temperature|top [pk]", "must|between|out of range"),
    ),
    Rule(
        "stated-wait",
        Kind.TRANSIENT,
        "nothing but advice to wait before trying again",
        Terms(r"(?:retry|try again) (?:(?:after|in) \d\w*|in (?:few|moment))"),
        Terms("wait|pause", r"(?:before|then|and) (?:retry\w*|try\w* again)|wait \d+s"),
    ),
)
