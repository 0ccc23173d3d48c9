"""Ready-made checks for a stage's `verify`.

Each reads Markdown and structured outputs alike, and its failure says what is missing, since that
is the next attempt's feedback. A code fence around the whole answer does not matter. Fences,
headings and tables follow GitHub's Markdown at any indent, so a table's `|---|` row needs a cell
for each column. A bad argument raises `DefinitionError` when the check is made.
"""

import inspect
import json
import math
import re
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar, cast

from . import _arguments as check
from ._checks import backlog, prose, wording
from ._define.attempt import Attempt
from ._define.returns import shape_of_schema
from ._define.wrapping import wrap
from ._errors import DefinitionError
from ._machine.vocabulary import Kind
from ._results import StageError, Verdict
from ._values import Misfit

__all__ = [
    "acceptance_criteria",
    "cites_evidence",
    "covers_requirements",
    "json_schema",
    "min_length",
    "min_score",
    "no_vague_terms",
    "priorities",
    "sections",
    "user_stories",
]

_Check = Callable[[Attempt], Verdict]
_F = TypeVar("_F", bound=Callable[..., Any])


def sections(names: list[str], *, marginal: bool = False) -> _Check:
    """Each of these sections is present and not empty.

    A section is a heading, a line in bold or capitals, a `Label:` or a key. "Risks and mitigations"
    and "Risks (3)" both give Risks; "Non-goals" does not give Goals, nor "Executive summary"
    Summary.

    Args:
        names: Their titles. Case, numbering and emoji do not count.
        marginal: A failure is revised, and spends no attempt.
    """
    wanted = _texts(names, "sections: names")
    about = f"It has these sections, and none is empty: {', '.join(wanted)}."
    return _on_output("sections", about, marginal, prose.missing_sections, wanted)


def min_length(length: int, *, words: bool = False, marginal: bool = False) -> _Check:
    """The output has at least this many characters, or words.

    Args:
        length: The least that passes. A run of white space counts once, and keys do not count.
        words: Count words, not characters.
        marginal: A failure is revised, and spends no attempt.
    """
    check.whole(length, "min_length: length", 1)
    check.flag(words, "min_length: words")
    about = f"It has at least {length:,} {'words' if words else 'characters'}."
    return _on_output("min_length", about, marginal, prose.too_short, length, words)


def no_vague_terms(terms: list[str] | None = None, *, marginal: bool = False) -> _Check:
    """The output avoids vague terms: these, or a built-in list with "modern" and "scalable".

    Code blocks and links are not searched. An output with no text fails.

    Args:
        terms: Words and phrases that replace the built-in list.
        marginal: A failure is revised, and spends no attempt.
    """
    banned = wording.VAGUE_TERMS if terms is None else _texts(terms, "no_vague_terms: terms")
    about = f"It uses none of these terms: {', '.join(banned)}."
    return _on_output(
        "no_vague_terms", about, marginal, prose.vague_wording, wording.any_of(banned)
    )


def cites_evidence(count: int = 1, *, marginal: bool = False) -> _Check:
    """The output cites at least this many different figures or sources.

    A figure is such as 12%, $4M, 300 users or `market_size: 4200`. A source is a link, a citation
    or an entry under Sources.

    Args:
        count: The least that passes.
        marginal: A failure is revised, and spends no attempt.
    """
    check.whole(count, "cites_evidence: count", 1)
    about = f"It cites different figures or sources: at least {count}."
    return _on_output("cites_evidence", about, marginal, prose.missing_evidence, count)


def user_stories(*, marginal: bool = False) -> _Check:
    """There are user stories, and each reads "As a ..., I want ..., so that ...".

    A story is a sentence with "As a" and "I want", whatever is titled `US-1` or `Story 1`, or any
    item, row or record under "User stories". The keys `role`, `goal` and `benefit` stand for the
    three clauses.

    Args:
        marginal: A failure is revised, and spends no attempt.
    """
    about = 'It has user stories, and each reads "As a ..., I want ..., so that ...".'
    return _on_output("user_stories", about, marginal, backlog.malformed_stories)


def acceptance_criteria(*, marginal: bool = False) -> _Check:
    """Every user story has acceptance criteria, and none of them is vague.

    Criteria stand under a label or as Given/When/Then, with the story or in a section that names
    its id. An output with no stories fails.

    Args:
        marginal: A failure is revised, and spends no attempt.
    """
    about = 'Every user story has acceptance criteria, which give numbers for words such as "fast".'
    return _on_output("acceptance_criteria", about, marginal, backlog.untestable_stories)


def priorities(levels: list[str] | None = None, *, marginal: bool = False) -> _Check:
    """Every user story has a priority: one of these levels, or of the usual scales.

    It may be a label, a column, a tag such as "(P1)", the heading above the story, or in a section
    that names the story's id. An output with no stories fails.

    Args:
        levels: They replace critical to low, MoSCoW, P0 to P4, and 0 to 5.
        marginal: A failure is revised, and spends no attempt.
    """
    allowed = backlog.LEVELS if levels is None else _texts(levels, "priorities: levels")
    choices = "such as high, medium or low" if levels is None else ", ".join(allowed)
    pattern = wording.any_of(allowed)
    about = f"Every user story has a priority: {choices}."
    return _on_output("priorities", about, marginal, backlog.unranked_stories, pattern, choices)


