"""Adds the hooks to a project's settings."""

import json
import re
import shlex
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsm import RefusedError
from fsm.ports.handle import read_json

from .protocol import AFTER, AGENT_STOP, BATCH, BEFORE, PROMPT, START, STOP

TIMEOUT = 3600  # seconds; any hook may run the gates, and one that times out stops nothing

_COMMON = START, PROMPT, BEFORE, AGENT_STOP, STOP
# Of Claude Code's events after a call, only that of a batch has the calls that it refused to make.
SETTINGS = {
    Path(".claude/settings.json"): (*_COMMON, BATCH),
    Path(".codex/hooks.json"): (*_COMMON, AFTER),
}
LOCAL_SETTINGS = Path(".claude/settings.local.json")


def with_hooks(file: Path, options: list[str]) -> Iterator[tuple[Path, bytes]]:
    """The new content of each file that lacks them. Raises `RefusedError` if it is unreadable."""
    # The agent may be started outside our virtual environment, or on a colleague's machine.
    path = f'PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
    call = shlex.join(["fsm", "hook", str(file), *options])
    # To both programs exit 2 means "go back to work", and it is also that of a wrong call.
    hook = {"type": "command", "command": f"{path} {call} || exit 1", "timeout": TIMEOUT}
    for settings, events in SETTINGS.items():
        try:
            text = _text(settings)
            data = read_json(text, strict=True) if text.strip() else {}
            groups = [data.setdefault("hooks", {}).setdefault(event, []) for event in events]
            lacking = [each for each in groups if not _has(each, file, call)]
            for each in lacking:
                each.append({"hooks": [hook]})
        except (ValueError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, ValueError) else "its hooks have an unknown shape"
            raise RefusedError(f"cannot read {settings}, so nothing was written: {cause}") from None
        if lacking:
            yield settings, _written_like(text, data)


def _text(settings: Path) -> str:
    with suppress(FileNotFoundError):
        return settings.read_bytes().decode("utf-8-sig")
    return ""


def _has(groups: list[Any], file: Path, call: str) -> bool:
    """A hook for this file that is there already stays as it is, with any edits."""
    ours = re.compile(rf"fsm hook {re.escape(shlex.quote(str(file)))}(?!\S)")
    commands = (each.get("command", "") for group in groups for each in group.get("hooks", ()))
    if (found := next(filter(ours.search, commands), None)) and call not in found:
        raise RefusedError(f"a hook has another store, so edit it or take it out: {found}")
    return bool(found)


def _written_like(text: str, data: Any) -> bytes:
    """With the indentation and line ends that the file has, so that its diff is small."""
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else 2
    written = json.dumps(data, indent=indent, ensure_ascii=False) + "\n"
    written = written.replace("\n", "\r\n") if "\r\n" in text else written
    return written.encode(errors="backslashreplace")  # which is JSON's escape for half a character


def turning_them_off() -> Iterator[Path]:
    for settings in *SETTINGS, LOCAL_SETTINGS:
        if re.search(r'"disableAllHooks"\s*:\s*true', _text(settings)):
            yield settings
