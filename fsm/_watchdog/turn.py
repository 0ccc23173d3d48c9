"""Acts on the watchdog's advice for one wrapped tool call."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .._results import ApprovalNeeded, Halt, Pause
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
        self._may_retry = watchdog._detector.may_retry
        self._result: Any = None
        self._error: Exception | None = None
        self.open = advice.action == "proceed"

    def failed(self, error: Exception) -> None:
        if isinstance(error, self._passing):
            # A framework may turn a timeout into a request that the model call the tool again.
            cause = error.__cause__ or error.__context__
            if self._may_retry or isinstance(error, _CONTROL_FLOW) or not _is_transient(cause):
                raise error
            self._show(cause)
        else:
            self._show(error)
        self._result, self._error = None, error

    def cut_short(self) -> None:
        if not self._may_retry:
            self._show(TimeoutError("it was cancelled before it answered"))

    def returned(self, result: Any) -> None:
        if inspect.iscoroutine(result):
            result.close()
            raise DefinitionError("the tool gave a coroutine: await it, through Watchdog.acall")
        self._result, self._error = result, None
        self._show(self._read(result))

    def _show(self, result: Any) -> None:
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
