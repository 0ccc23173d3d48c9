"""Finds whole words in an output, and formats feedback."""

import re
from collections.abc import Iterable

_MOST_LISTED = 20

EMPTY = "The output is empty."

PLACEHOLDER = re.compile(r"\W*+(?:tbd|tbc|todo|to be (?:determined|defined|done))?\W*+", re.I)

VAGUE_TERMS = (
    "as appropriate",
    "as needed",
    "best-in-class",
    "cutting-edge",
    "easy to use",
    "innovative",
    "intuitive",
    "modern",
    "next-generation",
    "performant",
    "robust",
    "scalable",
    "seamless",
    "seamlessly",
    "state-of-the-art",
    "user-friendly",
    "world-class",
)


def any_of(terms: Iterable[str]) -> re.Pattern[str]:
    """Matches the terms as whole words, in any case, with spaces or hyphens between words."""
    spellings = ("[- \u2011]".join(map(re.escape, re.split(r"[-\s]+", term))) for term in terms)
    return re.compile(rf"(?<!\w)(?:{'|'.join(spellings)})(?!\w)", re.I)


def quoted(text: str, most: int = 70) -> str:
    return f'"{text}"' if len(text) <= most else f'"{text[:most]}..."'


def listed(items: Iterable[str], between: str = "; ") -> str:
    """Feedback goes into a prompt, so a long list is cut, and says so."""
    items = list(items)
    more = [f"and {len(items) - _MOST_LISTED:,} more"] if len(items) > _MOST_LISTED else []
    return between.join([*items[:_MOST_LISTED], *more])
