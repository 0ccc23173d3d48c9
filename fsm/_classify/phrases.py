"""Sets of synonyms, which the rules combine.

Each is a regular expression over plain words (see `evidence`): lower case, without articles or
auxiliary verbs, with "not" for "cannot", "unable to", "failed to" and their like, and with
"per day" for "each day" and "/day".
"""

# What went wrong.
FAILED = r"errors?|exception|fault|problems?|trouble|fail(?:ed|ure|s|ing)?|went wrong"
NO = r"no|not have|without|lacks?|lacking"
EXCEEDED = (
    r"exceed\w*|surpass\w*|(?:went|gone|goes) (?:over|past|beyond)|too (?:many|much)|"
    r"(?:over|above|beyond|past|(?:more|greater|higher) than) "
    r"(?:\w+ ){0,2}(?:limit|max\w*|quota|allow\w+)"
)
USED_UP = (
    r"exhaust\w*|spent|depleted|consumed|used (?:up|all)|(?:all|fully) used|"
    r"r[au]ns? (?:out|through)|no (?:\w+ ){0,2}(?:left|remain\w*)"
)
SPENT = rf"{EXCEEDED}|{USED_UP}|reach\w*|hit|met|crossed|out of"
SCARCE = (
    r"insufficient|not (?:have )?(?:enough|sufficient)|too (?:low|little|small)|r[au]n out|"
    r"short (?:of|on)|low on|lacks?"
)
MISSING = (
    r"(?<!may )not (?:found|exists?|find|located?|known|recogni[sz]ed)|non ?existent|"
    r"unrecogni[sz]ed|no (?:such|matching)|no (?:\w+ ){1,4}(?:found|exists|named|called)|"
    r"(?<!code )(?<!status )(?<!reason )unknown(?! (?:\w+ )?error| host)"
)
ABSENT = r"missing|required|undefined|unset|not (?:set|provided?|supplied|specified|given)"
WITHDRAWN = (
    r"decommissioned|retired|discontinued|sunset|withdrawn|end of life|support (?:\w+ ){0,5}ended|"
    r"no longer (?:available|accessible|support\w*|exists?|serve[sd]?|offer\w*)|"
    r"not (?:available|supported) (?:any)?more|phased out|superseded|permanently(?! added)"
)
INVALID = r"invalid|not valid|no longer valid|incorrect|malformed|illegal"
MISMATCHED = r"mismatch\w*|not (?:match|conform)\w*|incompatible|not compatible"
UNSUPPORTED = r"unsupported|not (?:\w+ ){0,2}support(?:s|ed)?|no support"
REFUSED = r"denied|refused|rejected|blocked|disallowed|not (?:allowed|permitted|granted)"
NO_RIGHT = rf"unauthori[sz]ed|not (?:authori[sz]ed|entitled)|(?:{NO}) (?:access|permissions?)"
SWITCHED_OFF = r"disabled|deactivated|suspended|inactive|not (?:active|activated|enabled)"
UNAVAILABLE = r"unavailable|not (?:\w+ly )?available"
TOO_BIG = (
    r"too (?:long|large|big)|(?:longer|larger|bigger) than|(?:not|no longer) fits?|too complex"
)
BROKEN = (
    r"reset|refused|abort\w*|clos(?:ed|ing)|lost|broken?|terminat\w+|dropped|interrupted|ended|"
    r"cut|shut|died|severed|stalled|incomplete|premature\w*|unexpected(?:ly| end)|syscall|"
    r"not (?:made|establish\w*|completed?)"
)
BUSY = (
    r"busy|saturated|maintenance|recovery mode|(?:starting|warming|waking) up|shutting down|"
    r"restarting|resuming|not (?:yet accepting|handle (?:your )?request)"
)

# What it went wrong with.
LIMIT = r"limits?|max|maximum|cap|ceiling|allowance|allowed|permitted"
MONEY = r"credits?|balance|budget|funds|money|wallet"
PAID = r"paid|pro|plus|premium|enterprise|billed|paying|subscription|extra usage|payment method"
PLAN = r"(?:your|current|free|paid) plan|subscription|trial|free (?:tier|usage)|premium|included"
CREDENTIAL = (
    r"credentials?|password|secret|jwt|(?:api|access|secret|subscription|license) ?keys?|"
    r"key (?:\w+ ){1,3}api|(?:your|provided|supplied) key|key (?:you|provided|supplied)|"
    r"(?:access|o?auth|authentication|bearer|security|session|refresh|api|id|user|hf|github) token"
)
RIGHT = r"permissions?|(?<!not )access|privileges?|rights?(?! now)|scopes?|authori[sz]ation"
MODEL = r"models?|deployment"
TOOL = r"tools?(?! (?:calls?|use|results?|outputs?|choice|type) )"
STEPS = (
    r"turns?|steps?|iter|iterations?|rounds|cycles|hand ?offs|auto repl\w+|"
    r"(?:tool|model|llm|function) (?:calls?|invocations|executions|uses)"
)
INPUT = (
    r"prompt|request|inputs?|payload|body|messages?|conversation|images?|audio|document|pdf|upload"
)
FIELD = r"param(?:eter)?s?|arg(?:ument)?s?|fields?|propert(?:y|ies)|options?|flags?|schemas?"
SERVICE = (
    r"servers?|service|system|api|upstream|backend|provider|gateway|engine|endpoint|model|"
    r"database|cluster"
)
LINK = (
    r"connections?|connect|socket|stream|transport|transfer|peer|ssl|tls|"
    r"remote (?:end|side|host)|response (?:body|payload)"
)

# When.
SHORT_WINDOW = r"(?:per ?(?:\d+ )?|this )(?:min|minute|second|sec)s?|[tr]pm|[qr]ps"
LONG_WINDOW = (
    r"per ?(?:day|week|month)|daily|weekly|monthly|today|tomorrow|[tr]pd|\d+ hour|"
    r"(?:this|next|for|requests|tokens) (?:day|week|month)|billing (?:period|cycle)"
)
RATE_LIMIT = r"rate ?limit(?:ed|ing)?"
FOR_NOW = r"temporarily|currently|right now|for now|at (?:moment|present)|later|shortly"

# A complaint about a setting, such as "timeout must be positive", is not the thing that it names.
A_SETTING = r"must|invalid|should|positive|negative"
