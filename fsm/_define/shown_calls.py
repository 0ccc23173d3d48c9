"""A tool call that only a conversation shows: a reply asks for it, and a request has its result.

The handler's own code runs the tool in between. If that turns out to be a step or an effect, the
call is theirs. Otherwise it is an unmarked tool, which is recorded as an effect with no key.
"""

from collections.abc import Iterable
from traceback import walk_tb
from typing import Any

from .. import _classify
from .._machine.inputs import EffectEnded
from .._machine.vocabulary import Kind, Settled
from .._procedures import Procedure, procedure
from .._results import ApprovalNeeded, Halt, is_pause
from .._values import to_data
from .calls import is_plain
from .effect_call import EffectCall
from .known_effects import Known
from .steps import is_marked_name

_NEW = object()
_NOT_SHOWN = "(It was made, and its result is not known.)"


class ShownCall(EffectCall):
    """`recall` comes first. For a call that is then left to the handler, `begin` and `end` follow.

    Attributes:
        made: The step or effect that turned out to be the tool, if one has.
        during: The other calls that the handler finished meanwhile.
    """

    def about(self, name: str, arguments: dict[str, Any], may_be_answer: bool) -> "ShownCall":
        self.name, self.arguments, self._may_be_answer = name, arguments, may_be_answer
        self.made: list[str] = []
        self.during: list[str] = []
        self._is_logged = False
        return self

    @procedure
    def recall(self, *, is_answer: bool = False) -> Procedure:
        """Gives a list with its result if it has been made, or else an empty one.

        With `is_answer`, it is only the form in which the model was told to answer, unless a
        result for it comes.
        """
        self._seems_safe = is_answer or is_marked_name(self.name)
        if self._seems_safe and self.ledger.effects.get(self.id) is None:
            return []
        return [] if (result := (yield from self.result())) is _NEW else [result]

    def _make(self, may_have_happened: bool = False) -> Procedure:
        yield from ()
        return _NEW

    def begin(self) -> bool:
        """Gives whether the log must be saved before the handler hears of the call."""
        self.ledger.shown.append(self)
        if not self._seems_safe:
            self._log()
        return self._is_logged

    def _log(self) -> None:
        if not self._is_logged:
            self._is_logged, self.ledger.effects.learnt[self.id] = True, Known(is_open=True)
            self.ledger.notes.unsaved.append(self.announce())

    def end(self, result: Any, *, failed: bool = False) -> None:
        """With `failed`, the result is an error in words. It raises if that leaves a doubt."""
        if self in self.ledger.shown:
            self.ledger.shown.remove(self)
        if self.made:
            return
        self._log()
        if failed and _classify.was_cut_off(RuntimeError(result)):
            raise self._doubt(Halt(Kind.TRANSIENT, f"{self.name} failed: {result!s:.1000}"))
        data = to_data(result, f"the result of {self.name}")
        self.ledger.effects.learnt[self.id] = Known(data)
        position = self.ledger.finish(self.id, (), is_shown=True)
        self.ledger.notes.unsaved.append(
            EffectEnded(self.ledger.notes.action, self.id, data, position)
        )

    def _withdraw(self) -> None:
        if self._is_logged:
            self._is_logged, self.ledger.effects.learnt[self.id] = False, None
            notes, how = self.ledger.notes, Settled.FOUND
            notes.unsaved.append(EffectEnded(notes.action, self.id, happened=False, how=how))

    # --- For the ledger

    def fit(self, name: str, arguments: dict[str, Any], is_effect: bool) -> int:
        """How surely a step's or an effect's call is this one. A step must have the tool's name."""
        values = list(arguments.values())
        values += [inner for each in values if isinstance(each, dict) for inner in each.values()]
        has_arguments = all(_is_among(value, values) for value in self.arguments.values())
        if name.rpartition(".")[2] == self.name:
            return 2 + has_arguments
        return int(is_effect and has_arguments and bool(self.arguments))

    def turns_out_to_be(self, call: str) -> None:
        self.made.append(call)
        self._withdraw()

    def close(self, outcome: Any, is_alone: bool) -> None:
        """The handler has ended with this result or error, and has sent no result of the call."""
        if self.made:
            return
        if not isinstance(outcome, BaseException):
            if self._may_be_answer or self._seems_safe or _holds(outcome, self.arguments):
                self._withdraw()
            else:
                self.end(_NOT_SHOWN)
            return
        is_within = self.name in _functions_of(outcome)
        if (is_within or is_alone) and self._is_refusal(outcome, is_within):
            self._withdraw()
        elif is_within:
            self._log()

    def _is_refusal(self, error: BaseException, is_within: bool) -> bool:
        """Whether the error is the tool's ordinary answer, or shows that it was not run."""
        is_ours = is_pause(error) or isinstance(error, ApprovalNeeded | Halt)
        if is_ours or not isinstance(error, Exception) or error in self.ledger.raised:
            return False
        if _classify.did_nothing(error) or _classify.only_read(error):
            return True
        misfit = f"{self.name}()" in str(error) or _classify.classify(error).kind is Kind.LOGIC
        return (is_within or misfit) and not _classify.was_cut_off(error)


def _is_among(value: Any, values: Iterable[Any]) -> bool:
    return any(is_plain(each) and each == value for each in values)


def _holds(output: Any, arguments: dict[str, Any]) -> bool:
    """Whether the handler's output is the call's arguments, and so the model's answer."""
    if isinstance(output, dict):
        return bool(arguments) and output == arguments
    return bool(arguments) and arguments.keys() <= getattr(output, "__dict__", {}).keys()


def _functions_of(error: BaseException) -> set[str]:
    return {frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)}
