"""The machine's decisions, kept in the workflow's history.

Temporal rebuilds a workflow by running its code again. If that decided again, a later release could
rewrite a run's past. So each decision goes through a local activity, whose result is recorded, and
a rebuild applies the record. The inputs are in the history already, and are left out of it.
"""

import asyncio
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow

import fsm

from ._log import Log
from ._protocol import RECORD, Input


@activity.defn(name=RECORD)
async def record(decisions: bytes) -> bytes:
    return decisions


class Decisions:
    def __init__(self, log: Log) -> None:
        self._log, self._run = log, log.run
        self._recording = False
        self._batches = 0

    async def write(self, inputs: Iterable[Input]) -> None:
        """An input that is refused is news of an action that has since closed, and is dropped."""
        if not (batch := list(inputs)):
            return
        self._batches += 1
        # An execution that began under format 1 has no records up to here. That part is decided
        # again as it was then. `patched` is true from the first batch that is not a replay.
        self._recording = self._recording or workflow.patched(f"recorded-from-{self._batches}")
        if not self._recording:
            self._log.append([line for _, line, _ in self._decide(batch, format=1)])
            return
        recording = asyncio.ensure_future(self._record(batch))
        try:
            await asyncio.shield(recording)
        except asyncio.CancelledError:
            await recording
            raise

    async def _record(self, batch: list[Input]) -> None:
        # A replay may end just before the record. It then gets nothing back, and decides after all.
        while workflow.unsafe.is_replaying():
            if recorded := await _through_history(b""):
                return self._apply(batch, json.loads(zlib.decompress(recorded)))
        decided = self._decide(batch)
        records = [(position, *line.split(text, 1)) for position, line, text in decided]
        await _through_history(zlib.compress(json.dumps(records).encode()))
        return self._log.append([line for _, line, _ in decided])

    def _decide(self, batch: list[Input], format: int | None = None) -> list[tuple[int, str, str]]:
        """For each input that is taken: its position, its line, and its own text in that line."""
        decided = []
        for position, received in enumerate(batch):
            with suppress(fsm.RefusedError):
                text = self._run.text_of(received)
                line = self._run.decide(received, round(workflow.time(), 3), format=format)
                decided.append((position, line, text))
        return decided

    def _apply(self, batch: list[Input], records: list[tuple[int, str, str]]) -> None:
        for position, before, after in records:
            try:
                line = before + self._run.text_of(batch[position]) + after
                self._run.read([line])
            except (IndexError, fsm.CorruptRunError) as error:
                raise workflow.NondeterminismError(
                    f"the recorded decision is not about the input that the history gives: {error}"
                ) from error
            self._log.append([line])


async def _through_history(decisions: bytes) -> bytes:
    recorded: bytes = await workflow.execute_local_activity(
        RECORD, decisions, result_type=bytes, start_to_close_timeout=timedelta(minutes=1)
    )
    return recorded
