"""DBOS: a step for each stage. With no Conductor key and no OTLP, it connects to nothing."""

from contextlib import contextmanager
from functools import partial

from dbos import DBOS
from sqlalchemy import Engine, event

from . import tune

_WORK = {}  # by id, since DBOS would pickle a workflow's arguments


@DBOS.step()
def _stage(id, number):
    return _WORK[id].do(number)


@DBOS.step(retries_allowed=True, interval_seconds=0)
def _draft(id, number):
    return _WORK[id].do(number)


@DBOS.step()
def _gate(id, output):
    return _WORK[id].accepts(output)


def _gated_stage(id, number):
    while not _gate(id, output := _draft(id, number)):
        pass
    return output


@DBOS.workflow()
def _line(id):
    stage = _gated_stage if _WORK[id].gated else _stage
    return [stage(id, number) for number in range(_WORK[id].stages)]


@contextmanager
def opened(folder, setting):
    if setting == "best":
        event.listen(Engine, "connect", lambda db, _: tune(db))
    url = f"sqlite:///{folder}/dbos.db"
    quiet = {"enable_otlp": False, "run_admin_server": False, "log_level": "ERROR"}
    DBOS(config={"name": "bench", "system_database_url": url, **quiet})
    DBOS.launch()
    try:
        yield _prepare
    finally:
        DBOS.destroy()


def _prepare(work):
    _WORK[work.id] = work
    return partial(_line, work.id)
