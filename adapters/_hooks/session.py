"""What a session's hooks pass on to each other. The stage and the budgets are in the run's log."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TextIO

from attrs import Factory, asdict, define, field

from .._stores.disk import OWNER_ONLY, make_folder

FOLDER = Path(".fsm/hooks")


@define
class Agent:
    """The session's own, or one of its sub-agents."""

    watchdog: dict[str, Any] = Factory(dict)  # its memory
    denied: list[list[str]] = Factory(list)  # the latest calls, if each lacked a permission
    halted: str = ""  # why it may call no tool


@define
class Tally:
    """What the session has used for its run."""

    places: dict[str, dict[str, Any]] = Factory(dict)  # how far each transcript has been read
    cost: float = 0.0
    tokens: int = 0
    unpriced: str | None = None


@define
class Session:
    id: str
    agents: dict[str, Agent] = Factory(dict)  # by id
    used: Tally = Factory(Tally)
    estimate: Tally = Factory(Tally)  # which has read further, and is never too low
    number: int = 0  # of its latest run
    prompt: str | None = None  # until a run has taken it
    action: str | None = None  # the work that the agent has been given
    workflow: str = ""  # the file's digest, at the person's last prompt
    files: str = ""  # their digest when the run began, until they are seen to have changed
    transcripts: dict[str, str] = Factory(dict)  # each with its model, if only events name that
    rates: dict[str, list[float]] = Factory(dict)  # for the estimate
    max_cost: float | None = None  # at which `used` takes the run to its limit
    max_tokens: int | None = None
    _file: TextIO = field(init=False)

    @property
    def run_id(self) -> str:
        return f"{self.id}-{self.number}"

    @property
    def main(self) -> Agent:
        return self.agents.setdefault("", Agent())

    @property
    def has_run(self) -> bool:
        """Whether one was open when a hook last looked."""
        return bool(self.action or self.main.halted)

    def save(self) -> None:
        self._file.seek(0)
        self._file.write(json.dumps(asdict(self, filter=lambda attribute, _: attribute.init)))
        self._file.truncate()


def file_of(workflow: Path, session_id: str) -> Path:
    return FOLDER / f"{sha256(ascii([str(workflow), session_id]).encode()).hexdigest()[:10]}.json"


@contextmanager
def session_in(file: Path) -> Iterator[Session]:
    """Locked, since the hooks of parallel calls and of sub-agents run side by side."""
    make_folder(FOLDER)
    with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, OWNER_ONLY), "r+") as opened:
        fcntl.flock(opened, fcntl.LOCK_EX)
        session = Session(file.stem)
        with suppress(ValueError, TypeError, KeyError):  # it is new, or its hook was killed
            kept = json.load(opened)
            session = Session(**kept | {name: Tally(**kept[name]) for name in ("used", "estimate")})
            session.agents = {name: Agent(**agent) for name, agent in kept["agents"].items()}
        session._file = opened
        try:
            yield session
        finally:
            session.save()
