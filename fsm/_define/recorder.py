"""For adapters: recording calls that no decorator marks, such as an agent's models and tools."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from heapq import nlargest
from math import inf
from typing import Any

from .._machine.effects import _latest
from .._machine.inputs import EffectBegun
from .._machine.service import Service
from .._machine.vocabulary import Role
from .._procedures import Pending, Procedure, calling, current_call, procedure
from .._replies import Prices, Reply
from .._values import copy, to_data
from . import migration, model_calls, threads
from .asked import shown
from .attempt import Attempt, current_attempt
from .bound_effects import BoundEffect, Definition
from .calls import hashed
from .effect_call import EffectCall, ask_approval
from .effects import summary_of
from .ledger import Frame, Ledger
from .outputs import callbacks_of
from .recording import Compared, refuse_in_a_rerun
from .shown_calls import ShownCall
from .step_call import StepCall
from .steps import Marked
from .tool_step import Asked, Convert, ToolStep
from .wrapping import blocking

_IN_PLACE = 10.0  # seconds, of one wait


def _same(value: Any) -> Any:
    return value


def as_data(value: Any, what: str) -> Any:
    """A value as it shows itself, in data that a log can store. `what` names it in the error."""
    return copy(to_data(value, what, whole=False))


class Recorder:
    """Records calls in the log of the attempt that is being carried out.

    One object serves a handler and all its threads, until the handler ends. `step`, `request` and
    `unmarked` are procedures: `.run()` or await what they give. They call a function of no
    arguments, and await its result if that can be awaited.

    Attributes:
        key: The attempt's own key, also within an effect.
        began: The system's time just before the handler was called.
        cache: For an adapter's own state, which lasts as long as this object.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.key, self.began = ledger, ledger.key, ledger.began
        self.cache: dict[Any, Any] = {}

    @property
    def action(self) -> str:
        """The id of the action that is being carried out."""
        return self._ledger.notes.action

    @staticmethod
    def of(attempt: Attempt | None = None) -> "Recorder | None":
        """That of this attempt, or else of the current one.

        `None` outside a run, and within an effect's lookup or undo, whose calls are ordinary ones.
        """
        attempt = attempt or Attempt.current()
        ledger = attempt._ledger if attempt else None
        if ledger is None or not ledger.is_recording:
            return None
        with ledger.lock:
            recorder: Recorder = ledger.recorder or Recorder(ledger)
            ledger.recorder = recorder
        return recorder

    @staticmethod
    def for_call(name: str) -> "Recorder | None":
        """As `of()`, but in a thread that may work for any run, the named call is refused."""
        return Recorder.of(threads.attempt_for(name))

    @staticmethod
    def follow_threads() -> None:
        """From now on, the threads that a handler starts or gives work to know its attempt."""
        threads.inherit_attempts()

    @staticmethod
    def is_marked(function: Any) -> bool:
        """Whether the function is a step or an effect, and so records its own calls."""
        while isinstance(function, partial):
            function = function.func
        return getattr(function, "_fsm_marked", False) is True

    @staticmethod
    def refuse_in_a_rerun(what: str) -> None:
        """Call it before what reaches the world unrecorded. It fails `fsm.testing.rerun`."""
        refuse_in_a_rerun(what)

    # --- Recording

    def step(self, name: str, identity: Any, run: Callable[[], Any]) -> Pending[Any]:
        """Gives the recorded result of this call, or makes the call and records its result.

        Args:
            name: What the log calls it.
            identity: JSON data that tells it from other calls. Only its hash is stored.
            run: Makes the call, and gives JSON data.
        """
        return Pending(StepCall(self._ledger, name, identity, _same, _same).result(run))

    def request(
        self,
        identity: Any,
        send: Callable[[], Any],
        read: Callable[[Any], Reply],
        keep: Convert = _same,
        restore: Convert = _same,
        *,
        uses: Service | str,
        prices: Prices | None = None,
        partial: bool = False,
        resend: bool = True,
        save: bool = True,
        asked: Asked = None,
        compared: Compared | None = None,
    ) -> Pending[Any]:
        """A step for a request to a model, which is sent again in place if it fails.

        The reply is charged. One that is cut off is asked for once more, and half an answer raises.
        For a stream, `send` is a procedure that `give`s each piece, and returns the whole answer.
        Read the pieces with `.pieces()` or `.apieces()`; a recorded answer has none.

        Args:
            identity: As for `step`.
            send: Makes the request, and gives the answer.
            read: Gives an answer's `Reply`.
            keep: Gives an answer as JSON data, or `None` if it is not to be recorded. If it raises
                `TypeError` or `ValueError`, the answer is left unrecorded with a warning.
            restore: Gives the answer of that data.
            uses: Its service. As text, such as "host/model", it yields to the `uses` of the stage.
            prices: By a model's name, the prices of a million input and a million output tokens.
            partial: An answer that is cut off at the token limit passes.
            resend: False raises at the first failure, for a framework that has a fallback of its
                own. If the handler then fails, the stage waits for the service.
            save: False leaves the record to the caller's next `save`.
            asked: For the log to show, masked and shortened: its "model", "messages" and the like.
            compared: For a rerun's diff, in place of that: gives it whole, and the recorded ones.
        """
        terms = uses, prices or {}, partial, resend, save
        call = model_calls.ModelCall(self._ledger, send, read, *terms)
        return call.made(identity, keep, restore, arguments=asked, compared=compared)

    def served(
        self, request: str, send: Callable[[], Any], *, uses: Service | str, resend: bool
    ) -> Pending[Any]:
        """As `request`, for work that keeps its own record and its own count, as a program does.

        It is no step. A long wait is spent in the log, and the handler is then called again.
        """
        resending = model_calls.resending(self._ledger, request, uses, True, resend, _IN_PLACE)
        return Pending(resending.send(partial(calling, send)))

    def charge(self, reply: Reply, prices: Prices | None = None) -> None:
        """For a paid answer that is no request's result, such as one that a framework rejected."""
        if call := model_calls.under_way(self._ledger):
            call.charge(reply)
        else:
            model_calls.spend(self._ledger, reply, prices or {})

    def tool_step(
        self, name: str, identity: Any, arguments: Asked = None, *, always_runs: bool = False
    ) -> ToolStep:
        """A step for a tool call, whose `identity` no other call of the attempt has.

        One that `always_runs` leaves no record, and so is run in a rerun too.
        """
        return ToolStep(self._ledger, name, identity, arguments, always_runs)

    @procedure
    def unmarked(self, name: str, arguments: dict[str, Any], run: Callable[[], Any]) -> Procedure:
        """Calls a tool that is neither a step nor an effect, and so may be either.

        It is an effect with no key, except that an error leaves it in doubt only if it was cut off.
        `arguments` is JSON data, and so is what `run` gives. Gives the id for `effect_result`.
        """
        call = EffectCall(*self._unmarked(name, arguments, run))
        if why := migration.made_as_a_step(self._ledger, call.id, name):
            yield from call.ask_a_person(why)
        yield from call.result()
        return call.id

    def shown(
        self, name: str, arguments: dict[str, Any], *, is_answer: bool, is_forced: bool
    ) -> ShownCall:
        """A tool call that a reply asks for, and that code which we do not see is to make."""
        call = self._unmarked(name, arguments, lambda: None)
        sort = {"is_answer": is_answer, "is_forced": is_forced}
        return ShownCall(*call, name=name, arguments=arguments, **sort)

    def _unmarked(
        self, name: str, arguments: dict[str, Any], run: Callable[[], Any]
    ) -> tuple[Attempt, BoundEffect, Frame, Callable[[], EffectBegun]]:
        ledger, judged = self._ledger, self.judged
        if judged:  # what a gate has called for other outputs is not what this call may repeat
            given = _latest(ledger.unit.output)
            made_before = (e for e in list(ledger.unit.calls.effects.values()) if e.begun.unmarked)
            ledger.reached.update(e.begun.call for e in made_before if e.event < given)
        id = ledger.ids.new(hashed(["unmarked", name, arguments, judged])[:24])
        bound = BoundEffect(Definition(Marked.of(lambda: run(), "a tool", name, ())), (), {})

        def announce() -> EffectBegun:
            about = self.action, id, name, summary_of(name, arguments)
            has_a_step = ledger.frame is not None  # which says what it was asked
            asked = None if has_a_step else shown(arguments)
            return EffectBegun(*about, unmarked=True, asked=asked)

        return current_attempt(), bound, Frame(ledger, id, id), announce

    def pass_over(self, made: list[str], reached: list[str], own: list[str]) -> bool:
        """For calls that the handler will not come to, since it is not shown their turn again.

        No new call is then taken for one of them in other words. One that is equal to a `reached`
        call gets the recorded result, and one that is equal to a `made` call, or to one within
        that, is a new one. Of the `reached` calls, the turn's `own` are not come to again either by
        a wait, or once another turn has begun.

        Gives whether they all stand. If one has been undone, nothing is counted.
        """
        ledger, calls = self._ledger, self._ledger.unit.calls
        if any(id in calls.times_undone and id not in calls.effects for id in (*made, *reached)):
            return False
        if ledger.recording:
            ledger.recording.pass_over([*made, *reached])
        for id in made:
            effect, (_, inner) = calls.effects.get(id), calls.steps.get(id, (0, ()))
            ledger.finish(id, effect.inner if effect else inner, is_shown=True)
        ledger.ids.skip(made)
        for id in own:
            if id not in calls.effects or calls.effects[id].edition == ledger.unit.edition:
                ledger.passed_over.add(id)
        ledger.finished += len(set(reached) - ledger.reached)
        ledger.reach(reached)
        return True

    @property
    def is_within_a_call(self) -> bool:
        """Whether this code is inside a step or an effect, which then stands for all it does."""
        return self._ledger.frame is not None

    @property
    def is_behind_a_wait(self) -> bool:
        """Whether the handler has yet to come again to a wait that has ended."""
        return not self._ledger.reached.issuperset(list(self._ledger.unit.calls.woken))

    @property
    def is_in_a_rerun(self) -> bool:
        """Whether the calls are answered from an export, and so no new one can be made."""
        return self._ledger.recording is not None

    def save(self) -> Pending[None]:
        """Makes durable what was left to be saved later."""
        return blocking(self._ledger.notes.record, [])

    def after_commits(self, callback: Callable[[Any], bool]) -> None:
        """Gives it the run's `View` after each commit in this process, until it returns true."""
        callbacks_of(self._ledger.run).add(callback)

    def approve(self, name: str, arguments: dict[str, Any], identity: Any) -> None:
        """For a framework's own tool approval. Returns if a person has approved this call.

        `identity` is JSON data that tells it from equal calls, such as the model's id for it.

        Raises:
            ApprovalNeeded: Nobody has been asked yet. This ends the work, even if it is caught.
            Denied: They have refused.
        """
        id = self._ledger.digest("approval", [name, arguments, identity])
        ask_approval(Frame(self._ledger, id, id), name, arguments)

    def number(self, digest: str) -> str:
        """An id for a call: its digest, and how many equal ones the handler has made before."""
        return self._ledger.ids.new(digest)

    # --- Reading what is recorded

    def recorded(self, name: str, identity: Any, restore: Convert = _same) -> Any:
        """As `step`, but it gives `None` where that would make the call."""
        return self._ledger.recorded(name, identity, restore)

    def effect_result(self, id: str) -> Any:
        """The result of an effect or an unmarked tool.

        Raises:
            LookupError: It has not happened, is in doubt, or has been undone.
        """
        known = self._ledger.effects.get(id)
        if known is None or known.is_open:
            raise LookupError("the call no longer stands")
        return copy(known.data)

    def recall(self, id: str, restore: Convert) -> Any:
        """The result of a step of an earlier attempt, which this one goes on from.

        No new call is then taken for a rewording of the effects within that step. They do not
        count as made, so an equal call gets the recorded result.

        Raises:
            LookupError: There is no such step, or an effect has been undone since.
        """
        ledger = self._ledger
        event, inner = ledger.unit.calls.steps[id]
        if any(event <= undone for _, undone in ledger.unit.calls.undone):
            raise LookupError("the step no longer stands")
        result = restore(copy(ledger.run.value(event)))
        ledger.reach(inner)
        # The model is shown their messages, so a new wait is for another.
        ledger.passed_over.update(call for call in inner if call in ledger.unit.calls.woken)
        return result

    def skip_recorded(
        self, *, until_approval: bool = False, place: Callable[[], str] = str
    ) -> None:
        """Counts this work's recorded calls as made, for an agent that goes on from a saved state.

        Otherwise a new effect would pass for an equal one among them, and a new step would not
        look like progress. With `until_approval`, the state is the one that was approved, so the
        calls made since then are still to come. `place` says where in the agent a wait is made, so
        that it does not get the message of a part that is not run again.
        """
        ledger, unit = self._ledger, self._ledger.unit
        ledger.place = place
        if current_call.get() or not unit.has_calls or ledger.effects.skips_until:
            return
        ledger.failures.pass_over()
        until = ledger.effects.skips_until = (until_approval and unit.approved) or inf
        if (calls := unit.calls).edition != unit.edition:
            return
        # The log also has the steps of work that was set aside. This work's events are the newest.
        steps, effects = dict(calls.steps), list(calls.effects.values())
        events = [event for event, _ in steps.values()] + [each.result or 0 for each in effects]
        own = set(nlargest(calls.recorded, events))
        for id, (event, inner) in steps.items():
            if event in own and event < until:
                ledger.finish(id, inner)

    def has_reached(self, id: str) -> bool:
        """Whether the handler has made this call, or been given its recorded result."""
        return id in self._ledger.reached

    @property
    def judged(self) -> Any:
        """In a gate, JSON data that says which one it is and what it judges. Otherwise `None`."""
        action, output = self._ledger.unit.action, self._ledger.unit.output
        if (recording := self._ledger.recording) and recording.work:
            output = recording.work.output
        is_gate = action and action.role is not Role.WORK and output is not None
        return [action.role.value, action.gate, output] if action and is_gate else None

    # --- Stops and errors

    @property
    def is_stopped(self) -> bool:
        """Whether a doubt, a request for approval, a limit or `Attempt.stop` will end the work."""
        return self._ledger.is_stopped

    def check_limits(self) -> None:
        """Stops the work, and raises, if the run has reached a spending limit."""
        self._ledger.check_limits()

    # --- For the watchdog alone

    @property
    def has_doubts(self) -> bool:
        """Whether an effect has failed, and may have happened."""
        return bool(self._ledger.doubts)

    def leave_in_doubt(self, id: str, name: str, summary: str, error: BaseException) -> None:
        """Logs a call that may have happened, so that a person is asked. `error` ends the work."""
        begun = EffectBegun(self.action, id, name, summary, unmarked=True)
        self._ledger.notes.unsaved.append(begun)
        self._ledger.doubts[id] = error

    @staticmethod
    @contextmanager
    def one_try() -> Iterator[None]:
        """Round code within a step that is tried again if it raises.

        The next try then gets the results of this one's steps and effects.
        """
        frame = current_call.get()
        before = len(frame.inner) if frame else 0
        try:
            yield
        except Exception:
            if frame:
                frame.ledger.ids.free(*frame.inner[before:])
            raise
