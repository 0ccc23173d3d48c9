"""Rules for transient failures."""

from .._machine.vocabulary import Kind
from .phrases import (
    A_SETTING,
    BROKEN,
    BUSY,
    FAILED,
    FOR_NOW,
    LINK,
    RATE_LIMIT,
    SCARCE,
    SERVICE,
    SPENT,
    UNAVAILABLE,
)
from .signs import Rule, Sign, Terms, alone, ends_soon, opening, status, together

NO_CAUSE = "no-cause"

_AGAIN = r"(?:retry|resend|resubmit|(?:try|send|submit) (?:\w+ ){0,2}again)"
_REMOTE = "api|provider|upstream|gateway|server|service|llm|model|stream(?:ing)?"
_ENGINE = "runner|engine|llama|vllm"
_ENDED = "exited|terminated"
_BY_CHOICE = "users?|operator|caller|manually|keyboard|sigint"
# All that is left of an API's error that has no message: names of types and of empty fields.
_BLANK = r"(?:\w+ ){0,2}(?:errors?|exceptions?)|type|code|param|null|none|undefined|object|unknown"


def _transient(name: str, description: str, *signs: Sign, unless: Sign | None = None) -> Rule:
    return Rule(name, Kind.TRANSIENT, description, *signs, unless=unless)


# These look permanent by their status or their words, and are not.
LOOK_PERMANENT = (
    _transient(
        "misreported",
        "a transient fault that is reported as a 400, a `PermissionError` or invalid content",
        Terms(  # the rest of what botocore retries
            "occurred (?:(?:bandwidth )?limit exceeded|idp communication|request timeout|"
            "transaction in progress|prior request not complete)"
        ),
        Terms(
            r"used by another process|win error 3[23]|client payload error|time ?out while down\w+"
        ),
        Terms("model", "produced|generated", "invalid content"),
        Terms("retry(?:ing)?", "(?:may|might|should) (?:solve|help|succeed|fix)"),
        together(status(503), Terms("no (?:available )?channels?", "available")),
        Terms("run", "already (?:have )?active|while run"),
    ),
    _transient(
        "lost-session",
        "an MCP or browser session that its server no longer knows",
        Terms(
            r"session (?:id |(?:[a-z]*+\d\w* ){1,9})?"
            "(?:not (?:found|exist)|terminated|lost|no longer)|"
            r"(?:no valid|invalid|unknown|stale|expired) (?:\w+ ){0,2}session id|"
            r"(?:not find|found for) session|(?:mcp|3\d{4}) session (?:expired|closed)|"
            "request server not initialized",
            unless="log ?in|sign in|cookie|token|resume",
        ),
        unless=status(401, 403),
    ),
    _transient(
        "empty-reply",
        "a model's reply that is empty, or a stream that ends early",
        Terms(
            "empty|blank|(?:returned|response) (?:none|null|nothing)",
            "responses?|reply|completion|stream|choices|candidates|llm|empty content|"
            "model returned|from model",
            unless="prompt|input|must|(?:not|non) empty|key|token|name",
        ),
        Terms(
            r"(?:no|without|zero|not (?:contain|return|provide|receive|get|produce|include)) "
            r"(?:\w+ )?(?:choices|candidates|generations?|chunks|completion|content|response|"
            "messages?|output|text|finish reason)",
            r"model|llm|stream\w*|provider|api|ended|(?<!tool )returned|received|generated|"
            r"(?:in|from) response|response (?:not?|contain\w+)",
            unless="prompt|input|must|request no|support|provided(?! by)|text found|not stream",
        ),
        Terms(r"stream\w*", "(?:finished|stopped) (?:without|before)|truncated|idle|finish reason"),
        unless=status(*range(400, 500)),
    ),
    _transient(
        "browser",
        "a browser page that crashed, closed or navigated away",
        Terms(
            r"(?:page|target|tab|renderer|browser|context|frame|element|node) (?:process |got )?"
            "(?:crash(?:ed)?|closed|destroyed|detached|navigat(?:ing|ed)|not attached)|"
            "(?:detached|stale) (?:frame|element)|another navigation|not find context with",
            unless="launch",
        ),
        Terms("(?:net err|ns binding|ns error) (?:aborted|net|network|socket|http2|quic|tunnel)"),
    ),
)

# Outranks the general words for a permanent cause: a tool that is "temporarily unavailable" exists.
SAID_TO_BE_TEMPORARY = _transient(
    "overloaded",
    "a fault that is said to be temporary",
    Terms(
        rf"(?:temporar(?:il)?y|transient) (?:{UNAVAILABLE}|{FAILED}|issue|not|blocked)|"
        rf"(?:{SERVICE}) currently unavailable|(?<!non )(?<!not )retryable (?:true|error)"
    ),
)

