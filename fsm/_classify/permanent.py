"""Rules for permanent causes, where a status has not decided."""

from .._machine.vocabulary import Kind
from .phrases import (
    ABSENT,
    CREDENTIAL,
    EXCEEDED,
    FAILED,
    FIELD,
    INPUT,
    INVALID,
    MISMATCHED,
    MISSING,
    MODEL,
    NO,
    NO_RIGHT,
    RATE_LIMIT,
    REFUSED,
    RIGHT,
    SHORT_WINDOW,
    SPENT,
    SWITCHED_OFF,
    TOOL,
    UNAVAILABLE,
    UNSUPPORTED,
    WITHDRAWN,
)
from .signs import Rule, Terms

_NAMED_THING = (
    f"{MODEL}|resource|entity|object|record|key|file|directory|path|page|endpoints?|project|user|"
    "database|schema|table|relation|column|index|collection|bucket|repo|repository|branch|refs?|"
    "revision|package|distribution|version|image|manifest|container|channel|session|thread|id"
)

# What a retry cannot fix.
PERMANENT = (
    Rule(
        "bug",
        Kind.UNKNOWN,
        "a programming error, even inside a gateway's 500 or connection error",
        Terms(
            "(?<!api )(?:key|attribute|unbound local|zero division) error|division by zero|"
            "object no attribute|(?:unexpected keyword|positional) arguments?|local variable|"
            r"not (?:subscriptable|iterable|callable|json serializable)|name \w+ not defined|"
            "index out of range|(?:nil|null) pointer|of undefined|assert(?:ion)? failed|ggml assert"
        ),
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
        Terms(
            "not installed|not import|import error|(?:not|nor) (?:in|on) (?:your )?path|"
            r"(?:no such|unknown|not git) command|sh \d+ (?:\w+ ){1,3}not found|"
            "(?:method|module) not found|(?:no|not find) module|(?:error|code) 32601|"
            r"not (?:\w+ )?in (?:\w+ ){0,2}tool ?(?:set|list|registry)"
        ),
        Terms("spawn|exec", "enoent|no such file|not found"),
    ),
    Rule(
        "exhausted",
        Kind.RESOURCE,
        "a quota or a key's limit used up, with no status that says to wait",
        Terms(
            r"quota|(?:your|key|account) (?:\w+ )?limit",
            SPENT,
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|check quota",
        ),
    ),
    Rule(
        "denied",
        Kind.PERMISSION,
        "permission denied, failed authentication, or a read-only store",
        Terms(
            RIGHT,
            f"{REFUSED}|restricted|revoked|insufficient|not (?:have|held)|lacks?|missing|requires?",
            unless="connection refused",
        ),
        Terms(
            f"denied|forbidden|permission error|no (?:{RIGHT})|not accessible by|{NO_RIGHT}|"
            "unauthenticated|not (?:authed|authenticated?|(?:logg|sign)ed in)|win error 5|"
            "eacces|eperm|host key verification|not read username|protected branch|gated repo|"
            "pg hba|user (?:rejected|declined)|your session expired"
        ),
        Terms("operation|command|action|tool|you|user", "not (?:allowed|permitted)"),
        Terms(r"(?:allow|white) ?list(?:ed)?|allowed (?:director|path|root)\w+", "not|outside"),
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
    ),
    Rule(
        "invalid",
        Kind.INVALID_INPUT,
        "a failed validation or constraint, a bad argument, or too many tokens",
        Terms("validat(?:e|ion|ing)", f"{FAILED}|not validate"),
        Terms(
            r"(?:sql|near \w+) syntax|syntax error (?:at|near)|bad request|unprocessable|"
            "failed precondition|(?:error|code) 3260[02]|data error|"
            "already (?:exists|allocated|in use)|duplicate (?:key|entry|id)|integrity error"
        ),
        Terms(
            f"(?:invalid|unsupported|unknown|unrecognized) (?:request )?(?:{FIELD})|"
            rf"(?:{INVALID}|unsupported) (?:\w+ )?(?:request|input|type|value|media|file|call)"
        ),
        Terms(
            "tokens?",
            f"{EXCEEDED}|must|at most|(?:less|more|longer) than|maximum|shorten|reduce",
            unless=f"{SHORT_WINDOW}|{RATE_LIMIT}|window|wait|deadline|timeout",
        ),
        Terms("dim|dimensions?|dimensionality", rf"{MISMATCHED}|expect\w+|different"),
        Terms("constraint|unique|foreign key|not null", r"violat\w+|failed|fails"),
    ),
    Rule(
        "gone",
        Kind.UNRECOVERABLE,
        "a file, model, table or other named thing that is missing, damaged or withdrawn",
        Terms(
            f"{WITHDRAWN}|not found (?:error|exception)|enoent|enotdir|not directory|data loss|"
            "corrupt(?:ed)?|disk image malformed|not (?:(?:appear to )?git repository|database)|"
            "not (?:yet )?implemented|unimplemented|too many redirects"
        ),
        Terms(
            _NAMED_THING,
            f"{MISSING}|not match (?:file|known)|undefined (?:table|column)",
            unless="fallback|host|socket",
        ),
    ),
)

