"""Rules for errors whose status, if they have one, has not decided."""

from .._machine.vocabulary import Kind
from .signs import MISSING, SHORT_WINDOW, SPENT, Rule, Terms

_A_SETTING = "must|invalid|should|positive|negative"
_LINK = "connections?|socket|stream|transport|transfer|connect"

# What a retry cannot cure.
LASTING = (
    Rule(
        "no-tool",
        Kind.TOOL_NOT_FOUND,
        "a tool, command or module that is not there",
        Terms(
            "tools?|function",
            MISSING + "|not (?:registered|available|defined)",
            unless="(?:running|executing|calling) (?:mcp )?tool|tool (?:call id|use id|result)",
        ),
        Terms("no (?:tool|action)(?! (?:calls?|output|result) )|invalid tool name"),
        Terms("command|executable|binary", "not found|not recognized|not installed"),
        Terms(
            "(?:method|module) not found|no module named|cannot find module|(?:error|code) 32601"
        ),
        Terms("spawn", "enoent"),
    ),
    Rule(
        "denied",
        Kind.PERMISSION,
        "permission denied, or failed authentication",
        Terms(
            "permissions?|access|privileges?|scopes?",
            "denied|insufficient|not (?:have|held)|lacks?|missing|requires?",
        ),
        Terms("permission error|not permitted|eacces|eperm|forbidden|denied|read only file system"),
        Terms("unauthori[sz]ed|unauthenticated|not (?:authori[sz]ed|authenticated|logged in)"),
        Terms("(?:not have|no) access|not accessible by|host key verification|read username"),
        Terms("gated repo|must be (?:authenticated|logged in)|access (?:is )?restricted"),
        Terms(
            "auth|authentication|authorization|authenticate|login",
            "error|exception|fail(?:ed|ure|s)?|required|invalid|missing|unable",
            unless="timed out|timeout|reset|refused",
        ),
        Terms("(?:invalid|bad|revoked) token|token (?:is )?invalid", unless="syntax|json|parse"),
    ),
    Rule(
        "invalid",
        Kind.INVALID_INPUT,
        "a failed validation, a bad or unsupported argument, or too many tokens",
        Terms("validat(?:ion|ing)", "errors?|exception|failed"),
        Terms("bad request|unprocessable|request rejected|(?:error|code) 3260[02]|zod error"),
        Terms("invalid (?:request|arguments?|params?|parameters?|input|type|schema|url|value)"),
        Terms("unsupported (?:param\\w*|value|protocol|media|file)|missing schema|illegal header"),
        Terms("not support", "model|tools?|images?|parameters?"),
        Terms(
            "tokens?",
            r"exceed\w*|too many|must be|less than|longer than",
            unless=SHORT_WINDOW + "|window|wait|deadline|timeout",
        ),
        Terms("url|uri|hostname|filename", "invalid|malformed|illegal|incorrect"),
        Terms("constraint", r"violat\w+|failed|fails"),
        Terms("already exists|duplicate (?:key|entry)|syntax error (?:at|in your)"),
    ),
    Rule(
        "exhausted",
        Kind.RESOURCE,
        "a quota or a key's limit used up, with no status that says to wait",
        Terms("quota|(?:your|its) limit", SPENT, unless=SHORT_WINDOW + "|check quota"),
    ),
    Rule(
        "gone",
        Kind.UNRECOVERABLE,
        "a file, model, table or other named thing that is missing, damaged or withdrawn",
        Terms("no longer (?:supported|available|exists)|not found (?:error|exception)|enoent"),
        Terms(
            "resource|repo|repository|models?|image|manifest|database|table|relation|column|index|"
            "collection|bucket|key|file|directory|package|version|branch|ref|project|endpoints?|"
            "object|entity|channel|user|page|path|distribution|container|session|thread|record",
            MISSING + "|no matching",
            unless="unknown (?:\\w+ )?error|(?:code|status) unknown|host|connect\\w*",
        ),
        Terms("corrupt(?:ed)?|disk image is malformed|no endpoints found"),
        Terms("moved permanently|not implemented|unimplemented|too many redirects"),
    ),
    Rule(
        "bug",
        Kind.UNKNOWN,
        "a programming error, even inside a gateway's 500 or connection error",
        Terms("has no attribute|unexpected keyword argument|not (?:subscriptable|iterable)"),
    ),
)

