"""A command as a channel of `notify`."""

import os
from pathlib import Path

from fsm import Escalation
from fsm.ports.handle import CommandError

from .context import as_bytes, as_variable
from .guard import scratch_folder
from .handlers import check_command
from .process import execute


class Notifier:
    def __init__(self, command: str, folder: Path) -> None:
        check_command(command)
        self._command, self._folder = command, folder

    async def __call__(self, escalation: Escalation) -> None:
        ours = {
            "FSM_NOTICE": escalation.notice,
            "FSM_RUN": escalation.run_id,
            "FSM_STAGE": escalation.stage,
            "FSM_ESCALATION": escalation.id,
            "FSM_SIGNAL": escalation.signal,
            "FSM_KIND": escalation.kind,
        }
        with scratch_folder() as scratch:
            stdin = Path(scratch, "stdin")
            stdin.write_bytes(as_bytes(escalation.notice + "\n"))
            ended = await execute(
                self._command,
                folder=self._folder,
                environment=os.environ | {name: as_variable(text) for name, text in ours.items()},
                stdin=stdin,
                whole_stdout=False,
            )
        if ended.exit_code:
            raise CommandError(ended.exit_code, ended.stderr, ended.stdout)