# Words that count only when no cause is named above.
VAGUE = (
    Rule(
        "confused-model",
        Kind.MODEL_CONFUSION,
        "an agent framework's report that the model did not follow the protocol",
        Terms("unexpected model behavior|model behavior error"),
    ),
    Rule(
        "barred",
        Kind.PERMISSION,
        "advice to supply a key or a variable, or anything else that is blocked or disabled",
        Terms(
            f"{CREDENTIAL}|environment variables?", "set|pass|provide|supply|check|needs?|failed"
        ),
        Terms(f"blocked|disallowed|disabled|(?:{REFUSED}) by|policy violation"),
    ),
    Rule(
        "malformed",
        Kind.INVALID_INPUT,
        "anything else that is called required, unsupported or invalid",
        Terms(
            f"{INPUT}|{FIELD}|format|json|roles?|column|provider|temperature|top [pk]|"
            "content|size|length|tool (?:calls?|use|result|output)",
            f"{ABSENT}|{MISMATCHED}|{EXCEEDED}|must|should|requires|between|"
            r"not (?:allowed|permitted|null)|unexpected (?!error|status|resp)\w+",
            unless="retry|retries|attempts",
        ),
        Terms(
            r"pars(?:e|ed|ing|e?able)|decod(?:e|ed|ing)|deserializ\w+",
            f"{FAILED}|not|no",
            f"{INPUT}|{FIELD}|output|response|reply|json|unicode",
        ),
        Terms("tool (?:calls?|use|result|output)", f"{NO}|preceding"),
        Terms(f"{INVALID}|not empty", unless="response|state|transaction"),
        Terms(
            "wrong (?:kind|type|format)|(?:data)?type mismatch|out of range|mutually exclusive|"
            r"(?:greater|more) than max\w*|minimum length|not (?:one of|of type|both)|"
            f"not (?:contain|process) (?:nul|image)|{UNSUPPORTED}"
        ),
        Terms("expected", "string|array|object|integer|number|list", "got|received"),
    ),
    Rule(
        "missing",
        Kind.UNRECOVERABLE,
        "anything else that is called missing, removed or incompatible",
        Terms(
            "not (?:found|exists?|loaded)|no such|missing|incompatible|not compatible|"
            f"(?:{_NAMED_THING}|api) (?:deleted|removed|deprecated|shut down)|"
            f"(?:{MODEL}) not available|not load (?:model|weights|checkpoint)"
        ),
    ),
    Rule(
        "limit", Kind.RESOURCE, "any other limit that is reached", Terms("(?<!retry )limit", SPENT)
    ),
)
