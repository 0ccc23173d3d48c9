"""Makes error text fit to store and show."""

import re

from .._limits import MAX_REASON
from .patterns import compiled

_MASK = "[redacted]"
_CUT = " [...] "
# A terminal's colour code, as it is printed or as a repr or JSON spells it.
_COLOUR = r"(?:\x1b|\\{1,2}(?:x1[bB]|u001[bB]|033))(?:\[[\d;:?]{0,32}[A-Za-z]|\(B)"

# Names of secrets.
_PASSWORD = r"(?i:pass(?:word|wd|phrase)|(?:db|user|admin|root|smtp|key|store)[-_.]?(?:pass|pwd?))"
_NAME = (
    r"(?:(?i:(?:api|access|secret|private|account|subscription|signing|encryption|master|auth|"
    rf"licen[sc]e)[-_ ]?key|secret|token|credentials?|signature)|{_PASSWORD}|_PASS|_PWD|_KEY|_PAT)"
)
_VARIABLE = (  # SECRET_KEY_BASE and API_KEY_2, but not PASSWORD_FILE
    r"(?<![A-Z])(?:PASSWORD|SECRET|TOKEN|API_?KEY)"
    r"(?:_(?!FILE|PATH|DIR|UR[LI]|NAME|TYPE|LIMIT|MAX|MIN|COUNT|TTL|EXPIR|ID)[A-Z\d]{1,16}){1,3}"
)
_HEADER = r"(?i:authorization|cookie|x-(?:\w{1,20}-){0,3}(?:key|token|secret|auth))"
_FLAG = rf"(?<![\w-])--?(?:(?!no-|ask-|max-)\w{{1,20}}-){{0,3}}(?:{_NAME}|pass|pwd?|auth|bearer)"
_GAP = r"(?:\s|\\[nrt])*+"  # around a `:` or `=`, as it is printed or as a repr spells it
_SPACE = r"(?:[^\S\r\n]|\\t)"  # within a line
_BREAK = rf"""(?:{_SPACE}++|\\{{0,3}}["'],{_GAP}b?\\{{0,3}}["'])"""  # between arguments
_SHORT_FLAG = (  # these letters mean a password only to these programs
    rf"\b(?:(?:mysql\w{{0,8}}|mariadb)\b[^\n|;&]{{0,200}}?[ \"']-p|sshpass{_BREAK}-p{_BREAK}?+|"
    rf"(?:(?:docker|podman|az|registry){_BREAK}login|mongo\w{{0,8}})\b[^\n|;&]{{0,200}}?[ \"']-p"
    rf"{_BREAK}|redis-cli\b[^\n|;&]{{0,200}}?[ \"']-a{_BREAK})"
)

# Their values.
_QUOTE = r"""\\{0,3}["']"""
_QUOTED = (  # from just after a quote to its partner, or to the end of a line that was cut
    r"""(?:(?<=\\["'])(?:[^"'\\\n]|\\{2,3}[^\n])++"""
    r"""|(?<=")(?:[^"\\\n]|\\.)++|(?<=')(?:[^'\\\n]|\\.)++)"""
)
_OPENING = rf"(?:bytearray\()?b?{_QUOTE}"
_PLAIN = r"""[^\s"'\\&,;<>(){}\[\]]"""
_WORD = (  # with any punctuation inside it, up to the next `&name=` or a closing bracket
    rf"""(?![<\[]|(?:None|null|True|False)\b|{_OPENING}|[({{]\[redacted)"""
    r"""(?:(?![&;,][\w ]{1,32}=|[,;)\]}>]{1,8}(?![^\s"'\\])|\\[nr"'\\])[^\s"'])++"""
)
# Prose has words where a secret has a digit or is very long. A short number is a count.
_RANDOM = rf"(?={_PLAIN}{{0,20}}?\d|{_PLAIN}{{20}})(?!\d{{1,7}}(?!\w))"
_NOT_PROSE = (  # "--password is required", "[--token TOKEN]", "--token $TOKEN"
    r"(?![-$]|[A-Z_]{1,32}\b(?![^\s\]])|(?i:is|was|and|or|to|for|with|when|if|in|on|not|must|can|"
    r"cannot|flag|option|argument|instead|requires?|required|missing|invalid|unset|string|"
    r"you|the|that|has|does|needs|should|given|provided|expects|value)\b)"
)
# A mere `key` is as often a record's, so its value must look random, and be no UUID or commit.
_ANY_KEY = r"(?<!idempotency_)(?<!cache_)(?<![^\W_])key"
_KEY_SHAPED = (
    r"(?![\da-f]{12}4[\da-f]{3}[89ab][\da-f]{15}\b|[\da-f]{40}\b)"
    r"(?=[\w+/-]{0,24}?(?=[A-Za-z]{0,19}\d)(?=\d{0,19}[A-Za-z])[A-Za-z\d]{20}[\w+/=-]*+(?!\.\w))"
)
_NOT_A_PORT = r"(?!\d{1,5}(?![^\s/?#\"',)]))"
_USER = r"""[^\s/:"'\[]{0,256}+:"""
_UP_TO_HOST = r"""(?:[^\s"']|["'](?![,:}\]])){1,512}(?=@(?!sha256:))"""
_ELLIPSIS = r"(?:\.\.\.|\u2026)"
_PREFIX = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][\dA-D]))(?:[asr]k[-_]|gsk_|xai-|pplx-|hf_|r8_|"
    r"gh[pousr]_|github_pat_|glpat-|npm_|pypi-|xox[a-z]-|xapp-|tvly-|lsv2_|nvapi-|whsec_|ya29\.|"
    r"GOCSPX-|dckr_pat_|shpat_|hvs\.|pcsk_)"
)