TRANSIENT = (
    _transient(
        "timeout",
        "a timeout",
        Terms(
            r"e?timed ?out|(?:took|taking) (?:too long|longer)|too slow|(?:error|code) 32001|"
            r"ttl exhausted|time allotted|allotted time|"
            r"out of time|time (?:limit (?:\w+ ){0,3})?(?:exceeded|reached)|"
            r"exceeded (?:\w+ ){0,2}time|waited \d+ \w+ for|\w*超时\w*"
        ),
        alone(rf"(?!{A_SETTING}|unknown)(?:\w+ ){{0,3}}timeout"),
        Terms(
            "time ?out|deadline",
            f"{LINK}|{FAILED}|{SPENT}|read|write|request|gateway|i o|handshake|idle|pool|"
            "operation|expired|passed|a?waiting|while|during|after|within|due to|occurred",
            unless=f"{A_SETTING}|with timeout",
        ),
        Terms(
            r"(?:no|not receive) (?:\w+ )?(?:response|reply|answer)|"
            r"(?:not|stopped) (?:respond|reply|answer)\w*",
            "within|after|in time|servers?|service|api|upstream|host|stopped",
        ),
        Terms(
            r"not (?:complete|finish|start|become|come|load|initiali[sz]e|receive|listen)\w*",
            r"in time|(?:in|after) (?:\d+ )?\d+ ?(?:m?s|sec\w*|min\w*|attempts)|within \d\w*",
        ),
    ),
    _transient(
        "connection",
        "a connection that was refused, reset or cut short, or a failed name lookup",
        Terms(LINK, BROKEN, unless=f"{A_SETTING}|(?:on|to|already) closed|by user"),
        Terms(
            r"connection (?:reset|refused|broken)|invalid json response body|"
            r"response (?:ended|interrupted)|(?:closed|broken) resource error|"
            r"(?:type|api) error terminated|disconnect(?:ed)?(?! before completion \w)|"
            r"broken pipe|h[au]ng up|gone away|no route to|unreachable|"
            r"not reachable|(?:bad|no internet) connection|network (?:down|changed|offline)"
        ),
        alone("terminated"),  # all that Node's `fetch` says of a body that was cut
        Terms("socket", "no such file"),  # its server is not up yet
        Terms(
            r"incomplete (?:read|chunked|json segment)|premature close|chunked encoding|"
            r"other side closed|end of stream|error decoding response body|invalid index pack"
        ),
        Terms("eof", "unexpected|early|occurred|detected|get|post|read", unless="parsing|looking"),
        Terms(
            "host|hostname|dns|lookup|(?:in|err|domain|remote) name|name (?:or service|resolution)",
            r"not (?:resolved?|known|lookup)|resolution|lookup (?:\w+ ){0,2}(?:fail\w+|try again)|"
            "(?:no such|unknown) host|misbehaving",
        ),
        Terms(  # the codes of systems and libraries, which are the same in any language
            "econn(?:reset|refused|aborted)|epipe|e(?:net|host)(?:unreach|down|reset)|eai again|"
            "enotfound|e?servfail|nodename nor|gaierror|getaddrinfo|goaway|rst stream|"
            "bad record mac|http(?:x|core) (?:read|write) error|http2 protocol error|"
            "win error (?:1005[0-4]|1006[015])|client os error"
        ),
    ),
    _transient(
        "overloaded",
        "a service that is overloaded, starting or unavailable",
        Terms(
            r"overload\w*|outage|bad gateway|no healthy|admin shutdown|tryagain|queue full|"
            rf"(?:{SERVICE}) down|busy loading|rejected execution|(?:breaker|circuit) open|"
            r"no (?:available|free|idle|eligible) (?:runner|worker|slot|instance|device|node)s?|"
            r"no brokers|rebalancing|\w*繁忙\w*"
        ),
        Terms("demand|traffic|load(?! factor)", "high|heavy|peak|spikes?|surge|too much"),
        Terms("capacity|system resource", f"{SPENT}|{SCARCE}|(?:at|over|no) capacity"),
        Terms(
            UNAVAILABLE,
            rf"{FOR_NOW}|servers?|service|upstream|leader|(?:provider|model|code|\d+) unavailable",
        ),
        Terms(f"{SERVICE}|node|pod", f"{BUSY}|having (?:problems|trouble|issues)", unless="died"),
        Terms(f"{RATE_LIMIT}|resource exhausted", unless=A_SETTING),
        Terms(
            r"not (?:yet |become )?(?:ready|healthy)|cold start|waking up|loading model|"
            r"before initialization complete|not (?:connected|started|running|available|up) yet|"
            r"not yet (?:connected|initiali[sz]ed|started|running|available)|"
            r"(?:still|currently) (?:start|initiali[sz]|load|provision|boot|warm)ing",
            unless="failed|error loading",
        ),
    ),
    _transient(
        "contention",
        "a deadlock, a serialization failure, a held lock or a full connection pool",
        Terms(
            r"deadlock\w*|serialization failure|serialize access|(?:write|transaction) conflict|"
            "(?:resource|file|sqlite) busy|ebusy|etxtbsy|code aborted|aborted 409|"
            "(?:already|update|operation) in progress|stale file handle|"
            "conflict with recovery|not (?:master|primary)|no primary|leader (?:changed|election)"
        ),
        Terms(
            "lock(?:ed)?",
            r"database|table|423|not (?:get|obtain\w*|available|lock)|acqui\w+|contention|held|"
            "another|file exists",
            unless="account|exists not create",
        ),
        Terms(
            r"concurrent\w*|conflicting|latest version|(?:another|separate) (?:git )?"
            "(?:transaction|process|operation|request)",
            r"updated?|modifi\w+|in progress|running",
        ),
        Terms(
            "connections?|clients|pool",
            r"too many|slots|exhausted|max\w* (?:\w+ ){0,3}(?:reached|connections)",
        ),
    ),
)

