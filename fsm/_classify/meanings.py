"""The ways of saying one thing, which the rules combine.

Each is a regular expression over plain words (see `evidence`): lower case, without articles or
auxiliary verbs, and with "not" for "cannot", "unable to", "failed to" and their like.
"""

# What went wrong.
FAILED = r"errors?|exception|fault|problem|fail(?:ed|ure|s|ing)?"
EXCEEDED = (
    r"exceed\w*|surpass\w*|(?:over|above|beyond|past) (?:\w+ ){0,2}(?:limit|max\w*|quota|allow\w+)|"
    r"(?:went|gone) (?:over|past)|too (?:many|much)"
)
SPENT = (
    rf"{EXCEEDED}|reach\w*|hit|met|crossed|exhaust\w*|spent|depleted|consumed|used (?:up|all)|"
    r"r[au]ns? (?:out|through)|out of|no (?:\w+ ){0,2}(?:left|remaining)"
)
SCARCE = r"insufficient|not (?:have )?(?:enough|sufficient)|too (?:low|little)|r[au]n out"
MISSING = (
    r"not (?:found|exists?|find|located?|known|recogni[sz]ed)|non ?existent|unrecogni[sz]ed|"
    r"no (?:such|matching)|no (?:\w+ ){1,4}(?:found|exists|named|called)|"
    r"(?<!code )(?<!status )(?<!reason )unknown(?! (?:\w+ )?error)"
)
WITHDRAWN = (
    r"decommissioned|retired|discontinued|sunset|withdrawn|end of life|support (?:\w+ ){0,5}ended|"
    r"no longer (?:available|supported|exists|served|offered)|not available any ?more"
)
INVALID = r"invalid|not valid|no longer valid|incorrect|malformed|illegal"
UNSUPPORTED = r"unsupported|not (?:\w+ ){0,2}support(?:s|ed)?|no support"
REFUSED = r"denied|refused|rejected|blocked|not (?:allowed|permitted|granted)"
UNAVAILABLE = r"unavailable|not (?:\w+ly )?available"
TOO_BIG = r"too (?:long|large|big)|(?:longer|larger|bigger) than|(?:not|no longer) fits?"
BROKEN = (
    r"reset|refused|abort\w*|clos(?:ed|ing)|lost|broken?|terminat\w+|dropped|interrupted|ended|"
    r"cut|shut|incomplete|premature\w*|unexpectedly|not (?:made|establish\w*)"
)

# What it went wrong with.
LIMIT = r"limits?|max|maximum|cap|allowance|allowed"
MONEY = r"credits?|balance|budget|funds"
CREDENTIAL = (
    r"credentials?|password|jwt|(?:api|access|secret|subscription|license) ?keys?|"
    r"key (?:\w+ ){1,3}api|(?:your|provided|supplied) key|"
    r"(?:access|auth|authentication|bearer|security|session|refresh|oauth|api|id|user) token"
)
MODEL = r"models?|deployment"
TOOL = r"tools?(?! (?:calls?|use|results?|outputs?|choice|type) )"
STEPS = r"turns?|steps?|iter|iterations?|rounds|(?:tool|model|llm|function) calls?"
INPUT = r"prompt|request|inputs?|payload|body|messages?|conversation|image|upload"
FIELD = r"param(?:eter)?s?|arg(?:ument)?s?|fields?|propert(?:y|ies)|options?|schemas?"
SERVICE = r"servers?|service|system|api|upstream|backend|provider|gateway|engine|endpoint|model"
LINK = r"connections?|connect|socket|stream|transport|transfer|peer|remote (?:end|side|host)"

# When.
SHORT_WINDOW = r"(?:per ?|this |each )(?:min|minute|second|sec)|[tr]pm|[qr]ps"
LONG_WINDOW = (
    r"per ?(?:day|week|month)|daily|weekly|monthly|today|[tr]pd|\d+ hour|"
    r"(?:this|for|requests|tokens) (?:day|week|month)"
)
RATE_LIMIT = r"rate ?limit(?:ed|ing)?"
FOR_NOW = r"temporar\w+|currently|right now|for now|at (?:moment|present)|later|shortly"

# A complaint about a setting, such as "timeout must be positive", is not the thing that it names.
A_SETTING = r"must|invalid|should|positive|negative"
