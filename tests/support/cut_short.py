"""Runs that release b23ff89 left in the middle of their effects, and what must become of them.

The stores in specs/stores/format-2/cut-short name this module and its effects, so rename nothing.
Only that release can record them, with `record_cut_short`.
"""

import asyncio
import json
import os
import signal
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import fsm

RECORDED = Path(__file__).parents[2] / "specs" / "stores" / "format-2" / "cut-short"
START = 1_766_620_800.0


class World:
    """What has happened outside the store, one line each, in a file that outlives a kill."""

    def open(self, path, lines=(), dies=None):
        """`dies` is "before LINE" or "after LINE"."""
        self.path, self.dies = path, dies
        path.write_text("".join(f"{line}\n" for line in lines))

    def lines(self):
        return self.path.read_text().splitlines()

    def add(self, line):
        self.reach(f"before {line}")
        with self.path.open("a") as file:
            file.write(f"{line}\n")
        self.reach(f"after {line}")
        return line

    def find(self, line):
        lines = self.lines()
        return line if lines.count(line) > lines.count(f"undo {line}") else None

    def reach(self, point):
        if point == self.dies:
            os.kill(os.getpid(), signal.SIGKILL)


world = World()

# --- Steps and effects


@dataclass
class Room:
    hotel: str
    nights: int


@fsm.step
def ask(question: str) -> str:
    return world.add(f"ask {question}")


@fsm.effect
def email(to: str) -> str:
    return world.add(f"email {to}")


@fsm.effect
def text(to: str) -> str:
    world.add(f"text {to}")
    raise TimeoutError("the reply was lost")


@fsm.effect(lookup=lambda order: world.find(f"ship {order}"))
def ship(order: int) -> str:
    return world.add(f"ship {order}")


@fsm.effect(key=lambda order, why: order, lookup=lambda order, why: world.find(f"refund {order}"))
def refund(order: int, why: str) -> str:
    return world.add(f"refund {order}")


@fsm.effect(idempotent=True)
def charge(order: int) -> str:
    """Its service takes each key once, so a key that changed would charge again."""
    key = f"key {fsm.current_attempt().key}"
    if not world.find(key):
        world.reach(f"before charge {order}")
        world.add(key)
        world.add(f"charge {order}")
    return f"charge {order}"


def cancel(result, *_, **__):
    world.add(f"undo {result}")


@fsm.effect(lookup=lambda flight: world.find(f"book {flight}"), undo=cancel)
def book(flight: str) -> str:
    return world.add(f"book {flight}")


@fsm.effect(undo=lambda result, room: world.add(f"undo reserve {room.hotel}"))
def reserve(room: Room) -> str:
    return world.add(f"reserve {room.hotel}")


@fsm.effect(lookup=lambda to: world.find(f"post {to}"))
async def post(to: str) -> str:
    await asyncio.sleep(0)
    return world.add(f"post {to}")


@fsm.effect
def pay(euros: int) -> str:
    if fsm.current_attempt().approved != euros:
        raise fsm.ApprovalNeeded(f"pay {euros} euros?", euros)
    return world.add(f"pay {euros}")


@fsm.effect(ignore=["client"])
def sign(attempt: fsm.Attempt, client: object, paper: str) -> str:
    return world.add(f"sign {paper}")


@fsm.step
def settle(order: int) -> list[str]:
    return [email("bo"), ship(order)]


@fsm.effect(lookup=lambda order: world.find(f"close {order}"))
def close(order: int) -> str:
    email("bo")
    ship(order)
    return world.add(f"close {order}")


# --- Handlers


def between_emails(middle):
    return lambda attempt: [ask("why"), email("ann"), middle(), email("cy")]


def pause_point():
    world.reach("between")
    return email("ann")  # an equal call, which is an effect of its own


async def posts(attempt):
    return [await post("ann"), await post("bo")]


def reworded(attempt):
    made = [email("ann"), refund(7, why=f"wording {attempt.number}")]
    world.reach(f"attempt {attempt.number}")
    return made


def trip(attempt):
    return [reserve(Room("ritz", 2)), book("rome")]


