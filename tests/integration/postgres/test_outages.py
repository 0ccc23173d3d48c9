"""Callers wait out an outage together, and the store works again when it ends."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import psycopg
import pytest

from fsm import StoreError
from fsm.adapters import open_store
from support.stores import add


@contextmanager
def stopped(server, network, location):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def silent(server, network, location):
    network.silent = True
    yield
    network.silent = False
    network.cut()


@contextmanager
def locked(server, network, location):
    with psycopg.connect(location) as other:
        other.execute("LOCK fsm_summaries")
        yield


@pytest.mark.parametrize("outage", [stopped, silent, locked])
def test_a_queue_of_callers_fails_together(server, network, location, hurried, outage):
    with open_store(network.url) as store, ThreadPoolExecutor(4) as pool:
        events = add(store, "r", 0)
        with outage(server, network, location):
            calls = [pool.submit(store.read, "r") for _ in range(200)]
            assert not wait(calls, timeout=60).not_done  # one after another, they need 300 s
            assert {type(call.exception()) for call in calls} == {StoreError}
        while (after := pool.submit(store.read, "r")).exception(60):
            assert "does not answer" in str(after.exception())  # for a second after a timeout
        assert after.result() == events


def test_opening_gives_up_on_a_silent_server(network, hurried):
    network.silent = True
    with pytest.raises(StoreError, match=r"cannot open .* does not answer"):
        open_store(f"{network.url}&connect_timeout=0")
