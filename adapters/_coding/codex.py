"""Codex, as `codex exec --json`.

Its events leave out the model, the tokens of a turn that fails, and the commands that its sandbox
stops. Those are read from its own log of the session, where that is on this machine.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape
from pathlib import Path

from attrs import evolve

from fsm.ports.handle import as_text

from .._transcripts.agents import codex_exec
from .._transcripts.entries import Entry, Result, text_of
from .._transcripts.use import lines_from, of_codex
from .program import AgentError, Happenings, Program, Spent, model_in

_SANDBOX = re.compile(r"Read-only file system|Operation not permitted|^patch rejected", re.M)


class Codex(Program):
    reserved = ("--json",)
    no_session = "no rollout found"
    editing_tools = ("file_change",)
    how_to_allow = "--sandbox workspace-write"

    def __init__(self, args: Sequence[str], session: str | None, spent: Spent) -> None:
        super().__init__(args, session, Spent())  # its counts are always for the whole session
        self._model = model_in(args) or "Codex's model"
        self._counts = Counter[str]()
        self._message = ""
        self._log: Path | None = None
        self._read_up_to = 0
        self._stopped: Result | None = None  # its latest call, if the sandbox stopped that

    def arguments(self) -> list[str]:
        resume = ["resume", self.session] if self.session else []
        return ["exec", *self.args, "--json", *resume, "-"]

    def read(self, event: Entry) -> Happenings:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                self.started, self.session = True, session
            case {"type": "item.started", "item": {"type": "command_execution"}}:
                yield next(codex_exec(event | {"type": "item.completed"}))
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._message = text
                yield text
            case {"type": "item.completed", "item": dict(item)}:
                self._catch_up()
                if _was_declined(item):
                    what = item.get("command") or item.get("changes")
                    self.denied[as_text(item.get("id"))] = as_text(what)
                yield from codex_exec(event)
            case {"type": "turn.completed", "usage": dict(usage)}:
                self._catch_up()
                self._count(usage)
                self.answer, self.error, self.is_over = self._message, None, True
            case {"type": "turn.failed", "error": {"message": str(said)}}:
                self.answer, self.error, self.is_over = None, AgentError(said), True
            case {"type": "error", "message": str(said)}:  # it may yet try again
                self.error = AgentError(said)
                yield said

    def after_exit(self) -> Happenings:
        self._catch_up()
        if self._stopped:
            yield self._stopped

    def _count(self, usage: Entry) -> None:
        """Prices only what is new, since a price may depend on the size of one request."""
        total = of_codex(usage, self._model)
        more = Counter(total.usage) - self._counts
        self.spent, self._counts = self.spent.plus(evolve(total, usage=more)), self._counts + more

    def _catch_up(self) -> None:
        for record in self._new_records():
            match record:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    self._model, self._stopped = model, None
                case {"payload": {"info": {"total_token_usage": dict(usage)}}}:
                    self._count(usage)
                case {"payload": {"call_id": str(call), "output": output}}:
                    self._note_if_stopped(call, as_text(text_of(output)))

    def _note_if_stopped(self, call: str, output: str) -> None:
        self._stopped = None
        if "exited with code 0" not in output[:200] and (sign := _SANDBOX.search(output)):
            self.denied[call] = output[: sign.end()].rpartition("\n")[2]
            self._stopped = Result(call, self.denied[call], failed=True)

    def _new_records(self) -> Iterator[Entry]:
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        if self.session and not self._log:
            pattern = f"sessions/*/*/*/rollout-*-{escape(self.session)}.jsonl"
            self._log = next(home.glob(pattern), None)
        with suppress(OSError, ValueError):
            for line in lines_from(self._log, self._read_up_to) if self._log else ():
                self._read_up_to += len(line)
                yield json.loads(line)


def _was_declined(item: Entry) -> bool:
    """A refused approval shows as a change that failed, or a command that has no exit code."""
    is_action = item.get("type") in ("command_execution", "file_change")
    failed = item.get("status") in ("failed", "declined")
    return is_action and failed and item.get("exit_code") in (None, -1)
