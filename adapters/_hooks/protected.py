"""The calls that only a person may make. This stops a shortcut, and is no sandbox."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .protocol import Call
from .session import FOLDER
from .settings import LOCAL_SETTINGS, SETTINGS

READING_TOOLS = "Read", "Grep", "Glob", "view_image"

_ANSWERS = re.compile(r"\bfsm\S*\s+(?:resolve|rollback|send|prune|import|hook|init)\b")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.M)
_SEPARATOR = re.compile(r"[;&|\n`]|\$\(")
_REDIRECTED = re.compile(r""">\s*["']?([^\s"';&|]+)""")
_WORD = re.compile(r"[\w./~-]+")
_READS = re.compile(
    r"\s*(?:cat|head|tail|nl|grep|rg|ls|wc|diff|echo|sed -n|\S*fsm (?:check|status|list|log|output)"
    r"|find(?!.*\s-(?:delete|exec|ok|fprint))|git (?:add|blame|commit|diff|grep|log|show|status))\b"
)


def own_files(file: Path, location: str) -> list[str]:
    """The full paths of what guards the session, and is no part of its work."""
    store = Path(location.removeprefix("sqlite:").removeprefix("yaml:"))
    return list(map(os.path.realpath, [file, store, FOLDER.parent, *SETTINGS, LOCAL_SETTINGS]))


def is_among(full: str, paths: Sequence[str]) -> bool:
    """SQLite keeps files beside its own, such as runs.db-wal."""
    is_beside = any(full.startswith(f"{path}-") and not Path(path).is_dir() for path in paths)
    return is_beside or any(f"{full}/".startswith(f"{path}/") for path in paths)


def refusal(call: Call, folder: Path, protected: Sequence[str]) -> str:
    """Why the agent may not make the call, if it may not. `folder` is the agent's current one."""
    if call.tool in READING_TOOLS or not isinstance(call.arguments, dict):
        return ""
    names = [str(call.arguments.get(key) or "") for key in ("file_path", "notebook_path")]
    command = str(call.arguments.get("command") or "")
    names += _PATCHED.findall(command)
    if call.tool != "apply_patch":
        names += _REDIRECTED.findall(command)
        for part in not_reading(command):
            if answer := _ANSWERS.search(part):
                return f"Only a person may run `{answer[0]}`. If you cannot go on, stop and say so."
            names += _WORD.findall(part)
    for name in filter(None, dict.fromkeys(names)):
        full = os.path.realpath(folder / os.path.expanduser(name))  # noqa: PTH111 - never raises
        if is_among(full, protected):
            return f"Only a person may change {name}, which belongs to the checks of your work."
    return ""


def not_reading(command: str) -> list[str]:
    """The parts of a shell command that may do more than show files."""
    return [part for part in _SEPARATOR.split(command) if part and not _READS.match(part)]
