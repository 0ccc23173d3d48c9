"""What an agent is told on its stdin."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from attrs import evolve

from fsm import Attempt, Tactic, guidance
from fsm.ports.handle import as_text

from .._frameworks.prompts import TASKS, Review, judging_prompt, paragraphs, quoted, with_schema
from .._shell.context import output_path, own_part
from .._shell.folder import workspace_of

ROOM = 100_000  # characters, for what the agent may not need
MOST_OUTPUTS = 100

GO_ON = (
    "You were interrupted. Go on from where you stopped, and do not repeat what is already done. "
    "Then end with the whole final message that the task asks for."
)
CHANGED = "The task has been changed since you began. Make your work fit it as it stands now:"
TAKE_OVER = (
    "An earlier session at this task could not finish. Any work that it did is in the files: look "
    "at them first, and go on from there. Keep long outputs out of your context."
)
_NO_WAITING = "Your final message ends the session, and anything left running is then stopped."
RATE = (
    "Rate the output below from 0 to 100 on each of `F` (factual grounding), `C` (completeness) "
    "and `L` (logical coherence). 70 is good enough, and anything below 50 must be redone. Change "
    "no file."
)
SCORE = (
    "Score the output below. Answer with `score`, a number on the scale that is given above, or "
    "else from 0 to 100."
)
_AS_JSON = "Your final message must be one JSON object with those keys."
_MORE = "More inputs or earlier outputs are in the JSON file that $FSM_CONTEXT names."


def for_work(task: str, attempt: Attempt) -> str:
    earlier = _requests(attempt, but_for=attempt.feedback)
    who = f"This task is assigned to {attempt.assignee}. That is you." if attempt.assignee else ""
    now = _guidance(attempt), _state_of_files(attempt), _document(), _NO_WAITING
    text = paragraphs(task, who, attempt.instructions, *_background(attempt), earlier, *now)
    return with_schema(text, attempt)


def for_fork(task: str, attempt: Attempt) -> str:
    return paragraphs(task, *_background(attempt), quoted("output", attempt.output))


def for_judge(criteria: str, attempt: Attempt, task: str) -> str:
    asked = attempt.instructions and quoted("what_the_author_was_asked", attempt.instructions)
    opening = paragraphs(criteria, asked, *_background(attempt), _requests(attempt))
    return judging_prompt(attempt, opening, f"{task} {_AS_JSON}")


def review(tasks: list[str]) -> str:
    """`tasks` are those that a team's lead can send back."""
    redo = "If it fails, list in `tasks` only those that must be redone, out of"
    return f"{TASKS[Review]} {redo}: {', '.join(tasks)}." if tasks else TASKS[Review]


def digest_of_task(attempt: Attempt) -> str:
    """Of what a person can change while a session rests."""
    task = attempt.instructions, as_text(attempt.inputs), _requests(attempt)
    return sha256(ascii(task).encode()).hexdigest()[:16]


def _requests(attempt: Attempt, but_for: str = "") -> str:
    """A person's note is part of the task, but feedback lasts one try and no gate sees it."""
    if (part := own_part(attempt)) is None:
        return ""
    way, requests = attempt.address.lineage, part.view.requests
    tasks = None, *(address.task for address in way)
    notes = (note for stage, task, note in requests if stage == way[0].stage and task in tasks)
    text = "\n".join(dict.fromkeys(note for note in notes if note not in but_for))
    return text and f"A person has since added to the task:\n{quoted('notes', text)}"


def _document() -> str:
    path = output_path.get()
    return f"Write your result to the file {path}. That is what will be judged." if path else ""


def _guidance(attempt: Attempt) -> str:
    """A fallback that keeps the files follows an outage, so it is not told that the work failed."""
    workspace = workspace_of(attempt)
    goes_on = attempt.tactic is Tactic.FALLBACK and workspace and workspace.has_work
    return guidance(evolve(attempt, tactic=None) if goes_on else attempt)


def _state_of_files(attempt: Attempt) -> str:
    """Its last message may mention edits that have since been taken back."""
    workspace = workspace_of(attempt)
    if workspace and not workspace.has_work:
        return "The files have none of the earlier tries' edits." if attempt.tactic else ""
    if attempt.tactic is Tactic.FALLBACK:
        return TAKE_OVER
    return "The files still have the last try's edits." if workspace else ""


def _background(attempt: Attempt) -> Iterator[str]:
    """What the work is about comes whole. Older outputs come while there is room, newest first."""
    stages, is_item = list(attempt.outputs), attempt.item is not None
    inputs = quoted("inputs", attempt.inputs) if attempt.inputs else ""
    left_out = is_item and len(inputs) > ROOM  # they may hold all the other items
    yield "" if left_out else inputs
    outputs: list[str] = []
    room = ROOM
    for stage in reversed(stages[-MOST_OUTPUTS:]):
        text = _output("stage", stage, attempt.outputs[stage])
        if outputs or is_item:
            room -= len(text)
        if room < 0:
            break
        outputs.append(text)
    yield from reversed(outputs)
    yield from (_output("task", task, output) for task, output in attempt.needs.items())
    yield _MORE if left_out or len(outputs) < len(stages) else ""
    yield quoted("item", attempt.item) if is_item else ""


def _output(sort: str, name: str, output: Any) -> str:
    return "" if output is None else f"From the {sort} {name}:\n{quoted('earlier_output', output)}"
