"""What must be known of each agent's program: how to start it, and how to read what it prints."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple

from fsm import Kind, classify
from fsm.ports.handle import Reply

from .._transcripts.entries import Entry, Request, Result

Happenings = Iterable[str | Request | Result]  # what the agent says, its calls and their results
_USAGE_LIMIT = re.compile(r"usage limit|hit your .{0,30}limit", re.I)
_LOOK_AGAIN = "1800"  # seconds, after a usage limit that does not say when it ends


class AgentError(Exception):
    """A failure in the program's own words, shaped so that `fsm.classify` can judge it."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status_code = status
        self.headers = {} if wait is None else {"retry-after": f"{max(wait, 1):.0f}"}
        failure = classify(self)
        names_no_time = failure.kind is Kind.RESOURCE and not failure.retry_after
        if names_no_time and _USAGE_LIMIT.search(message):
            self.headers = {"retry-after": _LOOK_AGAIN}


class Spent(NamedTuple):
    cost: float = 0.0
    tokens: int = 0
    unpriced: str | None = None  # a model whose use is missing from the cost

    def plus(self, reply: Reply) -> "Spent":
        if not reply.tokens:
            return self
        cost = reply.price({})
        unpriced = reply.model if cost is None else self.unpriced
        return Spent(self.cost + (cost or 0), self.tokens + reply.tokens, unpriced)


def model_in(args: Sequence[str]) -> str | None:
    named = [value for option, value in pairwise(args) if option in ("-m", "--model")]
    return named[-1] if named else None


def load_prices() -> None:
    """The first look-up is slow, and must not hold up the events of an agent that is at work."""
    Reply("", usage={"input_tokens": 1}).price({})


class Program(ABC):
    """One start of an agent's program. `read` keeps the attributes up to date."""

    reserved: ClassVar[tuple[str, ...]]  # arguments that would undo ours
    no_session: ClassVar[str]  # is in its error when the session to resume is gone
    editing_tools: ClassVar[tuple[str, ...]]
    how_to_allow: ClassVar[str]

    def __init__(self, args: Sequence[str], session: str | None, spent: Spent) -> None:
        self.args = args
        self.session = session  # if it is given, it is to be resumed
        self.spent = spent  # by the whole session, earlier starts included
        self.started = False  # it has printed an event that we know
        self.answer: str | None = None  # its final message, once it has finished well
        self.error: Exception | None = None
        self.is_over = False  # it has given its result or its failure, and will do no more
        self.is_full = False  # it says that its context window is, whatever the error's words
        self.denied: dict[str, str] = {}  # why it was not allowed to make a call, by the call's id

    @abstractmethod
    def arguments(self) -> list[str]:
        """Those that have it read its prompt from stdin, and print an event on each line."""

    @abstractmethod
    def read(self, event: Entry) -> Happenings: ...

    def agent_of(self, event: Entry) -> str:
        """The sub-agent that an event is about, whose calls are watched apart."""
        return ""

    def after_exit(self) -> Happenings:
        """What can be learnt only once it has ended."""
        return ()
