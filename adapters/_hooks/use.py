"""Counts what a session has used, from the lines that its transcripts have gained."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsm.ports.handle import Reply

from .protocol import Event
from .session import Session

_CODEX_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cached_input_tokens",
    "cache_write_tokens": "cache_write_input_tokens",
}


def follow(session: Session, event: Event, *, from_here: bool = False) -> None:
    """Codex's transcript names the model at the start of a turn, and so does each event."""
    if transcript := event.transcript:
        place = session.transcripts.setdefault(transcript, {"offset": 0, "answer": None})
        place["model"] = event.text("model")
        if from_here and Path(transcript).exists():
            place["offset"] = Path(transcript).stat().st_size


def count(session: Session) -> None:
    for transcript, place in session.transcripts.items():
        with suppress(FileNotFoundError), Path(transcript).open("rb") as lines:
            lines.seek(place["offset"])
            while (line := lines.readline()).endswith(b"\n"):  # else it is still being written
                place["offset"] += len(line)
                if b'usage"' in line and (answer := _answer_in(line, place["model"])):
                    _add(session, place, *answer)


def is_at_limit(session: Session) -> bool:
    if session.max_cost is None and session.max_tokens is None:
        return False
    count(session)
    if session.max_cost is not None and (session.unpriced or session.cost >= session.max_cost):
        return True
    return session.max_tokens is not None and session.tokens >= session.max_tokens


def _answer_in(line: bytes, model: str) -> tuple[Any, Reply] | None:
    """A model's answer, after something that tells it from the one before."""
    with suppress(ValueError):  # a program that was killed leaves half a line
        match json.loads(line):
            case {"type": "assistant", "message": {"id": id} as message}:
                reply = Reply.read({"content": []} | message, "messages")
                return (id, reply) if reply else None
            case {"payload": {"info": {"total_token_usage": total, "last_token_usage": last}}}:
                usage = {ours: last.get(theirs) or 0 for ours, theirs in _CODEX_COUNTS.items()}
                return total, Reply(model, "openai", usage)
    return None


def _add(session: Session, place: dict[str, Any], id: Any, reply: Reply) -> None:
    """An answer may take several lines, each with its whole use so far."""
    if id != place["answer"]:
        place |= {"answer": id, "cost": 0.0, "tokens": 0}
    if reply.tokens > place["tokens"]:
        if (cost := reply.price({})) is None:
            session.unpriced, cost = reply.model, 0.0
        session.cost += cost - place["cost"]
        session.tokens += reply.tokens - place["tokens"]
        place |= {"cost": cost, "tokens": reply.tokens}
