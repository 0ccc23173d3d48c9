"""Rules that overrule a status and an exception's type: a 429 can be spent quota."""

from .._machine.vocabulary import Kind
from .phrases import (
    A_SETTING,
    ABSENT,
    CREDENTIAL,
    EXCEEDED,
    FIELD,
    INPUT,
    INVALID,
    LIMIT,
    LONG_WINDOW,
    MISSING,
    MODEL,
    MONEY,
    NO,
    PAID,
    PLAN,
    RATE_LIMIT,
    REFUSED,
    SCARCE,
    SHORT_WINDOW,
    SPENT,
    STEPS,
    SWITCHED_OFF,
    TOO_BIG,
    TOOL,
    UNAVAILABLE,
    UNSUPPORTED,
    USED_UP,
    WITHDRAWN,
)
from .signs import Rule, Terms, alone, ends_soon, header, never_fits, status, together

_ANOTHER_LIMIT = "tokens?|context|depth|size|length|memory|usage|spend|cost|retries|timeout"
_ANOTHER_BUDGET = "(?:retry|thinking) budget|budget tokens"
_FOR_MORE = "increase|raise|higher"  # a rate limit's advice on paying for a higher one
_NOT_A_DEMAND = f"{_FOR_MORE}|more|wait"

GUARDRAIL = Rule(
    "guardrail", Kind.PERMISSION, "a guardrail's tripwire", Terms("tripwire|pii detection error")
)

