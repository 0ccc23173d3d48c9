"""Rules for errors whose status, if they have one, has not decided."""

from .._machine.vocabulary import Kind
from .meanings import (
    A_SETTING,
    ABSENT,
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
    MISMATCHED,
    MISSING,
    MODEL,
    NO,
    NO_RIGHT,
    RATE_LIMIT,
    REFUSED,
    RIGHT,
    SERVICE,
    SHORT_WINDOW,
    SPENT,
    SWITCHED_OFF,
    TOOL,
    UNAVAILABLE,
    UNSUPPORTED,
    WITHDRAWN,
)
from .signs import Alone, Rule, SqlState, Status, Terms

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
        Terms("(?<!api )(?:key|attribute|unbound local|zero division) error|division by zero"),
        Terms("object no attribute|(?:unexpected keyword|positional) arguments?|local variable"),
        Terms("not (?:subscriptable|iterable|callable|json serializable)"),
        Terms(r"index out of range|name \w+ not defined|(?:nil|null) pointer|of undefined"),
    ),
    Rule(
        "no-tool",
        Kind.TOOL_NOT_FOUND,
        "a tool, command or module that is not there",
        Terms(
            f"{TOOL}|function(?! call)|action|skill",
            f"{MISSING}|{UNAVAILABLE}|{SWITCHED_OFF}|undefined|unregistered|missing from|"
            r"not (?:registered|defined|offered|among|one of|tool)|no (?:\w+ )?registered",
            unless="(?:running|executing|calling) (?:mcp )?tool|tool (?:call id|use id|result)",
        ),
        Terms(f"(?:{NO}|invalid|unsupported|not match) (?:{TOOL})", unless=f"{FIELD}|input"),
        Terms("available (?:tools|actions)|(?:tools|actions) available", "no|not|only"),
        Terms("command|executable|binary|binaries", "not (?:found|find|exist|locate|recognized)"),
        Terms("not installed|not import|import error|(?:not|nor) (?:in|on) (?:your )?path"),
        Terms(r"(?:no such|unknown|not git) command|(?:sh \d+|exec) (?:\w+ ){1,3}not found"),
        Terms("(?:method|module) not found|(?:no|not find) module|(?:error|code) 32601"),
        Terms("spawn|exec", "enoent|no such file|not found"),
    ),
    Rule(
        "exhausted",
        Kind.RESOURCE,
        "a quota or a key's limit used up, with no status that says to wait",
        SqlState("53000", "531", "532", "534"),
        Terms(
            r"quota|(?:your|key|account) (?:\w+ )?limit",
            SPENT,
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|check quota",
        ),
        Terms("upgrade", "plan|account", unless=RATE_LIMIT),
    ),
    Rule(
        "denied",
        Kind.PERMISSION,
        "permission denied, failed authentication, or a read-only store",
        SqlState("28", "42501"),
        Terms(
            RIGHT,
            f"{REFUSED}|restricted|revoked|insufficient|not (?:have|held)|lacks?|missing|requires?",
            unless="connection refused",
        ),
        Terms(f"denied|forbidden|permission error|no (?:{RIGHT})|not accessible by|win error 5"),
        Terms("operation|command|action|tool|you|user", "not (?:allowed|permitted)"),
        Terms("policy|administrator|admin|by user", rf"{REFUSED}|disabled|violat\w+"),
        Terms(r"(?:allow|white) ?list(?:ed)?|allowed (?:director|path|root)\w+", "not|outside"),
        Terms(f"{NO_RIGHT}|unauthenticated|not (?:authed|authenticated?|(?:logg|sign)ed in)"),
        Terms(
            "auth|authentication|authorization|authenticate|login|(?:log|sign) in",
            f"{FAILED}|{INVALID}|rejected|require[ds]|missing|again|please|must|need|not resolve",
            unless="timed out|timeout|reset|refused",
        ),
        Terms(r"(?:must|to|only(?: \w+)?) (?:authenticated|logged in|owner|superuser|admins?)"),
        Terms("signature", f"{INVALID}|{MISMATCHED}", unless="thinking|thought|function|method"),
        Terms("read ?only", "file system|database|transaction|stor(?:e|age)|index|replica|mode"),
        Terms(
            f"(?:{INVALID}|bad|revoked) token|token (?:{INVALID}|required)",
            unless="syntax|json|parse",
        ),
        Terms("eacces|eperm|host key verification|not read username"),
        Terms("protected branch|gated repo|pg hba|user (?:rejected|declined)|your session expired"),
    ),
    Rule(
        "invalid",
        Kind.INVALID_INPUT,
        "a failed validation or constraint, a bad or unsupported argument, or too much input",
        SqlState("22", "23", "42601"),
        Terms("validat(?:e|ion|ing)", f"{FAILED}|not validate"),
        Terms("bad request|unprocessable|failed precondition|zod error|(?:error|code) 3260[02]"),
        Terms(f"(?:invalid|unsupported|unknown|unrecognized) (?:request )?(?:{FIELD})"),
        Terms(rf"(?:{INVALID}|unsupported) (?:\w+ )?(?:request|input|type|value|media|file|call)"),
        Terms(UNSUPPORTED, f"model|tools?|images?|{FIELD}"),
        Terms(
            "tokens?",
            f"{EXCEEDED}|must|at most|(?:less|more|longer) than|maximum|shorten|reduce",
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|window|wait|deadline|timeout",
        ),
        Terms(
            r"size|length|\d* ?[kmg]i? ?b|bytes|characters", EXCEEDED, LIMIT, unless="pool|queue"
        ),
        Terms("dim|dimensions?|dimensionality", rf"{MISMATCHED}|expect\w+|different"),
        Terms("messages?|roles?|prompt|content", "must", unless="error message"),
        Terms("url|uri|hostname|filename|header", f"{INVALID}|missing schema"),
        Terms("constraint|unique|foreign key|not null", r"violat\w+|failed|fails"),
        Terms("already exists|duplicate (?:key|entry|id)|integrity error|data error"),
        Terms("syntax", "near|sql"),
    ),
    Rule(
        "gone",
        Kind.UNRECOVERABLE,
        "a file, model, table or other named thing that is missing, damaged or withdrawn",
        SqlState("3D", "3F", "42P01", "42703", "XX001", "XX002"),
        Terms(f"{WITHDRAWN}|not found (?:error|exception)|enoent|enotdir|not directory"),
        Terms(
            _NAMED_THING,
            f"{MISSING}|not match (?:file|known)|undefined (?:table|column)",
            unless="fallback|host|socket",
        ),
        Terms("corrupt(?:ed)?|data loss|disk image malformed|not (?:git repository|database)"),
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
        Terms(r"out of time|time limit (?:\w+ ){0,3}(?:exceeded|reached)|exceeded time limit"),
        Alone(r"(?:\w+ )?timeout"),
        Terms(
            "time ?out|deadline",
            f"{LINK}|{FAILED}|{SPENT}|read|write|request|gateway|i o|handshake|idle|operation|"
            r"expired|passed|a?waiting|while|during|after|due to|occurred|performing",
            unless=f"{A_SETTING}|with timeout",
        ),
        Terms(
            r"no (?:\w+ )?(?:response|reply|answer)|not (?:respond|reply|answer)\w*",
            "within|after|in time|servers?|service|api|upstream|host",
        ),
        Terms(r"not (?:complete|finish)\w* (?:in time|within \d\w*)|stopped responding"),
    ),
    Rule(
        "connection",
        Kind.TRANSIENT,
        "a connection that was refused, reset or cut short, or a failed name lookup",
        SqlState("08"),
        Terms(LINK, BROKEN, unless=f"{A_SETTING}|(?:on|to|already) closed"),
        Terms("response|ssl|tls", r"ended early|premature\w*|(?:closed|shut|ended) unexpectedly"),
        Terms("session terminated|(?:closed|broken) resource error|type error terminated"),
        Terms("disconnect(?:ed)?|broken pipe|h[au]ng up|gone away|unreachable|no route to"),
        Terms("socket", "no such file"),  # its server is not up yet
        Terms("network|internet", "down|changed|no internet|offline"),
        Terms("incomplete (?:read|chunked)|premature close|chunked encoding|other side closed"),
        Terms("eof", "unexpected|early|occurred|detected|get|post|read", unless="parsing|looking"),
        Terms(
            "host|hostname|dns|name",
            r"not resolved?|resolution|lookup (?:\w+ ){0,2}fail\w+|no such host|not known",
        ),
        Terms("econn(?:reset|refused|aborted)|epipe|e(?:net|host)unreach|eai again|enotfound"),
        Terms("gaierror|getaddrinfo|goaway|rst stream|httpx (?:read|write) error"),
        Terms("http2 protocol error|win error (?:1005[0-4]|1006[015])"),  # in any language
    ),
    Rule(
        "overloaded",
        Kind.TRANSIENT,
        "a service that is overloaded, starting or unavailable",
        SqlState("57P01", "57P02", "57P03"),
        Terms(r"overload\w*|outage|bad gateway|no healthy|retryable true|admin shutdown"),
        Terms("demand|traffic|load(?! factor)", "high|heavy|peak|spikes?|surge|too much"),
        Terms("capacity", f"{SPENT}|(?:at|over|no|insufficient) capacity"),
        Terms(
            UNAVAILABLE,
            rf"{FOR_NOW}|servers?|service|upstream|model unavailable|(?:code|\d+) unavailable",
        ),
        Terms(
            SERVICE,
            "busy|not ready|(?:starting|warming) up|restarting|(?:still|currently) loading|"
            "recovery mode|maintenance|not yet accepting|having (?:problems|trouble|issues)",
        ),
        Terms(f"(?:{SERVICE}) (?:shutting )?down|busy loading|queue full"),
        Terms(f"{RATE_LIMIT}|resource exhausted", unless=A_SETTING),
        Terms(r"empty (?:or \w+ )?(?:response|reply)"),
    ),
    Rule(
        "contention",
        Kind.TRANSIENT,
        "a deadlock, a serialization failure, a held lock or a full connection pool",
        SqlState("40001", "40P01", "53300", "55P03"),
        Terms(r"deadlock\w*|serialization failure|serialize access|(?:write|transaction) conflict"),
        Terms("database|table", "locked"),
        Terms("(?:resource|file) busy|ebusy|code aborted|conflict with recovery"),
        Terms(
            "lock", r"not (?:get|obtain\w*|available)|acqui\w+|contention|held|another|file exists"
        ),
        Terms(
            r"concurrent\w*|another (?:transaction|process|operation)",
            r"updated?|modifi\w+|in progress",
        ),
        Terms("not (?:master|primary)|no primary|leader (?:changed|election)"),
        Terms("connections?|clients|pool", r"too many|slots|exhausted|max\w* (?:\w+ ){0,3}reached"),
    ),
)