# These say that a call failed, not why. They wrap permanent causes too, so any cause outranks them.
WRAPPERS = (
    _transient(
        "server-error",
        "HTTP 499, 500 or 502, or a server's own error, with no cause named",
        status(499, 500, 502),
        Terms(
            r"(?:server|internal|upstream|backend|(?:finish|stop) reason|type api) "
            rf"(?:side |operation |ran into |encountered )?(?:{FAILED})|"
            "(?:server|provider|upstream) returned error"  # MCP's client hides the status
        ),
        Terms(
            f"{FAILED}|provider not",
            r"(?:process|handl)\w* your|during (?:processing|streaming)|on (?:server|our)",
        ),
    ),
    _transient(
        "server-died",
        "a model server's process that died, unless it could not load the model",
        Terms(
            rf"(?:{_ENGINE}|model|worker|actor|server|backend|background loop) (?:\w+ ){{0,2}}"
            "(?:crash(?:ed)?|died|dead|errored|unloaded|shut down|no longer running|"
            f"unexpectedly (?:stopped|{_ENDED})|(?:stopped|{_ENDED}) unexpectedly)|"
            rf"(?:{_ENGINE}) (?:\w+ ){{0,2}}(?:{_ENDED}|background task failed)"
        ),
        unless=Terms(r"(?:not|error) (?:load|start|initiali[sz])\w*|startup|illegal instruction"),
    ),
    _transient(
        NO_CAUSE,
        "a request that was aborted, or an API's error that says nothing",
        Terms(
            r"abort error|err aborted|(?:request|operation|fetch|response) aborted|"
            "context canceled|cancell?ed by (?:server|upstream|peer)",
            unless=_BY_CHOICE,
        ),
        opening(rf"(?:\w+ ){{0,3}}(?:api|sse) (?:\w+ )?error(?: (?:{_BLANK})){{0,12}}"),
        Terms(r"(?:request|(?:api|llm|model) call) failed(?= \.| request id)"),
        Terms(
            r"(?:invalid|incomplete|malformed) (?:json )?response|response (?:\w+ ){0,2}"
            "(?:invalid|incomplete)|unexpected (?:api response|line)",
            "api|server|upstream|provider|gateway|body",
        ),
        Terms("(?:unknown|unexpected|unspecified) error", _REMOTE, unless="mcp|tool"),
        Terms(rf"stream(?:ing)? (?:\w+ ){{0,2}}(?:{FAILED})|disconnected|something went wrong"),
        Terms("response", "not (?:get|receive|provided?|returned?) (?:response|by|from)"),
        unless=status(*range(400, 500)),
    ),
    _transient(
        "conflict",
        "HTTP 409 from OpenAI's, Anthropic's or LiteLLM's client, which take it for a held lock",
        together(status(409), Terms("open ai error|anthropic error|error code 409|litellm")),
    ),
    _transient(
        "no-contact",
        "a failure to connect, with no cause named",
        Terms(
            rf"(?!ssl|tls)(?:{LINK}|link|connector|network|proxy|remote protocol) "
            rf"(?:{FAILED}|issues?|refused)|"
            rf"(?:{FAILED}) (?:while |on |in )?(?:connecti(?:ng|on)|communicating|sending)|"
            r"connect(?:ion)? (?:\w+ ){1,6}failed|(?:error|server|client|tool|model) not connected|"
            rf"not (?:connect|reach|establish|fetch)|(?:{SERVICE}|host|site) not reached|"
            "fetch failed|request to failed"
        ),
    ),
    _transient(
        "stated-wait",
        "nothing but advice to try again, or word that the fault will pass",
        ends_soon,
        Terms(
            rf"{_AGAIN} (?:(?:after|in) (?:\d\w*|few|moment)|later|shortly)|you retry your|"
            rf"(?:wait|pause) (?:\w+ ){{0,6}}(?:before|then|and) (?:retry\w*|try\w* again)|"
            rf"(?:temporary|transient) (?!file|dir)\w+ (?:{FAILED}|issue)|"
            r"\w*(?:稍后再|稍后重|请重|然后重)试\w*"
        ),
        # A bare "try again" counts only where the sender admits that it knows no cause.
        together(
            Terms(rf"(?:unexpected|unknown) error|(?:request|response) (?:{FAILED})|not handled"),
            Terms(rf"(?:\.|please) {_AGAIN}(?= (?:\.|or|and) )"),
        ),
    ),
)
