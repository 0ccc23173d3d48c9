"""Tools for `support.provider`'s model. What they do is written to a file in the current folder."""

import os
import re
import signal
from pathlib import Path

import fsm

LEDGER = Path("ledger.txt")
errors = {}  # by (tool, order): what it raises once, after it has acted
fuse = iter(())  # says what happens at each point


def point():
    if next(fuse, None) == "kill":
        os.kill(os.getpid(), signal.SIGKILL)


def made():
    return LEDGER.read_text().splitlines() if LEDGER.exists() else []


def result_of(tool, order):
    return f"<{tool} {order} ok>" if f"{tool} {order}" in made() else None


def act(tool, order):
    point()
    with LEDGER.open("a") as ledger:
        ledger.write(f"{tool} {order}\n")
    point()
    if error := errors.pop((tool, order), None):
        raise error
    return result_of(tool, order)


# No step or effect in any test may have the name and the arguments of these two.


def ship(order: int, why: str) -> str:
    """Ships an order.

    Args:
        order: Its number.
        why: The reason.
    """
    return act("ship", order)


def bill(order: int, why: str) -> str:
    """Bills an order.

    Args:
        order: Its number.
        why: The reason.
    """
    return act("bill", order)


@fsm.step
def track(order: int, why: str) -> str:
    """Finds an order.

    Args:
        order: Its number.
        why: The reason.
    """
    point()
    if error := errors.pop(("track", order), None):
        raise error
    return f"<track {order} ok>"


@fsm.effect(key=lambda order, why: order, lookup=lambda order, why: result_of("repay", order))
def repay(order: int, why: str) -> str:
    """Refunds an order.

    Args:
        order: Its number.
        why: The reason.
    """
    return act("repay", order)


TOOLS = {tool.__name__: tool for tool in (ship, bill, track, repay)}


def answer(store, state):
    """As a person would who has looked at the ledger. Gives the call that was asked about."""
    assert state.escalation.signal == "OUTCOME_UNKNOWN", state.escalation
    tool, order = re.search(r"(\w+)\(order=(\d+)", state.escalation.reason).groups()
    result = result_of(tool, order)
    fsm.resolve(store, state.run_id, "retry", **({"output": result} if result else {}))
    return f"{tool} {order}"
