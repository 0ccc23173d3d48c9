"""The worker, detached runs, filters, answers to many runs, and waits for a service."""

import asyncio
import getpass
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fsm
from fsm.adapters import open_store
from support.command_line import (
    PATIENCE,
    Turnstile,
    finished,
    invoke,
    invoke_json,
    started,
    write_workflow,
)
from support.outages import hold_clock

STORE = ".fsm/runs.db"
ASKS = {"name": "post", "run": "echo posted", "approval": "before"}
DOWN = "echo 'HTTP 503 Service Unavailable' >&2; exit 1"


def ids(*filters):
    return invoke("list", "--ids", *filters).stdout.split()


def test_a_worker_drives_detached_and_answered_runs():
    file = write_workflow({"name": "draft", "run": "true"}, ASKS)
    detached = invoke("run", file, "--detach", "--id", "a")
    assert detached.stdout == "a\n" and "Start one: fsm worker " in detached.stderr
    assert invoke_json("run", file, "--detach", "--id", "b")["activity"] == "ready"
    assert "It is ready" in invoke("status", "a").stdout

    log = invoke("worker", file, "--until-idle").stderr
    assert "a is escalated, APPROVAL_REQUIRED" in log and "fsm status a" in log
    assert "is escalated already" in invoke("run", file, "--detach", "--id", "a").stderr
    answered = invoke("resolve", "a", "approve").stdout
    assert "fsm resume a" in answered and "fsm worker " in answered
    log = invoke("worker", file, "--until-idle", "--slots", "1").stderr

    assert "a [post] passed" in log and "a is done." in log and log.endswith("1 done.\n")
    assert (ids("--status", "done"), ids("--status", "escalated")) == (["a"], ["b"])


@pytest.mark.slow
def test_a_running_worker_takes_an_answer_and_lets_work_finish_on_sigterm():
    turnstile = Turnstile()
    file = write_workflow(ASKS | {"run": f"[ $FSM_RUN = other ] || {turnstile.command}"})
    invoke("run", file, "--id", "r", code=3)
    invoke("run", file, "--id", "other", code=3)
    invoke("resolve", "r", "approve")
    with started("worker", file, "--grace", "1m") as worker:
        with turnstile.reached():
            assert "It is working" in invoke("status", "r").stdout
            assert "A worker is running" in invoke("status", "other").stdout
            assert "A worker is running" in invoke("resolve", "-", "approve", stdin="other").stdout
            busy = invoke("resolve", "-", "retry", stdin="r", code=6)
            assert "Refused r" in busy.stderr
            worker.send_signal(signal.SIGTERM)
            assert any("has 60 s to finish" in line for line in worker.stderr)
        finished(worker, 0)

    assert invoke_json("status", "r")["stages"]["post"]["outcome"] == "passed"


