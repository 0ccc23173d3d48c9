"""Turns an error, or a passage of text, into the evidence that rules match."""

from collections.abc import Mapping

from attrs import evolve, field, frozen

from . import attributes, parsers
from .attributes import attribute, text_of
from .patterns import compiled
from .redaction import clip, uncoloured

LONGEST_CHAIN = 32
# A mistake in the program. Its message quotes names and values, which prove nothing.
BUG = (
    r"(?:Key|Index|Attribute|Name|UnboundLocal|Assertion|ZeroDivision|Recursion|Reference)Error\b"
    r"|SyntaxError\b(?!.{0,200}JSON)|TypeError: .{0,200}"
    r"(?:argument|object|operand|propert|not a function|(?:must|should) be|(?i:unsupported))"
    r"|[\w.: ]{0,80}APIConnectionError: '\w{1,64}'$"  # LiteLLM's wrapping of a KeyError
    r"|ValueError: (?:invalid literal|could not convert|substring|.{0,12}values to unpack)"
)
_STATUS = r"([45]\d\d)(?!\w|[.,:/-]\d)"
# After a mere "error", a number that goes on as "500 rows" or "512 MB" is a count.
_NO_COUNT = r"(?! (?!(?:models/|status|error|page))[a-z]+\b(?![.-]\w)| [KMG]i?B\b)"
_STATUS_PATTERNS = (
    rf"\s\[{_STATUS}(?:\]: | \])",
    rf"\b{_STATUS} (?:GET|POST|PUT|DELETE) http",  # Google's clients
    rf"error occurred \({_STATUS}\)",  # botocore, when a reply has no code of its own
    rf"(?<!ValueError): {_STATUS} (?:[A-Z][a-z]+\s{{1,9}}[a-z]|(?:- )?\[?\{{)",
    r"(?i:(?<!exit )(?:status|code)(?: of| was)?|http(?:/[\d.]{1,3}|.?error|.?exception)?|"
    rf"(?:api|returned) error|(?:responded|failed) with)\W{{1,6}}{_STATUS}(?! (?:rows|items|ms))",
    rf"(?:(?i:(?<!value)error|exception|response|returned|failed)\W{{1,4}}|^\W{{0,2}})"
    rf"{_STATUS}{_NO_COUNT}",
    rf"(?<![\w.]){_STATUS}\W{{1,3}}(?i:client error|server error|bad (?:req|gate)|unauthorized|"
    r"payment req|forbidden|(?-i:Not Found)|too many req|internal server|service unav|"
    r"gateway time|status code|error resp|web server)",
)
_SQLSTATE = r"(?i:sql ?state)\W{1,4}([\dA-Z]{5})\b"
# What follows these is a model's own text, in which a status means nothing.
_BEFORE_MODEL_TEXT = r"OutputParserException|StructuredOutput|ToolRetryError|Invalid JSON when pars"
# Settings, the arguments of a client or a function, an API's envelope, a schema, or a web page.
_NOT_FROM_A_MODEL = (
    r"validation errors? for (?:(?!(?:int|str|float|bool)\b)[a-z_]\w*+(?![\[-])|\w{0,60}"
    r"(?:Settings|Config|Configuration|Options|Env|Params|Arguments|Client|Embeddings|OpenAI|"
    r"Chain|Executor|Crew|Agent|Usage|Chunk|Delta|JSONRPC\w*|"
    r"Chat(?:[A-Z]\w*(?:AI|ic|ma)|Completion\w*))\b)"
    r"|in metaschema|requests\.exceptions\.|APIResponseValidation|chat\.completion|npm ERR"
    r"|json response body|\[DONE\]"
    r"|(?i:<!doctype|token '?<|MCP server|to connect|(?:read|load)ing \S{1,200}\.json)"
)
# The program's own data, if it is named before the parser's complaint, which may quote anything.
_OWN_DATA = (
    r"(?i)\A(?:(?!\b(?:l?lm|model|output|answer|reply|tool|JSON\w*Error)\b)[^\n{]){0,200}?"
    r"(?:\w\.(?:jsonc?|lock)\b|\b(?:config\w*|settings|credentials|cache|manifest|environment)\b)"
)
_QUOTED = (
    r"\b(?:[a-z]{2,12}://|url: /)[^\s\"'\\]+|(?<![\w/.-])\.{0,2}//?[\w.-]++/[\w./-]+|host='[^'\s]*"
    r"|\[(?:SQL|parameters): .*|\btest_\w+|(?<![\w-])[\w-]++\.(?:py|[jt]s|go|rs|rb|sh)\b"
    # Printed headers, Playwright's log, botocore's count of its tries, and adverts.
    r"|(?i:headers)\W{1,4}(?:\w*Headers\w*\()?\{[^{}]{0,4000}\}|must-revalidate|Call log:(?s:.*)"
    r"|\(reached max retries: \d+\)|(?<=[Tt]ier )today|(?<=[Uu]pgrade )today|(?<=plan )today"
    r"|Invalid `[^`]{1,200}` invocation"  # how Prisma begins every error
    # Types that libraries raise for anything, and the keys that every JSON error body has.
    r"|\b(?:Value|Runtime|Internal|litellm\.(?:exceptions\.)?APIConnection)Error\b"
    r"|(?<=[\"'])(?:message\\?[\"']:|param\\?[\"']: ?(?:None|null))"
)
_NEGATION = (
    r"(?:\b(?:ca|wo))?n\\?['\u2019]t\b|\b(?:cannot|(?:unable|not able|failed|impossible) to)\b"
)
_PER = r"(?:\b(?:each|every) |/ ?)(?=(?:sec|second|min|minute|day|week|month)\b)"
_FILLER = frozenset(
    {"a", "an", "any", "the", "its", "that", "is", "are", "was", "were", "be", "been"}
    | {"being", "has", "had", "do", "does", "did", "can", "could"}
)


