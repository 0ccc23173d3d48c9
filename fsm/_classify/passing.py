"""Rules for failures that pass by themselves."""

from .._machine.vocabulary import Kind
from .meanings import (
    A_SETTING,
    BROKEN,
    FAILED,
    FOR_NOW,
    INVALID,
    LINK,
    RATE_LIMIT,
    SERVICE,
    SPENT,
    UNAVAILABLE,
)
from .signs import Alone, Rule, Status, Terms, Together, ends_soon, is_refused

_PARTS_OF_A_REPLY = "choices|candidates|generations?|chunks|completion|content|response|messages"

# These look lasting by their status or their words, and are not.
DISGUISED = (
    Rule(
        "misreported",
        Kind.TRANSIENT,
        "a passing fault that is reported as a 400, a `PermissionError` or invalid content",
        Terms("request timeout when calling|client payload error"),
        Terms(  # the rest of what botocore retries
            "occurred (?:limit exceeded exception|bandwidth limit exceeded|idp communication error|"
            "request timeout exception|transaction in progress|prior request not complete)"
        ),
        Terms("used by another process|win error 3[23]"),
        Together(
            Status(500), Terms("model", "produced|generated|returned|output|content", INVALID)
        ),
        Terms("run", "already (?:have )?active|while run"),
    ),
    Rule(
        "lost-session",
        Kind.TRANSIENT,
        "an MCP or browser session that its server no longer knows",
        Terms(
            "session (?:id )?(?:not found|terminated|lost|not exist|no longer (?:exists|valid))|"
            "(?:no valid|invalid|unknown|stale|expired) (?:mcp )?session id|not find session|"
            "mcp session (?:expired|closed)|no transport found for session",
            unless="log ?in|sign in|cookie|token|resume",
        ),
        unless=Status(401, 403),
    ),
    Rule(
        "empty-reply",
        Kind.TRANSIENT,
        "a model's reply that is empty, or a stream that ends early",
        Terms(
            "empty|blank",
            "responses?|reply|completion|stream|choices|candidates|(?:model|llm) returned",
            unless="prompt|input|must|(?:not|non) empty|key|token",
        ),
        Terms(
            r"(?:no|without|zero|not (?:contain|return|provide|receive|get|produce|include)) "
            rf"(?:\w+ )?(?:{_PARTS_OF_A_REPLY})",
            "model|llm|stream|streaming|provider|api|ended|returned|"
            "(?:in|from) response|response not?",
            unless="prompt|input|must|request no|support",
        ),
        Terms(
            "stream|streaming|streamed",
            r"(?:finished|completed|stopped|ended) (?:without|before|early|with)|truncated|"
            "(?:no|missing) finish reason|idle|not complete",
        ),
        unless=is_refused,
    ),
    Rule(
        "browser",
        Kind.TRANSIENT,
        "a browser page that crashed, closed or navigated away",
        Terms(
            "(?:page|target|tab|renderer|browser) (?:process )?(?:crash(?:ed)?|closed)",
            unless="launch",
        ),
        Terms(
            "context destroyed|frame (?:got )?detached|detached frame|another navigation|"
            "page navigat(?:ing|ed)|not find context with|stale element|not attached to dom"
        ),
        Terms("net err (?:aborted|network|socket|http2|quic|tunnel)"),
    ),
)

