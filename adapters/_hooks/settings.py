"""Adds the hooks to a project's settings."""

import json
import re
import shlex
import sysconfig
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


def with_hooks(file: Path) -> dict[Path, str]:
    """The new text of each file of settings. Raises `RefusedError` if one cannot be read."""
    # The agent may be started outside our virtual environment, or on a colleague's machine.
    path = f'PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
    # To both programs exit 2 means "go back to work", and it is also that of a wrong call.
    call = f"fsm hook {shlex.quote(str(file))} || exit 1"
    hook = {"type": "command", "command": f"{path} {call}", "timeout": TIMEOUT}
    texts = {}
    for settings, events in SETTINGS.items():
        try:
            data = read_json(settings.read_text("utf-8-sig")) if settings.exists() else {}
            for event in events:
                _add(data.setdefault("hooks", {}).setdefault(event, []), hook, file)
        except (ValueError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, ValueError) else "its hooks have an unknown shape"
            raise RefusedError(f"cannot read {settings}, so nothing was written: {cause}") from None
        texts[settings] = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    return texts


def _add(groups: list[Any], hook: dict[str, Any], file: Path) -> None:
    """A hook for this file that is there already stays as it is, with any edits."""
    ours = re.compile(rf"fsm hook {re.escape(shlex.quote(str(file)))}(?!\S)")
    commands = (each.get("command", "") for group in groups for each in group.get("hooks", ()))
    if not any(map(ours.search, commands)):
        groups.append({"hooks": [hook]})