def test_a_run_from_python_says_how_to_go_on_and_a_worker_does(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    source = "import fsm\nflow = fsm.Workflow('py', fsm.Stage('a', lambda a: 1))\nflows = [flow]"
    Path("unattended_app.py").write_text(source)
    with open_store(STORE) as store:
        fsm.start(fsm.Workflow("py", fsm.Stage("a", lambda a: 1)), store, run_id="r")

    advice = invoke("resume", "r", code=1).stderr
    assert "run_id='r'" in advice and "fsm worker MODULE:NAME --until-idle" in advice
    for wrong, message in {
        "unattended_app:flo": "did you mean 'flow'",
        "unattended_app:fsm": "holds a module, not an fsm.Workflow",
        "unattended_app.py": "as unattended_app:NAME",
        "nothing.yaml": "no such file",
    }.items():
        assert message in invoke("worker", wrong, code=2).stderr
    invoke("worker", "unattended_app:flows", "unattended_app:flow", "--until-idle")

    assert ids("--status", "done") == ["r"]
    del sys.modules["unattended_app"]


def test_what_no_worker_could_take_is_refused():
    invoke("run", write_workflow({"name": "hosted"}), "--detach", code=2)
    invoke("run", write_workflow(ASKS), "--detach", "--store", "memory:", code=2)
    invoke("worker", "flow.json", "--grace", "soon", code=2)
    assert ids() == []


@pytest.fixture
def mixed(clock):
    def work(attempt):
        attempt.spend(cost=0.25)
        if kind := attempt.inputs.get("fails"):
            raise fsm.StageError(kind, "no\naccess \x1b[2J" + "x" * 300)

    flow = fsm.Workflow("flow", fsm.Stage("read", work))
    with open_store(STORE) as store:
        fsm.run(flow, store, run_id="old")
        clock.advance(3 * 86400)
        fsm.run(flow, store, run_id="denied", inputs={"fails": "permission"})
        clock.advance(1)
        fsm.start(fsm.Workflow("other", fsm.Stage("read", work)), store, run_id="new")


@pytest.mark.parametrize(
    ("filters", "passing"),
    [
        ("--status done --status running", "old new"),
        ("--activity ready", "new"),
        ("--kind permission", "denied"),
        ("--signal permission_required", "denied"),
        ("--workflow flow --since 2h", "denied"),
        ("--since 1971-01-01", "old denied new"),
        ("--workflow flow --activity ready", ""),
    ],
)
def test_list_report_and_replay_take_the_same_filters(mixed, filters, passing):
    filters, passing = filters.split(), passing.split()

    assert ids(*filters) == invoke_json("list", "--ids", *filters) == passing
    assert invoke_json("report", *filters)["runs"] == len(passing)
    assert invoke_json("replay", *filters)["runs"] == len(passing)


def test_wrong_filters_are_refused(mixed, memory):
    assert "90m" in invoke("list", "--since", "lately", code=2).stderr
    invoke("report", "old", "--status", "done", code=2)
    invoke("replay", "old", "--status", "done", code=2)
    assert invoke("list", "--workflow", "none").stdout == "No runs pass the filters.\n"
    with pytest.raises(fsm.DefinitionError, match=r"fsm\.find"):
        fsm.report(memory, runs=["old"])


def test_the_list_says_where_each_run_stands(mixed, monkeypatch):
    head, _, denied, new = invoke("list").stdout.splitlines()
    assert head.split()[:6] == ["ID", "WORKFLOW", "STATUS", "STARTED", "UPDATED", "COST"]
    assert denied.split()[7:12] == ["0.25", "-", "-", "read", "PERMISSION_REQUIRED"]
    assert new.split()[7:] == ["-", "ready", "-", "read", "-", "-"]
    assert invoke_json("list")[1]["kind"] == "permission"

    monkeypatch.setattr("fsm.adapters._cli.listing._screen_width", lambda: 80)
    lines = invoke("list").stdout.splitlines()
    assert lines[3].startswith("  at read: PERMISSION_REQUIRED: ") and r"access \x1b" in lines[3]
    assert lines[5] == "  at read: ready"
    assert max(map(len, lines)) <= 80


def test_many_runs_are_answered_and_the_refusals_told():
    for id in "a", "b", "c":
        invoke("run", write_workflow(ASKS), "--id", id, code=3)

    result = invoke("resolve", "-", "approve", "--by", "Ada", stdin="a\r\n\nno\nb\na\n", code=1)
    assert "2 runs answered, 1 refused" in result.stdout and "fsm worker" in result.stdout
    assert "Refused no: there is no run" in result.stderr
    document = invoke("resolve", "-", "approve", "--json", stdin="b\nc", code=1).stdout
    assert '"answered": [\n    "c"\n  ]' in document and '"b": ' in document
    assert "0 runs answered" in invoke("resolve", "-", "approve", stdin="").stdout

    assert "answered by Ada" in invoke("log", "a").stdout
    assert f"answered by {getpass.getuser()}" in invoke("log", "c").stdout
    invoke("resume", "a")
    invoke("rollback", "a", "post", "--by", "Bo", "--note", "Too long.\nHalve it.")
    assert (
        "answered by Bo\n    with the note: Too long.\n    Halve it.\n" in invoke("log", "a").stdout
    )


@pytest.mark.slow
def test_a_live_run_is_aborted():
    turnstile = Turnstile()
    file = write_workflow({"name": "a", "run": turnstile.command})
    with started("run", file, "--id", "r") as driver, turnstile.reached():
        assert "is aborted" in invoke("resolve", "r", "abort").stdout
        assert turnstile.deserted()
        finished(driver, 5)


def test_an_abort_says_that_the_driver_has_not_stopped_yet(monkeypatch):
    monkeypatch.setattr("fsm._drivers.answering._ABORTING", 0)
    begun, release = threading.Event(), threading.Event()
    work = fsm.Stage("a", lambda _: (begun.set(), release.wait(PATIENCE)))

    async def until_aborted(_):
        await asyncio.Event().wait()

    flow = fsm.Workflow("flow", [work, fsm.Stage("b", until_aborted)])
    with open_store(STORE) as store, ThreadPoolExecutor() as pool:
        driving = pool.submit(fsm.run, flow, store, run_id="r")
        assert begun.wait(PATIENCE)
        said = invoke("resolve", "r", "abort").stdout
        release.set()
        assert "has not stopped yet" in said
        assert driving.result(PATIENCE).status == "aborted"


def test_an_outage_is_told_once_and_not_for_each_try(clock):
    work = f"echo >> tries; [ $(wc -l < tries) = 9 ] || {{ {DOWN}; }}; echo back"
    file = write_workflow({"name": "ask", "run": work, "uses": "llm"})

    stderr = invoke("run", file).stderr

    _, after = stderr.split("[ask] waiting for the service 'llm', which spends no attempt: ")
    assert [line for line in after.splitlines()[1:] if "503" not in line] == [
        "[ask] | back",
        "[ask] passed",
        "",
    ]


def leave_waiting(run_id, store, **options):
    def work(_):
        raise ConnectionError("refused")

    def leave(transition):
        if transition.wait_until:
            raise KeyboardInterrupt

    flow = fsm.Workflow("flow", fsm.Stage("ask", work, **options))
    with pytest.raises(KeyboardInterrupt):
        fsm.run(flow, store, run_id=run_id, on_transition=leave)


def test_status_says_what_a_run_waits_for(clock, monkeypatch):
    with open_store(STORE) as store:
        leave_waiting("plain", store)
        for id in "abc":
            leave_waiting(id, store, uses=fsm.Service("llm"))

    assert "ask waits to try again at " in invoke("status", "plain").stdout
    status = invoke("status", "c").stdout
    assert "ask waits for the service 'llm', which has been down since " in status
    monkeypatch.setattr("fsm.adapters._cli.listing._screen_width", lambda: 80)
    assert "at ask: waiting for llm, wakes " in invoke("list").stdout
    file = write_workflow({"name": "ask", "run": "true", "uses": "llm"})
    assert "ask waits for the service 'llm'" in invoke("run", file, "--id", "c").stderr


def test_status_shows_five_waits_at_most(clock):
    flow = fsm.Workflow(
        "flow", fsm.Stage("ask", each=lambda _: range(6)), fsm.Policy(wait=100, max_parallel=6)
    )
    with open_store(STORE) as store:
        host = fsm.Stepper(flow, store, run_id="r")
        host.report(host.actions()[0], list(range(6)))
        for action in host.actions():
            clock.advance(1)
            host.report(action, ConnectionError("refused"))

    status = invoke("status", "r").stdout

    assert (status.count("waits to try again"), "Others wait too." in status) == (5, True)


def test_a_batch_waits_its_turn_in_one_line(clock):
    uses = {"name": "llm", "per_minute": 1}
    file = write_workflow({"name": "ask", "each": "inputs.items", "run": "cat", "uses": uses})
    words = "--input", "items:=[1, 2, 3, 4]", "--id", "r", "--store", "runs.db"

    with open_store("runs.db") as store:
        hold_clock(clock, after=1, until=lambda: str(store.read("r")).count("service_awaited") >= 3)
        stderr = invoke("run", file, *words).stderr

    assert stderr.count("waiting its turn at the service 'llm'") == 1
    assert "4 done" in stderr and "to try again" not in stderr


@pytest.mark.slow
def test_status_knows_an_orphan():
    turnstile = Turnstile()
    file = write_workflow({"name": "a", "run": turnstile.command})
    with started("run", file, "--id", "r") as driver, turnstile.reached():
        driver.kill()
        driver.wait(PATIENCE)

    assert "It is orphaned" in invoke("status", "r").stdout
    assert invoke_json("status", "r")["activity"] == "orphaned"
    assert ids("--activity", "orphaned") == ["r"]
