"""Reads a person's edit of an output file, as opposed to another run's text."""

import logging
from hashlib import sha256
from pathlib import Path

from fsm import Choice, RefusedError
from fsm.ports.handle import MAX_VALUE, Plugin
from fsm.ports.read import Part

from .locks import is_another_runs
from .output_file import CHANGED, LEFT
from .paths import file_of

logger = logging.getLogger("fsm")


class OutputFiles(Plugin):
    def edited_output(self, part: Part, choice: Choice) -> tuple[str, str] | None:
        if not (path := file_of(part)) or (text := text_of(part)) is None:
            return None
        # `accept` takes the file even as a failed command left it, but not for a fallback's output.
        if (choice is Choice.APPROVE or part.fallback) and _is_as_left(text, part):
            return None
        return path, text


def text_of(part: Part) -> str | None:
    """The text of its output file, unless it has none, or that is gone or is now another run's."""
    if not (path := file_of(part)):
        return None
    try:
        if is_another_runs(Path(path), part.view):
            run_id = part.view.run_id
            logger.warning("run %r keeps its own output: another run has used %s", run_id, path)
            return None
        with Path(path).open("rb") as file:
            return file.read(MAX_VALUE + 1).decode(errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RefusedError(f"cannot read the output file {path}: {error.strerror}") from error


def _is_as_left(text: str, part: Part) -> bool:
    topics = (LEFT, CHANGED) if part.fallback else (LEFT,)
    digests = (note["digest"] for topic, note in reversed(part.notes) if topic in topics)
    return next(digests, None) == sha256(text.encode()).hexdigest()