# Words that count only when no cause is named above.
VAGUE = (
    Rule(
        "confused-model",
        Kind.MODEL_CONFUSION,
        "an agent framework's report that the model did not follow the protocol",
        Terms("unexpected model behavior|model behavior error|structured output error"),
    ),
    Rule(
        "barred",
        Kind.PERMISSION,
        "advice to supply a key, or anything else that is blocked or disabled",
        Terms(CREDENTIAL, "set|pass|provide|supply|check|needs?|failed"),
        Terms("blocked|disallowed|disabled"),
    ),
    Rule(
        "malformed",
        Kind.INVALID_INPUT,
        "anything else that is called required, unsupported or invalid",
        Terms(
            f"{INPUT}|{FIELD}|format|json|roles?|column|provider|tool (?:calls?|use|result|output)",
            f"{ABSENT}|{MISMATCHED}|{EXCEEDED}|must|should|"
            r"not (?:allowed|permitted|null)|unexpected (?!error|status|resp)\w+",
            unless="retry|retries|attempts",
        ),
        Terms(
            r"pars(?:e|ed|ing|e?able)|decod(?:e|ed|ing)|deserializ\w+",
            f"{FAILED}|not|no",
            f"{INPUT}|{FIELD}|output|response|reply|json|unicode",
        ),
        Terms("tool (?:calls?|use|result|output)", f"{NO}|preceding"),
        Terms("mutually exclusive|not both|not (?:contain|process) (?:nul|image)"),
        Terms(f"{INVALID}|{UNSUPPORTED}|not empty", unless="response|state|transaction"),
        Terms("wrong (?:kind|type|format)|(?:data)?type mismatch|out of range"),
        Terms("expected", "string|array|object|integer|number|list", "got|received"),
        Terms("context", "tokens", "only|holds?|limit"),
        Terms("temperature|top [pk]", "must|between"),
        Terms(r"(?:greater|more) than max\w*|minimum length|not (?:one of|of type)"),
    ),
    Rule(
        "missing",
        Kind.UNRECOVERABLE,
        "anything else that is called missing, removed or incompatible",
        Terms("not (?:found|exists?)|no such|incompatible|not compatible"),
        Terms(f"(?:{_NAMED_THING}|api) (?:deleted|removed|deprecated|shut down)"),
        Terms(f"(?:{MODEL}) not available|not load (?:model|weights|checkpoint)"),
    ),
    Rule("limit", Kind.RESOURCE, "any other limit that is reached", Terms("limit", SPENT)),
)

