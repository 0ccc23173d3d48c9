"""Calls with a model whose field is left out, which release b23ff89 stored with `record()`.

The calls' ids cover the names here, so rename nothing.
"""

import gzip
import json
from pathlib import Path

import pydantic

import fsm
from fsm.adapters import open_store

RECORDED = Path(__file__).parents[2] / "specs" / "stores" / "format-2" / "unset-fields.json.gz"
made = []


class Patch(pydantic.BaseModel):
    name: str | None = None


def sent(patch: Patch) -> dict:
    made.append(patch.model_dump(exclude_unset=True))
    return made[-1]


preview, update = fsm.step(sent, name="preview"), fsm.effect(sent, name="update")


def edit(patch: Patch) -> list:
    results = [preview(patch), update(patch)]
    if not fsm.current_attempt().approved:
        raise fsm.ApprovalNeeded("go on?")
    return results


def record():
    store = open_store("memory:")
    try:
        fsm.stage(store)(edit)(Patch())
    except fsm.EscalationError as error:
        fsm.resolve(store, error.escalation.run_id, "approve")
    logs = {run.run_id: list(store.read(run.run_id)) for run in store.list()}
    RECORDED.write_bytes(gzip.compress(json.dumps(logs).encode(), mtime=0))
