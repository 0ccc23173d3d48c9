"""Finds the user stories of an outline, the badly formed ones too."""

import re
from collections import Counter
from collections.abc import Iterator

from attrs import define

from .outline import Form, Line, unnumbered
from .wording import quoted

ROLE = re.compile(r"\bas (?:(?:an?|the)\b(?! result\b)|(?=\w++,? I want))", re.I)
WISH = re.compile(r"\b(?:I|we)(?: want| need| would like|'d like)\b", re.I)
BENEFIT = re.compile(r"\bso (?:that|I|we|they)\b|\bin order to\b", re.I)
CRITERIA = re.compile(
    r"(?:acceptance|success) (?:criteri|test)|(?:ACs?|criteria)\b|acceptance$", re.I
)
# What belongs to a story, and so is neither a story nor the end of one.
FIELD = re.compile(
    r"(?:priority|story points|points|estimate|effort|dependencies|depends on|notes?|status"
    r"|technical notes|requirements? covered|covers|traces to|owner|tasks)\b",
    re.I,
)
CLAUSE = re.compile(r"(?:i want|so that|given|when|then|and|scenario)\b", re.I)
_ID = re.compile(r"(?:US|(?:user )?story)[-\u2011 #]{0,3}(\d++(?:\.\d++)*+)\b", re.I)
_STORY_LABEL = re.compile(r"(?:user )?story", re.I)
_STORIES = re.compile(r"(?:\w++ )?(?:user )?stories\b|(?:product )?backlog\b", re.I)
_EPIC = re.compile(r"epic\b", re.I)
_GOAL = re.compile(r"\b(?:goal|objective)s?\b", re.I)
_SENTENCE = re.compile(r" ?(?:\([^()]*+\) ?)?(?:[a-z'&,/\u2192]|->)")  # that goes on after an id


@define
class Story:
    """A story has a part where it is written, and one for each other place that names its id."""

    parts: list[list[Line]]
    number: str

    @property
    def lines(self) -> list[Line]:
        return [line for part in self.parts for line in part]

    @property
    def name(self) -> str:
        texts = (
            line.value if line.parent and line.parent.form is Form.RECORD else line.text
            for line in self.parts[0]
        )
        return quoted(next(filter(None, texts), ""))


def find_stories(lines: list[Line]) -> list[Story]:
    openings = [line for line in lines if _opens_story(line, lines)]
    beginnings = _beginnings(lines, openings)
    ends = [*(line.start for line in beginnings[1:]), len(lines)]
    opening_lines = set(openings)
    headed = {_number([line]) for line in beginnings if line.form is Form.HEADING}
    stories: list[Story] = []
    mentions: list[Story] = []
    for first, end in zip(beginnings, ends, strict=False):
        part = _story_lines(first, lines[first.start : end])
        story = Story([part], _number(part))
        elsewhere = first.form is Form.RECORD or not any(map(_groups_stories, first.ancestors()))
        is_listed = first.form is Form.ITEM and story.number in headed  # as in a list of epics
        is_mention = story.number and (elsewhere or is_listed) and opening_lines.isdisjoint(part)
        (mentions if is_mention else stories).append(story)
    # A table of priorities, say, adds to the stories that it names.
    numbered = {story.number: story for story in stories}
    for mention in mentions:
        if numbered.setdefault(mention.number, mention) is mention:
            stories.append(mention)
        else:
            numbered[mention.number].parts += mention.parts
    return stories


def starts_with(pattern: re.Pattern[str], line: Line) -> bool:
    """Whether the line's label, or its text if it has none, begins with the pattern."""
    return bool(pattern.match(unnumbered(line.label or line.text[:80])))


def is_epics_goal(line: Line) -> bool:
    is_goal = line.form is Form.TEXT and bool(_GOAL.search(line.label))
    return is_goal and (starts_with(_EPIC, line) or _under(_EPIC, line))


def _opens_story(line: Line, lines: list[Line]) -> bool:
    """Whether the sentence of a story starts here. "As a rule, ..." is only prose."""
    if line.form is Form.CODE or is_epics_goal(line):
        return False
    if line.label.lower() == "role":
        return _among_stories(line)
    has_benefit = bool(BENEFIT.search(line.text))
    if line.form is Form.ITEM and _under(CRITERIA, line) and not has_benefit:
        return False
    role = ROLE.search(line.text)
    if not role:
        before = lines[max(0, line.start - 1)].text
        continues = ROLE.search(before) and not WISH.search(before)
        return line.text.startswith("I want") and has_benefit and not continues
    if WISH.search(line.text, role.end()):
        return True
    following = lines[line.start + 1 : line.start + 2]
    return any(ROLE.match(text) for text in (line.text, line.value)) and (
        " I " in line.text
        or (line.form is Form.ITEM and _under(_STORIES, line))
        or any(WISH.match(after.text) for after in following)
    )


