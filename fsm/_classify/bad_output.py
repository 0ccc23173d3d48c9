"""Rules for a model's output that cannot be used. They go first, since the error quotes it."""

from functools import partial

from .._machine.vocabulary import Kind
from .phrases import ABSENT, FAILED, INVALID, MISMATCHED, MISSING
from .signs import Rule, Terms, is_not_from_a_model, status

BAD_OUTPUT = "bad_output"
_bad_output = partial(Rule, BAD_OUTPUT, Kind.LOGIC)

_ANSWER = (
    r"(?:model|l?lm|ai|agent|assistant)(?: s)? (?:output|response|reply|answer|completion)|"
    "structured output|response schema|edit format|json output|code (?:snippet|blob)"
)
_SEARCH_TEXT = (
    "old (?:str|string|text)|(?:string|text|content) to replace|expected lines|"
    "find context(?! with)|"
    "(?:search|search replace|target|exact|original|specified) "
    "(?:text|string|blocks?|content|snippet|patterns?)|match for edits?|similar match"
)

_CALL = r"(?:tool|function)(?: s)? (?:calls?|use|inputs?|arg(?:ument)?s|param(?:eter)?s|action)"
_GIVEN = r"inputs?|arg(?:ument)?s?|param(?:eter)?s?"
_UNUSABLE = (
    rf"{INVALID}|{MISMATCHED}|unparse?able|not (?:pars|decod|validat)\w+|parsing|"
    f"validation (?:{FAILED})"
)
# The conversation or a tool's definition that the program sent, or a server's check of a request.
_NOT_THE_MODELS = r"messages?|history|ids?|results?|definition|choice|support\w*|32602|request"

FAILED_EDIT = _bad_output(
    "an edit or patch that does not apply",
    Terms(
        _SEARCH_TEXT,
        rf"{MISSING}|not (?:\w+ )?(?:match|appear|unique)|no (?:\w+ )?match\w*|occurrences?|"
        "matches|multiple|identical|same|must match",
    ),
    Terms("occurrences|matches|appears", "unique|ambiguous|more context|replace all"),
    Terms(
        "patch|hunks?|diff|edits?|replacement",
        r"not appl\w+|(?:patch|edit|hunk \d+|hunks?|verification) failed|no valid patches|"
        "(?:corrupt|invalid|malformed) (?:patch|hunk|diff)|no replacement|introduced new",
        unless="denied|permission|read only|timed out|timeout|connection|no such file",
    ),
    Terms(
        "file",
        r"(?:modified|changed) (?:\w+ ){0,3}(?:since|on disk)|unexpectedly modified|"
        "not read yet|must read file",
    ),
    unless=status(*range(400, 600)),
)

# Ranks low, as its cause may be a tool that does not exist or a service that is down.
SPENT_TOOL_RETRIES = _bad_output(
    "a tool that the model kept calling wrongly", Terms(r"tool (?:\w+ ){1,6}exceeded max retries")
)

BAD_OUTPUTS = (
    _bad_output(
        "a provider's report that it could not use what its model wrote, whatever the status",
        Terms(
            "failed generation|tool use failed|json validate failed|malformed function call|"
            r"(?:not|error(?: while)?) (?:pars|extract)\w* tool (?:call|use)|tool call validation|"
            "invalid sequence as part|generated too many tool calls"
        ),
        Terms("not finish message", "max tokens"),
    ),
    _bad_output(
        "an answer that does not parse, fails its schema, or lacks its tool call",
        Terms(
            "validation errors? for|failed validating|(?:schema|type) validation failed|"
            r"line \d+ column \d+ char|in json at position|end of json input|zod error|"
            "output (?:parser?|retries|validation)|no object generated|for result validation|"
            "(?:structured outputs?|response parsing) (?:validation )?error|"
            "not parse output|into pydantic model|model not (?:provide|give|return) valid|"
            "(?:you|model) not (?:use|call) tool|expected at least one tool call|"
            "generating valid json"
        ),
        Terms(
            "json (?:decode|parse|parsing)|(?:invalid|not valid|malformed|no(?: valid)?) json",
            unless="payload|request|body",
        ),
        Terms(
            _ANSWER,
            rf"(?:not|error) (?:pars|decod|extract|validat)\w+|(?:parsing|validation) (?:{FAILED})|"
            f"{INVALID}|{MISMATCHED}|unparse?able|expected|not follow|parsing",
            unless="empty|stream|chunk|key|argument|parameter|unsupported|support",
        ),
        Terms("output|answer|reply|llm", "schema", f"{MISMATCHED}|instead", unless="support"),
        Terms("invalid format", "action|thought"),
        unless=is_not_from_a_model,
    ),
    _bad_output(
        "a tool call whose arguments do not parse or do not fit the tool",
        Terms(
            f"{_CALL}|action input",
            f"{_UNUSABLE}|incomplete|cut off|truncated|error (?:in )?generating",
            unless=_NOT_THE_MODELS,
        ),
        Terms(
            rf"(?:{_GIVEN}|failed) (?:provided )?(?:for|of|to|in) tool|invoking tool|"
            r"(?:tool|function) (?:\w+ ){0,4}called with",
            f"{_UNUSABLE}|(?:{_GIVEN}|field|property) (?:{ABSENT})|(?:{ABSENT}) (?:{_GIVEN})",
            unless=_NOT_THE_MODELS,
        ),
        Terms(f"(?:error validating|not validate) (?:tool|{_GIVEN})", "tool"),
        Terms("(?:tried|attempted) to (?:use|call)", _GIVEN, f"{INVALID}|{ABSENT}"),
        unless=is_not_from_a_model,
    ),
    _bad_output(
        "an answer that was cut at the token limit",
        Terms(
            r"(?:finish|stop|done|details) reason (?:\w+ ){0,2}(?:length|max (?:output )?tokens)|"
            "length finish reason|max tokens reached|length limit reached"
        ),
        Terms(
            r"(?:token|length|output) (?:limits?|maximum)|(?:max|output|completion) tokens",
            r"truncat\w+|cut (?:off|short)|incomplete|while generating|ended due to|"
            r"before (?:\w+ ){0,2}response|"
            "(?:response|output|answer) (?:exceeded|reached|hit)",
            unless="input|prompt|context|history|tool (?:output|response|result)|mcp",
        ),
        unless=is_not_from_a_model,
    ),
    FAILED_EDIT,
)
