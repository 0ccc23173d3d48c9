"""An agent's model calls and tool calls as steps of the attempt, whatever the framework."""

import re
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from heapq import nlargest
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from attrs import Factory, define, evolve

from fsm import StageError
from fsm.host import Halt, Ledger, NotData, current_call, running

from . import answers
from .prices import Prices, Use, cost_of

if TYPE_CHECKING:
    from .conversations import Conversation

_T = TypeVar("_T")
_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?")


class Codec(NamedTuple):
    """How a result is stored as data, and rebuilt."""

    keep: Callable[[Any], Any]
    restore: Callable[[Any], Any]


class Unrecorded(Exception):
    """Carries a result out of a step that must not record it."""

    def __init__(self, result: Any) -> None:
        self.result = result


@define
class Calls:
    """The calls of one conversation, or of the code in one tool.

    `scope` tells it from others. A conversation's later calls are known by the answer before them,
    so nothing that grows is hashed, and a changed tool result loses no finished call.
    """

    ledger: Ledger
    scope: Any = None
    prices: Prices = Factory(dict)
    always_run: frozenset[str] = frozenset()
    is_inner: bool = False  # its answers go to another agent, and are not the stage's output
    prompt: str | None = None  # of a conversation that a handler has begun
    conversation: "Conversation | None" = None
    is_replaying: bool = False  # the last answer is a recorded one
    _last_answer: str | None = None

    def begin(self, agent: Any) -> str:
        """Tells this conversation from those of other agents, and from equal ones before it.

        They are counted here, since one that goes on from an approval skips its first call.
        Gives text that says which agent run it is.
        """
        begun = _begun.setdefault(self.ledger, Counter())
        begun[alike := ascii([self.prompt, agent])] += 1
        self.scope = [self.scope, agent, self.prompt and begun[alike]]
        return f"{agent} {begun[alike]}"

    def inner(self, *about: Any) -> "Calls":
        return evolve(
            self,
            scope=[self.scope, *about],
            is_inner=True,
            prompt=None,
            conversation=None,
            last_answer=None,
        )

    def of_tool(self, *about: Any) -> "Calls":
        """For a call that the last answer asks for."""
        return self.inner(self._last_answer, *about)

    def next_answer(self, codec: Codec) -> tuple[Any, Codec]:
        """The identity of the next model call, and a codec that notes which answer it got."""

        def keep(answer: Any) -> Any:
            self._last_answer = uuid.uuid4().hex
            return {"id": self._last_answer, "answer": codec.keep(answer)}

        def restore(data: Any) -> Any:
            self._last_answer, self.is_replaying = data["id"], True
            return codec.restore(data["answer"])

        self.is_replaying = False
        return self._last_answer or self.scope, Codec(keep, restore)

    def spend(self, use: Use) -> None:
        cost = cost_of(use, self.prices)
        tokens = use.input_tokens + use.output_tokens
        self.ledger.spend(cost or 0.0, tokens, unpriced=use.model if cost is None else None)

    def step(self, name: str, identity: Any, run: Callable[[], Any], codec: Codec) -> Any:
        try:
            return self.ledger.step(name, identity, run, **codec._asdict())
        except Unrecorded as passing:
            return passing.result

    async def astep(
        self, name: str, identity: Any, run: Callable[[], Awaitable[Any]], codec: Codec
    ) -> Any:
        try:
            return await self.ledger.astep(name, identity, run, **codec._asdict())
        except Unrecorded as passing:
            return passing.result

    def may_ask_again(self) -> bool:
        """Whether an answer that was cut off is asked for once more, in the same conversation.

        A long conversation would otherwise run out of attempts. If no call has finished, failing
        the attempt lets the model be told why.
        """
        if self.is_inner or not self.ledger._finished:
            return False
        self.ledger.check_limits()
        return True

    def whole(self, ask: Callable[[], _T]) -> _T:
        """For a model call that raises `answers.cut_off()`."""
        try:
            return ask()
        except StageError as error:
            if not (answers.is_cut_off(error) and self.may_ask_again()):
                raise
        return ask()

    async def awhole(self, ask: Callable[[], Awaitable[_T]]) -> _T:
        try:
            return await ask()
        except StageError as error:
            if not (answers.is_cut_off(error) and self.may_ask_again()):
                raise
        return await ask()

    def recorded(self, identity: Any, codec: Codec) -> Any:
        """The model's recorded answer, or `None`. A stream asks this first, and then `record`s."""

        def nothing() -> Any:
            raise Unrecorded(None)

        return self.step("model", identity, nothing, codec)

    def record(self, identity: Any, answer: Any, use: Use, codec: Codec) -> None:
        def spent() -> Any:
            self.spend(use)
            return answer

        try:
            self.step("model", identity, spent, codec)
        except Halt:  # a limit was reached while it streamed, but it has been paid for
            self.spend(use)
            raise

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _entered.set(self)
        try:
            yield
        finally:
            _entered.reset(token)


_begun: WeakKeyDictionary[Ledger, Counter[str]] = WeakKeyDictionary()
_counted: WeakSet[Ledger] = WeakSet()
_entered: ContextVar[Calls | None] = ContextVar("fsm_calls", default=None)


def entered_calls() -> Calls | None:
    """Those of the agent or tool that this is called from."""
    calls = _entered.get()
    return calls if calls and calls.ledger is open_ledger() else None


def open_ledger() -> Ledger | None:
    attempt = running.get()
    ledger = attempt._ledger if attempt else None
    return None if ledger is None or (ledger.frame and not ledger.frame.records) else ledger


def count_recorded(ledger: Ledger) -> None:
    """For an agent that goes on from an approval or a checkpoint, and so skips its finished calls.

    They count as made. Otherwise a new effect would pass for an equal one within them, and a new
    step would not look like progress.
    """
    unit = ledger.unit
    if ledger in _counted or current_call.get() or not unit.has_calls:
        return
    _counted.add(ledger)
    ledger.record.skips_ahead = True
    if (calls := unit.calls).edition != unit.edition:
        return
    # The log also has the steps of work that was set aside. This work's events are the newest.
    steps, effects = dict(calls.steps), list(calls.effects.values())
    events = [event for event, _ in steps.values()] + [each.result or 0 for each in effects]
    own = set(nlargest(calls.recorded, events))
    for call, (event, inner) in steps.items():
        if event in own:
            ledger.finish(call, inner)


@contextmanager
def one_try() -> Iterator[None]:
    """The watchdog's second try of a tool must get the steps and effects that its first made."""
    frame = current_call.get()
    before = len(frame.inner) if frame else 0
    try:
        yield
    except Exception:
        for call in frame.inner[before:] if frame else ():
            frame.ledger.give_back(call)  # type: ignore[union-attr]
        raise


@contextmanager
def as_data() -> Iterator[None]:
    """A serialiser's refusal leaves the result unrecorded, and does not fail the call."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise NotData(str(error)) from error


def timeless(instructions: Any) -> str:
    """Instructions often tell the time, which makes the call no other call."""
    return _CLOCK_TIME.sub("", str(instructions))
