"""What a session's hooks pass on to each other. The stage and the budgets are in the run's log."""

import fcntl
import json
import os
from collections import defaultdict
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


def _agents(kept: dict[str, Any]) -> defaultdict[str, Agent]:
    return defaultdict(Agent, {id: Agent(**agent) for id, agent in kept.items()})


@define
class Session:
    id: str
    number: int = 0  # of its latest run
    prompt: str | None = None  # until a run has taken it
    action: str | None = None  # the work that the agent has been given
    workflow: str = ""  # the file's digest, at the person's last prompt
    files: str = ""  # their digest when the run began, until they are seen to have changed
    agents: defaultdict[str, Agent] = field(factory=dict, converter=_agents)  # by id
    transcripts: dict[str, dict[str, Any]] = Factory(dict)  # how far each has been read
    cost: float = 0.0  # of the run, as the next two
    tokens: int = 0
    unpriced: str | None = None
    max_cost: float | None = None  # at which `cost` takes the run to its limit
    max_tokens: int | None = None
    _file: TextIO = field(init=False)

    @property
    def run_id(self) -> str:
        return f"{self.id}-{self.number}"

    @property
    def main(self) -> Agent:
        return self.agents[""]

    @property
    def has_run(self) -> bool:
        """Whether one was open when a hook last looked."""
        return bool(self.action or self.main.halted)

    def save(self) -> None:
        kept = asdict(self, filter=lambda attribute, _: attribute.init)
        self._file.seek(0)
        self._file.write(json.dumps(kept))
        self._file.truncate()


@contextmanager
def session_of(file: Path, session_id: str) -> Iterator[Session]:
    """Locked, since the hooks of parallel calls and of sub-agents run side by side."""
    id = sha256(ascii([str(file), session_id]).encode()).hexdigest()[:10]
    make_folder(FOLDER)
    descriptor = os.open(FOLDER / f"{id}.json", os.O_RDWR | os.O_CREAT, OWNER_ONLY)
    with os.fdopen(descriptor, "r+") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        session = Session(id)
        with suppress(ValueError, TypeError):  # it is new, or a hook was killed as it wrote
            session = Session(**json.load(kept))
        session._file = kept
        try:
            yield session
        finally:
            session.save()
