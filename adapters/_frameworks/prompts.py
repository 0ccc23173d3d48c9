"""What an agent is told, as a stage's work or as a gate, and what a gate answers with."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fsm import Attempt, DefinitionError, Tactic

Prompt = str | Callable[[Attempt], str]

_TACTICS = {
    Tactic.EXTEND_TIMEOUT: "The last try did not get through. Do the same again.",
    Tactic.ALTERNATIVE_INVOCATION: "Calls keep failing. Use other tools or smaller calls.",
    Tactic.CONSTRAIN: "Keep strictly to what is asked, and meet every point of the feedback.",
    Tactic.RESTRUCTURE: "Start afresh, with a different structure.",
    Tactic.SCRUTINIZE: "Check each claim, and strengthen what was weakest.",
    Tactic.RECONCILE: "Resolve the contradiction, and say how you did.",
    Tactic.REANCHOR: "Drop earlier assumptions, and look at the current state first.",
    Tactic.REVISE: "Keep your previous output, and change only what the feedback names.",
    Tactic.ADD_DETAIL: "Keep your previous output, and add detail where it is thin.",
    Tactic.ADJUST_CONTEXT: "Your last answer could not be used. Answer exactly as asked.",
    Tactic.FALLBACK: "The usual way has failed. A simpler result will do.",
    Tactic.ENHANCE: "Later work found this wanting. Do it more thoroughly.",
    Tactic.GUIDED: "Someone has looked at the failure. Follow the feedback.",
}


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


_TASKS: dict[type, str] = {
    Review: "Review the output below. Answer with `passed`; `reason`, which tells its author what "
    "to change; `marginal`, true if it fails but a small revision would do; and `score`, from 0 to "
    "100, where anything below 50 fails.",
    Scores: "Rate the output below from 0 to 100 on each of `factual_grounding`, `completeness` "
    "and `logical_coherence`. 70 is good enough, and anything below 50 must be redone.",
}


def guidance(attempt: Attempt) -> str:
    """The attempt's approach, tactic, feedback and output to revise, as text for a model.

    It is empty on a first attempt, unless the stage names its approaches.
    """
    tactic = attempt.tactic
    revising = attempt.revision > 0
    return _joined(
        f"Approach: {attempt.approach}" if tactic or attempt.approach != "A" else "",
        f"Tactic: {tactic}. {_TACTICS[tactic]}" if tactic else "",
        f"Feedback on the last try: {attempt.feedback}" if attempt.feedback else "",
        _quoted("previous_output", attempt.output) if revising else "",
    )


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def as_text(data: Any) -> str:
    if isinstance(data, str):
        return data
    return json.dumps(data, ensure_ascii=False, default=lambda held: f"<{len(held):,} bytes>")


def _quoted(tag: str, data: Any) -> str:
    """An output must not be able to end its own quotation."""
    text = as_text(data).replace(f"</{tag}>", f"<\\/{tag}>")
    return f"<{tag}>\n{text}\n</{tag}>"


def writer(prompt: Prompt, shape: type | None) -> Callable[[Attempt], str]:
    """Writes the whole text: for a gate that answers with `shape`, or else for the work."""
    if not isinstance(prompt, str) and not callable(prompt):
        raise DefinitionError(f"a prompt must be text or a function of an Attempt, not {prompt!r}")

    def write(attempt: Attempt) -> str:
        text = prompt(attempt) if callable(prompt) else prompt
        if not isinstance(text, str):
            raise DefinitionError(f"the prompt function gave {text!r:.60}, not text")
        if shape:
            return _for_a_gate(attempt, text, _TASKS[shape])
        return _joined(text, guidance(attempt))

    return write


def _for_a_gate(attempt: Attempt, criteria: str, task: str) -> str:
    """The work's own tactic and feedback are left out: they would read as orders to the judge."""
    broke = attempt.tactic is Tactic.ADJUST_CONTEXT
    return _joined(
        criteria,
        task,
        f"{_TACTICS[Tactic.ADJUST_CONTEXT]} The error was: {attempt.feedback}" if broke else "",
        _quoted("output", attempt.output),
        _quoted("derived_from_the_output", attempt.forks) if attempt.forks else "",
    )
