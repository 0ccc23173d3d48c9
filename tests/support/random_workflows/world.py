"""What really happened. It outlives every process, and knows nothing of the store."""

import re
from collections import Counter
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple


class Fault(NamedTuple):
    kind: str
    what: str | None  # the thing that it is about
    text: str
    line: int  # of the story


@dataclass
class Deed:
    """One change to the world."""

    what: str
    result: str  # its receipt, such as "#3", and that of an effect within it
    spelling: str  # of the tool's name
    attempt_key: str
    left: bool = False  # a person was shown it, and took it upon themselves
    accepted: bool = False  # a person overrode the gates while it stood


def receipts_in(result):
    return re.findall(r"#\d+", result) if isinstance(result, str) else []


@dataclass
class World:
    seed: str
    calls: dict  # by name
    odds: dict  # of each sort of trouble
    limit: int | None = None  # `max_cost`
    days: int = 20  # `max_time`, which only the time after a kill could reach
    overshoot: int = 0  # how many calls may begin beside the one that reaches the limit
    steps_use_service: bool = False
    edits: set = field(default_factory=set)
    prompt: int = 0  # its version

    deeds: dict = field(default_factory=dict)  # by receipt
    standing: dict = field(default_factory=dict)  # likewise
    by_request: dict = field(default_factory=dict)  # results, by idempotency key
    meant: dict = field(default_factory=dict)  # the latest caller's spelling and attempt key
    approved: set = field(default_factory=set)
    unfindable: set = field(default_factory=set)  # things whose lookup has failed
    down_until: float = 0.0

    paid: int = 0  # each answer of the model costs 1
    unsure: set = field(default_factory=set)  # this life's payments whose step has not returned
    forgivable: int = 0  # those that were unsure at a kill
    answered: set = field(default_factory=set)  # steps that returned, so must not be paid again

    throws: Counter = field(default_factory=Counter)
    seen: Counter = field(default_factory=Counter)
    story: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    def dice(self, topic):
        """Each topic has its own sequence, so the order of threads changes little."""
        self.throws[topic] += 1
        return Random(f"{self.seed} {topic} {self.throws[topic]}")

    def trouble(self, sort, topic, *forms):
        """Nothing, or else one of `forms`."""
        if not (odds := self.odds.get(sort)):
            return None
        dice = self.dice(f"{sort} {topic}")
        if dice.random() >= odds:
            return None
        self.seen[sort] += 1
        return dice.choice(forms or [True])

    def tell(self, text, what=None):
        self.story.append((what, text))

    def fault(self, kind, text, what=None):
        self.tell(f"FAULT, {kind}: {text}", what)
        self.faults.append(Fault(kind, what, text, len(self.story)))

    def call_of(self, what):
        return self.calls[what.partition("@")[0]]

    def inner_of(self, what):
        _, at, item = what.partition("@")
        inner = self.call_of(what).inner
        return inner and inner.name + at + item

    def find(self, what):
        return next((deed for deed in reversed(self.standing.values()) if deed.what == what), None)

    def do(self, what, inner_result=""):
        earlier, receipt = self.find(what), f"#{len(self.deeds) + 1}"
        deed = Deed(what, f"{receipt} {inner_result}".strip(), *self.meant[what])
        self.deeds[receipt] = self.standing[receipt] = deed
        self.tell(f"{what} is done: {deed.result}", what)
        self.seen["done"] += 1
        if earlier and not earlier.left:
            self.fault("duplicate", f"{what} already stood as {earlier.result}", what)
        if self.call_of(what).approval and what not in self.approved:
            self.fault("unapproved", f"nobody approved {what}", what)
        return deed.result

    def undo(self, what, result):
        """Safe to repeat, as the manual asks of an undo."""
        receipts = receipts_in(result)
        if not receipts or self.deeds[receipts[0]].what != what:
            return self.fault("wrong undo", f"the undo of {what} was given {result!r}", what)
        for receipt in receipts:
            if deed := self.standing.pop(receipt, None):
                self.tell(f"{deed.what} is undone: {receipt}", deed.what)
                self.seen["undone"] += 1
        return None

    def pay(self, step):
        counted = self.paid - self.forgivable - len(self.unsure)
        if self.limit is not None and counted >= self.limit + self.overshoot:
            self.fault("over the limit", f"a call began with {counted} of {self.limit} spent")
        if step in self.answered:
            self.fault("paid again", f"the model had answered {step[1]!r} in this attempt")
        self.paid += 1
        self.unsure.add(self.paid)
        return self.paid
