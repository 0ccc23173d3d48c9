"""The long logs that this process has lately worked on, already applied.

Without them, each answer to a run would read its whole log again, and n answers would cost n².
"""

from .._errors import RunNotFoundError
from .._log.chain import Chain
from .._log.codec import head_of
from .._log.repository import Repository
from .._runtime import runtime_of

_FROM_EVENTS = 100  # a shorter log is quick to read, and is then checked from its start
_BYTES, _LOGS = 64_000_000, 16  # for each store


class _Cache:
    def __init__(self) -> None:
        self.logs: dict[str, Chain] = {}  # by run, oldest first


def _logs(store: Repository) -> dict[str, Chain]:
    return runtime_of(store).part(_Cache).logs


def keep(store: Repository, log: Chain) -> bool:
    """If this says yes, the log is no longer the caller's to use."""
    if log.version < _FROM_EVENTS or log.size > _BYTES:
        return False
    logs = _logs(store)
    logs[log.run.run_id] = log
    room = _BYTES
    for rank, (run_id, kept) in enumerate(reversed(list(logs.items()))):
        if (room := room - kept.size) < 0 or rank >= _LOGS:
            logs.pop(run_id, None)
    return True


def take(store: Repository, run_id: str) -> Chain | None:
    """The kept log, caught up, unless the store now has another run under that id."""
    if not (log := _logs(store).pop(run_id, None)):
        return None
    try:
        lines = store.read(run_id, after=log.version - 1)
    except RunNotFoundError:
        return None
    if not lines or head_of(lines[0]) != log.head:
        return None
    log.read(lines[1:])
    return log


def has(store: Repository, run_id: str) -> bool:
    return run_id in _logs(store)
