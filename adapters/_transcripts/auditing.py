"""Shows a run that another framework recorded to the watchdog."""

from pathlib import Path

from attrs import frozen

from fsm.host import Finding, findings_in

from .transcript import read_calls


@frozen
class Audit:
    format: str
    calls: int  # only those that have a result
    findings: tuple[Finding, ...]


def audit(path: Path) -> Audit:
    """Every place at which the watchdog would have stopped the run recorded at `path`."""
    name, calls = read_calls(path)
    plain = [(call.tool, call.arguments, result.content, result.failed) for call, result in calls]
    return Audit(name, len(calls), findings_in(plain))
