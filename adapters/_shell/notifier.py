"""A command as a channel of `notify`."""

import os
from pathlib import Path

from fsm import Escalation
from fsm.ports.handle import CommandError

from .context import as_variable
from .handlers import check_command
from .printing import onlooker
from .process import execute


class Notifier:
    def __init__(self, command: str, folder: Path) -> None:
        check_command(command)
        self._command, self._folder = command, folder

    async def __call__(self, escalation: Escalation) -> None:
        told = {
            "FSM_NOTICE": escalation.notice,
            "FSM_RUN": escalation.run_id,
            "FSM_STAGE": escalation.stage,
            "FSM_ESCALATION": escalation.id,
            "FSM_SIGNAL": escalation.signal,
            "FSM_KIND": escalation.kind,
        }
        token = onlooker.set(None)  # what it prints is no part of the run
        try:
            ended = await execute(
                self._command,
                folder=self._folder,
                environment=os.environ | {name: as_variable(text) for name, text in told.items()},
                stdin=escalation.notice + "\n",
                whole_stdout=False,
            )
        finally:
            onlooker.reset(token)
        if ended.exit_code:
            raise CommandError(ended.exit_code, ended.stderr, ended.stdout)
