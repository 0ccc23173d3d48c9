"""Burr: an action for each stage, saved after each. It has no tracker, so it sends nothing."""

from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise

from burr.core import ApplicationBuilder, action, default, when
from burr.core.persistence import InMemoryPersister, SQLitePersister

from . import connect


@contextmanager
def opened(folder, setting):
    if setting in ("memory", "unsaved"):
        yield partial(_prepare, InMemoryPersister() if setting == "memory" else None)
        return
    path = str(folder / "burr.db")
    with closing(connect(path, tuned=setting == "best")) as db:
        persister = SQLitePersister(path, connection=db)
        persister.initialize()
        yield partial(_prepare, persister)


@action(reads=["outputs"], writes=["outputs"])
def _stage(state, work):
    return state.append(outputs=work.do(len(state["outputs"])))


@action(reads=["outputs"], writes=["draft"])
def _draft(state, work):
    try:
        return state.update(draft=work.do(len(state["outputs"])))
    except ConnectionError:  # Burr has no retries of its own: a transition makes one
        return state.update(draft=None)


@action(reads=["outputs", "draft"], writes=["outputs", "passed"])
def _gate(state, work):
    if work.accepts(state["draft"]):
        return state.append(outputs=state["draft"]).update(passed=True)
    return state.update(passed=False)


@action(reads=[], writes=[])
def _end(state):
    return state


def _prepare(persister, work):
    names = [*(f"s{n}" for n in range(work.stages)), "end"]
    actions, transitions = {"end": _end}, []
    for name, following in pairwise(names):
        if work.gated:
            gate = f"{name}_gate"
            actions |= {name: _draft.bind(work=work), gate: _gate.bind(work=work)}
            transitions += [(name, name, when(draft=None)), (name, gate, default)]
            transitions += [(gate, following, when(passed=True)), (gate, name, default)]
        else:
            actions[name] = _stage.bind(work=work)
            transitions.append((name, following))
    builder = (
        ApplicationBuilder()
        .with_actions(**actions)
        .with_transitions(*transitions)
        .with_state(outputs=[])
        .with_entrypoint(names[0])
        .with_identifiers(app_id=work.id, partition_key="bench")
    )
    app = (builder.with_state_persister(persister) if persister else builder).build()
    return lambda: app.run(halt_before=["end"])[2]["outputs"]