def covers_requirements(
    stage: str, *, pattern: str | None = None, marginal: bool = False
) -> _Check:
    """The output names every requirement id, such as FR-1, in this earlier stage's output.

    An id is REQ, FR, NFR, BR, SR, UR or R and a number; FR-01 is FR1. A range, such as FR3-FR7,
    names all that lie in it. An id that is only in front matter or a change log is not required.
    If the earlier stage has no ids, the failure is `invalid_input`, which escalates.

    Args:
        stage: The earlier stage, or a task that this one needs.
        pattern: A regular expression for an id, in place of the usual forms.
        marginal: A failure is revised, and spends no attempt.
    """
    check.name(stage, "covers_requirements: stage")
    check.flag(marginal, "covers_requirements: marginal")
    ids = prose.REQUIREMENT_ID if pattern is None else _id_pattern(pattern)

    def judge(attempt: Attempt) -> Verdict:
        earlier = attempt.needs if stage in attempt.needs else attempt.outputs
        required = prose.required_ids(earlier.get(stage), ids)
        if not required:
            # No new attempt at this stage can fix an earlier one.
            like = "FR-1 or REQ-1" if pattern is None else pattern
            lack = f"no requirement ids like {like}" if stage in earlier else "no output"
            return Verdict(False, f"Stage {stage!r} has {lack}.", kind=Kind.INVALID_INPUT)
        missing = wording.listed(prose.unnamed_ids(attempt.output, required, ids), ", ")
        fault = missing and f"Address these requirements from {stage}, by id: {missing}."
        return _verdict(fault, marginal)

    about = f"It names every requirement id, like {pattern or 'FR-1'}, in the output of {stage!r}."
    return _named("covers_requirements", about, judge)


def json_schema(schema: dict[str, Any], *, marginal: bool = False) -> _Check:
    """The output, or the JSON that its text spells out, fits this JSON Schema.

    Text is parsed first, unless the schema's type is `string`. `format` is checked where the
    `jsonschema` library can. A `$ref` that points outside the schema is refused.

    Args:
        schema: Draft 2020-12, unless its `$schema` names another. Nothing is fetched.
        marginal: A failure is revised, and spends no attempt.
    """
    shape = shape_of_schema(schema, "json_schema")
    read = shape.value_of if "string" in check.several(schema.get("type")) else shape.read

    def violations(output: Any) -> str:
        try:
            read(output)
        except Misfit as fault:
            return str(fault)
        return ""

    about = f"It is JSON that fits this schema: {json.dumps(schema, default=str)}"
    return _on_output("json_schema", about, marginal, violations)


def min_score(
    scorer: Callable[[Attempt], float | Awaitable[float]],
    *,
    threshold: float,
    marginal: bool = False,
) -> Callable[[Attempt], Verdict | Awaitable[Verdict]]:
    """Your own scoring function gives the attempt at least the threshold.

    If it raises, or gives anything but a finite number, the gate is broken and the work is kept.

    Args:
        scorer: A plain or async function from the attempt to a number, on any scale, or a
            coding agent.
        threshold: The lowest score that passes.
        marginal: A failure is revised, and spends no attempt.
    """
    if not callable(scorer):
        raise DefinitionError(f"min_score: scorer must be a function, not {scorer!r}")
    if not _is_number(threshold):
        raise DefinitionError(f"min_score: threshold must be a number, not {threshold!r}")
    check.flag(marginal, "min_score: marginal")
    scorer = getattr(scorer, "as_scorer", scorer)  # a coding agent, which has many roles
    name = getattr(scorer, "__name__", "")
    subject = f"The {name} score" if name.isidentifier() else "The score"

    def compare(attempt: Attempt, call: Any) -> Generator[Any, Any, Any]:
        score = yield from call
        if inspect.isawaitable(score):  # `wrap` calls this again, to await it
            return score
        if not _is_number(score):
            raise StageError(Kind.LOGIC, f"min_score: the scorer gave {score!r}, not a number")
        fault = f"{subject} is {score}; it must be at least {threshold}."
        return _verdict(fault if score < threshold else "", marginal)

    about = f"{subject} is at least {threshold}."
    judge: _Check = wrap(cast(Any, scorer), compare)
    return _named("min_score", about, judge)


def _on_output(
    name: str, about: str, marginal: bool, fault: Callable[..., str], *arguments: Any
) -> _Check:
    check.flag(marginal, f"{name}: marginal")
    return _named(
        name, about, lambda attempt: _verdict(fault(attempt.output, *arguments), marginal)
    )


def _verdict(fault: str, marginal: bool) -> Verdict:
    return Verdict(False, fault, marginal=marginal) if fault else Verdict(True)


def _named(name: str, about: str, handler: _F) -> _F:
    """A check's docstring is its criterion, which an MCP client is shown."""
    handler.__name__ = handler.__qualname__ = name
    handler.__doc__ = about
    return handler


def _texts(values: Any, what: str) -> tuple[str, ...]:
    texts = tuple(check.name(value, f"{what}: each").strip() for value in check.several(values))
    if not texts or not all(any(map(str.isalnum, text)) for text in texts):
        raise DefinitionError(f"{what} must be a list of words or phrases, not {values!r}")
    return texts


def _id_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(check.name(pattern, "covers_requirements: pattern"))
    except re.error as error:
        raise DefinitionError(f"covers_requirements: bad pattern {pattern!r}: {error}") from None


def _is_number(value: Any) -> bool:
    # `__float__` admits NumPy's numbers and decimals, and keeps out text.
    return hasattr(value, "__float__") and not isinstance(value, bool) and math.isfinite(value)
