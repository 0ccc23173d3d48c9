"""Writes the table of docs/failure_scenarios.md: `python tests/support/failure_table.py`."""

import re
from pathlib import Path

from fsm import Policy
from fsm._classify.output import EXIT_CODES
from fsm._classify.table import RULES
from fsm._machine.policy import PROTECTED, RECIPES, backoff

PAGE = Path(__file__).parents[2] / "docs" / "failure_scenarios.md"

# The usual causes in words. Statuses and exit codes come from the classifier's own rules.
CAUSES = {
    "transient": "A timeout, crash, lost connection, overload or rate limit",
    "logic": "A failed check or review; a malformed or cut answer",
    "low_confidence": "A RED self-rating",
    "contradiction": "Two firm rejections of one output, which escalate at once",
    "transient_ipc": "Watchdog: a tool call's timeout or transport error",
    "context_drift": "Watchdog: a result that contradicts anchored facts",
    "resource": "No memory, disk space, credit or quota",
    "permission": "A bad key; denied access",
    "invalid_input": "A request that can never be accepted",
    "unrecoverable": "A missing file or model; a bad certificate",
    "unknown": "A programming error; whatever no rule recognises",
    "tool_not_found": "A missing tool, command or module",
    "loop_detected": "An agent's turn limit; repeated calls",
    "approval_blocked": "An unanswered approval",
    "model_confusion": "Malformed or off-task tool calls",
}


def codes(kind):
    """Leaves out the statuses that mean this kind only from some clients or with some header."""
    ways = [rule.description for rule in RULES if rule.kind == kind]
    statuses = [way for way in ways if re.match(r"HTTP (?!\d+ (?:from|with) )", way)]
    exits = [str(code) for code, its_kind in EXIT_CODES.items() if its_kind == kind]
    return statuses + ([f"exit {' or '.join(exits)}"] if exits else [])


def row(kind, recipe, policy):
    retries = policy.max_attempts - 1 if recipe.retries is None else recipe.retries
    found = [CAUSES[kind], *codes(kind)]
    give_up = f"escalate {recipe.signal} to `{recipe.to}`"
    if recipe.retries is None:
        give_up = "block"
    if retries:
        approach = "next" if recipe.next_approach else "same"
        tactics = ", then ".join(f"`{tactic}`" for tactic in recipe.tactics)
        give_up = f"retry the {approach} approach with {tactics}; then {give_up}"
    waits = [f"{backoff(policy, k + 1):g} s" for k in range(retries) if recipe.waits]
    return [
        f"`{kind}`",
        "; ".join(found),
        give_up + (" (protected)" if kind in PROTECTED else ""),
        f"{retries}" + (f", after {' and '.join(waits)}" if waits else ""),
    ]


def refreshed():
    header = ["Kind", "Detected by", "Recovery", "Retries"]
    rows = [header, ["---"] * 4, *(row(kind, recipe, Policy()) for kind, recipe in RECIPES.items())]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return re.sub(r"(?s)(?<=<!-- kinds -->\n).*(?=<!-- /kinds)", lambda _: table, PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(refreshed())
