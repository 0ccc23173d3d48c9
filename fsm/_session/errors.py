"""What is kept of a handler's exception: its classification, and where it was raised."""

import json
import re
import traceback
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from attrs import evolve

from .. import _classify
from .._classify import ErrorRule, clean
from .._machine.failure import Failure
from .._machine.vocabulary import Kind
from .._values import Misfit

BAD_OUTPUT = "bad_output"  # the classifier's rule for an answer that does not parse or validate

_CAUSES = 3  # exceptions of one chain
_FRAMES = 10  # of each
_LINE = 200  # characters of source


def failure_of(error: Any, rules: Sequence[ErrorRule], now: float) -> Failure:
    failure = _classify.classify(error, rules=rules, now=now)
    if isinstance(error, Misfit) and all(rule.name != failure.rule for rule in rules):
        failure = Failure(Kind.LOGIC, clean(str(error)), BAD_OUTPUT)
    return evolve(failure, traceback=traceback_of(error))


def traceback_of(error: BaseException) -> str:
    """Without messages, which are in the reason, and without our own frames."""
    parts = [
        "\n".join([*frames, type(link).__name__])
        for link in _chain(error)
        if (frames := _frames(link))
    ]
    return clean("\nwhich led to:\n".join(reversed(parts)))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_CAUSES):
        if error is None:
            return
        yield error
        context = None if error.__suppress_context__ else error.__context__
        member = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = error.__cause__ or member or context


def _frames(error: BaseException) -> list[str]:
    theirs = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not str(frame.f_globals.get("__name__")).startswith("fsm.")
    ]
    # A library's inner frames would crowd out the user's own.
    middle = [(f, line) for f, line in theirs[1:-1] if "-packages" not in f.f_code.co_filename]
    kept = theirs[:1] + middle[2 - _FRAMES :] + theirs[1:][-1:]
    return [
        _frame(frame.filename, frame.lineno, frame.name, frame.line)
        for frame in traceback.StackSummary.extract(iter(kept))
    ]


@lru_cache(maxsize=256)  # redacting is slow, and failures come back to the same lines
def _frame(file: str, number: int | None, function: str, source: str | None) -> str:
    place = f'  File "{file}", line {number}, in {function}'
    return f"{place}\n    {clean(source):.{_LINE}}" if source else place


def is_about(error: BaseException, output: Any) -> bool:
    """Whether a parse error is about `output`, and not, say, about the answer of a judge."""
    if isinstance(error, Misfit):
        return True
    if callable(listed := getattr(error, "errors", None)):  # Pydantic
        read = [fault.get("input") for fault in listed()[:20]]
    else:  # json, jsonschema, LangChain
        read = [getattr(error, n) for n in ("doc", "instance", "llm_output") if hasattr(error, n)]
    return bool(read) and _words(read) - {"true", "false", "null"} <= _words(output)


def _words(data: Any) -> set[str]:
    """A check may unwrap or trim what it parses, so texts are compared by their words."""
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, default=str)
    return set(re.findall(r"[^\W\d]+", re.sub(r"\\+[nrt]", " ", text)))
