"""What an agent is told on its stdin."""

from collections.abc import Iterator
from typing import Any

from fsm import Attempt, guidance
from fsm.ports.handle import part_of

from .._frameworks.prompts import TASKS, judging_prompt, paragraphs, quoted, with_schema
from .._shell.context import output_path
from .._shell.folder import workspace_of

ROOM = 100_000  # characters, for what the agent may not need
MOST_OUTPUTS = 100

GO_ON = (
    "You were interrupted. Go on from where you stopped, and do not repeat what is already done. "
    "Then end with the whole final message that the task asks for."
)
_AS_JSON = "Your final message must be one JSON object with those keys."
_MORE = "More inputs or earlier outputs are in the JSON file that $FSM_CONTEXT names."


def for_work(task: str, attempt: Attempt) -> str:
    earlier = _requests(attempt, but_for=attempt.feedback)
    now = guidance(attempt), _state_of_files(attempt)
    text = paragraphs(task, attempt.instructions, *_background(attempt), earlier, *now, _document())
    return with_schema(text, attempt)


def for_fork(task: str, attempt: Attempt) -> str:
    return paragraphs(task, *_background(attempt), quoted("output", attempt.output))


def for_judge(criteria: str, attempt: Attempt, shape: type) -> str:
    asked = attempt.instructions and quoted("what_the_author_was_asked", attempt.instructions)
    opening = paragraphs(criteria, asked, *_background(attempt), _requests(attempt))
    return judging_prompt(attempt, opening, f"{TASKS[shape]} {_AS_JSON}")


def _requests(attempt: Attempt, but_for: str = "") -> str:
    """A person's note is part of the task, but feedback lasts one try and no gate sees it."""
    if (part := part_of(attempt)) is None:
        return ""
    way, requests = attempt.address.lineage, part.view.requests
    tasks = None, *(address.task for address in way)
    notes = (note for stage, task, note in requests if stage == way[0].stage and task in tasks)
    text = "\n".join(dict.fromkeys(note for note in notes if note not in but_for))
    return text and f"A person has since added to the task:\n{quoted('notes', text)}"


def _document() -> str:
    path = output_path.get()
    return f"Write your result to the file {path}. That is what will be judged." if path else ""


def _state_of_files(attempt: Attempt) -> str:
    """Its last message may mention edits that have since been taken back."""
    workspace = workspace_of(attempt)
    if workspace is None or not attempt.tactic:
        return ""
    if workspace.has_work:
        return "The files still have the last try's edits."
    return "The files have none of the earlier tries' edits."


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
