"""What an audit reports."""

from typing import Any

from attrs import asdict, frozen

from fsm._machine.vocabulary import Kind


@frozen
class Finding:
    """A call, counted from 1, at which the watchdog would have stopped the run."""

    kind: Kind
    call: int
    tool: str
    reason: str
    calls_after: int


@frozen
class Audit:
    """The watchdog's view of a whole recorded run. Only calls that have a result are counted."""

    format: str
    calls: int
    findings: tuple[Finding, ...]

    def as_json(self) -> dict[str, Any]:
        """The audit as JSON data."""
        findings = [asdict(found) | {"kind": found.kind.value} for found in self.findings]
        return {"format": self.format, "calls": self.calls, "findings": findings}
