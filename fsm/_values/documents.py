"""Reads JSON in text: a whole text, or the one document in a model's answer."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from attrs import Factory, define

from .misfits import Misfit

_THOUGHT_ENDS = r"</think(?:ing)?>"
_IN_PROSE = re.compile(
    rf"(?P<thought><think(?:ing)?>)|(?P<thought_ends>{_THOUGHT_ENDS})"
    r"|^[ \t]*+```(?:json)?[ \t\r]*+\n\s{0,80}+(?P<scalar>[\"\dtfn-][^\n]*+)\n\s{0,80}+```"
    r"|\[[\d., -]++\)|\([\d., -]++\]"  # an interval, as [0, 1)
    r"|(?P<opens>[\[{])|(?P<closes>[\]}])",
    re.MULTILINE | re.IGNORECASE,
)
_IN_BRACKETS = re.compile(
    rf'"(?:[^"\\\n]|\\.)*+"?|(?P<opens>[\[{{])|(?P<closes>[\]}}])|(?P<thought_ends>{_THOUGHT_ENDS})',
    re.IGNORECASE,
)
_END_OF_THOUGHT = re.compile(_THOUGHT_ENDS, re.IGNORECASE)
_NOTE = re.compile(r"\[(?:\d+| )\]")  # a citation or a checkbox
_MAY_BE_PROSE = re.compile(r"\[[\d\s,]*+\]|\{\s*+\}")
# Brackets that do not parse are prose, unless they hold quotes, a key or a list of numbers.
_MEANT_AS_JSON = re.compile(r'"|[\[{,]\s*+\'|\{[^{}:]*+:|\A(?=[^,]*+,)[\[\]\d\s.,]*+\Z')
_LINE_ENDS = re.compile(r"[ \t\r]*+(?:\n|```|\Z)")
_CONTROL_IN_STRING = "Invalid control character"  # how `json` begins that message


def read_json(text: str, *, strict: bool = False) -> Any:
    """The data in a text that is one JSON document. Raises `ValueError`, and nothing else.

    A byte-order mark is ignored. `strict` also refuses NaN, infinity and a key given twice.
    """
    try:
        return (_STRICT.decode if strict else json.loads)(text.lstrip("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def document_in(text: str) -> Any:
    """The one document in a model's answer: alone, fenced or among prose. Raises `Misfit`.

    The text is read in one pass, and nothing is repaired.
    """
    text = text.lstrip("\ufeff")
    with suppress(ValueError):
        return read_json(text, strict=True)
    found = _search(text)
    if found.fault:
        raise _not_json(found.fault)
    documents = found.certain or found.possible
    if len(documents) > 1:
        raise Misfit(
            f"Answer with one JSON document only. The output holds {len(documents):,} that differ."
        )
    if documents:
        return documents.popitem()[1]
    answer = text[found.start :].strip()
    try:
        return read_json(answer, strict=True)
    except json.JSONDecodeError:
        raise _not_json("it is plain text" if answer else "it is empty") from None
    except ValueError as error:
        raise _not_json(str(error)) from None


def without_thoughts(text: str) -> str:
    """What follows a model's last `<think>` block."""
    return _END_OF_THOUGHT.split(text)[-1].lstrip("\ufeff").strip()


@define
class _Found:
    """What an answer holds. Documents are keyed by their text in one spelling."""

    start: int = 0  # of what follows the last thought
    certain: dict[str, Any] = Factory(dict)
    possible: dict[str, Any] = Factory(dict)  # as "[1, 2]" in a sentence, which may cite sources
    fault: str = ""

    def consider(self, span: str, *, alone: bool) -> None:
        if _NOTE.fullmatch(span) and not alone:
            return
        try:
            data = read_json(span, strict=True)
        except ValueError as error:
            if _MEANT_AS_JSON.search(span):
                self.fault = self.fault or _explained(error)
        else:
            doubtful = not alone and _MAY_BE_PROSE.fullmatch(span)
            (self.possible if doubtful else self.certain)[json.dumps(data, sort_keys=True)] = data


def _search(text: str) -> _Found:
    found, at = _Found(), 0
    while token := _IN_PROSE.search(text, at):
        at = token.end()
        match token.lastgroup:
            case "thought":
                if not (end := _END_OF_THOUGHT.search(text, at)):
                    return _Found(fault="it ends inside its <think> block, so it was cut off")
                found.start = at = end.end()
            case "thought_ends":  # some templates open the block themselves, in the prompt
                found = _Found(start=at)
            case "scalar":
                found.consider(token["scalar"], alone=True)
            case "closes":
                found.fault = found.fault or f"it has a {token[0]} that closes nothing"
            case "opens":
                if not (end := next(_ends(text, at), None)):
                    return _Found(fault=_why_unclosed(text[token.start() :]))
                at = end.end()
                if end.lastgroup == "thought_ends":
                    found = _Found(start=at)
                else:
                    alone = _begins_line(text, token.start()) and _LINE_ENDS.match(text, at)
                    found.consider(text[token.start() : at], alone=bool(alone))
    return found


def _ends(text: str, at: int) -> Iterator[re.Match[str]]:
    """Where the bracket that is open at `at` closes, or the thought that it is part of ends."""
    depth = 1
    for token in _IN_BRACKETS.finditer(text, at):
        depth += {"opens": 1, "closes": -1}.get(token.lastgroup or "", 0)
        if depth == 0 or token.lastgroup == "thought_ends":
            yield token


def _why_unclosed(span: str) -> str:
    """A line break in a string also hides the closing bracket, though nothing was cut."""
    try:
        read_json(span.rstrip(), strict=True)
    except ValueError as error:
        if str(error).startswith(_CONTROL_IN_STRING):
            return _explained(error)
    return "it ends before its last bracket is closed, so it was cut off"


def _explained(error: ValueError) -> str:
    """Quotes the place: a line number would count from the bracket, and models count badly."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    place = f"after `{error.doc[max(0, error.pos - 30) : error.pos]}`"
    if error.msg.startswith(_CONTROL_IN_STRING):
        return f"a string has a line break or tab that is not escaped, {place}"
    return " ".join(f"{error.msg.removesuffix(' at')}, {place}".split())


def _begins_line(text: str, at: int) -> bool:
    before = text[max(0, at - 40) : at].rstrip(" \t")
    return not before or before.endswith(("\n", "```", "```json", "think>"))


def _number(spelled: str) -> float:
    if not math.isfinite(number := float(spelled)):
        raise ValueError(f"{spelled:.40} is not a JSON number")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.60} is given twice")
    return data


_STRICT = json.JSONDecoder(parse_float=_number, parse_constant=_number, object_pairs_hook=_object)


def _not_json(why: str) -> Misfit:
    return Misfit(f"Answer with JSON only. The output is not JSON: {why}.")
