import json

import pytest

from fsm import Attempt, checks

A = "As a shopper, I want to save my cart so that I can buy later."
B = "As an admin, I want to export orders so that I can audit them."
ALL = [checks.user_stories(), checks.acceptance_criteria(), checks.priorities()]

# Each layout has two stories. The second one's sentence, criterion and priority are left open.
LAYOUTS = {
    "headings": """# PRD
As a rule, we ship weekly.
## 3. User Stories
### US-1: Save cart
{A}
**Priority:** High
**Acceptance Criteria:**
- [ ] The cart survives a sign-out
### US-2: Export
{story}
**Priority:** {priority}
**Acceptance Criteria:**
- [ ] {criterion}
## Risks
- Priority: high staff turnover
""",
    "bold titles": """**Story 1: Save cart**
{A}

**Acceptance Criteria**
1. The cart survives a sign-out

**Priority**: 🔴 P0

---
**Story 2: Export**
{story}

**Acceptance Criteria**
1. {criterion}

**Priority**: {priority}
""",
    "plain titles": """Story 1: Save cart
{A}
Acceptance criteria:
- The cart survives a sign-out
Priority: Must have

Story 2: Export
{story}
Acceptance criteria:
- {criterion}
Priority: {priority}
""",
    "nested list": """## User stories
1. {A} (P1)
   - Acceptance criteria:
     - The cart survives a sign-out
2. {story} ({priority})
   - Acceptance criteria:
     - {criterion}
""",
    "named headings": """## Stories
### Save cart [High]
> {A}
#### Acceptance criteria
* The cart survives a sign-out
### Export [{priority}]
> {story}
#### Acceptance criteria
* {criterion}
### Notes
None yet.
""",
    "table": """| ID | User story | Priority | Acceptance criteria |
|:--|---|---|---|
| US-1 | {A} | High | Survives a sign-out<br>Holds 50 items |
| US-2 | {story} | {priority} | {criterion} |
""",
    "apart": """## User Stories
- **US-01**: {A}
- **US-02**: {story}
## Acceptance Criteria
### US-01
- The cart survives a sign-out
### US-02
- {criterion}
## Ranking
| Story | Priority |
|---|---|
| US-1 | High |
| US-2 | {priority} |
""",
    "clause a line": """```markdown
## Epic 1
### Story 1.1
**As a** shopper,
**I want** to save my cart
**So that** I can buy later
#### Priority
Low
```gherkin
Given a full cart
When I sign out and in
Then the cart is full
```
## Epic 2
### Story 2.1
{story}
- Priority: {priority}
- AC: {criterion}
```""",
    "json": json.dumps(
        {
            "userStories": [
                {
                    "role": "shopper",
                    "goal": "save my cart",
                    "benefit": "buy later",
                    "priority": 1,
                    "acceptanceCriteria": [{"given": "a cart", "then": "it is kept"}],
                },
                {
                    "story": "{story}",
                    "acceptance_criteria": ["{criterion}"],
                    "team": "payments",
                    "priority": "{priority}",
                },
            ]
        }
    ),
}


def document(layout, **changes):
    parts = {"A": A, "story": B, "criterion": "The file has a row an order", "priority": "Medium"}
    text = LAYOUTS[layout]
    for name, value in (parts | changes).items():
        text = text.replace(f"{{{name}}}", value)
    return text


def reasons(output):
    return [check(Attempt(output=output)).reason for check in ALL]


@pytest.mark.parametrize("layout", LAYOUTS)
class TestEveryLayout:
    def test_good_stories_pass(self, layout):
        assert reasons(document(layout)) == ["", "", ""]
        assert reasons(document(layout).replace("\n", "\r\n")) == ["", "", ""]

    def test_a_missing_benefit_is_named(self, layout):
        form, *others = reasons(document(layout, story="As an admin, I want to export orders."))
        assert form.endswith('lacks "so that".')
        assert form.count("lacks") == 1
        assert others == ["", ""]

    def test_a_story_in_no_form_is_not_overlooked(self, layout):
        form, *_ = reasons(document(layout, story="Admins export orders."))
        assert 'lacks "As a" and "I want" and "so that"' in form

    @pytest.mark.parametrize(
        ("criterion", "fault"), [("TBD", "has none"), ("Export is fast", '"fast" needs a measure')]
    )
    def test_a_poor_criterion_is_named(self, layout, criterion, fault):
        form, criteria, priority = reasons(document(layout, criterion=criterion))
        assert criteria.count(fault) == 1
        assert (form, priority) == ("", "")

    def test_a_missing_priority_is_named(self, layout):
        form, criteria, priority = reasons(document(layout, priority="TBD"))
        assert priority.count("has none") == 1
        assert (form, criteria) == ("", "")


@pytest.mark.parametrize("output", [None, "", {}, {"stories": []}, "As a result, I want tea.", 7])
def test_no_stories_is_a_failure(output):
    assert all("No user stories were found" in reason for reason in reasons(output))


def test_structured_data_reads_like_its_json():
    assert reasons(json.loads(document("json"))) == ["", "", ""]


def test_the_reason_names_the_story():
    output = document("headings", priority="")
    assert reasons(output)[2].endswith(': "US-2: Export" has none.')


def test_an_empty_clause_does_not_count():
    story = {"as_a": "shopper", "i_want": "", "so_that": "I save time"}
    assert 'lacks "I want".' in reasons({"stories": [story]})[0]


def test_a_heading_can_rank_the_stories_under_it():
    assert reasons(f"## Must Have (MVP)\n- {A}\n- {B}")[2] == ""
    assert reasons(f"## High availability\n- {A}\n- {B}")[2].count("has none") == 2


def test_own_levels_replace_the_usual_ones():
    check = checks.priorities(["now", "later"])
    assert check(Attempt(output=f"{A}\nPriority: Now"))
    assert "(now, later)" in check(Attempt(output=f"{A}\nPriority: High")).reason


def test_numbers_may_restart_in_each_epic():
    output = f"## Epic A\n### Story 1\n{A}\n## Epic B\n### Story 1\nAdmins export."
    assert "lacks" in reasons(output)[0]


def test_a_vague_word_with_a_measure_is_testable():
    assert reasons(f"{A}\nAcceptance criteria: fast, under 200 ms")[1] == ""


def test_long_feedback_is_cut_and_says_so():
    assert reasons("\n".join(f"- {A}" for _ in range(30)))[2].endswith("and 10 more.")


@pytest.mark.parametrize(
    "output",
    [
        f"## User stories\n### Shoppers\n- {A}\n- Shoppers delete carts",
        f"## User stories\nHere they are:\n- {A}\n- Shoppers delete carts",
        f"{A}\nI want to delete carts so that it is tidy.",
        f"{A}\n\nAs a shopper, I can delete carts.",
    ],
)
def test_a_good_story_does_not_hide_a_bad_one(output):
    assert reasons(output)[0].count("lacks") == 1
    assert "delete carts" in reasons(output)[0]


@pytest.mark.parametrize(
    "output",
    [
        f"- P1: {A} Acceptance criteria: kept for 30 days.",
        "As Jane, I want a cart so that I can buy.\nPriority: P1\nAcceptance:\n- It is kept",
        f"1. **Cart** (High)\n   {A}\n   **AC:**\n   - As a guest I want nothing saved",
    ],
)
def test_terse_stories_pass(output):
    assert reasons(output) == ["", "", ""]
