"""Picks the part of a long text that says what went wrong."""

from .patterns import compiled
from .redaction import clip, redact, uncoloured

_MOST_TEXT = 3_000  # characters; output that fits is kept whole
_CONTEXT = 2  # lines kept after one that names a failure
_LONGEST_LINE = 400

_PYTEST = r"(?m)^(?:=+ (?:FAILURES|ERRORS|short test summary info) =+|E   .*)$"
_PYTEST_DETAIL = r"E(?: |$)|> |_+ .* _+$|\S+:\d+: "
_PYTEST_SUMMARY = r"(?:FAILED|ERROR):? |=* ?\d+ (?:failed|passed|errors?)\b"
_EXCEPTION = r"[\w.]*(?:Error|Exception)(?::|$)"
_FAILURE = (
    r"(?i:\b(?:error|fatal|panic)(?:\[\w+\]| \w*\d+)?(?::|\"| \[)|\bpanicked\b|\berr!|^not ok\b)"
    r"|\b(?:FAIL|FAILED|ERROR)\b|\w(?:Error|Exception)\b|^\S+:\d+:(?:\d+:)? (?!warning|note)"
    r"|^\s*[●✕✗]|\b[1-9]\d* (?:failed|failing|errors?)\b|: \*\*\* "
)
_ONLY_A_SUMMARY = r"\S+: \*\*\* |\W*\d+ (?:failed|failing|errors?)|.*\.\.\. (?:FAIL|ERROR)"
# What `classify` puts before a command's own words.
_ENDING = (
    r"^(?:CommandError: (?:exit \d+|killed by \w+)[:,] (?:after printing: )?"
    r"|(?:CalledProcessError|TimeoutExpired): Command .*\n)|(?m:^after printing: )"
)


def failure_lines(text: str) -> str:
    """The part of a command's output that says what failed, in at most about 3,000 characters."""
    lines = _lines(redact(clip(text, 20 * _MOST_TEXT)))  # a secret is known by the lines around it
    whole = "\n".join(lines)
    if is_test_report(whole):
        kept = [
            line for line in lines if compiled(f"{_PYTEST_DETAIL}|{_PYTEST_SUMMARY}").match(line)
        ]
        kept = [compiled(r"([=_])\1{3,}").sub(r"\1\1\1", line) for line in kept]
    elif len(whole) > _MOST_TEXT:
        failures = [n for n, line in enumerate(lines) if _names_a_failure(line)]
        near = {n + step for n in failures for step in range(-1, _CONTEXT + 1)}
        kept = [line for n, line in enumerate(lines) if n in near or n >= len(lines) - 3]
        kept = [clip(line, 3 * _LONGEST_LINE) for line in kept] if failures else lines
    else:
        kept = lines
    return clip("\n".join(kept or lines), _MOST_TEXT).strip()


def summary_line(reason: str) -> str:
    """The one line that best stands for a failure's reason."""
    line = " ".join(key_line(reason).split())
    return line if len(line) <= 200 else line[:197] + "..."


def key_line(reason: str) -> str:
    """The line that names the failure, as it is written."""
    lines = _lines(reason)
    if len(lines) < 2:
        return "".join(lines)
    whole = "\n".join(lines)
    text = without_ending(whole)
    lines = text.split("\n")
    if is_test_report(text):
        # pytest cuts its summary to the terminal's width, so a line that is whole says more.
        wanted = [r"(?:FAILED|ERROR) .* - .*(?<!\.\.\.)$", f"E +{_EXCEPTION}", "E +\\S", "FAILED "]
    elif "Traceback (most recent call last):" in text:
        wanted, lines = [_EXCEPTION], lines[::-1]
    else:
        wanted = []
    found = [line for pattern in wanted for line in lines if compiled(pattern).match(line)]
    failures = [line for line in lines if _names_a_failure(line)]
    found += [line for line in failures if not compiled(_ONLY_A_SUMMARY).match(line)]
    if text != whole:  # a command says last what ended it, and on stderr if it uses that
        stderr = without_ending(whole.partition("\nafter printing: ")[0]).split("\n")
        found += [line for line in reversed(lines + stderr) if line not in failures]
    return (found or lines)[0]


def without_ending(reason: str) -> str:
    """A command's own words, without our note of how it ended."""
    return compiled(_ENDING).sub("", reason)


def is_test_report(text: str) -> bool:
    return compiled(_PYTEST).search(text) is not None


def _names_a_failure(line: str) -> bool:
    return compiled(_FAILURE).search(line[:_LONGEST_LINE]) is not None


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in uncoloured(text).splitlines() if line.strip()]
