"""Senders and drivers in processes of their own, killed just before or after any write."""

import os
import signal
from itertools import count

import pytest

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.stores import PATIENCE, forking

pytestmark = pytest.mark.slow
FLOW = fsm.Workflow("w", [fsm.Stage("s", lambda a: list(iter(lambda: fsm.receive("t"), "end")))])


def dying(store, boundary):
    """Boundary 0 is just before its first write, 1 just after it, and so on."""
    boundaries = count()

    def guarded(write):
        def guard():
            if next(boundaries) == boundary:
                os.kill(os.getpid(), signal.SIGKILL)

        def written(*args, **kwargs):
            guard()
            write(*args, **kwargs)
            guard()

        return written

    store.append, store.update_record = guarded(store.append), guarded(store.update_record)
    return store


def drive(location, boundary):
    with open_store(location) as store:
        fsm.run(FLOW, dying(store, boundary), run_id="r")


def send(location, boundary):
    with open_store(location) as store:
        dying(store, boundary)
        for data in "a", "b", "end":
            fsm.send(store, "r", "t", data, id=data)


@pytest.mark.parametrize("scheme", ["sqlite", "yaml"])
@pytest.mark.parametrize("victim", [drive, send])
def test_no_message_is_lost_or_taken_twice(scheme, victim, tmp_path):
    for boundary in count():
        location = f"{scheme}:{tmp_path}/runs{boundary}"
        with open_store(location) as store:
            fsm.start(FLOW, store, run_id="r")
        sides = {
            side: forking.Process(target=side, args=(location, boundary if side is victim else -1))
            for side in (drive, send)
        }
        for process in sides.values():
            process.start()
        sides[victim].join(PATIENCE)
        if was_killed := sides[victim].exitcode == -signal.SIGKILL:
            sides[victim] = forking.Process(target=again, args=(victim, location))
            sides[victim].start()
        for process in sides.values():
            process.join(PATIENCE)

        assert [process.exitcode for process in sides.values()] == [0, 0]
        with open_store(location) as store:
            assert fsm.load(store, "r").outputs == {"s": ["a", "b"]}
        if not was_killed:
            break
    assert boundary >= 4


def again(side, location):
    with fake_clock():  # a crash is followed by a wait
        side(location, -1)
