"""What the agent is told. Both programs cut a long text, so what matters comes first."""

from collections.abc import Iterator

from attrs import evolve

from fsm import Attempt, Workflow, guidance
from fsm.ports.handle import as_text

from .._frameworks.prompts import paragraphs, quoted, with_schema
from .._mcp.replies import criteria

_LONGEST = 2_000  # characters, of each piece of data


def briefing(workflow: Workflow, attempt: Attempt, *, whole: bool) -> str:
    """Unless `whole`, it leaves out the prompt, which the agent has in its conversation."""
    opening = (
        f"You are at the stage '{attempt.address}' of the workflow '{workflow.name}', attempt "
        f"{attempt.number}. Do this stage and no later one, and then stop. Your last message is "
        "its output."
    )
    checks = "\n".join(f"- {each}" for each in criteria(workflow, attempt.address))
    text = paragraphs(
        opening,
        attempt.instructions,
        checks and f"When you stop, this is checked:\n{checks}",
        guidance(evolve(attempt, previous=None, output=None)),
    )
    return paragraphs(with_schema(text, attempt), *_data(attempt, whole))


def _data(attempt: Attempt, whole: bool) -> Iterator[str]:
    latest = dict(list(attempt.outputs.items())[-1:])
    data = {
        "item": attempt.item,
        "earlier_output": attempt.needs or latest or None,
        "inputs": attempt.inputs if whole else None,
    }
    for tag, value in data.items():
        if value is not None:
            text = as_text(value)
            yield quoted(tag, text if len(text) <= _LONGEST else f"{text[:_LONGEST]} [cut]")
