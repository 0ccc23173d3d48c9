"""Text that is safe in an escalation's notice, which goes to a chat, a mail or a pager.

The reason and the names may be a model's or a stranger's words, and we cannot know how the text
will be shown. So they lose every sign that could open markup, a mention or a shell's quote.
"""

import re
import shlex
from typing import NamedTuple

from .text import visible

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


def inert(text: str) -> str:
    shown = _SIGNS.sub(lambda sign: sign[0].translate(_LOOKALIKES), visible(text))
    return shown.replace("://", ": //")


def quoted(text: str) -> str:
    """In these quotes it stays one word, even if the whole notice is pasted into a shell."""
    return f"'{inert(text)}'"


def command(via: Via, name: str, run_id: str, rest: list[str], *options: str) -> str:
    arguments, named = [_word(run_id), *rest], [*options, *map(shlex.quote, via.options)]
    words = [*named, "--", *arguments] if run_id.startswith("-") else [*arguments, *named]
    return " ".join([" ", via.program, name, *words])


def _word(run_id: str) -> str:
    """An id must stay exact, so its signs are left for the shell to spell out."""
    if inert(run_id) == run_id:
        return shlex.quote(run_id)
    spelled = re.sub(r"[^0-9A-Za-z\x80-\U0010ffff]", lambda sign: f"\\{ord(sign[0]):03o}", run_id)
    return f"\"$(printf '{spelled}')\""
