"""Shows a run that another framework recorded to the watchdog."""

from pathlib import Path
from typing import Any

from attrs import asdict, frozen

from fsm.ports.read import findings_in, visible

from .entries import MAIN
from .transcript import read_calls


@frozen
class Audit:
    format: str
    calls: int  # of all agents; only those that have a result
    sub_agents: int  # that made such calls
    findings: list[dict[str, Any]]  # a sub-agent's has `agent`, and counts only that one's calls


def audit(path: Path, **loop_rule: int) -> Audit:
    """Every call at which the watchdog would have stopped an agent of the run at `path`.

    `loop_rule` may set the watchdog's `repeats` and `window`.
    """
    name, agents = read_calls(path)
    findings = []
    for agent, calls in agents.items():
        plain = [(call.tool, call.arguments, got.content, got.failed) for call, got in calls]
        whose = {} if agent == MAIN else {"agent": visible(agent[:100])}
        findings += [asdict(found) | whose for found in findings_in(plain, **loop_rule)]
    sub_agents = sum(bool(calls) for agent, calls in agents.items() if agent != MAIN)
    return Audit(name, sum(map(len, agents.values())), sub_agents, findings)