# Each pattern's first group is kept, and the rest of its match is masked.
_PRIVATE_KEYS = (  # also with their first lines cut off
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:[\w+/=\s\\:,]|-(?!-))+",
    r"()(?<![\w+/=])(?:[\w+/=]{1,76}+(?:\r?\n|\\n)){1,100}+(?=-----END [A-Z ]{0,20}PRIVATE KEY)",
)
_ADDRESSES = (
    rf"(://{_USER}){_NOT_A_PORT}{_UP_TO_HOST}",
    rf"((?<!http)(?<!https)(?<!ws)(?<!wss)://{_USER})[^\s\"'?=]{{1,256}}(?=@(?!sha256:))",
    rf"(://{_USER}){_NOT_A_PORT}[^\s\"'@]{{1,256}}(?={_ELLIPSIS})",
    rf"((?<!http)(?<!https)://{_USER})(?!\d)(?:[^\s@]{{1,64}} ){{1,3}}[^\s@]{{1,64}}"
    r"(?=@[\w.-]{1,128}[:/]\w)",
    r"(://)[\w-]{20,256}(?=(?::[^\s/@]{0,64})?@)",
    r"(\w:)[^\s:]{1,128}(?=@tcp\()",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+",
    rf"([?&](?:key|sig|auth|pass|pwd)=){_PLAIN}+",
)
_HEADER_IS = rf"{_HEADER}{_SPACE}*+[:=]{_SPACE}*+"
_HEADERS = (
    rf"({_HEADER}(?:{_QUOTE}{_GAP}(?:[:,]|=>)|{_GAP}=){_GAP}\[?b?{_QUOTE}){_QUOTED}",
    rf"({_HEADER_IS}\[?(?:{_QUOTE})?(?i:bearer|basic|token|bot|key|api-?key|negotiate){_SPACE}++)"
    rf"{_PLAIN}+",
    rf"({_HEADER_IS})(?:Digest |AWS4-|[\w.-]{{1,64}}=)[^\n]+",
    rf"({_HEADER_IS}(?:{_QUOTE})?(?:[A-Z][\w-]{{1,20}}{_SPACE}++)??|\b[Bb]earer(?:{_SPACE}++|%20))"
    rf"{_RANDOM}{_PLAIN}{{8,}}",
)
_ARGUMENTS = (
    rf"((?:{_FLAG}{_BREAK}|{_SHORT_FLAG})(?:{_QUOTE})?+)(?:(?!-){_QUOTED}|{_NOT_PROSE}{_WORD})",
    rf"""([\s"'](?:-u|--(?:proxy-)?user)(?:=|{_BREAK})["']?[\w.@-]{{1,64}}:)(?!\d+\b){_WORD}""",
)
_NAMED = (  # assignments, JSON, reprs, XML and SQL
    rf"((?:{_NAME}|{_VARIABLE}|\b(?:pass|pwd|passcode|auth|bearer|jwt))"
    rf"(?:{_QUOTE}{_GAP}(?::|=>?)|{_GAP}=>?|{_QUOTE},{_GAP}{_QUOTE}[Vv]alue{_QUOTE}:)"
    rf"{_GAP}{_OPENING}){_QUOTED}",
    # A list or a mapping of secrets.
    rf"((?:(?i:(?:api|access|secret)[-_]?keys|secrets|passwords|cookies)|{_NAME})"
    rf"(?:{_QUOTE}{_GAP}:|{_GAP}=){_GAP}[\[{{(])(?=b?{_QUOTE})[^\]}})\n]++",
    rf"((?:{_PASSWORD}{_GAP}:{_GAP}|(?:PASSWORD|IDENTIFIED BY){_SPACE}++|"
    rf"auth=[(\[]b?{_QUOTE}[^\"'\\]{{1,64}}{_QUOTE},{_GAP}b?){_QUOTE}){_QUOTED}",
    rf"""(["'][\w-]{{0,40}}?{_NAME}=)(?:[^"'\\\n=]|=(?!\w))++(?=\\{{0,3}}["'][,\]])""",
    rf"((?:{_NAME}|{_VARIABLE}|\b[Pp]wd|;PWD|--pass|_PW|_AUTH)=)(?:\{{[^}}\n]{{1,256}}\}}|{_WORD})",
    rf"(\b(?:PASS|pass)=)(?!\d{{1,5}}\b){_WORD}",  # a short number counts the tests that pass
    rf"((?:(?:{_NAME}|{_VARIABLE})(?: provided)?{_GAP}[:=]|\({_QUOTE}\w{{0,20}}?{_NAME}{_QUOTE},)"
    rf"{_GAP}(?:b?{_QUOTE})?){_RANDOM}(?={_PLAIN}{{6}}){_WORD}",
    rf"({_ANY_KEY}(?:{_QUOTE}{_GAP}:|{_GAP}=){_GAP}(?:b?{_QUOTE})?){_KEY_SHAPED}{_WORD}",
    rf"((?:(?m:^)[ \t-]{{0,16}}[\w.]{{0,40}}?{_PASSWORD}|_PASS|{_HEADER})"
    rf"{_SPACE}*+[:=]{_SPACE}++)"
    rf"{_NOT_PROSE}{_WORD}(?=[\r\n\"']|$)",
    rf"({_PASSWORD}{_QUOTE}{_GAP}:{_GAP})\d+",
    rf"(<\w{{0,20}}?{_NAME}>)[^<\n]{{1,2048}}(?=</)",
    rf"({_NAME}\n  [^\n]{{0,300}}? input_value={_QUOTE}){_QUOTED}",  # a field that Pydantic refused
)
_PREFIXED = (  # keys that their issuers mark, whole or with their middle left out
    rf"(){_PREFIX}(?=[\w-]{{0,64}}?[\dA-Z]|[a-z]{{20}}|(?:proj|ant|live|test)[-_])"
    rf"(?:[\w-]{{4,}}+{_ELLIPSIS}[\w-]*|[\w-]{{16,}})",
    r"()(?:(?<![\w-])|(?<=\\[nrt]))"
    rf"(?:A[KS]IA[A-Z0-9]{{16}}|AIza[\w-]{{30,}}|(?:AIza|eyJ)[\w.-]{{6,64}}{_ELLIPSIS}[\w.-]*"
    r"|eyJ[\w-]{8,}+\.[\w-]++(?:\.[\w-]*)?)",
)