def trip_that_fails(attempt):
    trip(attempt)
    raise fsm.StageError("invalid_input", "there is no visa")


def trip_that_asks(attempt):
    made = trip(attempt)
    if not attempt.approved:
        raise fsm.ApprovalNeeded("tell the customer?")
    return [*made, email("ann")]


def trip_that_pays(attempt):
    return [*trip(attempt), pay(150)]


def deliver(attempt):
    return [email(f"buyer {attempt.item}"), ship(attempt.item)]


_all_shipped = threading.Barrier(3, lambda: world.reach("all shipped"))


@fsm.effect(lookup=lambda order: world.find(f"ship {order}"))
def ship_together(order: int) -> str:
    made = world.add(f"ship {order}")
    _all_shipped.wait(30)
    return made


def deliver_together(attempt):
    return [email(f"buyer {attempt.item}"), ship_together(attempt.item)]


# --- Cases


@dataclass(frozen=True)
class Case:
    """A workflow of one stage, where it is killed, and how it ends.

    With no `dies`, it is killed once it rests. `also` has what happens besides the output's lines.
    """

    stage: fsm.Stage
    dies: str | None
    output: list
    also: tuple = ()
    doubt: dict | None = None  # a person's answer, if only a person can know
    max_parallel: int = 1

    def workflow(self):
        return fsm.Workflow("shop", [self.stage], fsm.Policy(max_parallel=self.max_parallel))


def stage(run, **options):
    return fsm.Stage("work", run, **options)


def amid(middle, dies, gives, also=(), doubt=None):
    output = ["ask why", "email ann", gives, "email cy"]
    return Case(stage(between_emails(middle)), dies, output, also, doubt)


def undoing(dies):
    by_train = fsm.Fallback("train", lambda attempt: [email("ann")], impact="low")
    return Case(stage(trip_that_fails, fallbacks=[by_train]), dies, ["email ann"], TRIP + UNDONE)


def items(run, dies, **options):
    output = [[f"email buyer {order}", f"ship {order}"] for order in (1, 2, 3)]
    return Case(stage(run, each=lambda attempt: [1, 2, 3]), dies, output, **options)


TRIP = "reserve ritz", "book rome"
UNDONE = "undo book rome", "undo reserve ritz"
SETTLED = ["email bo", "ship 7"]
CHILD = fsm.Workflow(
    "child", [fsm.Stage("trip", trip), fsm.Stage("ship", between_emails(lambda: ship(7)))]
)

CASES = {
    "lookup-happened": amid(lambda: ship(7), "after ship 7", "ship 7"),
    "lookup-not": amid(lambda: ship(7), "before ship 7", "ship 7"),
    "key-happened": amid(lambda: refund(7, "broken"), "after refund 7", "refund 7"),
    "key-not": amid(lambda: refund(7, "broken"), "before refund 7", "refund 7"),
    "idempotent-happened": amid(lambda: charge(7), "after charge 7", "charge 7"),
    "idempotent-not": amid(lambda: charge(7), "before charge 7", "charge 7"),
    "neither-happened": amid(
        lambda: email("bo"), "after email bo", "email bo", doubt={"output": "email bo"}
    ),
    "neither-not": amid(lambda: email("bo"), "before email bo", "email bo", doubt={}),
    "reply-lost": amid(lambda: text("bo"), None, "text bo", doubt={"output": "text bo"}),
    "between": amid(pause_point, "between", "email ann"),
    "async": Case(stage(posts), "after post bo", ["post ann", "post bo"]),
    "second-attempt": Case(
        stage(reworded, verify=[lambda attempt: attempt.number > 1]),
        "attempt 2",
        ["email ann", "refund 7"],
    ),
    "left-out-arguments": Case(
        stage(lambda attempt: [sign(attempt, object(), "lease"), ship(7)]),
        "before ship 7",
        ["sign lease", "ship 7"],
    ),
    "undoable-happened": Case(stage(trip), "after book rome", [*TRIP]),
    "within-step": amid(lambda: settle(7), "after ship 7", SETTLED),
    "after-step": Case(
        stage(lambda attempt: [settle(7), email("bo"), ship(8)]),
        "before ship 8",
        [SETTLED, "email bo", "ship 8"],
    ),
    "within-effect": amid(lambda: close(7), "after ship 7", "close 7", SETTLED),
    "outer-effect": amid(lambda: close(7), "after close 7", "close 7", SETTLED),
    "undo-happened": undoing("after undo book rome"),
    "undo-not": undoing("before undo book rome"),
    "second-undo": undoing("before undo reserve ritz"),
    "items": items(deliver, "after ship 2"),
    "items-at-once": items(deliver_together, "all shipped", max_parallel=3),
    "child": Case(
        stage(CHILD),
        "after ship 7",
        {"trip": [*TRIP], "ship": ["ask why", "email ann", "ship 7", "email cy"]},
    ),
}
APPROVALS = {
    "stage-asks": Case(stage(trip, approval="after"), None, [*TRIP]),
    "handler-asks": Case(stage(trip_that_asks), None, [*TRIP, "email ann"]),
    "effect-asks": Case(stage(trip_that_pays), None, [*TRIP, "pay 150"]),
}
ON_TEMPORAL = Case(
    stage(
        lambda attempt: [ask("why"), trip_that_fails(attempt)],
        fallbacks=[fsm.Fallback("train", lambda attempt: [email("ann")], impact="low")],
    ),
    "after book rome",
    ["email ann"],
    ("ask why", *TRIP, *UNDONE),
)

