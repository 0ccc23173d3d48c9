"""One call of `fsm.run`, which may be killed before or after any commit or change to the world."""

import asyncio
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import fsm
from fsm.adapters import open_store

MOST_MOMENTS = 20_000
PATIENCE = 60  # real seconds


class Killed(BaseException):
    """Unwinds the threads of a life that has ended. They reach neither world nor store."""


class Hung(BaseException):
    pass


class Life:
    """Handlers get it as `attempt.context`, and reach the world only through it."""

    def __init__(self, world, clock, dies_at):
        self.world, self.clock, self.dies_at = world, clock, dies_at
        self.lock, self.moments, self.dead = threading.RLock(), 0, False
        self.at_death = lambda: None

    @contextmanager
    def reaching(self):
        with self.lock:
            if self.dead:
                raise Killed
            yield self.world

    def may_die(self, when):
        self.moments += 1
        if self.moments == MOST_MOMENTS:
            self.world.fault("hang", "the run goes round and round")
        if self.moments in (self.dies_at, MOST_MOMENTS):
            self.world.tell(f"killed {when}")
            self.world.seen["kill"] += 1
            self.world.forgivable += len(self.world.unsure)
            self.dead = True
            self.at_death()
            raise Killed

    def drive(self, workflow, store, run_id, awaited):
        append = store.append

        def mortal_append(summary, events, *, expected):
            with self.reaching():
                self.may_die(f"before event {expected + 1}")
                append(summary, events, expected=expected)
                self.may_die(f"after event {summary.version}")

        store.append = mortal_append
        try:
            with _alarm(), suppress(fsm.Pause):
                if awaited:
                    asyncio.run(fsm.arun(workflow, store, run_id=run_id, context=self))
                else:
                    fsm.run(workflow, store, run_id=run_id, context=self)
        except Hung as where:
            self.world.fault("hang", str(where))
        except (Exception, Killed):
            if not self.dead:
                self.world.fault("raised", traceback.format_exc(limit=-4))
        finally:
            if not self.dead:
                del store.append


@contextmanager
def _alarm():
    def ring(*_):
        stacks = (traceback.format_stack(frame, 5) for frame in sys._current_frames().values())
        raise Hung("\n".join(dict.fromkeys(map("".join, stacks))))

    before = signal.signal(signal.SIGALRM, ring)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


class InMemory:
    """A kill cuts the store off, and the next life gets a copy of it as it was then."""

    def __init__(self):
        self.store = open_store("memory:")

    @contextmanager
    def opened(self):
        yield self.store

    def live(self, life, workflow, run_id, awaited):
        life.at_death = self._copy
        life.drive(workflow, self.store, run_id, awaited)

    def _copy(self):
        old, self.store = self.store, open_store("memory:")
        for summary in old.list():
            self.store.append(summary, old.read(summary.run_id), expected=0)
        for name, text in old.shared_records().items():
            self.store.update_record(name, lambda _, text=text: text)


class Forked:
    """Each life is a process on SQLite, and a kill is SIGKILL. Only the world is handed back."""

    def __init__(self, folder):
        self.location, self.remains = f"sqlite:{folder}/runs.db", Path(folder, "world")

    def opened(self):
        return open_store(self.location)

    def live(self, life, workflow, run_id, awaited):
        def end():
            with life.lock:
                self.remains.write_bytes(pickle.dumps((vars(life.world), life.clock.now())))
                os.kill(os.getpid(), signal.SIGKILL)

        if not (child := os.fork()):
            try:
                life.at_death = end
                with self.opened() as store:
                    life.drive(workflow, store, run_id, awaited)
                end()
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        world, now = pickle.loads(self.remains.read_bytes())
        vars(life.world).update(world)
        life.clock.advance(now - life.clock.now())
