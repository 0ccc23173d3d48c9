"""Decides the reply to each event."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from fsm import Error

from . import calls, use
from .protected import refusal
from .protocol import AGENT_STOP, BEFORE, PROMPT, START, STOP, Event, Reply
from .session import FOLDER, Session, session_of
from .settings import SETTINGS

if TYPE_CHECKING:
    from .runs import Runs

_OWN_SETTINGS = Path(".claude/settings.local.json")  # which can turn the hooks off


def reply_to(event: Event, file: Path, location: str) -> Reply:
    """Trouble of our own ends the turn with its cause, and leaves the run where it was."""
    try:
        os.chdir(_project(file))
        if event.name == BEFORE:
            store = location.removeprefix("sqlite:").removeprefix("yaml:")
            protected = [file, Path(store), FOLDER.parent, *SETTINGS, _OWN_SETTINGS]
            if reason := refusal(event.calls[0], Path(event.text("cwd")), protected):
                return Reply(reason, halts=True)
        with session_of(file, event.session) as session:
            use.follow(session, event)
            guard = _Guard(event, session, file, location)
            return _HANDLERS.get(event.name, _Guard.after_calls)(guard)
    except Exception as error:
        cause = error if isinstance(error, Error | OSError) else repr(error)
        message = f"fsm hook failed, so the agent's work is NOT checked: {cause}"
        return Reply("The work is not checked." if event.name == STOP else "", message, halts=True)


def _project(file: Path) -> Path:
    """A hook starts in the agent's current folder, which may lie below the project's, or beside."""
    if file.is_absolute():
        return file.parent
    here = Path.cwd()
    for folder in here, *here.parents:
        if (folder / file).exists() and any((folder / each).exists() for each in SETTINGS):
            return folder
    return Path(os.environ.get("CLAUDE_PROJECT_DIR") or here)


@frozen
class _Guard:
    event: Event
    session: Session
    file: Path
    location: str

    def start(self) -> Reply:
        """After a compaction or a restart, the agent may have forgotten its stage."""
        return self._with_runs(lambda runs: runs.remind()) if self.session.action else Reply()

    def prompt(self) -> Reply:
        event, session = self.event, self.session
        if event.agent or (session.has_run and not event.is_from_a_person):
            return Reply()
        session.prompt = event.text("prompt")
        session.main.watchdog, session.main.denied = {}, []
        return self._with_runs(lambda runs: runs.take_prompt())

    def stop(self) -> Reply:
        if self.event.awaits_sub_agents:
            return Reply()
        return self._with_runs(lambda runs: runs.judge())

    def sub_agent_stop(self) -> Reply:
        self.session.agents.pop(self.event.agent, None)
        return Reply()

    def before_call(self) -> Reply:
        if reason := self._halted():
            return Reply(reason, halts=True)
        trouble = calls.retried(self.session.agents[self.event.agent], self.event.calls[0])
        return self._halt(trouble) if trouble else Reply()

    def after_calls(self) -> Reply:
        event, session = self.event, self.session
        if reason := self._halted():
            return Reply(reason, halts=True)
        if not session.action:
            return Reply()
        for call in event.calls:
            if trouble := calls.answered(session.agents[event.agent], call):
                return self._halt(trouble)
        if use.is_at_limit(session):
            return self._with_runs(lambda runs: runs.fail(None))
        return Reply()

    def _halted(self) -> str:
        return self.session.agents[self.event.agent].halted or self.session.main.halted

    def _halt(self, trouble: calls.Trouble) -> Reply:
        """A sub-agent is halted alone, and the agent that started it goes on."""
        if not self.event.agent:
            return self._with_runs(lambda runs: runs.fail(trouble))
        reason = f"{trouble.reason}\nCall no more tools. Report this, and what you have so far."
        self.session.agents[self.event.agent].halted = reason
        return Reply(reason, f"A sub-agent was stopped: {trouble.reason}")

    def _with_runs(self, act: "Callable[[Runs], Reply]") -> Reply:
        from .._stores import open_store
        from .runs import Runs, load  # here, since a tool call seldom needs it

        workflow = load(self.file)
        with open_store(self.location) as store:
            return act(Runs(self.event, self.session, workflow, store, self.location))


_HANDLERS: dict[str, Callable[[_Guard], Reply]] = {
    START: _Guard.start,
    PROMPT: _Guard.prompt,
    STOP: _Guard.stop,
    AGENT_STOP: _Guard.sub_agent_stop,
    BEFORE: _Guard.before_call,
}
