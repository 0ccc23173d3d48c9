"""An agent's model calls and tool calls as steps of the attempt, whatever the framework."""

import secrets
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from attrs import Factory, define, evolve

from fsm import Attempt
from fsm.ports.handle import Recorder

from .common import setting
from .conversations import Conversation

Prices = Mapping[str, tuple[float, float]]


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

    def request(self, send: Any, read: Any, keep: Any, restore: Any, **terms: Any) -> Any:
        """The next model call, as `Recorder.request` makes it. Each answer is given an id."""

        def kept(answer: Any) -> Any:
            self._last_answer = secrets.token_hex(8)
            return (data := keep(answer)) and {"id": self._last_answer, "answer": data}

        def restored(data: Any) -> Any:
            self._last_answer, self.is_replaying = data["id"], True
            return restore(data["answer"])

        self.is_replaying = False
        how = self.position, send, read, kept, restored
        return self.recorder.request(*how, prices=self.prices, **terms)

    def entered(self) -> AbstractContextManager[None]:
        return setting(_entered, self)


_entered: ContextVar[Calls | None] = ContextVar("fsm_calls", default=None)


def entered_calls() -> Calls | None:
    """Those of the agent or tool that this is called from."""
    calls = _entered.get()
    return calls if calls and calls.recorder is Recorder.of() else None
