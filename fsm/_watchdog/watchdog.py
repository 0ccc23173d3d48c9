"""The watchdog as hosts use it."""

import copy
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from attrs import evolve

from .. import _arguments as check
from .._define.attempt import Attempt, running
from .._define.ledger import Ledger
from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from . import probes, safety
from .advice import Advice, Call
from .detector import Detector, malformation
from .errors import meaning
from .loops import POLLING_LIMIT, REPEATS, WINDOW, Loops
from .probes import Probe
from .turn import Passing, Turn
from .values import as_text, brief, recordable

_T = TypeVar("_T")
_Names = Iterable[str]


class Watchdog:
    """Watches one agent run's tool calls, alone or inside an `attempt`. Threads may share it.

    Wrap each call in `call` or `acall`; or ask `before` and `after` it, and act on the advice
    yourself. Once it has advised a stop, it answers everything with that stop.

    A call that is cut off is made once more only if its error shows a step, a GET or a request
    that was never sent. In a stage, a person is asked about any other.
    In work declared `idempotent=False`, no tool is safe to call twice.

    Args:
        attempt: The attempt that logs the advice, and that a stop fails.
        tools: The names in the toolset.
        task_tools: Those that suit the task. A call of another is not run.
        repeats: How many equal calls with equal results make a loop.
        window: Within how many calls they count.
        polling: Tools that are meant to repeat, beside those that plainly wait.
        polling_limit: How many equal results running make polling a loop.
        no_retry: Tools that get no second try, whatever their error shows.
        max_corrections: How often the model may try another tool after a missing or denied one.
        approval_timeout: The seconds that a call may wait for an approval.
        status: Gives the host's state, for the evidence and for anchoring afresh.
        health: The same, for the host's health.
        logs: Gives the host's log, whose last lines go into the evidence.
        facts: `facts(tool, result)` says what a result claims; by default, its top-level keys.
        clock: Gives the time in seconds.
    """

    def __init__(
        self,
        attempt: Attempt | None = None,
        *,
        tools: _Names | None = None,
        task_tools: _Names | None = None,
        repeats: int = REPEATS,
        window: int = WINDOW,
        polling: _Names = (),
        polling_limit: int = POLLING_LIMIT,
        no_retry: _Names = (),
        max_corrections: int = 0,
        approval_timeout: float = 300.0,
        status: Probe | None = None,
        health: Probe | None = None,
        logs: Callable[[], str | bytes | Iterable[str]] | None = None,
        facts: Callable[[str, Any], Mapping[str, Any] | None] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if attempt is not None and not isinstance(attempt, Attempt):
            raise DefinitionError(f"a Watchdog's first argument is an Attempt, not {attempt!r}")
        _check_functions(status=status, health=health, logs=logs, facts=facts, clock=clock)
        self._detector = Detector(
            tools=None if tools is None else _names(tools, "tools"),
            task_tools=None if task_tools is None else _names(task_tools, "task_tools"),
            no_retry=_names(no_retry, "no_retry"),
            loops=Loops(repeats, window, polling_limit),
            max_corrections=check.whole(max_corrections, "max_corrections", 0),
        )
        self._attempt = attempt
        self._heed_idempotence()
        self._polling = _names(polling, "polling")
        self._approval_timeout = check.seconds(approval_timeout, "approval_timeout")
        given = {"status": status, "health": health}
        self._probes = {name: probe for name, probe in given.items() if probe is not None}
        self._logs = {} if logs is None else {"logs": lambda: probes.last_lines(logs())}
        self._facts = facts or (lambda tool, result: result)
        self._clock = clock
        self._lock = threading.RLock()
        self._stop: Advice | None = None
        # An adapter sets this in a stage, where it keeps each tool from being run twice itself.
        self._is_guarded = False

    @property
    def stopped(self) -> Advice | None:
        """The advice to stop, if it has been given."""
        return self._stop

    def anchor(self, facts: Mapping[str, Any]) -> None:
        """Records facts that no later result should contradict. Anchor again when they change."""
        if not isinstance(facts, Mapping):
            raise DefinitionError(f"facts to anchor must be a mapping, not {facts!r}")
        with self._lock:
            self._detector.anchors |= copy.deepcopy(dict(facts))

    def before(self, tool: str, arguments: Any = None, *, malformed: str = "") -> Advice:
        """Advises on a call that the model asks for: `proceed`, `correct` or `stop`.

        `malformed` says what is wrong with the call, if the host has found a fault in it.
        """
        tool = tool if isinstance(tool, str) else ""
        malformed = malformed or malformation(tool, arguments)
        with self._lock:
            polling, ledger = tool in self._polling, None if self._is_guarded else self._ledger
            number = ledger.number if ledger else str
            call = self._detector.begin(
                tool, arguments, polling=polling, now=self._clock(), number=number
            )
            self._heed_idempotence()
            self._adopt_halt(call)
            if self._stop:
                return self._stop
            if ledger and (known := ledger.record.get(call.id)) and not known.is_open:
                ledger.finish(call.id, ())  # a person has said what it gave
                return Advice(call, "correct", reason=as_text(known.data))
            return self._give(call, self._detector.before(call, malformed))

    def waiting(self, advice: Advice) -> Advice:
        """Advises on a call whose approval has not come: `wait`, and past the deadline `stop`."""
        call = advice._about
        waited = self._clock() - call.began
        with self._lock:
            if self._stop or waited <= self._approval_timeout:
                return self._stop or Advice(call, "wait")
            reason = f"{brief(call.tool)} has waited {waited:,.0f} seconds for an approval."
            evidence = {"arguments": brief(call.arguments), "waited": waited}
            return self._give(call, [Advice(call, "stop", Kind.APPROVAL_BLOCKED, reason, evidence)])

    def after(
        self, advice: Advice, result: Any = None, *, error: BaseException | str | None = None
    ) -> Advice:
        """Advises on the result, or the `error`, of the call that `advice` was last given for.

        Only an error is classified: an ordinary result may speak of timeouts and denials.
        """
        call = advice._about
        error = result if isinstance(result, BaseException) else error
        trouble, result = (None, result) if error is None else meaning(error)
        facts = self._facts(call.tool, result) if error is None else None
        is_cut_off = trouble is Kind.TRANSIENT_IPC or safety.was_cut_off(error)
        safe = not is_cut_off or self._is_safe(error)
        trouble = trouble if safe else Kind.TRANSIENT_IPC
        with self._lock:
            if self._stop:
                return self._stop
            failed, retried = error is not None, advice.action == "retry"
            found = self._detector.after(
                call, result, trouble, facts, failed=failed, retried=retried, safe=safe
            )
            return self._give(call, found, in_doubt=not safe)

    def call(
        self,
        tool: str,
        arguments: Any,
        run: Callable[[], _T],
        *,
        read: Callable[[_T], Any] = lambda result: result,
        reply: Callable[[str], Any] = str,
        passing: Passing = (),
    ) -> _T | Any:
        """Makes one tool call with `run()`, acts on the advice, and returns what the model gets.

        `read` picks from a result the part to compare, or returns an exception if the result
        stands for one. `reply` makes a result of the watchdog's own words to the model.
        Exceptions in `passing` are the framework's control flow, and are not judged.
        """
        turn = Turn(self, self.before(tool, arguments), read, reply, passing)
        while turn.open:
            try:
                result = run()
            except Exception as error:
                turn.failed(error)
            else:
                turn.returned(result)
        return turn.outcome()

    async def acall(
        self,
        tool: str,
        arguments: Any,
        run: Callable[[], Awaitable[_T]],
        *,
        read: Callable[[_T], Any] = lambda result: result,
        reply: Callable[[str], Any] = str,
        passing: Passing = (),
    ) -> _T | Any:
        """The same as `call`, with `await run()`."""
        turn = Turn(self, self.before(tool, arguments), read, reply, passing)
        while turn.open:
            try:
                result = await run()
            except Exception as error:
                turn.failed(error)
            except BaseException as error:  # a cancellation is how frameworks time a tool out
                turn.cut_short(error)
                raise
            else:
                turn.returned(result)
        return turn.outcome()

    @property
    def _ledger(self) -> Ledger | None:
        """None in a lookup or an undo, whose calls are ordinary ones."""
        attempt = self._attempt or running.get()
        ledger = attempt._ledger if attempt else None
        return None if ledger and ledger.frame and not ledger.frame.records else ledger

    def _is_safe(self, error: object) -> bool:
        return self._is_guarded or safety.is_safe(error, self._ledger)

    def _heed_idempotence(self) -> None:
        """Work that is not idempotent binds even a watchdog that was not given its attempt."""
        attempt = self._attempt or running.get()
        if attempt is not None and not attempt._repeatable:
            self._attempt, self._detector.may_retry = attempt, False

    def _adopt_halt(self, call: Call) -> None:
        """Code that retries a stopped call with a new watchdog must not get it through."""
        attempt, ledger = self._attempt or running.get(), self._ledger
        halt = attempt and attempt._notes.halt
        if halt and not self._stop and (not self._detector.may_retry or (ledger and ledger.doubts)):
            self._stop = Advice(call, "stop", halt.kind, halt.reason, halt.evidence or {})

    def _give(self, call: Call, found: list[Advice], in_doubt: bool = False) -> Advice:
        if not found:
            return Advice(call)
        advice = next((each for each in found if each.action == "stop"), found[0])
        if advice.action == "stop":
            advice = self._stop = self._with_readings(advice)
        elif advice.action == "reanchor":
            advice = self._reanchored(advice)
        if self._attempt is not None:
            self._record(advice, self._attempt)
        if in_doubt and (ledger := self._ledger):
            ledger.notes.halt = advice._halt()
            safety.leave_in_doubt(ledger, call, ledger.notes.halt)
        return advice

    def _with_readings(self, advice: Advice) -> Advice:
        about = {"call": advice.call, "tool": brief(advice.tool)}
        readings = _recordable(probes.read(self._probes)) | probes.read(self._logs)
        return evolve(advice, evidence=about | advice.evidence | readings)

    def _reanchored(self, advice: Advice) -> Advice:
        readings = probes.read(self._probes)
        self._detector.reanchor(*readings.values())
        fresh = {"facts": self._detector.anchors} | readings
        state = "; ".join(f"{name}: {brief(value)}" for name, value in fresh.items())
        reason = f"{advice.reason} Drop earlier assumptions, and go by this. {state}"
        return evolve(advice, reason=reason, evidence=advice.evidence | _recordable(readings))

    @staticmethod
    def _record(advice: Advice, attempt: Attempt) -> None:
        note = {
            "kind": str(advice.kind),
            "advice": advice.action,
            "call": advice.call,
            "tool": brief(advice.tool),
            "reason": advice.reason,
        }
        attempt._notes.add("watchdog", note)
        if advice.action == "stop":
            attempt._notes.halt = advice._halt()


def _recordable(readings: dict[str, Any]) -> dict[str, Any]:
    return {name: recordable(reading) for name, reading in readings.items()}


def _names(names: _Names, what: str) -> frozenset[str]:
    return frozenset(check.name(name, f"each of {what}") for name in check.several(names))


def _check_functions(**functions: Any) -> None:
    for what, function in functions.items():
        plain = callable(function) and not inspect.iscoroutinefunction(function)
        if function is not None and not plain:
            raise DefinitionError(f"a Watchdog's {what} must be a plain function, not {function!r}")
