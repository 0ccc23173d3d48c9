"""Reading a person's edit of a command's output file, and telling it from another run's text.

Runs may be in different stores and folders, so each output file has a small record in one folder
of the user's own. Its first word names the run. The shell adapter locks and writes it.
"""

import os
import tempfile
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from .._errors import RefusedError
from .._limits import MAX_VALUE
from .._machine.output_paths import output_path
from .._machine.plan import UnitPlan, every_stage
from .._machine.state import Run, Unit
from .._views.transitions import logger


def read_output_file(path: str, run: Run) -> str | None:
    """The file's text, unless it is gone or is now another run's."""
    try:
        if _used_by_another_run(Path(path), run):
            logger.warning("run %r keeps its own output: another run has used %s", run.run_id, path)
            return None
        with Path(path).open("rb") as file:
            return file.read(MAX_VALUE + 1).decode(errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RefusedError(f"cannot read the output file {path}: {error.strerror}") from error


def _used_by_another_run(path: Path, run: Run) -> bool:
    """If not, whatever has changed in the file since `run` had it is a person's edit."""
    try:
        owner = (records_folder() / record_name(path)).read_text().partition(" ")[0]
    except FileNotFoundError:
        return False
    return owner not in ("", owner_name(owner_of(path, run)))


def owner_of(path: Path, run: Run) -> Run:
    """Whose the file is: the nearest child under `each` that writes it, or else the whole run's."""
    while run.parent and not (run.parent.is_item and _writes(run.plan.stages, path, run.parent)):
        run = run.parent.run
    return run


def _writes(units: Sequence[UnitPlan], path: Path, item: Unit) -> bool:
    for unit in (unit.item or unit for unit in every_stage(units)):
        written = unit.output_file and output_path(unit.output_file, item)
        if written and os.path.normpath(written) == os.path.normpath(path):
            return True
        if _writes(unit.child.stages if unit.child else unit.tasks, path, item):
            return True
    return False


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
