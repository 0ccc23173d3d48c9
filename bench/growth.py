"""Cases of our own that must stay linear or flat. Each is run at two sizes."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
import sysconfig
import time
import tracemalloc
from pathlib import Path

import attrs

import fsm
from fsm.adapters import load_workflow, open_store
from fsm.testing import fake_clock

from . import probes
from .subjects import ours
from .work import Work, require

INPUT_BYTES = 100_000
PRINTED_BYTES = 1_000_000
DESCRIPTORS = 1024


def _line(store, stages, inputs=None):
    work = Work(stages)
    seconds, outputs = probes.timed(ours.prepare(store, work, inputs))
    work.check(outputs)
    return seconds, work


def _copy(run_id, source, target):
    (summary,) = (run for run in source.list() if run.run_id == run_id)
    target.append(summary, source.read(run_id), expected=0)


def reading(folder, *, size):
    """Runs a line in memory; then loads it, and replays it, from SQLite."""
    with ours.store_in(folder, "memory") as memory, ours.store_in(folder, "default") as store:
        for stages in 5, size:  # the first is the warm-up
            seconds, work = _line(memory, stages)
            _copy(work.id, memory, store)
            figures = {"run": seconds, **_read(store, work)}
    return figures


def _read(store, work):
    return {
        "load": probes.seconds_of(
            lambda: fsm.load(store, work.id), lambda state: work.check(ours.outputs(state))
        ),
        "replay": probes.seconds_of(
            lambda: fsm.replay(store, work.id),
            lambda replay: require(not replay.diverged, "the replay diverged"),
        ),
    }


def team(folder, *, size):
    """One stage whose tasks need nothing of each other, on SQLite."""

    def once(size):
        work = Work(size)
        tasks = [fsm.Task(f"t{n}", ours.handler(work, n)) for n in range(size)]
        flow = fsm.Workflow("team", [fsm.Stage("all", tasks=tasks)])
        seconds, state = probes.timed(lambda: fsm.run(flow, store))
        work.check([state.outputs["all"][task.name] for task in tasks])
        return seconds

    with ours.store_in(folder, "default") as store:
        once(5)
        return {"team": probes.typical(lambda: once(size))}


def items(folder, *, size):
    """One stage on SQLite with an `each` over the list that the stage before it gave."""

    def once(size):
        work = Work(size)
        plan = fsm.Stage("plan", lambda _: list(range(size)))
        each = fsm.Stage("all", lambda a: work.do(a.item), each=lambda a: a.outputs["plan"])
        flow = fsm.Workflow("items", [plan, each])
        seconds, state = probes.timed(lambda: fsm.run(flow, store))
        work.check(state.outputs["all"])
        return seconds, state.run_id

    with ours.store_in(folder, "default") as store:
        once(5)
        tracemalloc.start()  # it slows the run, so another one is timed
        _, run_id = once(size)
        _, memory = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return {
            "items": probes.typical(lambda: once(size)[0]),
            "memory_bytes": memory,
            "log_bytes": sum(len(line.encode()) for line in store.read(run_id)),
        }


def large_input(folder, *, size):
    """A line on SQLite with one unchanged input, beside the same line with none."""
    text = os.urandom(INPUT_BYTES // 2).hex()
    with ours.store_in(folder, "default") as store:
        _line(store, 15)
        plain, _ = _line(store, size)
        seconds, work = _line(store, size, {"document": text})
        copies = sum(line.count(text) for line in store.read(work.id))
    require(copies == 1, f"the input is in the log {copies} times")
    return {"input": seconds, "no_input": plain, "copies": copies}


def earlier_outputs(folder, *, size):
    """A line on SQLite in which each stage reads the 100 KB output of the one before."""

    def stage(number):
        def rotate(attempt):
            earlier = attempt.outputs[f"s{number - 1}"] if number else first
            return earlier[1:] + earlier[:1]

        return fsm.Stage(f"s{number}", rotate)

    def once(size):
        flow = fsm.Workflow("reading", [stage(number) for number in range(size)])
        seconds, state = probes.timed(lambda: fsm.run(flow, store))
        last = state.outputs.get(f"s{size - 1}")
        require(last == first[size:] + first[:size], "an output did not reach the next stage")
        return seconds

    # Lines, not one text: a text needs no copying, which would hide what a copy costs.
    first = [os.urandom(50).hex() for _ in range(INPUT_BYTES // 100)]
    with ours.store_in(folder, "default") as store:
        once(2)
        return {"outputs": probes.typical(lambda: once(size))}


def shell_line(folder, *, size):
    """A line of commands on SQLite that each print 1 MB. The last reads the first one's output."""

    def once(size):
        printing = f'echo "$FSM_STAGE"; head -c {PRINTED_BYTES} /dev/zero | tr "\\0" x'
        stages = [{"name": f"s{n}", "run": printing} for n in range(size)]
        stages[-1]["run"] = f'head -c 100 "$FSM_CONTEXT"; {printing}'
        flow = _from_file(folder, stages)
        seconds, state = probes.timed(lambda: fsm.run(flow, store))
        require(state.status == "done", f"the commands failed: {state.escalation}")
        require(min(map(len, state.outputs.values())) > PRINTED_BYTES, "an output is cut short")
        require('"s0": "s0' in state.outputs[f"s{size - 1}"], "the context lacks the first output")
        return seconds

    with ours.store_in(folder, "default") as store:
        once(2)
        return {"shell": probes.typical(lambda: once(size))}


