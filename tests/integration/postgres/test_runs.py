"""Whole runs, while the server, the network or the driver fails."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager

import pytest

import fsm
from fsm.adapters import open_store
from fsm.adapters._stores import postgres_session
from support.stores import is_busy, killed_afterwards

STAGES = ["one", "two", "three"]


def workflow(executed, during_two=lambda: None):
    def work(attempt):
        executed.append(attempt.stage)
        if attempt.stage == "two":
            during_two()
        return f"made by {attempt.stage}"

    return fsm.Workflow("flow", [fsm.Stage(name, work) for name in STAGES], fsm.Policy(wait=0))


@contextmanager
def proxy(port, fault):
    """Forwards to `port`, but cuts off the client at the first append of stage two's output.

    The server is not told, as when a network fails: its side of the connection stays open.
    """
    struck, abandoned = threading.Event(), []

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            client, upstream = self.request, socket.create_connection(("127.0.0.1", port))
            abandoned.append(upstream)
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if b"made by two" in data and not struck.is_set():
                    struck.set()
                    if fault == "acknowledgement lost":
                        upstream.sendall(data)
                        upstream.recv(1 << 20)
                    return
                (upstream if source is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()
    for upstream in abandoned:
        upstream.close()
    assert struck.is_set()


@pytest.mark.parametrize("fault", ["acknowledgement lost", "request lost"])
def test_a_commit_cut_off_by_the_network_is_written_once(server, location, fault):
    executed = []
    with proxy(server.port, fault) as port:
        through = location.replace(f":{server.port}/", f":{port}/")
        with open_store(f"{through}?sslmode=disable") as store:
            assert fsm.run(workflow(executed), store, run_id="r").status == "done"
    assert executed == STAGES
    with open_store(location) as store:
        fsm.run(workflow([]), store, run_id="undisturbed")
        assert len(store.read("r")) == len(store.read("undisturbed"))
        assert fsm.load(store, "r").status == "done"


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_run_survives_a_restart_of_the_server(server, location, mode):
    executed, starting = [], threading.Thread(target=server.start)

    def restart():
        server.stop(mode)
        starting.start()

    with open_store(location) as store:
        state = fsm.run(workflow(executed, restart), store, run_id="r")
    starting.join()
    assert (state.status, executed) == ("done", STAGES)


def test_a_run_stops_cleanly_if_the_server_stays_down_and_resumes(server, location, monkeypatch):
    monkeypatch.setattr(postgres_session, "RECONNECT_FOR", 0.1)
    executed = []
    with open_store(location) as store:
        with pytest.raises(fsm.Error, match="the store postgresql://"):
            fsm.run(workflow(executed, server.stop), store, run_id="r")
        server.start()
        assert fsm.run(workflow(executed), store, run_id="r").status == "done"
    assert executed == ["one", "two", "two", "three"]


def test_a_killed_driver_frees_its_run_for_another(location):
    def drive(pause):
        with open_store(location) as store:
            fsm.run(workflow([], pause), store, run_id="r")

    executed = []
    with killed_afterwards(drive), open_store(location) as store, pytest.raises(fsm.RunBusyError):
        fsm.run(workflow(executed), store, run_id="r")
    assert any(not is_busy(location, "r") for _ in range(1000))  # the server learns in a moment
    with open_store(location) as store:
        assert fsm.run(workflow(executed), store, run_id="r").status == "done"
    assert executed == ["two", "three"]
