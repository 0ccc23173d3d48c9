"""Checks of user stories: their form, testable criteria and a priority."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from .outline import Form, Line, outline, unnumbered
from .stories import (
    BENEFIT,
    CLAUSE,
    CRITERIA,
    FIELD,
    ROLE,
    WISH,
    Story,
    find_stories,
    is_epics_goal,
    starts_with,
)
from .wording import PLACEHOLDER, VAGUE_TERMS, any_of, listed, quoted

_FORM = '"As a <role>, I want <goal>, so that <benefit>"'
_INLINE_CRITERIA = re.compile(r"\b(?:acceptance(?: criteria)?|AC): ", re.I)
# Each clause, its words, and the keys that stand for it in structured data.
_CLAUSES = (
    ("As a", ROLE, {"role", "persona", "actor"}),
    ("I want", WISH, {"goal", "want", "action", "feature"}),
    ("so that", BENEFIT, {"benefit", "reason", "value"}),
)
_ANY_CLAUSE = re.compile("|".join(words.pattern for _, words, _ in _CLAUSES), re.I)
_GIVEN, _THEN = re.compile(r"given\b", re.I), re.compile(r"\bthen\b", re.I)
_OPINIONS = ("fast", "quickly", "easy", "easily", "nice", "reasonable", "looks good", "it works")
_ASSURANCES = ("works well", "works correctly", "works properly", "works as expected")
_UNTESTABLE = any_of((*VAGUE_TERMS, *_OPINIONS, *_ASSURANCES))
_PRIORITY = re.compile(r"\b(?:priority|moscow)(?: level)?\b\W{0,4}", re.I)
_TAG = re.compile(r"[(\[|\u2013\u2014:-] ?([^()\[\]|\u2013\u2014:]{1,30}+)(?=[)\]|]|$)")

LEVELS = (
    *("critical", "high", "medium", "low"),
    *("must have", "should have", "could have", "won't have", "nice to have"),
    *("must", "should", "could", "won't"),
    *("P0", "P1", "P2", "P3", "P4", "0", "1", "2", "3", "4", "5"),
)


def malformed_stories(output: Any) -> str:
    return _faults(output, f"Write every story as {_FORM}", _form_fault)


def untestable_stories(output: Any) -> str:
    return _faults(output, "Give every story testable acceptance criteria", _criteria_fault)


def unranked_stories(output: Any, levels: re.Pattern[str], choices: str) -> str:
    def fault(story: Story) -> str:
        above = (line for part in story.parts for line in part[0].ancestors())
        grouped = any(_names_level(line.label, levels) for line in above)
        return "" if grouped or _states_priority(story, levels) else "has none"

    return _faults(output, f"Give every story a priority ({choices})", fault)


def _faults(output: Any, request: str, fault: Callable[[Story], str]) -> str:
    stories = find_stories(outline(output))
    if not stories:
        return f"No user stories were found. Write each as {_FORM}."
    faults = [f"{story.name} {found}" for story in stories if (found := fault(story))]
    return f"{request}: {listed(faults)}." if faults else ""


def _form_fault(story: Story) -> str:
    criteria = set(_criteria(story.parts[0]))
    lines = [line for line in story.parts[0] if line not in criteria or WISH.search(line.text)]
    text = " ".join(line.text for line in lines)
    keys = {line.label.lower() for line in lines if not PLACEHOLDER.fullmatch(line.value)}
    missing = [
        f'"{clause}"'
        for clause, words, stand_ins in _CLAUSES
        if not _has_clause(words, text) and keys.isdisjoint(stand_ins)
    ]
    return f"lacks {' and '.join(missing)}" if missing else ""


def _has_clause(words: re.Pattern[str], text: str) -> bool:
    """Whether the clause is there, and says something before the next one starts."""
    rests = (text[found.end() : found.end() + 80] for found in words.finditer(text))
    return any(not PLACEHOLDER.fullmatch(_ANY_CLAUSE.split(rest)[0]) for rest in rests)


def _criteria_fault(story: Story) -> str:
    texts = [line.value for part in story.parts for line in _criteria(part)]
    texts += [text for line in story.lines for text in _INLINE_CRITERIA.split(line.text)[1:]]
    criteria = [text for text in texts if not PLACEHOLDER.fullmatch(text)]
    if not criteria:
        return "has none"
    for text in criteria:
        if (vague := _UNTESTABLE.search(text)) and not re.search(r"\d", text):
            return f"has {quoted(text)}, where {quoted(vague[0])} needs a measure"
    return ""


def _criteria(part: list[Line]) -> Iterator[Line]:
    """What stands under an "Acceptance criteria" label, and any Given/When/Then."""
    inside = any(
        starts_with(CRITERIA, above) and above.form is Form.HEADING for above in part[0].ancestors()
    )
    label: Line | None = None
    given = False
    for line in part:
        given = given or bool(_GIVEN.match(line.value) or _GIVEN.match(line.text))
        if starts_with(CRITERIA, line):
            inside, label = True, line
        elif (starts_with(FIELD, line) and line.label) or _ends_criteria(line, label):
            inside = False
        if line.form is not Form.HEADING and (inside or (given and _THEN.search(line.text))):
            yield line


def _ends_criteria(line: Line, label: Line | None) -> bool:
    """Whether the line turns to something else, or is the key that follows the criteria."""
    follows_the_label = label is not None and line.start == label.start + 1
    if line.after_rule and line.form is Form.TEXT and not follows_the_label:
        return not starts_with(CLAUSE, line)
    if is_epics_goal(line):
        return True
    if label is None or line.start < label.end or not line.label:
        return False
    return line.rank <= label.rank and not re.match(r"scenario|given|when|then", line.label, re.I)


def _states_priority(story: Story, levels: re.Pattern[str]) -> bool:
    for line in story.lines:
        stated = (line.text[found.end() :][:30] for found in _PRIORITY.finditer(line.text[:2000]))
        under_label = line.parent is not None and _PRIORITY.fullmatch(line.parent.label)
        values = (*stated, line.value) if under_label else stated
        if any(levels.match(re.sub(r"^\W++", "", value)) for value in values):
            return True
    titles = (line for part in story.parts for line in part[:1])
    sentences = (
        line for line in story.lines if ROLE.search(line.text) or BENEFIT.search(line.text)
    )
    tags = (
        tag
        for line in (*titles, *sentences)
        for tag in (line.label, *_TAG.findall(line.text.rstrip(".")))
    )
    return any(_names_level(tag, levels) for tag in tags)


def _names_level(text: str, levels: re.Pattern[str]) -> bool:
    """Whether a heading or tag is a level, as "Must have (MVP)" is and "High availability" not."""
    text = unnumbered(text).partition("(")[0]
    rest, count = levels.subn("", text)
    filler = re.fullmatch(r"(?:\W|priority|user|stories|features)*+", rest, re.I)
    return bool(count and filler) and not text.strip().isdigit()