# What may pass by itself.
PASSING = (
    Rule(
        "timeout",
        Kind.TRANSIENT,
        "a timeout",
        Terms("timed ?out|etimedout|deadline (?:exceeded|expired)|timeout (?:error|exception)"),
        Terms(
            "time ?out",
            f"{_LINK}|read|write|pool|request|gateway|i o|handshake|idle|operation|expired|"
            "exceeded|reached|waiting|awaiting|while|during|after|due to|occurred",
            unless=_A_SETTING,
        ),
        Terms("operation too slow|error timeout(?= \\.)|(?:error|code) 32001"),
    ),
    Rule(
        "connection",
        Kind.TRANSIENT,
        "a connection that was refused, reset or cut short, or a failed name lookup",
        Terms(
            _LINK,
            r"reset|refused|abort\w*|clos(?:ed|ing)|lost|broken|terminat\w+|dropped|interrupted|"
            "ended|establish|incomplete",
            unless=_A_SETTING,
        ),
        Terms("(?:connection|connect|connector|network|proxy|transport) error"),
        Terms("httpx (?:read|write) error"),
        Terms("error sending request|not connected to the internet|no internet|network is down"),
        Terms("connect(?:ion)? (?:\\w+ )?fail(?:ed|ure)"),
        Terms("disconnected|broken pipe|h[au]ng up|gone away|fetch failed|failed to fetch"),
        Terms("incomplete (?:read|chunked)|premature(?:ly)? close\\w*|chunked encoding|other side"),
        Terms("(?:unexpected|early) eof(?! while (?:parsing|looking))|eof occurred"),
        Terms("eof", "get|post|head|put|read"),
        Terms("remote protocol error|goaway|rst stream|stream error"),
        Terms("econn(?:reset|refused|aborted)|epipe|e(?:net|host)unreach|unreachable|no route to"),
        Terms("(?:not|failed to|unable to|cannot) (?:connect|reach|resolve host(?:name)?)"),
        Terms("name resolution|gaierror|getaddrinfo|eai again|no such host|service not known"),
    ),
    Rule(
        "overloaded",
        Kind.TRANSIENT,
        "a service that is overloaded, starting, unavailable or failing inside",
        Terms(
            r"overload\w*|high (?:demand|load|traffic)|(?:at|over|no) capacity|capacity exceeded"
        ),
        Terms(
            "(?:service|temporarily|currently|model|code) unavailable|temporary (?:failure|error)"
        ),
        Terms(
            "server|service|system|model",
            "busy|starting up|shutting down|is (?:\\w+ )?loading|not ready",
        ),
        Terms(
            "bad gateway|no healthy upstream|(?:internal )?server (?:had an )?(?:error|exception)"
        ),
        Terms("rate ?limit(?:ing)?|resource (?:has been )?exhausted", unless=_A_SETTING),
        Terms("retryable true|(?:server|service) is unavailable"),
        Terms(r"empty (?:or \w+ )?(?:response|reply)"),
        Terms("error on the server|internal error", r"occurred|encountered|prevented"),
    ),
    Rule(
        "contention",
        Kind.TRANSIENT,
        "a deadlock, a serialization failure, a held lock or a full connection pool",
        Terms("deadlock(?:ed)?|serialization failure|serialize access|write conflict|ebusy"),
        Terms(
            "(?:database|table) is locked|(?:not|unable to) (?:get|obtain|acquire) (?:\\w+ )?lock"
        ),
        Terms("lock", "acquisition|acquiring|contention|held by|another process"),
        Terms("object has been modified|concurrent (?:update|modification)|resource busy"),
        Terms("used by another process"),
        Terms("not (?:master|primary)|no primary|leader (?:changed|election)"),
        Terms("too many (?:clients|connections)|connection slots|pool (?:is )?exhausted"),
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
        "malformed",
        Kind.INVALID_INPUT,
        "a request, field or format that is called required, unsupported or malformed",
        Terms(
            "messages?|fields?|parameters?|arguments?|property|input|prompt|format|schema|json",
            "required|missing|invalid|malformed|unsupported|not (?:supported|allowed)|must",
        ),
        Terms("is not supported"),
    ),
    Rule(
        "stated-wait",
        Kind.TRANSIENT,
        "nothing but advice to wait before trying again",
        Terms(r"(?:retry|try again) (?:(?:after|in) \d\w*|in a (?:few|moment))"),
    ),
)