# The patterns are slow to compile and to search for. Each group has a keyword in lower case,
# which any text that it matches must have.
_STEM = r"(?:key|secret|token|credentials?|signature|pass(?:word|wd|phrase)?|pwd?|_pat|auth)"
_BY_KEYWORD = {
    r"private key": _PRIVATE_KEYS,
    r"://[^\s/]{0,256}[:@]|@tcp|hook|telegram|[?&](?:key|sig|auth|pass|pwd)=": _ADDRESSES,
    rf"authorization|cookie|bearer|x-[\w-]{{0,63}}?{_STEM}": _HEADERS,
    rf"-\w{{0,12}}?[-_ .]?(?:{_STEM}|bearer)|-u(?:ser)?\b|mysql|mariadb|sshpass|login|mongo|"
    r"redis-cli": _ARGUMENTS,
    rf"(?:{_STEM}|authorization|cookie|passcode|bearer|jwt)s?(?:_[a-z\d]{{1,16}}){{0,3}}"
    r"(?: provided)?[^\S\n]*+[\\\"'=:>\n]|identified by": _NAMED,
}


def redact(text: str) -> str:
    """Masks keys, tokens, passwords and authorization headers, and leaves prose alone."""
    masked = plain = uncoloured(text)  # a colour code can separate a name from its value
    lower = plain.lower()
    groups = (group for word, group in _BY_KEYWORD.items() if compiled(word).search(lower))
    named = [pattern for group in groups for pattern in group]
    for pattern in (*named, *_PREFIXED):
        masked = compiled(pattern).sub(_masked, masked)
    return text if masked == plain else masked


def _masked(found: re.Match[str]) -> str:
    return (found[1] or "") + _MASK


def uncoloured(text: str) -> str:
    return compiled(_COLOUR).sub("", text)


def clean(text: str) -> str:
    """Redacts, makes the text encodable, and cuts out its middle if it is past `MAX_REASON`."""
    text = redact(clip(text, 64 * MAX_REASON))
    if len(text) > MAX_REASON:
        half = (MAX_REASON - len(_CUT)) // 2
        text = text[:half] + _CUT + text[-half:]
    return compiled(r"[\ud800-\udfff]").sub("\ufffd", text)


def clip(text: str, length: int) -> str:
    """Cuts the middle out of text that is not redacted yet.

    What the cut splits is dropped too, since half a secret can no longer be recognised: the last
    word before it, and after it the rest of the line, or of a long line the next few words. The
    last of those goes whole, however long it is, and so do any further lines of a key.
    """
    if len(text) <= length:
        return text
    half = (length - len(_CUT)) // 2
    head, tail = text[:half], text[-half:]
    head = compiled(r"^\S{0,512}").sub("", head[::-1])[::-1]
    split = r"""^[^\n]{0,64}\S{0,2048}[^\s"']*+(?:\s++[\w+/=]{40,}+(?!\S))*+"""
    return head + _CUT + compiled(split).sub("", tail)
