"""The example's four roles, as the real Claude Code with a scripted model."""

import shlex
from pathlib import Path

import fsm
from fsm.adapters import load_workflow
from support.coding_models import Shell
from support.repositories import files_on, repository

EXAMPLE = Path(__file__).parents[3] / "specs/examples/product-team/workflow.yaml"

BRIEF = """## Problem
40% of members find their tool gone.
## Solution
Booking from home.
## Market
300 users a month.
## Requirements
- FR1: List tools
- FR2: Book a tool
"""
STORY = """### Story 1.{0}: Tools
As a member, I want to {1} tools so that I can plan (FR{0}).

**Priority:** High

**Acceptance Criteria:**
- I can {1} all 3 tools
"""
LISTING, BOOKING = STORY.format(1, "list"), STORY.format(2, "book")
DESIGN = "## Stack\nSh\n## Components\ntools.sh meets FR1 and FR2\n## Data\nA text file\n"


def writes(path, text, says="Done."):
    return [Shell(f"mkdir -p docs; printf %s {shlex.quote(text)} >> {path}"), says]


def test_the_checks_read_what_each_role_writes(model, tmp_path, memory, monkeypatch):
    files = {"workflow.yaml": EXAMPLE.read_text(), "Makefile": "test:\n\tsh -n tools.sh\n"}
    monkeypatch.chdir(repository(tmp_path / "library", files | {"tools.sh": ""}))
    model.scripts = {
        "how well does the solution fit": ['{"score": 0.9}'],
        "Rate your design": ['{"F": 80, "C": 75, "L": 85}'],
        ("product manager", "by id: FR2"): writes("docs/prd.md", BOOKING),
        ("product manager", "No user stories"): writes("docs/prd.md", LISTING),
        "product manager": writes("docs/prd.md", "TODO", says=LISTING + BOOKING),
        "You are the analyst": writes("docs/brief.md", BRIEF),
        "You are the architect": writes("docs/architecture.md", DESIGN),
        ("You are the developer", "tools.sh meets"): writes("tools.sh", "echo drill"),
    }

    state = fsm.run(load_workflow("workflow.yaml"), memory, run_id="r", inputs={"idea": "Book"})

    assert state.status == "done", state.escalation
    assert {stage.outcome for stage in state.stages.values()} == {"passed"}
    assert (state.stages["pm"].attempts, state.stages["architect"].score) == (2, 75)
    branch = files_on("fsm/r")
    assert branch["docs/prd.md"] == (LISTING + BOOKING).strip()
    assert branch["tools.sh"] == "echo drill"
