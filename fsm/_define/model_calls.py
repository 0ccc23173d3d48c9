"""A request to a model: a step that is sent again in place, is priced, and must come back whole.

`wrap` and the framework adapters make a `ModelCall`. A step of the user's own that returns a
provider's reply goes through `with_reply_read`. Where these lie within each other, the outermost
request is recorded, and the innermost one, which sees the whole reply, is charged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import define, field

from .._machine.failure import Failure
from .._machine.inputs import Delayed
from .._machine.service import Service
from .._machine.vocabulary import Kind
from .._procedures import Give, Procedure, calling, current_call, procedure
from .._replies import Prices, Reply, is_reply
from .._results import StageError
from .._services.resending import Resending
from .ledger import Frame, Ledger
from .step_call import StepCall, Unrecorded
from .tool_step import Convert

NAME = "model"
_CUT_OFF = "cut_off"  # the topic of a note that names a stream which was cut off once


@define
class ModelCall:
    """The arguments are those of `Recorder.request`."""

    ledger: Ledger
    send: Callable[[], Any]
    read: Callable[[Any], Reply]
    uses: Service | str
    prices: Prices
    partial: bool
    resend: bool
    save: bool
    _resending: Resending = field(init=False)
    _flaw: StageError | None = field(default=None, init=False)
    _so_far: Callable[[], Reply] | None = field(default=None, init=False)  # see `give`
    _prepaid: int = field(default=0, init=False)  # replies that a call within it has charged

    @procedure
    def made(self, identity: Any, keep: Convert, restore: Convert, **shown: Any) -> Procedure:
        def kept(answer: Any) -> Any:
            if (data := keep(answer)) is None:
                raise Unrecorded(answer)
            return data

        if outer := under_way(self.ledger):
            return (yield from self._within(outer))
        try:
            call = StepCall(self.ledger, NAME, identity, kept, restore, **shown)
            answer = yield from call.result(self._whole)
        except Unrecorded as passing:
            return passing.result
        _mark_read(self.ledger)
        return answer

    @procedure
    def _whole(self) -> Procedure:
        ledger, frame = self.ledger, self.ledger.frame
        assert frame
        frame.request, frame.is_saved_later = self, not self.save
        self._resending = resending(ledger, frame.call, self.uses, not ledger.finished, self.resend)
        answer = yield from self._resending.send(self._once)
        if self._flaw and self._flaw.kind is Kind.LOGIC:
            if self._resending.streamed:
                raise self._after_stream(frame, self._flaw)
            yield ledger.save()  # what it cost
            self._resending.check()
            answer = yield from self._resending.send(self._once)
        if self._flaw:
            raise self._flaw
        return answer

    def _once(self) -> Procedure:
        self._so_far = None
        try:
            answer = yield from calling(self.send)
        except BaseException as error:
            if self._so_far and not isinstance(error, GeneratorExit):
                self.charge(self._so_far())
            raise
        self.charge(reply := self.read(answer))
        self._flaw = reply.flaw(partial=self.partial)
        if self._flaw and self._flaw.kind is Kind.TRANSIENT:
            raise self._flaw
        return answer

    def _after_stream(self, frame: Frame, flaw: StageError) -> StageError:
        """The caller has half of it, so the handler must begin again to ask once more."""
        if (_CUT_OFF, frame.call) in self.ledger.notes.earlier:
            return flaw
        self.ledger.notes.add(_CUT_OFF, frame.call)
        return StageError(Kind.TRANSIENT, "a streamed answer was cut off, and is asked for again")

    def _within(self, outer: "ModelCall") -> Procedure:
        sending, theirs = calling(self.send), outer._resending
        if isinstance(self.uses, Service) and self.uses.name != theirs.service.name:
            sending = theirs.permits.for_step(self.uses, theirs.request, sending, theirs.check)
        answer = yield from sending
        spend(self.ledger, self.read(answer), {**outer.prices, **self.prices})
        outer._prepaid += 1
        outer.partial |= self.partial
        return answer

    def charge(self, reply: Reply) -> None:
        if self._prepaid:
            self._prepaid -= 1
        else:
            spend(self.ledger, reply, self.prices)


def resending(ledger: Ledger, request: str, uses: Service | str, *terms: Any) -> Resending:
    """One that logs its delays. `terms` are the rest of its arguments."""
    service, check = ledger.queueing.service_for(uses), partial(ledger.check_may_go_on, request)

    def log(failure: Failure, until: float) -> None:
        ledger.notes.record([Delayed(ledger.notes.action, service.name, failure, until)])

    return Resending(ledger.queueing, service, request, check, log, *terms)


def under_way(ledger: Ledger) -> ModelCall | None:
    """The request that this code is sending, if any."""
    return frame.request if (frame := ledger.frame) else None


def give(piece: Any, so_far: Callable[[], Reply] | None = None) -> Procedure:
    """For a procedure to yield from: hands a piece of its result to whoever reads its `pieces`.

    `so_far` gives what a model's request has used. That is charged if the stream is closed or
    breaks off. With no piece, it is only noted.
    """
    if (frame := current_call.get()) and frame.request:
        frame.request._so_far = so_far
        frame.request._resending.streamed |= piece is not None
    if piece is not None:
        yield Give(piece)


def spend(ledger: Ledger, reply: Reply, prices: Prices) -> None:
    cost = reply.price(prices)
    unpriced = (reply.model or "a model with no name") if cost is None else None
    if cost or reply.tokens or unpriced:
        ledger.spend(cost or 0.0, reply.tokens, unpriced)


@procedure
def with_reply_read(ledger: Ledger, run: Callable[[], Any]) -> Procedure:
    """Runs a step's own code. A provider's reply that it returns is treated as a request's is."""
    frame = ledger.frame
    assert frame
    for is_last in False, True:
        result = yield from calling(run)
        if frame.has_read or (reply := Reply.read(result)) is None:
            break
        if not frame.has_spent:
            spend(ledger, reply, {})
        if (flaw := reply.flaw()) is None:
            break
        if is_last or flaw.kind is not Kind.LOGIC:
            raise flaw
        ledger.ids.free(*frame.inner)  # so that the next try gets their results
        frame.has_spent = False
        yield ledger.save()
        ledger.check_may_go_on(frame.call)
    return result


def passed_on(ledger: Ledger, result: Any) -> Any:
    """A step's result, made or recorded. The steps round it must not charge for it again."""
    if ledger.frame and is_reply(result):
        _mark_read(ledger)
    return result


def _mark_read(ledger: Ledger) -> None:
    for frame in ledger.frame.outwards() if ledger.frame else ():
        frame.has_read = True