def _under(pattern: re.Pattern[str], line: Line) -> bool:
    return line.parent is not None and starts_with(pattern, line.parent)


def _among_stories(line: Line) -> bool:
    return any(starts_with(_STORIES, above) for above in line.ancestors())


def _beginnings(lines: list[Line], openings: list[Line]) -> list[Line]:
    titles = {_with_record(line) for line in lines if _is_title(line)}
    openings = [*openings, *_in_the_same_list(lines, openings, titles)]
    held = Counter(above for line in openings for above in line.ancestors())
    # A title over several stories, such as "Story 1 to 3", only groups them.
    titles = {title for title in titles if held[title] < 2}
    titled = {above for title in titles for above in title.ancestors()}
    found = _outermost(titles | {_with_its_heading(line, held, titled) for line in openings})
    found = _without_duplicates(_in_order(found), titles, openings, held)
    return _in_order(found.union(_unformed_stories(lines, found)))


def _in_order(lines: set[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: line.start)


def _in_the_same_list(lines: list[Line], openings: list[Line], titles: set[Line]) -> list[Line]:
    """The plain items of a list of stories are meant as stories too."""
    lists = {
        (line.parent, line.rank)
        for line in openings
        if line.form is Form.ITEM and _among_stories(line) and titles.isdisjoint(line.ancestors())
    }
    opening_lines = set(openings)
    items = (line for line in lines if line.form is Form.ITEM and (line.parent, line.rank) in lists)
    return [line for line in items if not (line in opening_lines or line.label or _is_part(line))]


def _without_duplicates(
    beginnings: list[Line], titles: set[Line], openings: list[Line], held: Counter[Line]
) -> set[Line]:
    """A plain "Story 1: Search" holds no lines, yet the sentence after it is the same story."""
    bare = {title for title in titles.difference(openings) if not held[title]}
    return {
        line
        for before, line in zip([None, *beginnings], beginnings, strict=False)
        if line in titles or before not in bare or before.parent not in _two_above(line)
    }


def _two_above(line: Line) -> tuple[Line | None, ...]:
    return (line.parent, line.parent.parent) if line.parent else (None,)


def _is_title(line: Line) -> bool:
    if line.form is Form.CODE or starts_with(FIELD, line):
        return False
    if line.parent and line.parent.form is Form.RECORD and line.start == line.parent.start + 1:
        return bool(_ID.match(line.value) or _STORY_LABEL.fullmatch(line.label))
    if not (numbered := _ID.match(text := unnumbered(line.text))):
        return False
    # "US-1 covers search" in a paragraph, in a list or under "Dependencies" refers to a story.
    goes_on = line.form is Form.ITEM and _SENTENCE.match(text, numbered.end())
    if goes_on and not ROLE.search(text):
        return False
    return bool(line.label) or not (line.form is Form.TEXT or _under(FIELD, line))


def _with_record(line: Line) -> Line:
    return line.parent if line.parent and line.parent.form is Form.RECORD else line


def _with_its_heading(line: Line, held: Counter[Line], titled: set[Line]) -> Line:
    """The heading or item that a lone story stands under is part of it."""
    for above in line.ancestors():
        if held[above] > 1 or above in titled or _groups_stories(above) or _is_part(above):
            break
        line = above
        if above.form in (Form.HEADING, Form.RECORD) and not _STORY_LABEL.fullmatch(above.label):
            break
    return line


def _outermost(found: set[Line]) -> set[Line]:
    return {line for line in found if found.isdisjoint(line.ancestors())}


def _unformed_stories(lines: list[Line], found: set[Line]) -> Iterator[Line]:
    """What is listed among the stories without looking like one."""
    holding = {above for line in found for above in line.ancestors()}
    places = {(line.parent, line.rank) for line in found}
    for line in lines:
        if line.form in (Form.TEXT, Form.CODE) or not _under(_STORIES, line):
            continue
        beside_stories = (line.parent, line.rank) in places or line.parent not in holding
        if beside_stories and line not in holding and not _is_part(line):
            yield line


def _groups_stories(line: Line) -> bool:
    return starts_with(_STORIES, line) or starts_with(_EPIC, line)


def _is_part(line: Line) -> bool:
    return any(starts_with(pattern, line) for pattern in (FIELD, CRITERIA, CLAUSE))


def _story_lines(first: Line, following: list[Line]) -> list[Line]:
    """A story runs on past the lines that it holds, up to a heading about something else."""
    for offset, line in enumerate(following):
        apart = line.form is Form.HEADING and not _is_part(line)
        if line.start >= first.end and (apart or first.form is Form.RECORD):
            return following[:offset]
    return following


def _number(part: list[Line]) -> str:
    texts = (unnumbered(part[0].text), *(line.value for line in part[1:2]))
    found = next(filter(None, map(_ID.match, texts)), None)
    return found[1].lstrip("0") if found else ""
