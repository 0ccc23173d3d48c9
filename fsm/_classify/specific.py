"""Rules that overrule a status and an exception's type: a 429 can be spent quota."""

from .._machine.vocabulary import Kind
from .signs import MISSING, SHORT_WINDOW, SPENT, Rule, Terms, allowance_spent, never_fits

_CREDENTIAL = (
    r"credentials?|password|jwt|(?:api|access|subscription|license) ?keys?|"
    r"(?:access|auth|authentication|bearer|security|session|refresh|oauth|api|id|user) token"
)
_REJECTED = (
    r"invalid|incorrect|wrong|bad|not valid|expired|revoked|missing|malformed|leaked|disabled|"
    r"required|not (?:\w+ )?(?:found|set|provided|configured)|be set|(?:locate|load|find)"
)
_MONEY = r"credits?|balance|budget|funds"
_LONG_WINDOW = r"per ?(?:day|month|week)|daily|weekly|monthly|(?:this|the) month|[tr]pd|\d+ hour"

SPECIFIC = (
    Rule(
        "guardrail",
        Kind.PERMISSION,
        "a guardrail's tripwire",
        Terms("tripwire|pii detection error"),
    ),
    Rule(
        "step-limit",
        Kind.LOOP_DETECTED,
        "an agent's limit on turns, steps, recursion or calls, or a detected loop",
        Terms("graph recursion|recursion limit|(?:tool|model|llm) calls? limits?|error max turns"),
        Terms(
            r"max(?:imum)? (?:\w+ ){0,3}(?:turns?|steps|iter|iterations?|rounds|tool calls)|"
            "(?:turns?|steps?|iterations?) limit",
            SPENT + "|stopped",
        ),
        Terms("usage limit exceeded", "request limit of"),
        Terms("repeat(?:ing|ed)", "same|identical", "actions?|calls?"),
        Terms("loop", "detect(?:ed|ion)|stuck|infinite", unless="event loop|redirects?"),
    ),
    Rule(
        "no-room",
        Kind.RESOURCE,
        "no memory, disk space or file handles left",
        Terms("out of (?:shared |device )?memory|memory error|oom|oomkilled|bad alloc|enomem"),
        Terms(
            "memory",
            r"insufficient|not enough|no available|(?:cannot|not|unable to|failed to) allocate",
        ),
        Terms("memory", "more|less|larger|allowed|limit", SPENT + "|requires|needs|needed"),
        Terms("kv cache", "larger than|full|not enough"),
        Terms("no space left|disk (?:is )?full|disk quota|enospc|edquot"),
        Terms("disk|space|storage", "insufficient|not enough|out of"),
        Terms("emfile|too many open files|sigkill|signal killed"),
        Terms(r"(?<=^ )killed(?= \. $)"),  # all that a shell says of it
    ),
    Rule(
        "too-large",
        Kind.INVALID_INPUT,
        "a request that can never fit the context window or a limit",
        never_fits,
        Terms("context overflow|reduce the length"),
        Terms("context (?:length|window|size|limit)|model len", SPENT + "|max|maximum|longer"),
        Terms(
            "too (?:long|large|big)",
            "prompt|request|input|payload|entity|messages?|body|file|string|text|value|image",
            unless="took|taking|takes|rate is|idle|wait\\w*",
        ),
        Terms("larger than (?:the )?max"),
    ),
    Rule(
        "bad-data",
        Kind.INVALID_INPUT,
        "data that fails its schema or parser, whatever it quotes",
        Terms(r"validation errors? for|output parser (?:exception|error)"),
    ),
    Rule(
        "quota",
        Kind.RESOURCE,
        "spent credit, budget or quota, a billing stop, or a daily or monthly cap",
        Terms(r"insufficient (?:\w+ )?(?:quota|credits?|balance|funds)|payment required"),
        Terms(
            _MONEY,
            SPENT + r"|too low|insufficient|not (?:have )?(?:enough|sufficient|any)",
            unless="(?:retry|thinking) budget|budget tokens|" + SHORT_WINDOW,
        ),
        Terms("(?:no|more) credits|arrearage|余额不足|unpaid|overdue"),
        Terms("billing", "hard limit|not active|inactive|disabled|(?:not|be) enabled"),
        Terms(_LONG_WINDOW, SPENT + "|quota id", unless="per min(?:ute)? limit"),
        Terms(
            "(?:usage|spend|spending|total|plan|cost|session) (?:limits?|cap)",
            SPENT,
            unless="per min(?:ute)?",
        ),
        Terms("limit (?:value )?0(?! \\d)", "quota|requests|tokens?"),
    ),
    Rule(
        "credentials",
        Kind.PERMISSION,
        "a key, token or password that is missing, wrong or expired",
        Terms(_CREDENTIAL, _REJECTED, unless="timed out|timeout|bad gateway|rate limit"),
        Terms(f"no (?:\\w+ )?(?:{_CREDENTIAL})|expired token|token (?:has |is )?expired"),
        Terms("invalid (?:grant|client|auth)|unrecognized client|signature does not match"),
        Terms("access denied exception"),
        Terms("account|organization", "suspended|deactivated|been disabled|must be verified"),
        Terms("location|country|territory", "not supported|unsupported"),
    ),
    Rule(
        "certificate",
        Kind.UNRECOVERABLE,
        "a TLS certificate that cannot be verified, or a peer that does not speak TLS",
        Terms("cert|certificate", r"verif\w+|self signed|expired|unknown authority|issuer"),
        Terms("wrong version number"),
    ),
    Rule(
        "content-policy",
        Kind.INVALID_INPUT,
        "a refusal under a content policy",
        Terms(r"content (?:management )?(?:policy|filter\w*)|safety system|model refusal"),
        Terms("blocked|flagged|violat\\w+", "safety|moderation|usage polic(?:y|ies)"),
        Terms("prohibited content|inappropriate content"),
    ),
    Rule(
        "retired-model",
        Kind.UNRECOVERABLE,
        "a model or deployment that is retired or does not exist",
        Terms("(?:model|deployment) not (?:found|supported)", unless="not have access"),
        Terms("(?:unknown|no such|unsupported) model"),
        Terms(r"model (?:\w+ ){0,6}is not supported", unless=r"param\w*|with|tools?"),
        Terms("model (?:identifier|id|name) is invalid|not a valid model|invalid model"),
        Terms(
            "model|deployment",
            "not exist|decommissioned|retired|discontinued|end of (?:its )?life|"
            "(?:been|is|now) deprecated|no longer (?:available|supported)",
            unless="tool|parameter",
        ),
    ),
    Rule(
        "no-resource",
        Kind.UNRECOVERABLE,
        "a cloud resource that is not found",
        Terms("resource not found exception|no such bucket"),
    ),
    Rule(
        "short-window",
        Kind.TRANSIENT,
        "a limit per minute or second, or on calls at once, even one called a quota",
        Terms("per ?(?:min|minute|second)|[tr]pm|qps", SPENT + "|quota id"),
        Terms("concurren(?:t|cy)", SPENT),
    ),
    Rule(
        "plan-quota",
        Kind.RESOURCE,
        "a plan's quota exceeded, with no short window named",
        Terms("quota", SPENT, "billing|plan|free|trial|upgrade"),
        Terms("quota exceeded (?:error|exception)|(?:status|code|reason|type) quota exceeded"),
        Terms("exceed(?:s|ed) your (?:current )?quota"),
        Terms("subscription|trial|plan", "expired|ended", unless="key|token"),
    ),
    Rule(
        "rate-limit",
        Kind.TRANSIENT,
        "a rate limit or throttling, whatever the status",
        allowance_spent,
        Terms("rate ?limits?", SPENT + "|secondary"),
        Terms("throttl(?:ed|ing)|rate ?limited|too ?many ?requests|rate exceeded|slow down"),
        Terms("request limit exceeded|throughput exceeded|flood (?:wait|control)"),
    ),
    Rule(
        "cut-short",
        Kind.TRANSIENT,
        "a transfer that stalled or broke off, which S3 and aiohttp report as a 400",
        Terms("request timeout when calling|client payload error"),
    ),
    Rule(
        "unknown-tool",
        Kind.TOOL_NOT_FOUND,
        "a call to a tool that the agent does not have",
        Terms("(?:unknown|no such|unavailable) tool(?! (?:type|choice))|not a valid tool"),
        Terms("call (?:\\w+ )?tool", MISSING + "|not in"),
    ),
)
