"""Counts and users' text, as the command line, replay, diagrams and reports all write them."""

import json
import re
from decimal import Decimal
from typing import Any

from .._machine.plan import APPROACHES
from .._values import bytes_as_json

MAX_OUTPUT = 2_000  # characters shown of one value

# Control characters, line separators, overrides of text direction, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def effort(attempt: int, revision: int, approach: str) -> str:
    """Such as "attempt 2, revision 1". An approach is named only if the user gave it a name."""
    revised = f", revision {revision}" if revision else ""
    return f"attempt {attempt}{revised}{'' if approach in APPROACHES else f' ({approach})'}"


def money(cost: float) -> str:
    """With no exponent, however small."""
    return f"{cost:,.2f}" if cost >= 1 else f"{Decimal(f'{cost:.3g}'):f}"


def cost_in_words(cost: float, unpriced: object = None) -> str:
    """What an `unpriced` model used is never passed off as free."""
    if unpriced:
        return f"at least {money(cost)}" if cost else "not known"
    return money(cost)


def spending(cost: float, tokens: int, unpriced: object = None) -> str:
    """Such as "cost 0.25, 900 tokens", or nothing."""
    amounts = {
        f"cost {cost_in_words(cost, unpriced)}": cost or unpriced,
        counted(tokens, "token"): tokens,
    }
    return ", ".join(words for words, amount in amounts.items() if amount)


def rate(part: int, whole: int) -> str | None:
    if not whole:
        return None
    percent = round(100 * part / whole)
    # Rounding must not claim that all, or none, recovered.
    return f"{percent if part in (0, whole) else min(max(percent, 1), 99)}%"


def visible(text: str) -> str:
    """Spells out the characters that would command a terminal or hide other text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=bytes_as_json)


def masked(value: Any, length: int = MAX_OUTPUT) -> str:
    """A user's value as text. It is masked before it is cut, since half a secret is not known."""
    from .._classify.redaction import clip, redact  # here, since most runs need no patterns

    text = redact(clip(as_text(value), 2 * length + 8_000))
    return text if len(text) <= length else f"{text[:length]}…"


def shortened(text: str, length: int) -> str:
    text = " ".join(text[: 20 * length].split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def gist(reason: str) -> list[str]:
    """The same for errors that differ only in numbers and request ids."""
    return [word for word in reason.split() if not any(map(str.isdigit, word))]