# --- What the tests of every store share


def restore_world(store_name, run_id, folder):
    """Puts the world as it was at the kill."""
    lines = json.loads((RECORDED / "worlds.json").read_text())[store_name][run_id]
    world.open(folder / "world.txt", lines)


def happened():
    return Counter(line for line in world.lines() if not line.startswith("key "))


def lines_in(output):
    if isinstance(output, str):
        return [output]
    parts = output.values() if isinstance(output, dict) else output
    return [line for part in parts for line in lines_in(part)]


def assert_done(case, state):
    assert (state.status, state.outputs) == ("done", {"work": case.output}), state.escalation
    assert happened() == Counter([*lines_in(case.output), *case.also])


def assert_finishes(store, run_id):
    case, before = CASES[run_id], world.lines()
    state = fsm.run(case.workflow(), store, run_id=run_id)
    if case.doubt is not None:
        assert (state.escalation.signal, world.lines()) == ("OUTCOME_UNKNOWN", before)
        fsm.resolve(store, run_id, "retry", **case.doubt)
        state = fsm.run(case.workflow(), store, run_id=run_id)
    if run_id == "outer-effect":  # the log does not say that the first mail was a part of it
        assert "email(to='cy') may repeat email(to='bo')" in state.escalation.reason
        fsm.resolve(store, run_id, "retry")
        state = fsm.run(case.workflow(), store, run_id=run_id)
    assert_done(case, state)


def assert_finishes_once_approved(store, run_id):
    case = APPROVALS[run_id]
    assert fsm.load(store, run_id).escalation.signal == "APPROVAL_REQUIRED"
    fsm.resolve(store, run_id, "approve")
    state = fsm.run(case.workflow(), store, run_id=run_id)
    if run_id == "effect-asks" and state.escalation:  # the log does not say which call asked
        assert (state.escalation.signal, world.lines()) == ("APPROVAL_REQUIRED", [*TRIP])
        fsm.resolve(store, run_id, "approve")
        state = fsm.run(case.workflow(), store, run_id=run_id)
    assert_done(case, state)


def assert_is_undone_once_aborted(store, run_id):
    fsm.resolve(store, run_id, "abort")
    state = fsm.run((CASES | APPROVALS)[run_id].workflow(), store, run_id=run_id)
    assert (state.status, world.lines()) == ("aborted", [*TRIP, *UNDONE])


TRIALS = [
    *((run_id, assert_finishes) for run_id in CASES),
    *((run_id, assert_finishes_once_approved) for run_id in APPROVALS),
    *((run_id, assert_is_undone_once_aborted) for run_id in [*APPROVALS, "undoable-happened"]),
]
