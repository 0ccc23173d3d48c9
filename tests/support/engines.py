"""Plays scenarios on a store, through `fsm.run` or `fsm.arun`."""

import asyncio
from contextlib import suppress
from unittest.mock import patch

import fsm
from support.scripts import Interrupt

RUN = "scenario"


class Crash(BaseException):
    """Unwinds a driver whose process counts as dead."""


def awaited(*arguments, **options):
    return asyncio.run(fsm.arun(*arguments, **options))


class StoreEngine:
    """`drive` is `fsm.run` or `awaited`, and `clock` the fake one."""

    def __init__(self, store, clock, drive=fsm.run):
        self.store, self.clock, self.drive = store, clock, drive
        self._dead = False

    def run(self, workflow, inputs):
        """Starts the driver again after each crash, as a supervisor would."""
        with suppress(Interrupt, fsm.Pause, asyncio.CancelledError):
            while (state := self._one_life(workflow, inputs)) is None:
                pass
            assert state == fsm.load(self.store, RUN), "the log tells another story than the run"

    def _one_life(self, workflow, inputs):
        append, self._dead = self.store.append, False

        def append_while_alive(*arguments, **options):
            if self._dead:
                raise Crash
            append(*arguments, **options)

        with suppress(Crash), patch.object(self.store, "append", append_while_alive):
            return self.drive(workflow, self.store, run_id=RUN, inputs=inputs)
        return None

    def resolve(self, choice, **options):
        state = fsm.resolve(self.store, RUN, choice, **options)
        assert state == fsm.load(self.store, RUN)

    def rollback(self, stage, note):
        state = fsm.rollback(self.store, RUN, stage, note=note)
        assert state == fsm.load(self.store, RUN)

    def log(self):
        return self.store.read(RUN)

    def crash(self):
        self._dead = True
        raise Crash

    def interrupt_next_wait(self, after):
        def cancelled(until, since):
            del self.clock.time_to
            self.clock.advance(after)
            raise asyncio.CancelledError

        self.clock.time_to = cancelled