# These say that a call failed, not why. They wrap lasting causes too, so any cause outranks them.
WRAPPERS = (
    Rule(
        "server-error",
        Kind.TRANSIENT,
        "HTTP 500 or 502, or a server's own error, with no cause named",
        Status(500, 502),
        Terms(f"(?:server|internal) (?:side |ran into |encountered |hit )?(?:{FAILED})"),
        Terms(FAILED, "(?:process|handl)ing your|during processing|on (?:server|our side|our end)"),
    ),
    Rule(
        "no-contact",
        Kind.TRANSIENT,
        "a failure to connect, with no cause named",
        Terms(f"(?:{LINK}|connector|network|proxy|remote protocol) (?:{FAILED})"),
        Terms(r"connect(?:ion)? (?:\w+ ){1,6}failed|(?:error|server|client) not connected"),
        Terms("not (?:connect|reach|establish|fetch)|fetch failed|request to failed"),
        Terms(f"(?:{FAILED}) (?:while |on |in )?(?:connecti(?:ng|on)|communicating|sending)"),
    ),
    Rule(
        "stated-wait",
        Kind.TRANSIENT,
        "nothing but advice to wait before trying again, or word that the fault will pass",
        Terms(r"(?:retry|try again) (?:(?:after|in) \d\w*|in (?:few|moment))"),
        Terms("wait|pause", r"(?:before|then|and) (?:retry\w*|try\w* again)|wait \d+s"),
        Terms(rf"(?:temporary|transient) (?:(?!file|dir)\w+ )?(?:{FAILED}|issue)"),
    ),
)
