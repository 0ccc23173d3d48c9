"""The watchdog as hosts use it."""

import copy
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from attrs import evolve

from .. import _arguments as check, _classify
from .._define import origins
from .._define.asked import shown
from .._define.attempt import Attempt, current_attempt
from .._define.recorder import Recorder
from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .._procedures import Either, Procedure, arun_calls, run_calls
from .._results import ApprovalNeeded, Halt, Pause
from . import probes
from .advice import Advice, WatchedCall
from .detector import Detector, malformation
from .errors import is_transient, meaning, was_cut_off
from .loops import POLLING_LIMIT, REPEATS, WINDOW, Loops
from .probes import Probe
from .values import as_text, brief

_T = TypeVar("_T")
_Names = Iterable[str]
_Exceptions = tuple[type[BaseException], ...]

_CONTROL_FLOW = (ApprovalNeeded, Halt, Pause)


class Watchdog:
    """Watches one agent run's tool calls, alone or inside an `attempt`. Threads may share it.

    Wrap each call in `call` or `acall`; or ask `before` and `after` it, and act on the advice
    yourself. Once it has advised a stop, it answers everything with that stop.

    Repeating a call is no loop if something new was done in between, as when an agent edits and
    runs the tests again, but an error of the tool itself counts even then. Durations, timestamps
    and request ids in results are ignored. Errors other than those of the transport are left to
    you, as is a safe call's error that names a wait.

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
        polling_limit: How many equal results in a row make polling a loop.
        no_retry: Tools that get no second try, whatever their error shows.
        max_corrections: How often the model may try another tool after a missing or denied one.
        approval_timeout: The seconds that a call may wait for an approval.
        status: Gives the host's state, for the evidence and for anchoring afresh.
        health: The same, for the host's health.
        logs: Gives the host's log, whose last lines go into the evidence. Each of these three gets
            five seconds.
        facts: `facts(tool, result)` says what a result claims; by default, its top-level keys.
        clock: Gives the time in seconds.

    Attributes:
        tools_are_recorded: An adapter sets this if it records each tool call itself, so that a
            retry repeats nothing. Every call then counts as safe.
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
        self._obey_idempotent()
        self._polling = _names(polling, "polling")
        self._approval_timeout = check.seconds(approval_timeout, "approval_timeout")
        given = {"status": status, "health": health}
        self._probes = {name: probe for name, probe in given.items() if probe is not None}
        self._logs = {} if logs is None else {"logs": lambda: probes.last_lines(logs())}
        self._facts = facts or (lambda tool, result: result)
        self._clock = clock
        self._lock = threading.RLock()
        self._stop: Advice | None = None
        self.tools_are_recorded = False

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
            recorder = None if self.tools_are_recorded else self._recorder
            call = self._detector.begin(
                tool,
                arguments,
                polling=tool in self._polling,
                now=self._clock(),
                number=recorder.number if recorder else str,
            )
            self._obey_idempotent()
            self._adopt_stop(call)
            if self._stop:
                return self._stop
            if recorder:
                with suppress(LookupError):  # a person may have given its result
                    return Advice(call, "correct", reason=as_text(recorder.effect_result(call.id)))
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
        kind, result = (None, result) if error is None else meaning(error)
        facts = self._facts(call.tool, result) if error is None else None
        is_cut_off = kind is Kind.TRANSIENT_IPC or was_cut_off(error)
        safe = not is_cut_off or self._is_safe(error)
        kind = kind if safe else Kind.TRANSIENT_IPC
        with self._lock:
            if self._stop:
                return self._stop
            failed, retried = error is not None, advice.action == "retry"
            found = self._detector.after(
                call, result, kind, facts, failed=failed, retried=retried, safe=safe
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
        passing: _Exceptions = (),
    ) -> _T | Any:
        """Makes one tool call with `run()`, acts on the advice, and returns what the model gets.

        `read` picks from a result the part to compare, or returns an exception if the result
        stands for one. `reply` makes a result of the watchdog's own words to the model.
        Exceptions in `passing` are the framework's control flow, and are not judged.
        """
        return run_calls(self._call(tool, arguments, run, read, reply, passing, ()))

    async def acall(
        self,
        tool: str,
        arguments: Any,
        run: Callable[[], Awaitable[_T]],
        *,
        read: Callable[[_T], Any] = lambda result: result,
        reply: Callable[[str], Any] = str,
        passing: _Exceptions = (),
    ) -> _T | Any:
        """The same as `call`, with `await run()`."""
        cancellations = (BaseException,)  # which is how frameworks time a tool out
        procedure = self._call(tool, arguments, run, read, reply, passing, cancellations)
        return await arun_calls(procedure)

    def _call(
        self,
        tool: str,
        arguments: Any,
        run: Callable[[], Any],
        read: Callable[[Any], Any],
        reply: Callable[[str], Any],
        passing: _Exceptions,
        cancellations: _Exceptions,
    ) -> Procedure:
        advice = self.before(tool, arguments)
        is_due, result, error = advice.action == "proceed", None, None
        while is_due:
            try:
                with Recorder.one_try() if self.tools_are_recorded else nullcontext():
                    result, error = (yield Either(run, run)), None
            except Exception as raised:
                error = raised
                advice = self._judge(advice, self._failure_in(raised, advice, passing))
            except cancellations as cancellation:
                if not (self._stage_is_stopped or self._may_repeat(advice, cancellation)):
                    timeout = TimeoutError("it was cancelled before it answered")
                    timeout.__cause__ = cancellation
                    self._judge(advice, timeout)
                raise
            else:
                if inspect.iscoroutine(result):
                    result.close()
                    raise DefinitionError("the tool gave a coroutine: use Watchdog.acall")
                advice = self._judge(advice, read(result))
            is_due = advice.action == "retry"
        if advice.action == "stop":
            raise Halt(*advice._grounds) from error
        if advice.action == "correct":
            return reply(advice.reason)
        if advice.action == "reanchor":
            return reply(f"{as_text(read(result))}\n\n{advice.reason}")
        if error is not None:
            raise error
        return result

    def _failure_in(self, error: Exception, advice: Advice, passing: _Exceptions) -> object:
        """The failure to judge. An error that is only control flow is raised again."""
        if isinstance(error, _CONTROL_FLOW) or self._stage_is_stopped:
            raise error
        if not isinstance(error, passing):
            return error
        # A framework may turn a timeout into a request that the model call the tool again.
        cause = error.__cause__ or error.__context__
        if not is_transient(cause) or self._may_repeat(advice, cause):
            raise error
        return cause

    def _judge(self, advice: Advice, result: Any) -> Advice:
        """The stage waits out a safe call that fails again, or a recorded one that names a wait."""
        if isinstance(result, BaseException) and self._recorder:
            if is_transient(result):
                waits = advice.action == "retry"
            else:
                waits = self.tools_are_recorded and was_cut_off(result)
            may_wait = waits and self._may_repeat(advice, result)
            if may_wait and (outage := origins.outage(self._attempt, result)):
                raise outage from result
        return self.after(advice, result)

    def _may_repeat(self, advice: Advice, error: BaseException | None) -> bool:
        return self._detector.may_repeat(advice.tool) and self._is_safe(error)

    @property
    def _stage_is_stopped(self) -> bool:
        """It has an open effect or a request for approval, which a stop would only hide."""
        return self._recorder is not None and self._recorder.is_stopped

    @property
    def _recorder(self) -> Recorder | None:
        return Recorder.of(self._attempt)

    def _is_safe(self, error: object) -> bool:
        """Whether the error shows a step, a request that only read, or one that was never sent."""
        if self.tools_are_recorded:
            return True
        return isinstance(error, BaseException) and (  # the text of a message proves nothing
            origins.is_from_a_call(error)
            or _classify.only_read(error)
            or _classify.did_nothing(error)
        )

    def _obey_idempotent(self) -> None:
        """`idempotent=False` applies even to a watchdog that was not given its attempt."""
        attempt = self._attempt or Attempt.current()
        if attempt is not None and not attempt.idempotent:
            self._attempt, self._detector.may_retry = attempt, False

    def _adopt_stop(self, call: WatchedCall) -> None:
        """Code that retries a stopped call with a new watchdog must not get it through."""
        attempt, recorder = self._attempt or Attempt.current(), self._recorder
        halt = attempt and attempt.stopped
        is_unsafe = not self._detector.may_retry or (recorder and recorder.has_doubts)
        if halt and is_unsafe and not self._stop:
            self._stop = Advice(call, "stop", halt.kind, halt.reason, halt.evidence or {})

    def _give(self, call: WatchedCall, found: list[Advice], in_doubt: bool = False) -> Advice:
        if not found:
            return Advice(call)
        advice = next((each for each in found if each.action == "stop"), found[0])
        if advice.action == "stop":
            advice = self._stop = self._with_readings(advice)
        elif advice.action == "reanchor":
            advice = self._reanchored(advice)
        if self._attempt is not None:
            note = {"kind": str(advice.kind), "advice": advice.action, "call": advice.call}
            note |= {"tool": brief(advice.tool), "reason": advice.reason}
            self._attempt.note("watchdog", note, save="later")
            if advice.action == "stop":
                self._attempt.stop(*advice._grounds)
        if in_doubt and (recorder := self._recorder):
            name = brief(call.tool)[:100]
            summary = f"{name}({brief(call.arguments)})"[:200]
            halt = (self._attempt or current_attempt()).stop(*advice._grounds)
            recorder.leave_in_doubt(call.id, name, summary, halt)
        return advice

    def _with_readings(self, advice: Advice) -> Advice:
        about = {"call": advice.call, "tool": brief(advice.tool)}
        readings = shown(probes.read(self._probes)) | probes.read(self._logs)
        return evolve(advice, evidence=about | advice.evidence | readings)

    def _reanchored(self, advice: Advice) -> Advice:
        readings = probes.read(self._probes)
        self._detector.reanchor(*readings.values())
        fresh = {"facts": self._detector.anchors} | readings
        state = "; ".join(f"{name}: {brief(value)}" for name, value in fresh.items())
        reason = f"{advice.reason} Drop earlier assumptions, and go by this. {state}"
        return evolve(advice, reason=reason, evidence=advice.evidence | shown(readings))


def _names(names: _Names, what: str) -> frozenset[str]:
    return frozenset(check.name(name, f"each of {what}") for name in check.several(names))


def _check_functions(**functions: Any) -> None:
    for what, function in functions.items():
        plain = callable(function) and not inspect.iscoroutinefunction(function)
        if function is not None and not plain:
            raise DefinitionError(f"a Watchdog's {what} must be a plain function, not {function!r}")
