"""What the agent frameworks' adapters share: prompts, gates, and calls that a person approved."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from fsm import ApprovalNeeded, Attempt, DefinitionError, Error, Rating, Tactic, Verdict, Watchdog
from fsm._values import NotData, to_data

Prompt = str | Callable[[Attempt], str]
AgentHandler = Callable[[Attempt], Awaitable[Any]]
MakeWatchdog = Callable[[Attempt | None], Watchdog]
# Runs the agent on a text. The type, if any, is what it must answer with in place of its own.
Ask = Callable[[Attempt, str, type | None], Awaitable[Any]]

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

_REVIEW = """Review the output below. Answer with `passed`; `reason`, which tells its author what
to change; `marginal`, true if it fails but a small revision would do; and `score`, from 0 to 100,
where anything below 50 fails."""

_RATE = """Rate the output below from 0 to 100 on each of `factual_grounding`, `completeness` and
`logical_coherence`. 70 is good enough, and anything below 50 must be redone."""


class MissingExtraError(Error, ImportError):
    """An adapter was imported without its framework."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        advice = f"this adapter needs `pip install 'recovery-fsm[{extra}]'`: {error}"
        raise MissingExtraError(advice, name=error.name) from error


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


def _as_text(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _quoted(tag: str, data: Any) -> str:
    """An output must not be able to end its own quotation."""
    text = _as_text(data).replace(f"</{tag}>", f"<\\/{tag}>")
    return f"<{tag}>\n{text}\n</{tag}>"


def _writer(prompt: Prompt) -> Callable[[Attempt], str]:
    if not isinstance(prompt, str) and not callable(prompt):
        raise DefinitionError(f"a prompt must be text or a function of an Attempt, not {prompt!r}")

    def write(attempt: Attempt) -> str:
        text = prompt(attempt) if callable(prompt) else prompt
        if not isinstance(text, str):
            raise DefinitionError(f"the prompt function gave {text!r:.60}, not text")
        return text

    return write


def as_work(ask: Ask, prompt: Prompt) -> AgentHandler:
    write = _writer(prompt)

    async def agent(attempt: Attempt) -> Any:
        return await ask(attempt, _joined(write(attempt), guidance(attempt)), None)

    return agent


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


def as_reviewer(ask: Ask, prompt: Prompt) -> AgentHandler:
    write = _writer(prompt)

    async def agent_review(attempt: Attempt) -> Verdict:
        said = await ask(attempt, _for_a_gate(attempt, write(attempt), _REVIEW), Review)
        return Verdict(said.passed, said.reason, marginal=said.marginal, score=said.score)

    return agent_review


def as_rater(ask: Ask, prompt: Prompt) -> AgentHandler:
    write = _writer(prompt)

    async def agent_rating(attempt: Attempt) -> Rating:
        said = await ask(attempt, _for_a_gate(attempt, write(attempt), _RATE), Scores)
        return Rating(said.factual_grounding, said.completeness, said.logical_coherence)

    return agent_rating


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


def show_unknown_tool(watchdog: Watchdog, tool: str, arguments: Any) -> None:
    """Raises the watchdog's stop. If it allows a correction, the framework gives the model one."""
    advice = watchdog.before(tool, arguments)
    if advice.action == "proceed":
        advice = watchdog.after(advice, error="unknown tool")
    advice.raise_for_stop()


def approval_of(calls: Iterable[tuple[str | None, Any]], saved: Any) -> ApprovalNeeded:
    """`calls` are tools with their arguments; `saved` is what the agent will go on from."""
    listed = "\n".join(f"{tool}({_as_text(arguments)})" for tool, arguments in calls)
    return ApprovalNeeded(f"the agent asks to call:\n{listed}", {"agent": saved})


def saved_in(attempt: Attempt) -> Any:
    """What `approval_of` saved, if that is what has been approved."""
    return attempt.approved.get("agent") if isinstance(attempt.approved, dict) else None


async def once(attempt: Attempt, call_id: str, run: Callable[[], Awaitable[Any]]) -> Any:
    """Makes an approved tool call, or gives the result that it already had.

    A transient failure or a crash sends the agent back to where it was approved, but the approval
    was for one call.
    """
    call = sha256(json.dumps([attempt.key, attempt.approved, call_id]).encode()).hexdigest()[:32]
    for topic, note in attempt._notes.earlier:
        if topic == "approved_call" and note["call"] == call:
            return note["result"]
    result = await run()
    try:
        data = to_data(result, "the result")
    except NotData:
        data = str(result)
    await asyncio.to_thread(attempt._notes.commit, "approved_call", {"call": call, "result": data})
    return result
