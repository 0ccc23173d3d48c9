"""Reading `notify`: commands, Apprise URLs and Python functions. No message here quotes a URL."""

import os
import re
from typing import Any

from fsm import DefinitionError

from .. import _shell as shell
from .handlers import CALL
from .nodes import Mistake, Node, located
from .scalars import TEXT
from .shapes import Reading, Shape

# Capitals only, so that the `$` in a password is seldom taken for a variable.
_VARIABLE = re.compile(r"\$([A-Z_][A-Z0-9_]*)|\$\{(\w+)\}")
# One slash is enough: the shell would print a mistyped URL in its error.
_URL = re.compile(r"[A-Za-z][\w+.-]*:/")


def _value(variable: re.Match[str]) -> str:
    name = variable[1] or variable[2]
    if not (value := os.environ.get(name, "").strip()):
        raise DefinitionError(f"notify needs the environment variable {name}, which is not set")
    return value


def _read_channel(node: Node, what: str, reading: Reading) -> Any:
    if isinstance(node.value, dict) and "call" in node.value:
        return CALL.read(node, what, reading)
    if not isinstance(node.value, str):
        forms = "a URL, a command or {call: ...}; put a command that holds ': ' in quotes"
        raise Mistake(node.line, f"{what} must be {forms}")
    text = TEXT.read(node, what, reading).strip()
    with located(node):
        if not (_URL.match(text) or _VARIABLE.fullmatch(text)):
            return shell.Notifier(text, reading.path.parent)
        url = _VARIABLE.sub(_value, text)
        from .._apprise import channel_for

        return channel_for(url)


CHANNEL = Shape(_read_channel, {"anyOf": [TEXT.schema, CALL.schema]})