SPECIFIC = (
    Rule(
        "step-limit",
        Kind.LOOP_DETECTED,
        "an agent's limit on turns, steps, recursion or calls, or a detected loop",
        Terms(
            "graph recursion|(?:recursion|loop) limit|error max turns|"
            rf"(?:too many|used (?:up|all)|out of|exceeded) (?:\d+ (?:\w+ )?)?(?:{STEPS})",
            unless=A_SETTING,
        ),
        Terms(
            f"{STEPS}|recursion",
            f"{LIMIT}|budget",
            f"{SPENT}|stopped|not (?:finish|complete)",
            unless=f"{RATE_LIMIT}|{SHORT_WINDOW}|{LONG_WINDOW}|{_ANOTHER_LIMIT}",
        ),
        Terms(
            rf"(?:after|within|at|in) \d+ (?:{STEPS})",
            r"stopp\w+|halted|gave up|not (?:finish|complete|converge)\w*|final answer",
        ),
        Terms("(?:request|tool calls) limit of", "usage limit|next"),
        Terms(
            r"repeat\w*|repetit\w+|reus\w+|in row|consecutive|keeps|\d+ times",
            r"same|identical|itself|detect\w+",
            "actions?|calls?|tool|agent",
        ),
        Terms(r"consecutive (?:\w+ )?(?:errors|failures|mistakes)", r"too many|max\w*|stopp\w+"),
        Terms("agent", "stuck|in circles|no progress"),
        Terms(
            "loop|looping",
            r"detect\w+|stuck|infinite|endless|potential|possible|doom|agent \w+ to",
            unless="event",
        ),
    ),
    Rule(
        "no-room",
        Kind.RESOURCE,
        "no memory, disk space, threads or file handles left",
        Terms(
            r"(?:out of|no) (?:\w+ )?(?:memory|disk|space)|memory error|oom|oomkilled|bad alloc|"
            "alloc(?:ation)? failed|not (?:start|create) new (?:native )?thread|storage limit|"
            "(?:disk|volume|storage|memory|kv cache) (?:full|quota|watermark)|too many open|"
            "enomem|enospc|edquot|emfile|sigkill|signal killed"
        ),
        Terms("memory|v?ram|kv cache|disk|space|storage|paging file", f"{SCARCE}|no room|not fit"),
        Terms(
            "memory|v?ram|[kmgt]i? ?b|bytes|buffer|kv cache",
            r"not allocate|alloc\w+ (?:\w+ ){0,6}failed|no available|memory exhausted",
        ),
        Terms("memory", "more|less|larger|only|limit|too much", rf"{EXCEEDED}|requires|need\w*"),
        alone("killed"),  # all that a shell says of it
    ),
    Rule(
        "too-large",
        Kind.INVALID_INPUT,
        "a request that can never fit the context window or a limit",
        never_fits,
        Terms("context (?:length|window|size|limit)|model len|ctx", f"{SPENT}|max|maximum|full"),
        Terms("context overflow|reduce length|maximum prompt length"),
        Terms(
            TOO_BIG,
            f"{INPUT}|context|entity|file|text|string|value|argument|schema|max|maximum",
            unless=r"took|tak(?:es|ing)|rate(?! limit)|idle|wait\w*",
        ),
    ),
    Rule(
        "bad-data",
        Kind.INVALID_INPUT,
        "a request or settings that fail their schema, whatever they quote",
        Terms("validation errors? for", unless="api key"),
    ),
    Rule(
        "quota",
        Kind.RESOURCE,
        "spent credit, budget or quota, or a billing stop",
        Terms(
            MONEY,
            f"{SPENT}|{SCARCE}|not (?:cover|pay)|negative|empty|zero|(?:{NO}|more) credits?",
            unless=f"{_ANOTHER_BUDGET}|{SHORT_WINDOW}|{RATE_LIMIT}|higher",
        ),
        Terms(
            r"(?:insufficient|not enough|no remaining) (?:\w+ )?quota|unpaid|overdue|past due|"
            rf"arrear\w*|top up|recharge|(?:buy|purchase|add) (?:more )?(?:{MONEY})|\w*余额不足\w*",
            unless=_FOR_MORE,
        ),
        Terms(
            "billing|payment",
            rf"{SWITCHED_OFF}|hard limit|billing error|enable|off|require[sd]|declined",
            unless=_FOR_MORE,
        ),
        Terms(r"limit (?:value )?0(?! \d)", "quota|requests|tokens?"),
    ),
    Rule(
        "short-wait",
        Kind.TRANSIENT,
        "any limit that says it will lift within five minutes",
        together(ends_soon, Terms("limits?|limited|quota|ratelimit", f"{SPENT}|rate limited")),
        unless=status(401, 402),
    ),
    Rule(
        "quota",
        Kind.RESOURCE,
        "a daily or monthly cap, or a usage limit",
        Terms(
            LONG_WINDOW,
            f"{LIMIT}|limited|quota|rate ?limit|tokens|requests",
            f"{SPENT}|quota id|limited to|only",
            unless="per min(?:ute)? limit",
        ),
        Terms(
            "(?:usage|spend|spending|total|plan|trial|free|cost|session) (?:limits?|cap)",
            f"{SPENT}|passed",
            unless=f"{SHORT_WINDOW}|concurrent",
        ),
    ),
    Rule(
        "credentials",
        Kind.PERMISSION,
        "a key or token that is missing, wrong or expired, or an account that is barred",
        Terms(
            CREDENTIAL,
            f"{INVALID}|{MISSING}|{ABSENT}|{SWITCHED_OFF}|wrong|bad|empty|expired|revoked|leaked|"
            "rejected|must set|not (?:load|verify|configured|accepted)",
            unless=f"timeout|bad gateway|{RATE_LIMIT}",
        ),
        Terms(
            rf"no (?:\w+ )?(?:{CREDENTIAL}|auth)|expired (?:key|token)|re ?authenticat\w+|"
            "(?:key|token|signature|login|sign in) (?:expired|revoked|blocked)|"
            "invalid (?:grant|client|auth)|unrecognized client|access denied exception"
        ),
        Terms(
            "account|organi[sz]ation|(?:your|this) (?:project|workspace)",
            f"{SWITCHED_OFF}|banned|(?:must|to|not) verified",
        ),
        Terms(
            "countr(?:y|ies)|territor(?:y|ies)|(?:user|your|in) (?:location|region|area)",
            f"{UNSUPPORTED}|{UNAVAILABLE}|not offered",
        ),
    ),
    Rule(
        "certificate",
        Kind.UNRECOVERABLE,
        "a TLS certificate that cannot be verified, or a peer that does not speak TLS",
        Terms("cert|certificate", r"verif\w+|self signed|expired|authority|issuer"),
        Terms(
            "ssl|tls",
            "wrong version number|not (?:enabled|supported)|unsupported protocol|cipher mismatch",
        ),
    ),
    Rule(
        "content-policy",
        Kind.INVALID_INPUT,
        "a refusal under a content policy",
        Terms(
            r"content (?:management )?(?:policy|filter\w*)|model refusal|"
            "(?:prompt|content|response) (?:blocked|flagged|exists risk)"
        ),
        Terms(
            r"safe(?:ty|guards?)|moderation|recitation|(?:usage|ai|our) (?:polic|guidel)\w+",
            rf"{REFUSED}|flagged|violat\w+|against|withheld|filter\w*|triggered|reasons?|due to",
        ),
        Terms("prohibited|inappropriate|unsafe|harmful|sensitive|filtered", "content|prompt"),
    ),
    Rule(
        "short-window",
        Kind.TRANSIENT,
        "a limit per minute or second, or on calls at once, even one called a quota",
        Terms(f"{SHORT_WINDOW}|concurren(?:t|cy)", f"{SPENT}|quota id|limited to"),
    ),
    Rule(
        "plan-quota",
        Kind.RESOURCE,
        "a plan that is used up, has ended or does not cover the call, with no short window named",
        together(
            Terms("quota", SPENT, unless="check quota"), Terms(f"{PLAN}|plan|billing|free|upgrade")
        ),
        Terms(f"{PLAN}|your (?:account|quota)", USED_UP, unless="rate|ratelimit|retries|time"),
        Terms(
            r"out of (?:\w+ )?(?:usage|quota)|exceed(?:s|ed) your (?:current )?quota|"
            "quota exceeded (?:error|exception)|(?:status|code|reason|type) quota exceeded"
        ),
        Terms("free (?:plan|tier|quota|users|accounts?)", "not (?:available|have|supported|use)"),
        Terms(
            f"{PLAN}|plan package",
            r"expired|ended|trial over|not (?:yet )?include\w*|requires|plan required",
            unless="key|token",
        ),
        Terms(
            PAID, r"requir\w+|only (?:\w+ )?(?:for|to|on|with)|needs?|must", unless=_NOT_A_DEMAND
        ),
        Terms(
            "upgrade|subscribe|add payment method",
            "to (?:use|access|unlock|continue)|for access",
            unless=f"{_NOT_A_DEMAND}|version|cli|client|sdk",
        ),
    ),
    Rule(
        "exhausted",
        Kind.RESOURCE,
        "advice to upgrade, with no word of a limit or a wait",
        Terms("upgrade", "plan|account"),
        unless=Terms(
            f"{_NOT_A_DEMAND}|limit(?:s|ed)?(?! error)|too many|again|retry|busy|capacity"
        ),
    ),
    Rule(
        "rate-limit",
        Kind.TRANSIENT,
        "a rate limit or throttling, whatever the status",
        together(status(403), header("x-ratelimit-remaining", "0")),  # as GitHub marks one
        Terms("rate|ratelimit", f"{SPENT}|secondary|faster", "limits?|ratelimit|rate exceeded"),
        Terms(
            "throttl(?:ed|ing)|cooling down|rate ?limited|too ?many ?(?:requests|calls)|"
            "(?:request limit|throughput) (?:exceeded|reached)|abuse detection|slow down"
        ),
        Terms(
            "rate|requests?|calls|messages", r"too (?:quickly|fast|often|frequent\w*)|faster than"
        ),
    ),
    Rule(
        "unknown-tool",
        Kind.TOOL_NOT_FOUND,
        "a call to a tool that the agent does not have",
        Terms(f"(?:unknown|no such|non ?existent|{UNAVAILABLE}|not valid) tool(?! type| choice)"),
        Terms(rf"(?:call|tried|requested|asked for) (?:\w+ )?(?:{TOOL})", f"{MISSING}|not in"),
    ),
)

RETIRED = Rule(
    "retired",
    Kind.UNRECOVERABLE,
    "a model, deployment or cloud resource that is retired or does not exist",
    Terms(
        MODEL,
        f"{MISSING}|{WITHDRAWN}|deprecated|removed|shut down|no endpoints",
        unless=f"{FIELD}|tools?|function|key|file|module|host|fallback|code model|unavailable",
    ),
    Terms(
        "(?:model|resource) not found|no such bucket|"
        f"(?:{INVALID}|unsupported) model|model (?:identifier|id|name) (?:{INVALID})"
    ),
    Terms(r"model (?:\w+ ){0,6}not supported", unless=r"param\w*|with|tools?"),
)