@frozen
class Evidence:
    """An error's `text`, the same as plain `words`, and what its structure says."""

    text: str
    words: str = ""
    statuses: frozenset[int] = frozenset()
    headers: Mapping[str, str] = field(factory=dict)
    sqlstate: str = ""
    wait: float | None = None
    first_status: int | None = None  # the reply's own, where it also quotes another
    not_from_a_model: bool = False  # what failed to parse or validate was not a model's output


def of_text(text: str) -> Evidence:
    plain = uncoloured(text)
    if compiled(BUG).match(plain):
        return Evidence(text)
    sqlstate = compiled(_SQLSTATE).search(plain)
    statuses = _statuses(compiled(_BEFORE_MODEL_TEXT).split(plain)[0])
    return Evidence(
        text,
        _words(plain),
        frozenset(statuses),
        first_status=next(iter(statuses), None),
        sqlstate=sqlstate[1] if sqlstate else "",
        not_from_a_model=_is_not_from_a_model(plain),
    )


def of_exception(error: BaseException, length: int) -> Evidence:
    """Reads at most `length` characters of its text."""
    text = clip("\n".join(filter(None, [describe(error), attributes.body(error)])), length)
    if parsers.flaws(error):
        return _of_parser(error, text)
    if not (said := of_text(text)).words:
        return said
    status = attributes.status(error)
    return evolve(
        said,
        words=said.words + _words(". ".join(attributes.labels(error))),
        statuses=said.statuses | {status} if status else said.statuses,
        first_status=status or said.first_status,
        headers={**said.headers, **attributes.headers(error)},
        sqlstate=attributes.sqlstate(error) or said.sqlstate,
    )


