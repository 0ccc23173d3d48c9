"""An escalation as a short text for a chat, a mail or a pager.

The reason and the names may be a model's or a stranger's words, and we cannot know how the text
will be shown. So they lose every sign that could open markup, a mention or a shell's quote.
"""

import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from .text import visible

if TYPE_CHECKING:
    from .state import Escalation

MAX_REASON = 500  # characters
_LOOKALIKES = str.maketrans(
    "'`\"<>@*_~|[]&$#\\",
    "\u2019\u2019\u201d\u2039\u203a\uff20\u2217\uff3f\u223c\u00a6\uff3b\uff3d\uff06\uff04\uff03\u2216",
)
# An underscore within a word is never emphasis.
_SIGNS = re.compile(r"""['`"<>@*~|\[\]&$#\\]|(?<![^\W_])_|_(?![^\W_])""")


class Via(NamedTuple):
    """How the command line reaches the run."""

    program: str = "fsm"
    options: tuple[str, ...] = ()


def notice_of(escalation: "Escalation", needed: str) -> str:
    run_id, reason = escalation.run_id, " ".join(escalation.reason.split())
    part = escalation.task if escalation.item is None else str(escalation.item)
    where = escalation.within or "/".join(filter(None, (escalation.stage, part)))
    cut = "..." if len(reason) > MAX_REASON else ""
    lines = [
        f"{escalation.signal} in run {_quoted(run_id)} of {_quoted(escalation._workflow)}",
        f"Stage {_quoted(where)}: {_quoted(reason[:MAX_REASON] + cut)}",
    ]
    lines += map(_inert, filter(None, [escalation._doubts]))
    if not escalation.choices:
        return "\n".join([*lines, "The run is aborted, and takes no answer."])
    first, *others = escalation.choices
    lines.append(f"Needed: {_inert(needed)}.")
    if (via := escalation._via) is None:
        how = f"Answer it with fsm.resolve in its program, as escalation {escalation.id}"
        return "\n".join([*lines, f"{how}: {', '.join(escalation.choices)}."])
    lines += (
        f"To {first}:",
        _command(via, "resolve", run_id, [first], "--escalation", escalation.id),
    )
    lines += (
        f"To see more, or to {', '.join(others[:-1])} or {others[-1]}:",
        _command(via, "status", run_id, []),
    )
    return "\n".join(lines)


def _inert(text: str) -> str:
    shown = _SIGNS.sub(lambda sign: sign[0].translate(_LOOKALIKES), visible(text))
    return shown.replace("://", ": //")


def _quoted(text: str) -> str:
    """In these quotes it stays one word, even if the whole notice is pasted into a shell."""
    return f"'{_inert(text)}'"


def _command(via: Via, name: str, run_id: str, rest: list[str], *options: str) -> str:
    arguments, named = [_word(run_id), *rest], [*options, *map(shlex.quote, via.options)]
    words = [*named, "--", *arguments] if run_id.startswith("-") else [*arguments, *named]
    return " ".join([" ", via.program, name, *words])


def _word(run_id: str) -> str:
    """An id must stay exact, so its signs are left for the shell to spell out."""
    if _inert(run_id) == run_id:
        return shlex.quote(run_id)
    spelled = re.sub(r"[^0-9A-Za-z\x80-\U0010ffff]", lambda sign: f"\\{ord(sign[0]):03o}", run_id)
    return f"\"$(printf '{spelled}')\""