def commands_at_once(folder, *, size):
    """A team of commands on SQLite, of which none ends until all have started."""

    def once(size):
        pipes = "exec 8<>go 9<>arrived"
        waiting = f"{pipes}; echo >&9; read _ <&8"
        releasing = f"{pipes}; head -n {size - 1} <&9 >lines; cat lines >&8"
        commands = [*[waiting] * (size - 1), releasing]
        tasks = [{"name": f"t{n}", "run": run, "timeout": 120} for n, run in enumerate(commands)]
        team = {"name": "all", "tasks": tasks}
        flow = _from_file(folder, [team], max_parallel=size, max_attempts=1)
        seconds, state = probes.timed(lambda: fsm.run(flow, store))
        require(state.status == "done", f"the commands failed: {state.escalation}")
        return seconds

    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    os.mkfifo(folder / "go")
    os.mkfifo(folder / "arrived")
    with ours.store_in(folder, "default") as store:
        once(2)
        return {"commands": probes.typical(lambda: once(size))}


def _from_file(folder, stages, **policy):
    path = folder / "flow.json"
    path.write_text(json.dumps({"name": "commands", "policy": policy, "stages": stages}))
    return load_workflow(path)


def answers(folder, *, size):
    """One run on SQLite whose every stage rests for an approval, is answered, and is resumed."""

    def once(size):
        work = Work(size)
        stages = [fsm.Stage(f"s{n}", ours.handler(work, n), approval="after") for n in range(size)]
        flow = fsm.Workflow("asking", stages)

        def answer_all():
            state = fsm.run(flow, store, run_id=work.id)
            for _ in range(size):
                fsm.resolve(store, work.id, "approve")
                state = fsm.run(flow, store, run_id=work.id)
            return state

        seconds, state = probes.timed(answer_all)
        work.check(ours.outputs(state))
        return seconds

    with ours.store_in(folder, "default") as store:
        once(2)
        return {"answers": probes.typical(lambda: once(size))}


def crowd(folder, *, size):
    """A SQLite store of many finished runs, through the library and through the command."""
    connections = []
    with probes.on_connecting(connections.append), ours.store_in(folder, "default") as store:
        connections[-1].execute("PRAGMA synchronous = OFF")  # only to fill it, which is not timed
        for _ in range(size):
            with ours.store_in(folder, "memory") as memory:
                _, work = _line(memory, 1)
                _copy(work.id, memory, store)
    with probes.on_connecting(connections.append), ours.store_in(folder, "default") as store:
        tables = _tables_read(store.list, connections[-1])
        require("summaries" in tables and "log" not in tables, f"listing read {tables}")
        figures = {
            "list": probes.seconds_of(
                store.list, lambda runs: require(len(runs) == size, "runs are missing")
            ),
            "status": _read(store, work)["load"],
        }
    command = Path(sysconfig.get_path("scripts"), "fsm")
    where = "--store", folder / "runs.db"
    return figures | {
        "python": _command("ready", sys.executable, "-c", "print('ready')"),
        "fsm_help": _command("status", command, "--help"),
        "fsm_status": _command(work.id, command, "status", work.id, *where),
        "fsm_list": _command(work.id, command, "list", *where),
    }


def finding(folder, *, size, setting="default"):
    """A store in which 50 runs have escalated lately, a fifth wait, and the rest are done."""
    connections, matching = [], min(50, size)
    with probes.on_connecting(connections.append), ours.store_in(folder, setting) as store:
        if connections:
            connections[-1].execute("PRAGMA synchronous = OFF")  # only to fill it
        done, waiting, escalated = _one_of_each()
        for number in range(size):
            is_recent = number % (size // matching) == 0 and number < size // matching * matching
            run, log = escalated if is_recent else waiting if number % 5 == 1 else done
            at = float(size + number if is_recent else number)
            copy = attrs.evolve(run, run_id=f"r{number}", started=number, updated=at)
            store.append(copy, log, expected=0)

        def found(**filters):
            return probes.seconds_of(
                lambda: fsm.find(store, **filters),
                lambda runs: require(len(runs) == matching, f"{filters} found {len(runs)} runs"),
            )

        def look_for_work():
            ready = store.select_runs(activity=("ready", "working"), workflow=("flow",))
            return [
                *ready,
                *store.select_runs(due=time.time(), workflow=("flow",)),
                *store.shared_records(),
            ]

        return {
            "by_status": found(status="escalated"),
            "by_time": found(since=size, workflow="flow"),
            "idle": probes.seconds_of(look_for_work, lambda due: require(not due, "work is due")),
        }


def _one_of_each():
    """The summary and the log of a run that is done, one that waits, and one that has escalated."""
    busy = fsm.StageError("transient", "busy", retry_after=86_400)
    runs = [
        _until_it_rests(error) for error in (None, busy, fsm.StageError("permission", "no key"))
    ]
    require(runs[1][0].activity == "waiting", "the run does not wait")
    return runs


def _until_it_rests(error):
    """The summary and the log of a run that raises `error`, at its first wait or its end."""
    copies = []

    def work(attempt):
        if error:
            raise error

    def copy(transition):
        if transition.wait_until or transition.status != "running":
            copies.append((store.list()[0], store.read("r")))

    flow = fsm.Workflow("flow", [fsm.Stage("only", work)], fsm.Policy(max_wait=86_400))
    with fake_clock(), open_store("memory:") as store:
        fsm.run(flow, store, run_id="r", on_transition=copy)
    return copies[0]


def _tables_read(function, db):
    tables = set()

    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            tables.add(table)
        return sqlite3.SQLITE_OK

    db.set_authorizer(note)
    function()
    db.set_authorizer(None)
    return tables


def _command(expected, *words):
    def check(ended):
        fault = f"{words} did not print {expected!r}:\n{ended.stderr}"
        require(ended.returncode == 0 and expected in ended.stdout, fault)

    return probes.seconds_of(lambda: subprocess.run(words, capture_output=True, text=True), check)
