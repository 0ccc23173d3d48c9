"""Shows a run that another framework recorded to the watchdog."""

from pathlib import Path

from attrs import asdict, frozen

from fsm.host import Finding, findings_in, visible

from .entries import MAIN
from .transcript import read_calls


@frozen
class SubAgentFinding(Finding):
    """Its calls are counted among that agent's own."""

    agent: str


@frozen
class Audit:
    format: str
    calls: int  # of all agents; only those that have a result
    sub_agents: int  # that made such calls
    findings: tuple[Finding, ...]


def audit(path: Path, **loop_rule: int) -> Audit:
    """Every place at which the watchdog would have stopped an agent of the run at `path`.

    `loop_rule` may set the watchdog's `repeats` and `window`.
    """
    name, agents = read_calls(path)
    findings: list[Finding] = []
    for agent, calls in agents.items():
        plain = [(call.tool, call.arguments, got.content, got.failed) for call, got in calls]
        for found in findings_in(plain, **loop_rule):
            named = SubAgentFinding(**asdict(found), agent=visible(agent[:100]))
            findings.append(found if agent == MAIN else named)
    sub_agents = sum(bool(calls) for agent, calls in agents.items() if agent != MAIN)
    return Audit(name, sum(map(len, agents.values())), sub_agents, tuple(findings))
