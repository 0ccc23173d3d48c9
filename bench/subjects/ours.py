"""recovery-fsm, as it comes. A setting chooses the store, or steps in the place of stages."""

from contextlib import contextmanager
from functools import partial

import fsm
from fsm.adapters import open_store

LOCATIONS = {"default": "sqlite:{}/runs.db", "memory": "memory:", "yaml": "yaml:{}/runs"}


@contextmanager
def store_in(folder, setting):
    if setting == "postgres":
        from support.postgres import PostgresServer

        with PostgresServer() as server, open_store(server.new_database()) as store:
            yield store
    else:
        with open_store(LOCATIONS[setting].format(folder)) as store:
            yield store


@contextmanager
def opened(folder, setting):
    with store_in(folder, "default" if setting == "steps" else setting) as store:
        yield partial(prepare_steps if setting == "steps" else prepare, store)


def handler(work, number):
    return lambda attempt: work.do(number)


def workflow(work):
    checks = [lambda attempt: work.accepts(attempt.output)] if work.gated else []
    stages = [fsm.Stage(f"s{n}", handler(work, n), verify=checks) for n in range(work.stages)]
    return fsm.Workflow("line", stages, fsm.Policy(wait=0))


def prepare(store, work, inputs=None):
    flow = workflow(work)
    return lambda: outputs(fsm.run(flow, store, run_id=work.id, inputs=inputs))


def prepare_steps(store, work):
    step = fsm.step(lambda number: work.do(number), name="do")
    stage = fsm.Stage("all", lambda attempt: [step(number) for number in range(work.stages)])
    flow = fsm.Workflow("steps", [stage])
    return lambda: fsm.run(flow, store, run_id=work.id).outputs.get("all")


def outputs(state):
    return list(state.outputs.values()) if state.status == "done" else None
