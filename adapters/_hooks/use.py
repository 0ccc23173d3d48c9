"""Counts what a session has used, from the lines that its transcripts have gained.

The list of prices takes longer to load than a tool call's hook may take. So that hook keeps an
estimate, at each model's highest rates, and asks for prices only once the estimate is at a limit.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from attrs import evolve

from fsm.ports.handle import Reply

from .._transcripts.entries import Entry
from .._transcripts.use import lines_from, of_claude, of_codex
from .session import Session, Tally

_MANY = 1_000_000  # tokens, which reach the dearest tier of any price
_RATED = "input_tokens", "cache_read_tokens", "output_tokens"


def restart(session: Session) -> None:
    """A new run pays for nothing that the session has used so far."""
    session.used = Tally(places := session.used.places)
    for transcript in session.transcripts:
        with suppress(FileNotFoundError):
            places.setdefault(transcript, {})["end"] = Path(transcript).stat().st_size
    session.estimate = deepcopy(session.used)


def count(session: Session) -> Tally:
    def price(quick: Reply, message: Entry | None) -> float:
        reply = (message and Reply.read(message | {"content": []}, "messages")) or quick
        if (cost := reply.price({})) is None:
            session.used.unpriced = reply.model
        elif _tariff(quick) not in session.rates:
            session.rates[_tariff(quick)] = _highest_rates(reply)
        return cost or 0.0

    _read_on(session, session.used, price)
    session.estimate = deepcopy(session.used)
    return session.used


def is_at_limit(session: Session) -> bool:
    def at_most(reply: Reply, _: object) -> float:
        if (rates := session.rates.get(_tariff(reply))) is None:
            session.estimate.unpriced = reply.model
            return 0.0
        given, cached, output = (reply.usage[name] for name in _RATED)
        return float((given - cached) * rates[0] + cached * rates[1] + output * rates[2])

    def reaches(tally: Tally) -> bool:
        if session.max_cost is not None and (tally.unpriced or tally.cost >= session.max_cost):
            return True
        return session.max_tokens is not None and tally.tokens >= session.max_tokens

    if session.max_cost is None and session.max_tokens is None:
        return False
    _read_on(session, session.estimate, at_most)
    return reaches(session.estimate) and reaches(count(session))


def _tariff(reply: Reply) -> str:
    return f"{reply.model} {reply.tier} {reply.speed}"


def _highest_rates(reply: Reply) -> list[float]:
    """For new input, cached input and output. Writing to the cache costs up to double."""
    new, cached, both = (
        (evolve(reply, usage={"input_tokens": _MANY, name: _MANY}).price({}) or 0) / _MANY
        for name in _RATED
    )
    return [2 * new, cached, both - new]


def _read_on(session: Session, tally: Tally, price: Callable[[Reply, Entry | None], float]) -> None:
    """An answer may take several lines, each with its whole use so far."""
    for transcript, model in session.transcripts.items():
        place = tally.places.setdefault(transcript, {})
        for line in lines_from(Path(transcript), place.setdefault("end", 0)):
            place["end"] += len(line)
            if b'usage"' not in line or not (answer := _answer_in(line, model)):
                continue
            id, reply, message = answer
            if id != place.get("answer"):
                place |= {"answer": id, "cost": 0.0, "tokens": 0}
            if reply.tokens > place["tokens"]:
                cost = price(reply, message)
                tally.cost += cost - place["cost"]
                tally.tokens += reply.tokens - place["tokens"]
                place |= {"cost": cost, "tokens": reply.tokens}


def _answer_in(line: bytes, model: str) -> tuple[object, Reply, Entry | None] | None:
    """What tells an answer from the one before, its use, and Claude's message."""
    with suppress(ValueError):  # a program that was killed leaves half a line
        match json.loads(line):
            case {"type": "assistant", "message": {"id": id, "usage": dict()} as message}:
                return id, of_claude(message), message
            case {"payload": {"info": {"total_token_usage": total, "last_token_usage": last}}}:
                return total, of_codex(last, model), None
    return None
