"""Lets an agent whose answer was rejected go on from the tool calls that it has made.

The framework begins a new run, with new limits, and knows nothing of this. The earlier calls are
put into each request to the model, after the prompt and before the feedback.

The log gets a note of each agent run and of each tool call. A call's note points at its step, so no
result is stored again. Runs that go on from one another share a `thread`.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import Factory, define

from fsm import Attempt, guidance
from fsm.ports.handle import Recorder, as_text
from fsm.ports.store import ForkSafeLock

from .._model_calls import STANDS, must_start_afresh, rejected_answer
from .common import hashed
from .prompts import paragraphs
from .results import Results

_RUN, _CALL = "agent.run", "agent.call"
_EQUAL = "A call that is equal to one of them may just give its result again."


class Earlier(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON
    result: Any


@define
class Conversation:
    run: str
    thread: str
    noted: set[str]  # the steps of this run's calls
    earlier: list[Earlier] = Factory(list)
    guidance: str = ""
    answer: str = ""  # the one that was rejected

    @property
    def feedback(self) -> str:
        return paragraphs(self.guidance, f"{STANDS} {_EQUAL}")

    def prompt(self, text: str) -> str:
        return _without(self.guidance, text) or text

    def missing(self, ids: Collection[Any]) -> list[Earlier]:
        """A session or a checkpointer may have kept some of the calls."""
        return [call for call in self.earlier if call.id not in ids]

    def add(self, attempt: Attempt, step: str, id: str | None, name: str, arguments: Any) -> None:
        if step not in self.noted:
            self.noted.add(step)
            attempt.note(_CALL, [self.run, step, id, name, as_text(arguments or {})], save="later")


_lock = ForkSafeLock()


def conversation(attempt: Attempt, agent: str, prompt: str, results: Results) -> Conversation:
    """`agent` tells this agent from others, as its name and instructions do."""
    recorder = Recorder.of(attempt)
    assert recorder
    with _lock:
        begun: dict[str, Conversation] = recorder.cache.setdefault(Conversation, {})
        run, told = _digest(recorder.key, agent, prompt), guidance(attempt)
        if run in begun:
            return begun[run]
        runs, calls = {note["run"]: note for note in attempt.notes(_RUN)}, attempt.notes(_CALL)
        if (note := runs.get(run)) is None:
            note = {
                "run": run,
                "work": recorder.key[:16],
                "agent": _digest(_without(told, agent).split(), recorder.judged),
                "prompt": _digest(_without(told, prompt).split()),
            }
            taken = {c.thread for c in begun.values()}
            taken |= {
                runs[each]["thread"] for each, step, *_ in calls if recorder.has_reached(step)
            }
            earlier = [] if must_start_afresh(attempt) else list(runs.values())
            note["thread"] = _thread(note, earlier, taken) or run
            attempt.note(_RUN, note, save="later")
        ours = [call for call in calls if runs[call[0]]["thread"] == note["thread"]]
        begun[run] = Conversation(
            run,
            note["thread"],
            {step for each, step, *_ in ours if each == run},
            _standing(recorder, [call for call in ours if call[0] != run], results),
            told,
            rejected_answer(attempt),
        )
        return begun[run]


def only_conversation(attempt: Attempt, recorder: Recorder) -> Conversation | None:
    """For a graph that goes on from a checkpoint, at a tool: this work's one agent run."""
    runs = [note for note in attempt.notes(_RUN) if note["work"] == recorder.key[:16]]
    return Conversation(runs[0]["run"], runs[0]["thread"], set()) if len(runs) == 1 else None


def _thread(new: dict[str, str], runs: list[dict[str, str]], taken: set[str]) -> str | None:
    """That of the agent's last run on this prompt. With none, its only one, if that is free."""
    runs = [run for run in runs if run["agent"] == new["agent"]]
    if same := [run for run in runs if run["prompt"] == new["prompt"]]:
        return same[-1]["thread"]
    threads = {run["thread"] for run in runs if run["work"] == runs[-1]["work"]}
    return threads.pop() if len(threads) == 1 and not threads & taken else None


def _standing(recorder: Recorder, calls: list[Any], results: Results) -> list[Earlier]:
    """Those since the last undo."""

    def shown(data: Any) -> Any:
        return results.shown(results.read(recorder, data))

    earlier = []
    for _, step, id, name, arguments in {call[1]: call for call in calls}.values():
        with suppress(LookupError):
            earlier.append(Earlier(id, name, arguments, recorder.recall(step, shown)))
    return earlier


def _without(told: str, text: str) -> str:
    return text.replace(told, "").strip()


def _digest(*parts: Any) -> str:
    return hashed(parts)[:16]
