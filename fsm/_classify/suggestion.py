"""Writes a rule for an error that no rule matched."""

from .evidence import BUG
from .excerpts import key_line, without_ending
from .patterns import compiled

_MOST_WORDS = 8
_MOST_PHRASES = 3

# Wider than `BUG`, since `TypeError: fetch failed` and its like are known before they get here.
_MISTAKE = (
    rf"\b(?:{BUG}|(?:Type|Lookup|Arithmetic|Overflow|Indentation|Unicode\w*|FrozenInstance|Pattern)"
    r"Error\b|Stop(?:Async)?Iteration\b|InvalidOperation\b|ValueError: .{0,80}"
    r"(?:not in list|math domain|empty (?:sequence|separator)|is empty|does not match format))"
)

# What differs from one occurrence to the next: addresses, paths, quoted names, dates, ids.
_VARYING = (
    r"\[redacted\]|\[\.\.\.\].*|\(HTTP \d+\)$|[^\s\"']*[/\\@][^\s\"']*|\b(?:\w+\.)+\w+\b(?!:)"
    r"|(?<!\w)(?P<quote>[\"'`])[^\s\"'`]*(?P=quote)|\b(?i:id)[:=] ?\S+|=\S+"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M)\b"
)
_CODE = r"(?i:code|exit|status|errno|http):? \d{1,5}"  # a number that names the error
_WORD = rf"(?<![\w-])(?:{_CODE}|[^\W\d]+(?:['-][^\W\d]+)*)(?![\w-])"
_PHRASE = rf"{_WORD}(?:[,:]? {_WORD}){{0,{_MOST_WORDS - 1}}}"
_ERROR_CODE = r"""["'](?:code|type|reason)["']: ?["'](?!error["'])([A-Za-z_]{4,60})["']"""


def rule_for(reason: str) -> str:
    """A rule that matches the error behind `reason`: a line of Python, and one for a workflow file.

    Its kind is `transient`, for the user to change. Empty if the reason has no words to go by, or
    is a mistake in the program, which no retry fixes.
    """
    line = without_ending(key_line(reason.rpartition("\ncaused by ")[2]))
    phrases = _phrases(line)
    if not phrases or compiled(_MISTAKE).search(line[:1_000]):
        return ""
    # A phrase holds only words, so nothing in it means anything to Python, YAML or `re`.
    match = ".*".join(phrases).replace("'", ".") + (r"\b" if phrases[-1][-1].isdigit() else "")
    words = compiled(r"[a-z]+").findall(compiled(r"^\w+: ").sub("", " ".join(phrases)).lower())
    name = "-".join(words[:3])[:40].rstrip("-") or "my-error"
    return (
        f'fsm.ErrorRule("{name}", "transient", r"{match}")\n'
        f"rules: [{{name: '{name}', kind: transient, match: '{match}'}}]"
    )


def _phrases(line: str) -> list[str]:
    """The first runs of words that will be the same next time."""
    line = line[:1_000]
    if code := compiled(_ERROR_CODE).search(line):
        return [code[1]]
    stable = compiled(_PHRASE).findall(compiled(_VARYING).sub("\0", line))
    phrases: list[str] = []
    for phrase in stable:
        if len(phrases) < _MOST_PHRASES and len(" ".join(phrases).split()) < _MOST_WORDS:
            phrases.append(phrase[:120])
    return phrases
