"""Acts on the watchdog's advice for one wrapped tool call."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .._results import ApprovalNeeded, Halt, Pause, StageError
from . import safety
from .advice import Advice
from .errors import meaning
from .values import as_text

if TYPE_CHECKING:
    from .watchdog import Watchdog

Passing = tuple[type[BaseException], ...]

_CONTROL_FLOW = (ApprovalNeeded, Halt, Pause)


class Turn:
    """One call's way through the advice, shared by `call` and `acall`."""

    def __init__(
        self,
        watchdog: "Watchdog",
        advice: Advice,
        read: Callable[[Any], Any],
        reply: Callable[[str], Any],
        passing: Passing,
    ) -> None:
        self._watchdog, self._advice = watchdog, advice
        self._read, self._reply, self._passing = read, reply, (*_CONTROL_FLOW, *passing)
        self._may_retry = watchdog._detector.may_repeat(advice.tool)
        self._result: Any = None
        self._error: Exception | None = None
        self.open = advice.action == "proceed"

    def failed(self, error: Exception) -> None:
        if isinstance(error, _CONTROL_FLOW) or self._is_stopped:
            raise error
        if isinstance(error, self._passing):
            # A framework may turn a timeout into a request that the model call the tool again.
            cause = error.__cause__ or error.__context__
            if not _is_transient(cause) or self._may_repeat(cause):
                raise error
            self._show(cause)
        else:
            self._show(error)
        self._result, self._error = None, error

    def cut_short(self, error: BaseException) -> None:
        if not (self._is_stopped or self._may_repeat(error)):
            timeout = TimeoutError("it was cancelled before it answered")
            timeout.__cause__ = error
            self._show(timeout)

    @property
    def _is_stopped(self) -> bool:
        """The stage has an open effect or a request for approval, which a stop would only hide."""
        ledger = self._watchdog._ledger
        return ledger is not None and ledger.is_stopped

    def _may_repeat(self, error: BaseException | None) -> bool:
        return self._may_retry and self._watchdog._is_safe(error)

    def returned(self, result: Any) -> None:
        if inspect.iscoroutine(result):
            result.close()
            raise DefinitionError("the tool gave a coroutine: await it, through Watchdog.acall")
        self._result, self._error = result, None
        self._show(self._read(result))

    def _outage(self, error: BaseException) -> StageError | None:
        """A safe call that fails again is waited for. So is an agent's that names a wait."""
        failed_again = self._advice.action == "retry" and _is_transient(error)
        names_a_wait = safety.was_cut_off(error) and not _is_transient(error)
        waits = failed_again or (names_a_wait and self._watchdog._is_guarded)
        ledger = self._watchdog._ledger
        return safety.outage(error, ledger) if waits and self._may_repeat(error) else None

    def _show(self, result: Any) -> None:
        if isinstance(result, BaseException) and (outage := self._outage(result)):
            raise outage from result
        self._advice = self._watchdog.after(self._advice, result)
        self.open = self._advice.action == "retry"

    def outcome(self) -> Any:
        advice = self._advice
        if advice.action == "stop":
            raise advice._halt() from self._error
        if advice.action == "correct":
            return self._reply(advice.reason)
        if advice.action == "reanchor":
            return self._reply(f"{as_text(self._read(self._result))}\n\n{advice.reason}")
        if self._error is not None:
            raise self._error
        return self._result


def _is_transient(error: BaseException | None) -> bool:
    return error is not None and meaning(error)[0] is Kind.TRANSIENT_IPC
