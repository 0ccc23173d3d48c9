"""Reads a call and its result for the loop rule: what to compare, and why it may repeat."""

import re
from typing import Any

from .values import decoded

SHORT = 300  # characters; a longer result is output, whatever words it holds

# What differs between two results that say the same. These see JSON text too, with its escapes.
_TIMES = re.compile(
    r"""\d(?<![\d.]\d)(?:
      \d{3}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?            # 2031-05-04T10:15:00.25
    | \d?:\d\d(?::\d\d(?:[.,]\d+)?|\.\d+)                           # 10:15:00, 00:01.25
    | \d*+(?:[hm][ ]?\d++){0,2}(?:[.,]\d++)?[ ]?                    # 12 ms, 1m3.5s
      (?:[nuµμm]?s|m?secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?)\b
    )""",
    re.X,
)
_LABELLED = re.compile(
    r"""(?:duration|elapsed|latency|took|time|[_"]ts|_at|_ms|_seconds)[a-z_]{0,12}
      [\\"']{0,2}[:= ][\\"' ]{0,3}\d[\d.]*+(?:e-\d+)?
    | (?:request|req|chunk|trace|span|correlation|ray)[-_ ]?id[\\"':= ]{1,6}[\w.:/+=-]++
    | req_[a-z0-9]{6,}
    | datetime\.\w{1,9}\([^()]{0,200}""",
    re.I | re.X,
)
# A UUID, or any long run of digits and letters. In a success, it may name what the call made.
_IDS = re.compile(
    r"""(?<![a-z\d])(?<!\d\.)(?:
      [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}
    | [\da-f]{4,8}(?::[\da-f]{4,8}){3,}
    | [\da-f]{8,}
    | (?=[a-z]*+\d)[a-z\d]{12,}
    )(?![a-z\d])""",
    re.I | re.X,
)
# A failure that the tool returned as an ordinary result.
_FAILURE = re.compile(
    r"""(?<!\b0[ ])(?<!\bno[ ])(?:error|exception|\bfail(?:ed|ure)|\bfatal)\b
      (?!["']?[:=][ ]?(?:null|none|false|0\b|""|\[\]|\{\}))
    | \b(?:denied|refused|rejected|unavailable|timed[ ]out|not[ ]found|could[ ]not|unable[ ]to)\b
    | \b(?:ok|success)["']?[:=][ ]?false
    | (?:\bhttp|status|code)\W{1,4}[45]\d\d\b
    | \bexit(?:ed[ ]with)?[ _](?:code|status)\W{1,4}[1-9]""",
    re.I | re.X,
)
_SUCCESS = re.compile(
    r"""\s*(?:created|added|saved|sent|queued|logged|ok|done)\b
    | .*\b(?:ok|success)["']?[:=][ ]?true""",
    re.I | re.X,
)

_ERROR = re.compile(r"""\s*+(?:<tool_use_error>|(?:Error|ERROR)\b|\{"error": ["{])""")
# A shell gives 126 and 127 for a command that it could not start.
_COMMAND_RAN = re.compile(r"\bexit(?:ed with)?[ _](?:code|status)\W{1,4}(?!12[67]\b)\d", re.I)

_WAITING_TOOL = re.compile(r"\b(?:poll|wait|await|sleep|watch|(?:bash|task) output)\b", re.I)
_STATUS_TOOL = re.compile(r"\b(?:status|progress|job|stdin)\b", re.I)
# An empty command asks a shell for more of a running command's output.
_WAITING_COMMAND = re.compile(r"""(?:^|[;&] ?|-l?c ['"]?)(?:sleep|wait)\b|^$""")
_UNFINISHED = re.compile(
    r"""(?:^(?=.*\n?\Z)|(?:status|state|phase)\W{1,6}|\b(?:still|is|process)[ ])
    (?:pending|running|queued|in[-_ ]progress|processing|waiting|not[ ]ready)\b""",
    re.I | re.X,
)

_MOVING_TOOL = re.compile(r"\b(?:scroll|(?:go|navigate) (?:back|forward)|press|undo)\b", re.I)
_MOVING_COMMAND = re.compile(
    r"""(?:\S{1,40} -l?c ['"]?)?(?:cd \.\.[./]*|popd|scroll_(?:up|down))['"]?"""
)


def without_noise(result: str, failed: bool) -> str:
    """The result without its durations, timestamps and request ids, unless they are all it has.

    A failure loses every id, whether or not it is labelled as a request's.
    """
    opening = result[:SHORT]
    if failed or (_FAILURE.search(opening) and not _SUCCESS.match(opening)):
        result = _IDS.sub("id", result)
    return _LABELLED.sub("", _TIMES.sub("", result)).strip() or result


def is_error(result: str, failed: bool) -> bool:
    """Whether the tool itself failed. A command that ran and exited with 1 gave an answer."""
    return (failed or bool(_ERROR.match(result))) and not _COMMAND_RAN.search(result[:SHORT])


def command_in(arguments: Any) -> str | None:
    """The shell command among a call's arguments."""
    arguments = decoded(arguments)
    if isinstance(arguments, dict):
        keys = (key for key in ("command", "cmd", "commands") if key in arguments)
        arguments = arguments.get(next(keys, "command"))
    if isinstance(arguments, list) and arguments:  # ["bash", "-c", "sleep 5"]
        arguments = " ".join(word for word in arguments if isinstance(word, str)) or None
    return arguments.strip() if isinstance(arguments, str) else None


def is_waiting(tool: str, command: str | None, result: str) -> bool:
    """Whether the call waits, or asks after something that has not finished."""
    words = _words(tool)
    if _WAITING_TOOL.search(words) or (command is not None and _WAITING_COMMAND.search(command)):
        return True
    about_progress = len(result) <= SHORT or bool(_STATUS_TOOL.search(words))
    ended = _COMMAND_RAN.search(result[:SHORT])
    return about_progress and not ended and bool(_UNFINISHED.search(result))


def is_moving(tool: str, command: str | None) -> bool:
    """Whether the call goes on from where the last one ended, as `cd ..` does."""
    return bool(_MOVING_TOOL.search(_words(tool)) or _MOVING_COMMAND.fullmatch(command or ""))


def _words(tool: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", tool)
