"""Which run last used an output file, so that another run's text is not taken for a person's edit.

Runs may be in different stores and folders, so each output file has a small record in one folder
of the user's own. Its first word names the run. The shell adapter locks and writes it.
"""

import os
import tempfile
from hashlib import sha256
from pathlib import Path

from .._machine.state import Run


def used_by_another_run(path: str | Path, run: Run) -> bool:
    """If not, whatever has changed in the file since `run` had it is a person's edit."""
    try:
        owner = (records_folder() / record_name(path)).read_text().partition(" ")[0]
    except FileNotFoundError:
        return False
    return owner not in ("", owner_name(run))


def owner_name(run: Run) -> str:
    return f"{run.identity}@{run.started!r}"


def record_name(path: str | Path) -> str:
    return sha256(os.fsencode(os.path.realpath(path))).hexdigest()


def records_folder() -> Path:
    # /var/tmp outlasts a restart, and is the same whatever a process's environment.
    base = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    folder = Path(base, f"fsm-outputs-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder
