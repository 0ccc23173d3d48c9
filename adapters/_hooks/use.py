"""Counts what a session has used, from the lines that its transcripts have gained.

The list of prices takes longer to load than a tool call's hook may take. So that hook keeps an
estimate, at each model's highest rates, and asks for prices only once the estimate is at a limit.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from fsm.ports.handle import Reply

from .session import Session, Tally

_MANY = 1_000_000  # tokens, which reach the dearest tier of any price


class _Answer(NamedTuple):
    id: Any  # which tells it from the one before
    tariff: str  # its model, and whatever else its rates depend on
    tokens: tuple[int, int, int]  # of new input, cached input and output
    reply: Callable[[], Reply]  # which is slow


def restart(session: Session) -> None:
    """A new run pays for nothing that the session has used so far."""
    session.used = Tally(places := session.used.places)
    for transcript in session.transcripts:
        with suppress(FileNotFoundError):
            places.setdefault(transcript, {})["end"] = Path(transcript).stat().st_size
    session.estimate = deepcopy(session.used)


def count(session: Session) -> Tally:
    def price(answer: _Answer) -> float:
        if (cost := (reply := answer.reply()).price({})) is None:
            session.used.unpriced = reply.model
        elif answer.tariff not in session.rates:
            session.rates[answer.tariff] = _highest_rates(reply)
        return cost or 0.0

    _read_on(session, session.used, price)
    session.estimate = deepcopy(session.used)
    return session.used


def is_at_limit(session: Session) -> bool:
    def at_most(answer: _Answer) -> float:
        if answer.tariff not in session.rates:
            session.estimate.unpriced = answer.tariff
        rates = session.rates.get(answer.tariff, [0, 0, 0])
        return sum(tokens * rate for tokens, rate in zip(answer.tokens, rates, strict=True))

    def reaches(tally: Tally) -> bool:
        if session.max_cost is not None and (tally.unpriced or tally.cost >= session.max_cost):
            return True
        return session.max_tokens is not None and tally.tokens >= session.max_tokens

    if session.max_cost is None and session.max_tokens is None:
        return False
    _read_on(session, session.estimate, at_most)
    return reaches(session.estimate) and reaches(count(session))


def _highest_rates(reply: Reply) -> list[float]:
    """For each of an answer's `tokens`. Input that is written to the cache costs up to double."""
    new, cached, both = (
        (evolve(reply, usage={"input_tokens": _MANY, name: _MANY}).price({}) or 0) / _MANY
        for name in ("input_tokens", "cache_read_tokens", "output_tokens")
    )
    return [2 * new, cached, both - new]


def _read_on(session: Session, tally: Tally, price: Callable[[_Answer], float]) -> None:
    """An answer may take several lines, each with its whole use so far."""
    for transcript, model in session.transcripts.items():
        place = tally.places.setdefault(transcript, {})
        with suppress(FileNotFoundError), Path(transcript).open("rb") as lines:
            lines.seek(place.setdefault("end", 0))
            while (line := lines.readline()).endswith(b"\n"):  # else it is still being written
                place["end"] += len(line)
                if b'usage"' not in line or not (answer := _answer_in(line, model)):
                    continue
                if answer.id != place.get("answer"):
                    place |= {"answer": answer.id, "cost": 0.0, "tokens": 0}
                if (tokens := sum(answer.tokens)) > place["tokens"]:
                    cost = price(answer)
                    tally.cost += cost - place["cost"]
                    tally.tokens += tokens - place["tokens"]
                    place |= {"cost": cost, "tokens": tokens}


def _answer_in(line: bytes, model: str) -> _Answer | None:
    with suppress(ValueError):  # a program that was killed leaves half a line
        match json.loads(line):
            case {"type": "assistant", "message": {"id": _, "usage": dict()} as message}:
                return _of_claude(message)
            case {"payload": {"info": {"total_token_usage": total, "last_token_usage": last}}}:
                return _of_codex(total, last, model)
    return None


def _of_claude(message: dict[str, Any]) -> _Answer:
    usage, model = message["usage"], str(message.get("model"))
    names = "input", "cache_creation_input", "cache_read_input", "output"
    new, written, cached, output = (usage.get(f"{name}_tokens") or 0 for name in names)
    return _Answer(
        message["id"],
        f"{model} {usage.get('service_tier')} {usage.get('speed')}",
        (new + written, cached, output),
        lambda: Reply.read(message | {"content": []}, "messages") or Reply(model),
    )


def _of_codex(total: Any, last: dict[str, Any], model: str) -> _Answer:
    names = "input", "cache_write_input", "cached_input", "output"
    given, written, cached, output = (last.get(f"{name}_tokens") or 0 for name in names)
    usage = {
        "input_tokens": given,
        "cache_write_tokens": written,
        "cache_read_tokens": cached,
        "output_tokens": output,
    }
    tokens = given - cached, cached, output
    return _Answer(total, model, tokens, lambda: Reply(model, "openai", usage))
