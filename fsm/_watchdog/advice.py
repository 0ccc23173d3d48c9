"""The advice that the watchdog gives on a tool call."""

from typing import Any, Literal

from attrs import Factory, field, frozen

from .._machine.vocabulary import Kind
from .._results import Halt

Action = Literal["proceed", "wait", "retry", "correct", "reanchor", "stop"]


@frozen
class WatchedCall:
    """A tool call in progress. The advice holds it, so the watchdog need not keep it."""

    number: int
    tool: str
    arguments: str  # shortened
    fingerprint: str  # of the tool and all of its arguments
    command: str | None  # the shell command among them
    polling: bool  # as the host declared
    began: float
    id: str = ""  # in the run's log, if it is left in doubt


@frozen
class Advice:
    """What to do about one tool call. Hand it back to `Watchdog.after` with the call's result.

    By its `action`:

    * `proceed`: run the call, or use its result.
    * `wait`: keep waiting for the approval.
    * `retry`: run the same call again.
    * `correct`: give the model the `reason` in place of a result.
    * `reanchor`: give the model the `reason` with the result.
    * `stop`: end the run. `Watchdog.stopped` keeps this advice.
    """

    _about: WatchedCall = field(alias="_about", repr=False)
    action: Action = "proceed"
    kind: Kind | None = None
    reason: str = ""
    evidence: dict[str, Any] = Factory(dict)

    @property
    def call(self) -> int:
        """The call's number, counted from 1."""
        return self._about.number

    @property
    def tool(self) -> str:
        return self._about.tool

    def raise_for_stop(self) -> None:
        """Raises advice to stop as a `StageError` that has the `evidence`."""
        if self.action == "stop":
            raise Halt(*self._grounds)

    @property
    def _grounds(self) -> tuple[Kind, str, dict[str, Any]]:
        assert self.kind is not None
        return self.kind, self.reason, self.evidence
