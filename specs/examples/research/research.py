"""Plans questions, digs into each, writes them up, and publishes once a person approves.

    python research.py tides            rests for the approval
    fsm resolve tides approve --store research.db
    python research.py tides            publishes tides.md

The work is plain functions over a few notes, so it needs no key or network. In your own, each
would ask a model. With --private, nothing is published.
"""

import argparse
import json
import re
from pathlib import Path

import fsm
from fsm.adapters import open_store

NOTES = {
    "tides": {
        "What causes them?": "The Moon and the Sun pull unevenly on the oceans.",
        "How often do they come?": "Most coasts have two high tides in about 25 hours.",
        "When are they largest?": "Near the new and the full Moon, when the two pulls line up.",
    },
    "seasons": {
        "What causes them?": "The Earth's axis is tilted by about 23 degrees.",
        "Are they the same everywhere?": "The two hemispheres have opposite seasons.",
    },
}


def plan(attempt):
    """Answers as a model does, with prose round the JSON. `returns` takes the list out."""
    return f"I would ask:\n```json\n{json.dumps(list(NOTES[attempt.inputs['topic']]))}\n```"


def dig(attempt):
    """Leaves out the source of a long note, until the check asks for it."""
    notes = NOTES[attempt.inputs["topic"]]
    note, number = notes[attempt.item], list(notes).index(attempt.item) + 1
    return note if len(note) > 50 and not attempt.feedback else f"{note} [note {number}]"


def cited(attempt):
    return fsm.Verdict(bool(re.search(r"\[note \d+\]", attempt.output)), "name the source")


def write(attempt):
    findings = zip(attempt.outputs["plan"], attempt.outputs["dig"], strict=True)
    sections = "".join(f"\n## {question}\n{answer}\n" for question, answer in findings)
    return f"# {attempt.inputs['topic']}\n{sections}"


def answers_every_question(attempt):
    missing = [question for question in attempt.outputs["plan"] if question not in attempt.output]
    return fsm.Verdict(not missing, f"it leaves out: {missing}" if missing else "")


def page_of(text):
    return Path(f"{text.splitlines()[0].removeprefix('# ')}.md")


def unpublish(page, text):
    Path(page).unlink(missing_ok=True)


@fsm.effect(undo=unpublish)
def publish(text: str) -> str:
    page_of(text).write_text(text)
    return str(page_of(text))


critic = fsm.Review("critic", answers_every_question)
flow = fsm.Workflow(
    "research",
    [
        fsm.Stage("plan", plan, returns=list[str]),
        fsm.Stage("dig", dig, each=lambda a: a.outputs["plan"], verify=[cited]),
        fsm.Stage("write", write, reviews=[critic], approval="after"),
        fsm.Stage("post", lambda a: publish(a.outputs["write"]), when=lambda a: a.inputs["public"]),
    ],
    fsm.Policy(max_cost=2.00, max_time=600),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("topic", choices=NOTES)
    parser.add_argument("--private", action="store_true")
    given = parser.parse_args()
    with open_store("research.db") as store:
        inputs = {"topic": given.topic, "public": not given.private}
        state = fsm.run(flow, store, run_id=given.topic, inputs=inputs)
    if state.escalation:
        print(f"{state.status}: {state.escalation.reason}")
    else:
        print(state.outputs.get("post") or state.outputs.get("write"))
