"""Decides the reply to each event."""

import os
from collections.abc import Callable
from pathlib import Path

from fsm import Error

from . import calls, use
from .protected import own_files, refusal
from .protocol import AFTER, AGENT_STOP, BATCH, BEFORE, PROMPT, START, STOP, Event, Reply
from .session import Agent, Session, file_of, session_in
from .settings import SETTINGS

_MoveOn = Callable[[calls.Trouble | None], Reply]


def reply_to(event: Event, file: Path, location: str) -> Reply:
    """Trouble of our own ends the turn with its cause, and leaves the run where it was."""

    def move_on(trouble: calls.Trouble | None) -> Reply:
        from . import runs  # here, since a tool call seldom needs it

        return runs.move_on(event, session, file, location, trouble)

    try:
        kept = file_of(file, event.session)
        os.chdir(_project(file, kept if event.agent else None))
        if event.name == BEFORE:
            call, folder = event.calls[0], Path(event.text("cwd"))
            if reason := refusal(call, folder, own_files(file, location)):
                return Reply(reason)
        with session_in(kept) as session:
            if event.transcript:
                session.transcripts[event.transcript] = event.text("model")
            decide = _at_a_call if event.name in (BEFORE, AFTER, BATCH) else _between_calls
            return decide(event, session, move_on)
    except Exception as error:
        cause = error if isinstance(error, Error | OSError) else repr(error)
        message = f"fsm hook failed, so the agent's work is NOT checked: {cause}"
        return Reply("The work is not checked." if event.name == STOP else "", message, halts=True)


def _project(file: Path, kept: Path | None) -> Path:
    """A hook starts in the agent's current folder, which may lie below the project's, or beside.

    A sub-agent may be in a worktree of its own, and belongs where its session's file is `kept`.
    """
    if file.is_absolute():
        return file.parent
    here, signs = Path.cwd(), [kept] if kept else SETTINGS
    for folder in here, *here.parents:
        if (folder / file).exists() and any((folder / each).exists() for each in signs):
            return folder
    return Path(os.environ.get("CLAUDE_PROJECT_DIR") or here)


def _between_calls(event: Event, session: Session, move_on: _MoveOn) -> Reply:
    if event.name == AGENT_STOP:
        session.agents.pop(event.agent, None)
    if event.name == PROMPT and not event.agent and (event.is_from_a_person or not session.has_run):
        session.prompt = event.text("prompt")
        session.main.watchdog, session.main.denied = {}, []
        return move_on(None)
    is_judged = event.name == STOP and not event.awaits_sub_agents
    return move_on(None) if is_judged or (event.name == START and session.action) else Reply()


def _at_a_call(event: Event, session: Session, move_on: _MoveOn) -> Reply:
    agent = session.agents.setdefault(event.agent, Agent())
    if reason := agent.halted or session.main.halted:
        return Reply(reason, halts=True)
    if not session.action:
        return Reply()
    judge = calls.retried if event.name == BEFORE else calls.answered
    trouble = next(filter(None, (judge(agent, call) for call in event.calls)), None)
    if trouble and event.agent:  # it is halted alone, and the agent that started it goes on
        agent.halted = f"{trouble.reason}\nCall no more tools. Report this, and what you have."
        return Reply(agent.halted, f"A sub-agent was stopped: {trouble.reason}")
    if trouble or (event.name != BEFORE and use.is_at_limit(session)):
        return move_on(trouble)
    return Reply()
