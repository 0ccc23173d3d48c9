"""An agent's model calls and tool calls as steps of the attempt, whatever the framework."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from attrs import Factory, define, evolve

from fsm import Attempt, StageError
from fsm.ports.handle import Recorder, Reply, Unrecorded, procedure

from . import answers
from .conversations import Conversation
from .prices import Use, cost_of
from .results import Codec

Prices = Mapping[str, tuple[float, float]]

_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?")


@define
class Calls:
    """The calls of one conversation, or of the code in one tool.

    `scope` tells it from others. A conversation's later calls are known by the answer before them,
    so nothing that grows is hashed, and a changed tool result loses no finished call.
    """

    attempt: Attempt
    recorder: Recorder
    scope: Any = None
    prices: Prices = Factory(dict)
    always_run: frozenset[str] = frozenset()
    is_inner: bool = False  # its answers go to another agent, and are not the stage's output
    prompt: str | None = None  # of a conversation that a handler has begun
    conversation: Conversation | None = None
    is_replaying: bool = False  # the last answer is a recorded one
    _last_answer: str | None = None

    @property
    def position(self) -> Any:
        return self._last_answer or self.scope

    def begin(self, agent: Any) -> str:
        """Tells this conversation from those of other agents, and from equal ones before it.

        They are counted here, since one that goes on from an approval skips its first call.
        Gives text that says which agent run it is.
        """
        begun = self.recorder.cache.setdefault(Calls, Counter())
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
            self._last_answer = secrets.token_hex(8)
            return {"id": self._last_answer, "answer": codec.keep(answer)}

        def restore(data: Any) -> Any:
            self._last_answer, self.is_replaying = data["id"], True
            return codec.restore(data["answer"])

        self.is_replaying = False
        return self.position, Codec(keep, restore)

    def request(
        self, send: Any, read: Callable[[Any], Reply], codec: Codec, uses: str, **options: Any
    ) -> Any:
        """The next model call, as `Recorder.request` makes it."""
        identity, noting = self.next_answer(codec)
        options = {"uses": uses, "prices": self.prices} | options
        return self.recorder.request(identity, send, read, *noting, **options)

    def spend(self, use: Use) -> None:
        cost = cost_of(use, self.prices)
        tokens = use.input_tokens + use.output_tokens
        self.attempt.spend(cost or 0.0, tokens, unpriced=use.model if cost is None else None)

    def may_ask_again(self) -> bool:
        """Whether an answer that was cut off is asked for once more, in the same conversation.

        A long conversation would otherwise run out of attempts. If no call has finished, failing
        the attempt lets the model be told why.
        """
        if self.is_inner or not self.recorder.finished:
            return False
        self.recorder.check_limits()
        return True

    @procedure
    def ask(self, identity: Any, run: Callable[[], Any], codec: Codec) -> Generator[Any, Any, Any]:
        """A model call as a step. `run` may raise `answers.cut_off()`."""
        try:
            return (yield from self.recorder.step("model", identity, run, *codec))
        except StageError as error:
            if not (answers.is_cut_off(error) and self.may_ask_again()):
                raise
        return (yield from self.recorder.step("model", identity, run, *codec))

    def recorded(self, identity: Any, codec: Codec) -> Any:
        """The model's recorded answer, or `None`. A stream asks this first, and then `record`s."""

        def nothing() -> Any:
            raise Unrecorded(None)

        return self.recorder.step("model", identity, nothing, *codec).run()

    def record(self, identity: Any, answer: Any, use: Use, codec: Codec) -> None:
        def spent() -> Any:
            self.spend(use)
            return answer

        try:
            self.recorder.step("model", identity, spent, *codec).run()
        except StageError:  # a limit was reached while it streamed, but it has been paid for
            self.spend(use)
            raise

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _entered.set(self)
        try:
            yield
        finally:
            _entered.reset(token)


_entered: ContextVar[Calls | None] = ContextVar("fsm_calls", default=None)


def entered_calls() -> Calls | None:
    """Those of the agent or tool that this is called from."""
    calls = _entered.get()
    return calls if calls and calls.recorder is Recorder.of() else None


def timeless(instructions: Any) -> str:
    """Instructions often tell the time, which makes the call no other call."""
    return _CLOCK_TIME.sub("", str(instructions))
