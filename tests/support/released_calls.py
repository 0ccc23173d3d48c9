"""Calls whose runs release b23ff89 stored, each with an effect made and an approval given.

That release records them with `record()` and `record_spawned()`. The runs' ids cover the names
here, so rename nothing.
"""

import gzip
import json
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path

import pydantic

import fsm
from fsm.adapters import open_store

RECORDED = Path(__file__).parents[2] / "specs" / "stores" / "format-2" / "stage-calls.json.gz"
SPAWNED = RECORDED.with_name("spawned-calls.json.gz")
made = []


@dataclass
class Port:
    name: str


class Login(pydantic.BaseModel):
    key: pydantic.SecretStr


class Options(pydantic.BaseModel):
    urgent: bool = False


@fsm.effect(name="send")
def send() -> str:
    made.append("sent")
    return "sent"


def work(it):
    sent = send()
    if not fsm.current_attempt().approved:
        raise fsm.ApprovalNeeded("go on?")
    return sent


def retrying(times):
    return lambda function: wraps(function)(lambda it: times and function(it))


@retrying(3)
def wrapped(it):
    return work(it)


def closure(client):
    def ask(it):
        return client and work(it)

    return ask


class Desk:
    def ask(self, it):
        return work(it)

    __call__ = ask


ARGUMENTS = [7, Port("Brest")]
SECRETS = [Login(key=key) for key in "abc"]
KEEP_THEIR_NAMES = [(work, None), (work, "shop.work"), (wrapped, None), (closure("a"), "ask-a")]
NEED_NAMES = [closure("a"), Desk().ask, Desk(), partial(work), lambda it: work(it)]


def in_a_spawned_process(store):
    """A script's function, as `multiprocessing` imports it there, and arguments for it."""
    script = {"__name__": "__mp_main__", "__file__": "script.py", "work": work}
    exec("def ask(it): return work(it)", script)
    return fsm.stage(store)(script["ask"]), [*ARGUMENTS, Options()]


def record_spawned():
    ask, arguments = in_a_spawned_process(store := open_store("memory:"))
    for argument in arguments:
        _approve(store, ask, argument)
    _write(store, SPAWNED)


def record():
    store = open_store("memory:")
    for function, name in [*KEEP_THEIR_NAMES, *((each, None) for each in NEED_NAMES)]:
        for argument in [*ARGUMENTS, *(SECRETS if function in (work, wrapped) else ())]:
            _approve(store, fsm.stage(store, name=name)(function), argument)
    _write(store, RECORDED)


def _approve(store, staged, argument):
    try:
        staged(argument)
    except fsm.EscalationError as error:
        fsm.resolve(store, error.escalation.run_id, "approve")


def _write(store, path):
    logs = {run.run_id: list(store.read(run.run_id)) for run in store.list()}
    path.write_bytes(gzip.compress(json.dumps(logs).encode(), mtime=0))