def _of_parser(error: BaseException, text: str) -> Evidence:
    """A parser's message quotes the data, so what counts is where the data came from."""
    document = text_of(attribute(error, "doc"))[:1_000]
    response = parsers.response_read(error)
    if response is None and not attributes.is_page(document):
        first_line = text.partition("\n")[0]
        if parsers.is_about_settings(error) or compiled(_NOT_FROM_A_MODEL).search(first_line):
            return Evidence(text, _words(text), not_from_a_model=True)
        return Evidence(text, _words("output parser"))
    status = attributes.status(response)
    statuses = frozenset([status] if status and status >= 400 else _statuses(document))
    # A whole page in place of JSON may be the wrong address, which waiting does not fix.
    words = "web page" if attributes.is_page(document) or statuses else "response ended early"
    return Evidence(
        text, _words(words), statuses, attributes.headers(response), not_from_a_model=True
    )


def describe(error: BaseException) -> str:
    name, message = type(error).__name__, text_of(error)
    return f"{name}: {message}" if message else name


def reason_for(error: BaseException) -> str:
    """The error in words, with its HTTP status even if its message leaves that out."""
    reason, status = describe(error), attributes.status(error) or 0
    is_unsaid = status >= 400 and not compiled(rf"\b{status}\b").search(reason)
    return f"{reason} (HTTP {status})" if is_unsaid else reason


def chain(error: BaseException) -> list[BaseException]:
    """The error, then what it was raised from, and so on."""
    links = [error]
    while len(links) < LONGEST_CHAIN:
        cause = attribute(links[-1], "__cause__")
        if not isinstance(cause, BaseException) or id(cause) in map(id, links):
            break
        links.append(cause)
    return links


def handled(error: BaseException) -> BaseException | None:
    """What was being handled when `error` was raised, unless `error` is a fault of the handler."""
    context = attribute(error, "__context__")
    if not isinstance(context, BaseException) or attribute(error, "__suppress_context__"):
        return None
    if type(error) is ValueError and parsers.flaws(context):  # the usual way to reword a parser
        return None if _is_not_from_a_model(text_of(error)) else context
    faulty = type(error) in (ValueError, TypeError) or compiled(BUG).match(type(error).__name__)
    return None if faulty else context


def outline(error: BaseException) -> tuple[object, ...]:
    """What errors that differ only in their ids and counts have in common."""
    if isinstance(error, BaseExceptionGroup) or attribute(error, "stderr") is not None:
        return (id(error),)
    text = text_of(error)
    ends = compiled(r"\b(?![45]\d\d\b)[^\W\d]*+\d\w*").sub("", text[:200] + text[200:][-100:])
    return type(error), ends, attribute(error, "status_code")


def _words(text: str) -> str:
    """Spells `RateLimitError`, `rate_limit_error` and `Rate-limit error` alike.

    Every word has a space on each side, and a full stop stands where a sentence ends. Grammar is
    normalised, so that "couldn't be found" and "was not found" are both "not found". Addresses,
    files, tests and SQL are left out: `/docs/rate-limits` is not a rate limit.
    """
    text = compiled(_QUOTED).sub(" ", text).replace("\\n", " ")
    text = compiled(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})").sub(" ", text).lower()
    text = compiled(_PER).sub(" per ", compiled(_NEGATION).sub(" not", text))
    sentences = dict.fromkeys(compiled(r"[.!?]\s").split(text))
    return " " + " . ".join(map(_without_filler, sentences)) + " . "


def _without_filler(sentence: str) -> str:
    return " ".join(word for word in compiled(r"[^\W_]+").findall(sentence) if word not in _FILLER)


def _is_not_from_a_model(text: str) -> bool:
    return any(compiled(pattern).search(text) for pattern in (_NOT_FROM_A_MODEL, _OWN_DATA))


def _statuses(text: str) -> list[int]:
    """In the order in which the text gives them."""
    found = (each for form in _STATUS_PATTERNS for each in compiled(form).finditer(text))
    return [int(each[1]) for each in sorted(found, key=lambda each: each.start(1))]
