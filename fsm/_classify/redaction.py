"""Makes error text fit to store and show."""

from .._limits import MAX_REASON
from .patterns import compiled

_MASK = "[redacted]"
_CUT = " [...] "

_NAME = (
    r"(?i:(?:api|access|secret|private|account|subscription)[-_ ]?key|secret|token|"
    r"pass(?:word|wd|phrase)|credentials?|signature)"
)
_HEADER = r"(?i:authorization|cookie|x-api-key)"
_QUOTE = r"""\\{0,3}["']"""
_VALUE = r"""[^\s"'\\&,;<>(){}\[\]]"""
# Prose has words where a secret has a digit or is very long. A short number is a count.
_RANDOM = rf"(?={_VALUE}{{0,20}}?\d|{_VALUE}{{20}})(?!\d{{1,7}}(?!\w))"

# Each pattern's first group is kept, and the rest of its match is masked.
_SECRETS = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\w+/=\s\\:,]|-(?!-))+",
    r'(://[^\s/:@"]{0,256}:)[^\s/"]{1,2048}(?=@)',
    r"(://)[\w-]{20,256}(?=(?::[^\s/@]{0,64})?@)",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+",
    rf"""({_HEADER}{_QUOTE}\s?[:,]\s?b?{_QUOTE})[^"'\\\n]+""",
    rf"({_HEADER}[:=] ?(?i:bearer|basic|token|bot|key|api-?key|negotiate) ){_VALUE}+",
    rf"({_HEADER}[:=] ?)(?:Digest |AWS4-|[\w.-]{{1,64}}=)[^\n]+",
    rf"({_HEADER}[:=] ?|\b[Bb]earer ){_RANDOM}{_VALUE}{{8,}}",
    rf"""({_NAME}(?:{_QUOTE} ?[:=]| ?=) ?b?{_QUOTE})[^"'\\\n]+""",
    rf"({_NAME}=|[?&](?:key|sig|auth)=|_KEY=|\b(?:Pwd|pwd)=){_VALUE}+",
    rf"((?:{_NAME}(?: provided)? ?[:=] ?|\bkey ?= ?|--{_NAME} )(?:{_QUOTE})?)"
    rf"{_RANDOM}{_VALUE}{{6,}}",
    r"(\s(?:-u|--user) [\w.@-]{1,64}:)[^\s\d]\S*",
    # Keys that their issuers mark with a prefix.
    r"()(?<![A-Za-z0-9])(?:[asr]k[-_]|gsk_|xai-|pplx-|hf_|r8_|gh[pousr]_|github_pat_|glpat-|npm_|"
    r"pypi-|xox[a-z]-|xapp-|tvly-|lsv2_|nvapi-|whsec_|ya29\.)"
    r"(?=[\w-]{0,64}?[\dA-Z]|[a-z]{20}|(?:proj|ant|live|test)[-_])[\w-]{16,}",
    r"()\b(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|(?<!-)eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*)",
)


def redact(text: str) -> str:
    """Masks keys, tokens, passwords and authorization headers, and leaves prose alone."""
    for pattern in _SECRETS:
        text = compiled(pattern).sub(rf"\1{_MASK}", text)
    return text


def clean(text: str) -> str:
    """Redacts, makes the text encodable, and cuts out its middle if it is past `MAX_REASON`."""
    # The first cut saves searching megabytes, and leaves whole any secret that the second splits.
    text = _cut(redact(_cut(text, 32 * MAX_REASON)), MAX_REASON)
    return compiled(r"[\ud800-\udfff]").sub("\ufffd", text)


def _cut(text: str, length: int) -> str:
    half = (length - len(_CUT)) // 2
    return text if len(text) <= length else text[:half] + _CUT + text[-half:]
