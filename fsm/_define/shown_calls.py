"""A tool call that only a conversation shows: a reply asks for it, and a request has its result.

The handler's own code runs the tool in between. If that is a step or an effect of the tool's name,
the call is theirs. Otherwise it is an unmarked tool, which is recorded as an effect with no key.
"""

import sys
from collections.abc import Mapping
from traceback import walk_stack, walk_tb
from typing import Any

from .. import _classify
from .._libraries import is_instance
from .._machine.inputs import EffectEnded
from .._machine.vocabulary import Kind, Settled
from .._procedures import Procedure, procedure, tool_calls
from .._results import Halt
from .._values import to_data
from .calls import is_plain
from .effect_call import EffectCall
from .failures import described
from .known_effects import Known
from .recording import Recording
from .steps import could_be_marked

_NEW = object()
_NOT_SHOWN = "(The handler was asked to make this call, and did not say what came of it.)"


class ShownCall(EffectCall):
    """`recall` comes first. For a call that is then left to the handler, `begin` and `end` follow.

    With `is_answer`, it is only the form in which the model answers, unless a result for it comes.
    One that `is_forced` may be that too, and is taken for it once the handler goes on without it.

    Attributes:
        recalled: Its result, if `recall` has found one.
        during: The other calls that the handler finished meanwhile.
        own: Those of them that were made in the branch that it was left to.
    """

    def __init__(
        self, *call: Any, name: str, arguments: dict[str, Any], is_answer: bool, is_forced: bool
    ) -> None:
        super().__init__(*call)
        self.name, self.arguments, self._is_forced = name, arguments, is_forced
        self.recalled: Any = None
        self.during: list[str] = []
        self.own: list[str] = []
        self._stops: set[str] = set()  # the words of those that were raised meanwhile
        self._was_stopped = False  # within its tool
        self._was_alone = False  # no other call was open then
        self._marked = ""  # the call of the step or effect that has turned out to be the tool
        self._seems_safe, self._is_logged = is_answer or could_be_marked(name, arguments), False

    @property
    def made(self) -> list[str]:
        """The id under which the log has its result, if it has."""
        call = self._marked or self.id
        return [call] if call in self.ledger.reached else []

    @property
    def replays(self) -> bool:
        """Whether a handler that made it again would get the same result from the log."""
        return bool(self._marked and self.made) or self._marked in self.ledger.denied

    @procedure
    def recall(self) -> Procedure:
        """Gives whether it has been made. It raises if that is in doubt."""
        if self._seems_safe and self.ledger.effects.get(self.id) is None:
            return False
        if (result := (yield from self.result())) is _NEW:
            return False
        if result == _NOT_SHOWN:  # the model now needs the result that we never saw
            why = Halt(Kind.TRANSIENT, "an earlier attempt did not show its result")
            yield from self.ask_a_person(why)
        self.recalled = result
        return True

    def _make(self, may_have_happened: bool = False) -> Procedure:
        yield from ()
        return _NEW

    def _from_the_record(self, recording: Recording) -> Procedure:
        if recording.was_no_tool(self.announce()):
            return _NEW
        if (result := (yield from super()._from_the_record(recording))) == _NOT_SHOWN:
            recording.refuse(f"the tool {self.name} has no recorded result, and would be run")
        return result

    def put_off(self) -> None:
        """The handler does not hear of it, so an equal call that comes later is this one."""
        self.ledger.ids.free(self.id)

    def begin(self) -> None:
        """The log must then be saved, before the handler hears of the call."""
        self.leave_here()
        self.ledger.shown.append(self)
        self.ledger.ids.skip(list(self.ledger.passed_over))
        if not self._seems_safe:
            self._log()

    def leave_here(self) -> None:
        """This thread or task is the one that is to make it."""
        still_open = {each.id for each in list(self.ledger.shown)}.intersection(tool_calls.get())
        tool_calls.set(tuple(still_open | {self.id}))

    def end(self, result: Any, *, failed: bool = False) -> None:
        """With `failed`, the result is an error in words, which may leave the call in doubt."""
        ledger = self.ledger
        ledger.shown.remove(self)
        if self._marked:
            return
        was_cut_off = failed and _classify.was_cut_off(RuntimeError(result))
        is_caught = self._was_stopped or any(words in str(result) for words in self._stops)
        is_only_cause = self._stops and self._was_alone and failed and not was_cut_off
        if ledger.is_stopped and (is_caught or is_only_cause):
            self._withdraw()  # a stop is no result: the tool goes on once that is answered
            return
        self._log()
        if was_cut_off:
            self._doubt(Halt(Kind.TRANSIENT, f"{self.name} failed: {result!s:.1000}"))
            return
        data = to_data(result, f"the result of {self.name}")
        ledger.effects.learnt[self.id] = Known(data)
        position = ledger.finish(self.id, (), is_shown=True)
        ledger.notes.unsaved.append(EffectEnded(ledger.notes.action, self.id, data, position))

    def _log(self) -> None:
        if not self._is_logged:
            self._is_logged, self.ledger.effects.learnt[self.id] = True, Known(is_open=True)
            self.ledger.notes.unsaved.append(self.announce())

    def _withdraw(self, error: Exception | None = None) -> None:
        if self._is_logged:
            self._is_logged, self.ledger.effects.learnt[self.id] = False, None
            notes, how = self.ledger.notes, Settled.FOUND
            why = None if error is None else described(error)
            notes.unsaved.append(
                EffectEnded(notes.action, self.id, happened=False, how=how, error=why)
            )

    # --- For the ledger

    def fit(self, name: str, arguments: Mapping[str, Any]) -> int:
        """How surely a step's or an effect's call is this one: 0 unless it has the tool's name."""
        if self._marked or name.rpartition(".")[2] != self.name:
            return 0
        return 1 + self._has_arguments(arguments)

    def turns_out_to_be(self, call: str) -> None:
        self._marked = call
        self._withdraw()

    def is_running_here(self) -> bool:
        """Whether this code was called by a function with its tool's name and its arguments."""
        tools = (f for f, _ in walk_stack(sys._getframe()) if f.f_code.co_name == self.name)
        if self._marked or not (tool := next(tools, None)):
            return False
        return [each for each in self._alike() if each._has_arguments(tool.f_locals)] == [self]

    def saw_stop(self, error: BaseException) -> None:
        self._stops.add(str(error) or repr(error))
        self._was_alone = self.ledger.shown == [self]
        self._was_stopped |= self.is_running_here()

    def is_passed_over(self) -> bool:
        """The handler makes another call. Gives whether the log must now be saved."""
        if was_open := self._is_forced and self._is_logged:
            self._withdraw()
        return was_open

    def close(self, outcome: Any) -> None:
        """The handler has ended with this result or error, and has sent no result of the call."""
        if self._marked:
            return
        if not isinstance(outcome, BaseException):
            if self._seems_safe or self._is_forced or self._is_output(outcome):
                self._withdraw()
            else:
                self.end(_NOT_SHOWN)
        elif self._raised(outcome):
            if isinstance(outcome, Exception) and not self._leaves_in_doubt(outcome, None):
                self._withdraw(outcome)
            else:
                self._log()
        elif self._is_forced or self._did_not_fit(outcome):
            self._withdraw()

    def _is_output(self, output: Any) -> bool:
        """Whether the call was the model's answer, as its arguments or as a class of its name."""
        is_same = isinstance(output, dict) and bool(output) and output == self.arguments
        return is_same or type(output).__name__ == self.name

    def _raised(self, error: BaseException) -> bool:
        """Whether the traceback goes through this call, and not another of the same tool."""
        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        if not (tool := next((f for f in frames if f.f_code.co_name == self.name), None)):
            return False
        alike = self._alike()
        return [self] in (alike, [each for each in alike if each._has_arguments(tool.f_locals)])

    def _did_not_fit(self, error: BaseException) -> bool:
        """Whether Python or Pydantic refused its arguments, so that the tool never began."""
        if self._alike() != [self]:
            return False
        if is_instance(error, {"pydantic_core": "ValidationError"}):
            faults = [(fault["loc"][:1], fault["input"]) for fault in error.errors()]  # type: ignore[attr-defined]
            own = [((name,), value) for name, value in self.arguments.items()]
            return all(fault in own or fault[1] == self.arguments for fault in faults)
        return isinstance(error, TypeError) and f"{self.name}() " in str(error)

    def _alike(self) -> list["ShownCall"]:
        return [each for each in self.ledger.shown if each.name == self.name]

    def _has_arguments(self, given: Mapping[str, Any]) -> bool:
        pairs = ((given.get(name), value) for name, value in self.arguments.items())
        return all(is_plain(theirs) and theirs == ours for theirs, ours in pairs)