PASSING = (
    Rule(
        "timeout",
        Kind.TRANSIENT,
        "a timeout",
        Terms(
            "timed ?out|etimedout|took too long|too slow|stopped responding|(?:error|code) 32001"
        ),
        Terms(r"out of time|time (?:limit (?:\w+ ){0,3}|)(?:exceeded|reached)"),
        Terms(r"exceeded (?:\w+ ){0,2}time"),
        Alone(r"(?:\w+ )?timeout"),
        Terms(
            "time ?out|deadline",
            f"{LINK}|{FAILED}|{SPENT}|read|write|request|gateway|i o|handshake|idle|pool|"
            r"operation|"
            r"expired|passed|a?waiting|while|during|after|due to|occurred|performing",
            unless=f"{A_SETTING}|with timeout",
        ),
        Terms(
            r"no (?:\w+ )?(?:response|reply|answer)|not (?:respond|reply|answer)\w*",
            "within|after|in time|servers?|service|api|upstream|host",
        ),
        Terms(
            r"not (?:complete|finish|start|become|come|load|initiali[sz]e|receive)\w*",
            r"in time|(?:within|in|after) (?:\d+ )?\d+ ?(?:m?s|sec\w*|min\w*)|within \d+",
        ),
    ),
    Rule(
        "connection",
        Kind.TRANSIENT,
        "a connection that was refused, reset or cut short, or a failed name lookup",
        Terms(LINK, BROKEN, unless=f"{A_SETTING}|(?:on|to|already) closed"),
        Terms("response|ssl|tls", r"ended early|premature\w*|(?:closed|shut|ended) unexpectedly"),
        Terms("(?:closed|broken) resource error|(?:type|api) error terminated"),
        Terms("disconnect(?:ed)?|broken pipe|h[au]ng up|gone away|no route to"),
        Terms("unreachable|not reachable"),
        Terms("socket", "no such file"),  # its server is not up yet
        Terms("network|internet", "down|changed|no internet|offline"),
        Terms("incomplete (?:read|chunked)|premature close|chunked encoding|other side closed"),
        Terms("eof", "unexpected|early|occurred|detected|get|post|read", unless="parsing|looking"),
        Terms(
            "host|hostname|dns|(?:in|err|domain|remote) name|name (?:or service|resolution)",
            r"not resolved?|resolution|lookup (?:\w+ ){0,2}fail\w+|no such host|not known",
        ),
        Terms("server misbehaving|servfail|eservfail|nodename nor servname|bad record mac"),
        Terms("econn(?:reset|refused|aborted)|epipe|e(?:net|host)unreach|eai again|enotfound"),
        Terms("gaierror|getaddrinfo|goaway|rst stream|httpx (?:read|write) error"),
        Terms("http2 protocol error|win error (?:1005[0-4]|1006[015])"),  # in any language
    ),
    Rule(
        "overloaded",
        Kind.TRANSIENT,
        "a service that is overloaded, starting or unavailable",
        Terms(r"overload\w*|outage|bad gateway|no healthy|admin shutdown|tryagain"),
        Terms("retryable (?:true|error)", unless="non|not|no"),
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
        Terms(
            r"not (?:yet |become )?(?:ready|healthy)|cold start|waking up|loading model|"
            r"before initialization complete|"
            r"still (?:starting|initiali[sz]ing|loading|provisioning|booting|warming)",
            unless="failed|error loading",
        ),
        Terms("not (?:yet )?(?:connected|initiali[sz]ed|started|running|available|up)", "yet"),
        Terms(
            "no (?:available|free|idle|eligible) (?:runner|worker|slot|instance|replica|device)s?|"
            "no brokers"
        ),
    ),
    Rule(
        "contention",
        Kind.TRANSIENT,
        "a deadlock, a serialization failure, a held lock or a full connection pool",
        Terms(r"deadlock\w*|serialization failure|serialize access|(?:write|transaction) conflict"),
        Terms("database|table|423", "locked"),
        Terms("modified", "latest version"),
        Terms("(?:resource|file) busy|ebusy|code aborted|aborted 409|conflict with recovery"),
        Terms(
            "lock", r"not (?:get|obtain\w*|available)|acqui\w+|contention|held|another|file exists"
        ),
        Terms(
            r"concurrent\w*|conflicting|another (?:git )?(?:transaction|process|operation)",
            r"updated?|modifi\w+|in progress|running",
        ),
        Terms("not (?:master|primary)|no primary|leader (?:changed|election)"),
        Terms("connections?|clients|pool", r"too many|slots|exhausted|max\w* (?:\w+ ){0,3}reached"),
    ),
)

# These say that a call failed, not why. They wrap lasting causes too, so any cause outranks them.
WRAPPERS = (
    Rule(
        "server-error",
        Kind.TRANSIENT,
        "HTTP 500 or 502, or a server's own error, with no cause named",
        Status(500, 502),
        Terms(
            f"(?:server|internal|upstream) (?:side |operation |ran into |encountered )?(?:{FAILED})"
        ),
        Terms("(?:server|provider|upstream) returned error"),  # MCP's client hides the status
        Terms(
            FAILED, "(?:process|handl)ing your|during (?:processing|streaming)|on (?:server|our)"
        ),
    ),
    Rule(
        "conflict",
        Kind.TRANSIENT,
        "HTTP 409 from OpenAI's, Anthropic's or LiteLLM's client, which take it for a held lock",
        Together(Status(409), Terms("open ai error|anthropic error|error code 409|litellm")),
    ),
    Rule(
        "no-contact",
        Kind.TRANSIENT,
        "a failure to connect, with no cause named",
        Terms(f"(?:{LINK}|connector|network|proxy|remote protocol) (?:{FAILED})"),
        Terms(r"connect(?:ion)? (?:\w+ ){1,6}failed|(?:error|server|client) not connected"),
        Terms("not (?:connect|reach|establish|fetch)|fetch failed|request to failed"),
        Terms(f"{SERVICE}|host|site", "not reached"),
        Terms(f"(?:{FAILED}) (?:while |on |in )?(?:connecti(?:ng|on)|communicating|sending)"),
    ),
    Rule(
        "stated-wait",
        Kind.TRANSIENT,
        "nothing but advice to wait before trying again, or word that the fault will pass",
        ends_soon,
        Terms(
            r"(?:retry|try (?:\w+ ){0,2}again) (?:(?:after|in) (?:\d\w*|few|moment)|later|shortly)|"
            "you retry your request"
        ),
        Terms("wait|pause", r"(?:before|then|and) (?:retry\w*|try\w* again)"),
        Terms(rf"(?:temporary|transient) (?:(?!file|dir)\w+ )?(?:{FAILED}|issue)"),
    ),
)
