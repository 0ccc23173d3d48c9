"""Finds a transient failure inside the text that wraps it.

A gateway puts its own status around its provider's. A program says what it was doing before it says
what stopped it ("the login failed: connection reset"), and then guesses at causes ("check your
key"). Read whole, each of these looks permanent.
"""

from attrs import evolve

from .evidence import Evidence, of_text
from .patterns import compiled

_GATEWAY_STATUSES = frozenset({400, 404, 422, 424})  # when the provider behind fails
_TRANSIENT = frozenset({408, 429, 500, 502, 503, 504, 520, 522, 524, 529})

# What a gateway calls its own reply.
_GATEWAY_WORDS = r"(?i)bad.?request\w*|invalid.?request\w*|not.?found.?error|\b404 not found"
# A status that is said to be the provider's, or one in brackets that a client added at the end.
_INNER_REFUSAL = (
    r"(?i)(?:upstream|backend|provider|original)[\w :=\"']{0,30}(?<!\d)4(?!08|29)\d\d\b"
    r"|\((?:status|http)[\w :]{0,8}(?:5\d\d|429)\)\W*$"
)
# Causes that are seldom the result of something else, as a closed connection often is.
_CAUSE = (
    r"(?i)(?<![^:] ['\"`])"  # in quotes it is a value, unless it is a field's message
    r"(?:connection.?(?:reset|refused|broken)|econn(?:reset|refused)|eai_again|socket hang up"
    r"|(?:\be|\b)timed.?out\b|deadline.?exceeded|(?:i/o|handshake|gateway|read|connect).?timeout"
    r"|service.?unavailable|bad.?gateway|\boverloaded|temporary failure|unexpected eof\b(?! \w)"
    r"|(?:model|runner|engine) (?:has )?(?:crashed|died)|model (?:is |was )?unloaded"
    r"|(?:failed|unable) to get (?:a )?response from|internal.?(?:server.?)?error"
    r"|(?:server|service|system) (?:is )?(?:too )?busy|temporarily unavailable)(?!\.\w)"
)
_GUESS = (
    r"(?i)\W*(?:please |(?:this|it) )?(?:(?:double.)?check|make sure|ensure|verify|if|is (?:the|it)"
    r"|(?:may|might|could|can) (?:be|mean|happen|indicate)|(?:possible|likely|common) cause)"
)


def unwrapped(causes: list[Evidence]) -> list[Evidence]:
    """An error and its causes, without what wraps or comments on a transient failure."""
    statuses = frozenset().union(*(cause.statuses for cause in causes))
    if statuses - _GATEWAY_STATUSES - _TRANSIENT or any(
        _has(_INNER_REFUSAL, cause) for cause in causes
    ):
        return causes
    outermost = next((cause.first_status for cause in causes if cause.first_status), None)
    if statuses & _GATEWAY_STATUSES and outermost not in _GATEWAY_STATUSES:
        return causes  # the refusal is the inner status
    named = [n for n, cause in enumerate(causes) if _has(_CAUSE, cause)]
    if statuses & _GATEWAY_STATUSES and not named and not statuses & _TRANSIENT:
        return causes
    start = named[0] if named else 0
    return [_trimmed(cause) if n >= start else Evidence("") for n, cause in enumerate(causes)]


def _has(pattern: str, evidence: Evidence) -> bool:
    return bool(evidence.words and compiled(pattern).search(evidence.text))


def _trimmed(evidence: Evidence) -> Evidence:
    if not evidence.words:
        return evidence
    first, *others = compiled(r"\n|(?<=[.!?]) ").split(evidence.text)
    kept = [first, *(sentence for sentence in others if not compiled(_GUESS).match(sentence))]
    text = ". ".join(map(_from_cause, kept))
    if evidence.statuses & _GATEWAY_STATUSES:
        text = compiled(_GATEWAY_WORDS).sub("", text)
    return evolve(
        evidence, words=of_text(text).words, statuses=evidence.statuses - _GATEWAY_STATUSES
    )


def _from_cause(sentence: str) -> str:
    cause = compiled(_CAUSE).search(sentence)
    return sentence[cause.start() :] if cause else sentence
