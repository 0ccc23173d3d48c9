"""Whole runs, while the server, the network or the driver fails."""

import threading

import pytest

import fsm
from fsm.adapters import open_store
from support.command_line import offered, paste
from support.postgres import PASSWORD
from support.stores import killed_afterwards

STAGES = ["one", "two", "three"]


def workflow(executed, during_two=lambda: None):
    def work(attempt):
        executed.append(attempt.stage)
        if attempt.stage == "two":
            during_two()
        return f"made by {attempt.stage}"

    return fsm.Workflow("flow", [fsm.Stage(name, work) for name in STAGES], fsm.Policy(wait=0))


@pytest.mark.parametrize("delivered", [True, False])
def test_a_commit_cut_off_by_the_network_is_written_once(network, location, delivered):
    executed = []
    network.cut_at(b"made by two", delivered=delivered)
    with open_store(network.url) as store:
        assert fsm.run(workflow(executed), store, run_id="r").status == "done"
    assert network.struck.is_set()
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


def test_a_run_stops_cleanly_if_the_server_stays_down_and_resumes(server, location, hurried):
    executed = []
    with open_store(location) as store:
        with pytest.raises(fsm.Error, match="postgresql://"):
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
    with open_store(location) as store:
        assert fsm.run(workflow(executed), store, run_id="r").status == "done"
    assert executed == ["two", "three"]


def test_a_notice_names_the_store_without_its_password(location, monkeypatch):
    told = []
    flow = fsm.Workflow("flow", fsm.Stage("a", print, approval="before"), notify=told.append)
    with open_store(location) as store:
        fsm.run(flow, store, run_id="r")
        assert PASSWORD in location and PASSWORD not in told[0].notice
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        paste(offered(told[0].notice)["approve"])
        assert fsm.load(store, "r").activity == "ready"
