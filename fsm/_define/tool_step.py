"""The step round one call of a framework's tool."""

from collections.abc import Callable
from typing import Any

from .. import _limits as limits
from .._procedures import Nap, Procedure, calling, procedure
from .ledger import Frame, Ledger
from .step_call import StepCall, Unrecorded

Convert = Callable[[Any], Any]
Asked = dict[str, Any] | None


class ToolStep:
    """A step round a tool call. It allows for a framework that cancels tools and hides errors.

    Attributes:
        id: For `Recorder.recall` and `has_reached`.
        always_runs: Its result is not recorded. The call itself may set this.
        has_failed: Its result is an error which the model is shown. `fail` or `restore` sets this.
    """

    def __init__(
        self, ledger: Ledger, name: str, identity: Any, asked: Asked, always_runs: bool
    ) -> None:
        self._ledger, self._name, self._identity, self._asked = ledger, name, identity, asked
        self.always_runs = always_runs
        self._frame: Frame | None = None  # unless its result is a recorded one
        self.id, self.has_failed = f"{ledger.digest(name, identity)}.0", False

    @property
    def is_innermost(self) -> bool:
        """Whether this code is within the step, and within no call that the step has made."""
        return self._ledger.frame is self._frame

    def fail(self, result: Any) -> Any:
        """For `run` to return: an error that the model is shown, which is recorded as the result.

        The model's next try then gets the results of the effects that this one made.
        """
        if self._ledger.is_stopped:  # the error may hide that stop, which must be met again
            raise Unrecorded(result)
        assert self._frame
        self.has_failed = True
        self._frame.inner += self._frame.freed  # so that a replay reaches them
        return result

    @procedure
    def record(self, run: Callable[[], Any], keep: Convert, restore: Convert) -> Procedure:
        """As `Recorder.step`. `keep` gives a result as JSON data, and `restore` the reverse."""
        ledger = self._ledger

        @procedure
        def begin() -> Procedure:
            raised, self._frame = self._frame, ledger.frame
            if raised and self._frame:  # an error of the last `record` has become this result
                self._frame.freed += (*raised.inner, *raised.freed)
            result = yield from calling(run)
            if self.always_runs:
                raise Unrecorded(result)
            return result

        try:
            how = self._name, self._identity, keep, restore, self._asked
            result = yield from StepCall(ledger, *how, always_runs=self.always_runs).result(begin)
        except Unrecorded as passing:
            if ledger.frame and self._frame:  # the call round it stands for its inner calls too
                ledger.frame.inner += self._frame.inner
            return passing.result
        except Exception:
            yield from self._wait_for_siblings()
            raise
        finally:
            effects = (f for f in list(ledger.under_way) if f.is_effect)
            if self._frame and any(self._frame in f.outwards() for f in effects):
                # The framework has timed it out, and would have the model call it again.
                ledger.doubts[self.id] = TimeoutError(f"{self._name} did not answer in time")
        if self.has_failed:
            inner = self._frame.inner if self._frame else ledger.unit.calls.steps[self.id][1]
            ledger.ids.free(*inner)
        return result

    def _wait_for_siblings(self) -> Procedure:
        """At this call's error the framework cancels them, which would leave them in doubt."""
        ours = self._ledger.frame
        for frame in list(self._ledger.under_way):
            if frame.may_act and (ours is None or ours in list(frame.outwards())[1:]):
                yield Nap(limits.LATE_EFFECT, frame.ended)
