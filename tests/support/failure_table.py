"""Writes the table of docs/failure_scenarios.md: `python tests/support/failure_table.py`."""

import re
from pathlib import Path

from fsm import Policy
from fsm._classify import detection
from fsm._machine.policy import PROTECTED, RECIPES, backoff

PAGE = Path(__file__).parents[2] / "docs" / "failure_scenarios.md"

# What the machine and the watchdog find, beside the classifier.
FOUND_ELSEWHERE = {
    "transient": "a crash, or the stage's own timeout",
    "logic": "a failed check, a rejecting review, or nonsense from a gate",
    "low_confidence": "a RED self-rating",
    "contradiction": "two firm rejections of one output, which escalate at once",
    "transient_ipc": "watchdog: a tool call's timeout or transport error",
    "context_drift": "watchdog: a result that contradicts anchored facts",
    "unknown": "a result that is not JSON data",
    "tool_not_found": "watchdog: an unknown or denied tool",
    "loop_detected": "watchdog: the same call and result three times in ten",
    "approval_blocked": "a waiting approval; watchdog: one unanswered past its deadline",
    "model_confusion": "watchdog: three malformed or off-task calls running",
}


def row(kind, recipe, policy):
    retries = policy.max_attempts - 1 if recipe.retries is None else recipe.retries
    found = [*detection()[kind], *filter(None, [FOUND_ELSEWHERE.get(kind)])]
    give_up = f"escalate {recipe.signal} to `{recipe.to}`"
    if recipe.retries is None:
        give_up = "block"
    if retries:
        approach = "next" if recipe.next_approach else "same"
        tactics = ", then ".join(f"`{tactic}`" for tactic in recipe.tactics)
        give_up = f"retry on the {approach} approach with {tactics}; then {give_up}"
    waits = [f"{backoff(policy, k + 1):g} s" for k in range(retries) if recipe.waits]
    return [
        f"`{kind}`",
        "; ".join(found),
        give_up + (" (protected)" if kind in PROTECTED else ""),
        f"{retries}" + (" (`max_attempts` - 1)" if recipe.retries is None else ""),
        ", ".join(waits) or "none",
    ]


def refreshed():
    header = ["Kind", "Detected by", "Recovery", "Retry limit", "Wait"]
    rows = [header, ["---"] * 5, *(row(kind, recipe, Policy()) for kind, recipe in RECIPES.items())]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return re.sub(r"(?s)(?<=<!-- kinds -->\n).*(?=<!-- /kinds)", lambda _: table, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(refreshed())
