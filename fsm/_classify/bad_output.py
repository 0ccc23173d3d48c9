"""Rules for a model's answer that cannot be used. They go first: the error quotes the answer."""

from .._machine.vocabulary import Kind
from .meanings import FAILED, INVALID, MISMATCHED, MISSING
from .signs import Rule, Terms, is_no_answer

BAD_OUTPUT = "bad_output"

_ANSWER = (
    r"(?:model|l?lm|ai|agent|assistant)(?: s)? (?:output|response|reply|answer|completion)|"
    "structured output|response schema|edit format|code (?:snippet|blob)"
)
_SEARCH_TEXT = (
    "old (?:str|string|text)|(?:string|text|content) to replace|expected lines|find context|"
    "(?:search|search replace|target|exact|original) (?:text|string|blocks?|content|snippet)|"
    "match for edit|similar match"
)

BAD_ANSWERS = (
    Rule(
        BAD_OUTPUT,
        Kind.LOGIC,
        "a provider's report that it could not use what its model wrote, whatever the status",
        Terms("failed generation|tool use failed|json validate failed|malformed function call"),
        Terms(
            "(?:not parse|error parsing) tool call|tool call validation|invalid sequence as part"
        ),
        Terms("not finish message", "max tokens"),
    ),
    Rule(
        BAD_OUTPUT,
        Kind.LOGIC,
        "an answer that does not parse, or fails its schema",
        Terms("validation errors? for|failed validating|(?:schema|type) validation failed"),
        Terms(
            "json (?:decode|parse|parsing)|(?:invalid|not valid|malformed|no(?: valid)?) json",
            unless="payload|request|body",
        ),
        Terms(r"line \d+ column \d+ char|in json at position|end of json input|zod error"),
        Terms(
            "output (?:parser|retries|validation)|no object generated|for result validation|"
            "(?:structured outputs?|response parsing) (?:validation )?error"
        ),
        Terms(
            _ANSWER,
            rf"(?:not|error) (?:pars|decod|extract|validat)\w+|(?:parsing|validation) (?:{FAILED})|"
            f"{INVALID}|{MISMATCHED}|unparse?able|expected|not follow",
            unless="empty|stream|chunk|key|argument|parameter|unsupported|support",
        ),
        Terms("output|answer|reply|llm", "schema", f"{MISMATCHED}|instead", unless="support"),
        Terms("model not (?:provide|give|return) valid"),
        Terms("invalid format", "action|thought"),
        unless=is_no_answer,
    ),
    Rule(
        BAD_OUTPUT,
        Kind.LOGIC,
        "an answer that was cut at the token limit",
        Terms(
            r"(?:finish|stop|done|details) reason (?:\w+ ){0,2}(?:length|max (?:output )?tokens)|"
            "length finish reason|max tokens reached|length limit reached"
        ),
        Terms(
            r"(?:token|length|output) (?:limits?|maximum)|(?:max|output|completion) tokens",
            r"truncat\w+|cut (?:off|short)|incomplete|while generating|before any response|"
            "(?:response|output|answer) (?:exceeded|reached|hit)",
            unless="input|prompt|context|history|tool (?:output|response|result)|mcp",
        ),
        unless=is_no_answer,
    ),
    Rule(
        BAD_OUTPUT,
        Kind.LOGIC,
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
            "(?:corrupt|invalid|malformed) (?:patch|hunk|diff)|no replacement",
            unless="denied|permission|read only|timed out|timeout|connection|no such file",
        ),
        Terms(
            "file", r"(?:modified|changed) (?:\w+ ){0,3}since|unexpectedly modified|not read yet"
        ),
        unless=is_no_answer,
    ),
)
