"""Documents in the shapes that the BMAD method's agents write."""

import pytest

from fsm import Attempt, checks

EPICS = """---
stepsCompleted: [1, 2]
---
# Shop - Epic Breakdown

## Epic 2: Checkout
{opening}

### Story 2.1: Pay

As a shopper,
I want to pay by card,
So that I get my order (FR1).

**Acceptance Criteria:**
{within}
**Given** a full cart
**When** I pay
**Then** {criterion}
{between}

### Story 2.2: Refund

As a clerk, I want to refund an order so that the shopper is repaid (FR2).

**Acceptance Criteria:**
- The card is credited
{closing}
"""
ASIDES = [
    {"opening": "- Story 2.1 must finish before 2.2"},
    {"opening": "- Story 1.4 (sign-in) blocks this epic: see there\n- Story 1.5 -> 2.2"},
    {"opening": "- Story 2.1: Pay\n- Story 2.2: Refund"},
    {"opening": "**Goal:** As a shop we want to be paid, so that we stay open."},
    {"within": "- Story 1.4 is done\n"},
    {"within": "\n---\n"},
    {"closing": "\n**Sequencing:**\n- Story 2.1 must finish before 2.2"},
    {"between": "\n---\n\n**Goal:** Refunds are easy."},
    {"between": "---\nThe second half makes refunds easy."},
    {"closing": "\n**Epic 3 goal:** Returns are easy."},
]


def faults(criterion="the order is placed", **asides):
    blank = dict.fromkeys(["opening", "within", "between", "closing"], "")
    attempt = Attempt(output=EPICS.format(criterion=criterion, **blank | asides))
    return checks.user_stories()(attempt).reason + checks.acceptance_criteria()(attempt).reason


@pytest.mark.parametrize("aside", ASIDES)
def test_what_stands_round_the_stories_is_no_story_and_hides_no_fault(aside):
    assert faults(**aside) == ""
    assert '"Story 2.1: Pay" has "Then it is easy"' in faults("it is easy", **aside)


def test_a_scenario_after_a_rule_is_still_a_criterion():
    assert "easy" in faults(between="\n---\n\nGiven no cart\nAnd it is easy")


def test_a_story_that_is_only_listed_is_still_missed():
    assert '"Story 2.3: Cancel" lacks' in faults(opening="- Story 2.3: Cancel")


@pytest.mark.parametrize(
    "history",
    [
        "---\neditHistory:\n  - changes: 'Removed FR7'\n---\n",
        "## 1.2 Change Log\n| Date | Change |\n|---|---|\n| May | Removed FR7 |\n### June\nFR8\n",
    ],
)
def test_a_requirement_that_only_the_history_names_is_not_required(history):
    prd = f"{history}## Requirements\n- FR1: Pay\n\n---\n- FR2: Refund\n"

    verdict = checks.covers_requirements("pm")(Attempt(output="FR1", outputs={"pm": prd}))

    assert verdict.reason.endswith("by id: FR2.")


def test_requirements_may_all_be_in_the_front_matter():
    earlier = {"pm": "---\nrequirements: [FR1]\n---\nPay by card."}

    assert checks.covers_requirements("pm")(Attempt(output="FR1", outputs=earlier))


@pytest.mark.parametrize(
    ("said", "missing"),
    [
        ("FR1-FR4, NFR2", ""),
        ("FR-01 through FR-03, NFR1\u20132", "FR4"),
        ("FR1-3", "FR4, NFR2"),
        ("FR1 - 30 users can pay, FR2-NFR4", "FR3, FR4, NFR2"),
    ],
)
def test_a_range_names_the_requirements_in_it(said, missing):
    attempt = Attempt(output=said, outputs={"pm": "FR1 FR2 FR3 FR4 NFR2"})

    reason = checks.covers_requirements("pm")(attempt).reason

    assert reason.partition("by id: ")[2].rstrip(".") == missing
