"""Checks of any document: sections, length, vague terms, evidence and an earlier stage's ids."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from .outline import Form, Line, outline, unfenced, unnumbered
from .wording import EMPTY, PLACEHOLDER, listed, quoted

_TITLE_PARTS = re.compile(r" (?:and|&|-) |[(/,\u2013\u2014]", re.I)
_URL = r"https?://[^\s)>\]]++"
_NUMBER = r"\d++(?:[.,]\d++)*+"
_EVIDENCE = re.compile(
    rf"""{_URL} | \bdoi:\s?10\.\d\S++ | \barXiv:\s?\d\S++ | \[\^?\d{{1,3}}\]
    | \([A-Z][^()\n]{{1,60}}[ ](?:19|20)\d\d[a-z]?\) | \b[A-Z]\w++\.?[ ]\((?:19|20)\d\d\)
    | \b[Aa]ccording[ ]to[ ](?:an?[ ]|the[ ])?[A-Z\d]\w++
    | [$€£¥]\s?{_NUMBER}
    | (?<![\w.,-]) (?: {_NUMBER} \+? [ ]? (?: % | (?i:
          percent|thousand|million|billion|trillion|bn|[kmbx]|[kmgt]b|ms|usd|eur|gbp|kg|km
          | out[ ]of[ ]\d++ | (?:second|minute|hour|day|week|month|year|user|customer|respondent
          | participant|interview|request)s? )\b )
      | \d{{1,3}}(?:,\d{{3}})++ )""",
    re.X,
)
_SOURCES = re.compile(r"sources?|references?|citations?|bibliography", re.I)
_NO_SOURCE = re.compile(r"\W*+(?:none|n/a|unknown|no\b.*)\W*+", re.I)
_NOT_A_MEASURE = re.compile(r"\b(?:id|version|priority|year|date|page|step|number)\b", re.I)
_FRONT_MATTER = re.compile(r"\A\s*+---[ \t]*+\r?\n[\w-]++:.*?^---\s*?$", re.S | re.M)
_CHANGE_LOG = re.compile(  # a section, up to the next heading of its rank
    r"^(#{1,6}+) [\W\d]{0,12}(?:change ?log|(?:edit|revision|version|document) history)[ \t\r]*+$"
    r".*?(?=^(?!\1#)#++ |\Z)",
    re.I | re.S | re.M,
)

REQUIREMENT_ID = re.compile(
    r"\b(?:REQ(?:[-_][A-Z]{1,12})?|N?FR|[BSU]R|R)[-_\u2011]?\d++(?:\.\d++)*+\b"
)
_UP_TO = re.compile(r" ?(?:[-\u2013\u2014]|\.\.\.?) ?| (?:to|through) ")
# Only right after a dash: in "FR1 - 30 users can sign in", the number is no end of a range.
_BARE_END = re.compile(r"(?<=\S[-\u2013])\d++(?![\w%]|\.\d)")


def missing_sections(output: Any, names: Iterable[str]) -> str:
    lines = outline(output)
    filled = list(accumulate((_has_content(line) for line in lines), initial=0))
    found: dict[str, bool] = {}
    for line in lines:
        # "Summary: ..." holds its text on the same line; a heading's own words are no content.
        inline = line.value and _has_content(line)
        has_content = bool(inline) or filled[line.end] > filled[line.start + 1]
        for title in _titles(line):
            found[title] = found.get(title, False) or has_content
    missing = [name for name in names if _title(name) not in found]
    empty = [name for name in names if found.get(_title(name)) is False]
    faults = (("Add the missing sections", missing), ("Fill in the empty sections", empty))
    return " ".join(f"{ask}: {', '.join(which)}." for ask, which in faults if which)


def _has_content(line: Line) -> bool:
    # "**Approved**" with nothing under it is an answer, not a title.
    answer = line.end == line.start + 1 and not line.text.rstrip().endswith(":")
    text = line.text if answer and not line.value else line.value
    return line.form is not Form.HEADING and not PLACEHOLDER.fullmatch(text)


def _titles(line: Line) -> set[str]:
    if not line.label:
        return set()
    # A heading may be "Part 2: Risks", as well as "Risks and mitigations".
    whole = [line.label, line.text, line.value] if line.form is Form.HEADING else [line.label]
    return {_title(part) for text in whole for part in (text, *_TITLE_PARTS.split(text))}


def _title(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+[+#]*", unnumbered(text).replace("&", " and ").casefold()))


def too_short(output: Any, least: int, words: bool) -> str:
    text = output if isinstance(output, str) else " ".join(line.value for line in outline(output))
    if words:
        length = sum(any(map(str.isalnum, word)) for word in text.split())
    else:
        length = len(" ".join(text.split()))
    if length >= least:
        return ""
    unit = "words" if words else "characters"
    return f"Write at least {least:,} {unit}: the output has {length:,}."


def vague_wording(output: Any, terms: re.Pattern[str]) -> str:
    lines = outline(output)
    if not any(map(_has_content, lines)):
        return EMPTY
    places: dict[str, str] = {}
    for line in lines:
        text = "" if line.form is Form.CODE else re.sub(_URL, "", line.text)
        for found in terms.finditer(text):
            around = text[max(0, found.start() - 25) : found.end() + 25]
            places.setdefault(found[0].lower(), around.strip())
    if not places:
        return ""
    uses = (f"{quoted(term)} in {quoted(place, 100)}" for term, place in places.items())
    return f"Replace these vague terms with specifics: {listed(uses)}."


def missing_evidence(output: Any, least: int) -> str:
    found = {piece.rstrip(".,") for line in outline(output) for piece in _evidence(line)}
    if len(found) >= least:
        return ""
    return (
        f"Cite specific figures or sources: found {len(found)}, need {least}. A figure has a "
        "unit (12%, $4M, 300 users); a source is a link, a citation or an entry under Sources."
    )


def _evidence(line: Line) -> list[str]:
    if line.form is Form.CODE or not _has_content(line):
        return []
    if pieces := _EVIDENCE.findall(line.text):
        return pieces
    labels = (line.label, line.parent.label if line.parent else "")
    if any(_SOURCES.fullmatch(unnumbered(label)) for label in labels):
        return [] if _NO_SOURCE.fullmatch(line.value) else [line.value]
    # In "market size: 4200", the label is the unit.
    measured = line.label and re.fullmatch(_NUMBER, line.value)
    return [line.text] if measured and not _NOT_A_MEASURE.search(line.label) else []


def required_ids(output: Any, pattern: re.Pattern[str]) -> dict[str, str]:
    """Front matter and a change log also name the requirements that have been dropped."""
    if not isinstance(output, str):
        return requirement_ids(output, pattern)
    body = _CHANGE_LOG.sub("", _FRONT_MATTER.sub("", unfenced(output)))
    return requirement_ids(body, pattern) or requirement_ids(output, pattern)


def requirement_ids(output: Any, pattern: re.Pattern[str]) -> dict[str, str]:
    """Each id as it is first written, by its key."""
    ids: dict[str, str] = {}
    for text in _texts(output):
        for found in pattern.finditer(text):
            ids.setdefault(_key(found[0]), found[0])
    ids.pop("", None)
    return ids


def unnamed_ids(output: Any, required: dict[str, str], pattern: re.Pattern[str]) -> list[str]:
    """A range, such as FR3-FR7 or FR3-7, names all that lie in it."""
    named, ranges = requirement_ids(output, pattern), set(_ranges(output, pattern))

    def is_named(key: str) -> bool:
        series, number = _numbered(key)
        return key in named or any(s == series and low < number <= high for s, low, high in ranges)

    return [written for key, written in required.items() if not is_named(key)]


def _ranges(output: Any, pattern: re.Pattern[str]) -> Iterable[tuple[str, int, int]]:
    for text in _texts(output):
        for first in pattern.finditer(text):
            if to := _UP_TO.match(text, first.end()):
                series, low = _numbered(_key(first[0]))
                last = pattern.match(text, to.end()) or _BARE_END.match(text, to.end())
                other, high = _numbered(_key(last[0])) if last else ("", 0)
                if other in ("", series):
                    yield series, low, high


def _key(written: str) -> str:
    """Makes FR-01 the same as FR1."""
    return re.sub(r"[-_\u2011 ]|(?<!\d)0++(?=\d)", "", written)


def _numbered(key: str) -> tuple[str, int]:
    series = key.rstrip("0123456789")
    return series, int(key[len(series) :][:9] or 0)


def _texts(data: Any) -> Iterable[str]:
    """Every key and value as it is written, since an id may look like markup."""
    waiting = [data]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            item = list(item.items())
        if isinstance(item, list | tuple):
            waiting.extend(reversed(item))
        elif item is not None:
            yield str(item)
