"""What an agent is told, as a stage's work or as a gate, and what a gate answers with."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fsm import Attempt, DefinitionError, Tactic, guidance
from fsm.ports.handle import as_text

from .._shell.folder import workspace_of
from .._workspace.gates import diff_for

Prompt = str | Callable[[Attempt], str]


@dataclass
class Review:
    """A judgement of an output."""

    reason: str
    passed: bool
    marginal: bool
    score: int


@dataclass
class Scores:
    """A rating of an output."""

    factual_grounding: int
    completeness: int
    logical_coherence: int


TASKS: dict[type, str] = {
    Review: "Review the output below. Answer with `passed`; `reason`, which tells its author what "
    "to change; `marginal`, true if it fails but a small revision would do; and `score`, from 0 to "
    "100, where anything below 50 fails.",
    Scores: "Rate the output below from 0 to 100 on each of `factual_grounding`, `completeness` "
    "and `logical_coherence`. 70 is good enough, and anything below 50 must be redone.",
}
_ANSWER_AGAIN = "Your last answer could not be used. Answer exactly as asked."


def writer(prompt: Prompt, shape: type | None) -> Callable[[Attempt], str]:
    """Writes the whole text: for a gate that answers with `shape`, or else for the work."""
    if not isinstance(prompt, str) and not callable(prompt):
        raise DefinitionError(f"a prompt must be text or a function of an Attempt, not {prompt!r}")

    def write(attempt: Attempt) -> str:
        text = text_of(prompt, attempt)
        if shape:
            return judging_prompt(attempt, text, TASKS[shape])
        return paragraphs(text, guidance(attempt))

    return write


def text_of(prompt: Prompt, attempt: Attempt) -> str:
    text = prompt(attempt) if callable(prompt) else prompt
    if not isinstance(text, str):
        raise DefinitionError(f"the prompt function gave {text!r:.60}, not text")
    return text


def with_schema(text: str, attempt: Attempt) -> str:
    """For an agent that answers in text: adds the schema of the stage's `returns`, if any."""
    if (schema := attempt.returns) in (None, {"type": "string"}):
        return text
    compact = json.dumps(schema, separators=(",", ":"))
    return paragraphs(text, f"Answer with one JSON document that fits this JSON Schema:\n{compact}")


def judging_prompt(attempt: Attempt, criteria: str, task: str) -> str:
    """The work's own tactic and feedback are left out: they would read as orders to the judge."""
    broke = attempt.tactic is Tactic.ADJUST_CONTEXT
    return paragraphs(
        criteria,
        task,
        f"{_ANSWER_AGAIN} The error was: {attempt.feedback}" if broke else "",
        quoted("output", attempt.output),
        _diff(attempt),
        quoted("derived_from_the_output", attempt.forks) if attempt.forks else "",
    )


def _diff(attempt: Attempt) -> str:
    if (tree := workspace_of(attempt)) is None or "diff" in attempt.forks:
        return ""
    return (diff := diff_for(tree)) and quoted("diff", diff)


def quoted(tag: str, data: Any) -> str:
    """An output must not be able to end its own quotation."""
    text = as_text(data).replace(f"</{tag}>", f"<\\/{tag}>")
    return f"<{tag}>\n{text}\n</{tag}>"


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
