"""What users' text does to a store: odd names, and secrets in errors."""

import logging
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings, strategies as st

import fsm
from fsm.adapters import open_store
from support.crashes import STORES, STORES_WITH_YAML_SLOW
from support.stores import contents

each_store = pytest.mark.parametrize("scheme", STORES)

SAFE = [
    *(
        ".",
        "..",
        "../up",
        "a/b",
        "a\\b",
        "~",
        "-rf",
        ".format",
        ".holds",
        "log.jsonl",
        "CON",
        "nul",
    ),
    *("Run", "run", "run ", " run", "é", "e\u0301", "日本語", "1", "01", "1.0", "null", "no", "*a"),
    *("'; drop table log; --", '"', "%", "_", "{0}", "%s", "a: b", "# x", "$(true)", "<b>"),
]
REFUSED = ["", " ", "a\0b", "a\nb", "\x1b[2J", "\ud800", "a\u202eb", 7, b"bytes"]


def run_named(store, name):
    flow = fsm.Workflow(name, fsm.Stage(name, lambda attempt: attempt.run_id))
    fsm.run(flow, store, run_id=name)


@each_store
def test_odd_names_stay_apart_and_inside_the_store(scheme, tmp_path, caplog):
    names = [*SAFE, str(tmp_path / "absolute")]
    with open_store(f"{scheme}:{tmp_path}/inner/runs") as store:
        for name in names:
            run_named(store, name)
        assert sorted(run.run_id for run in store.list()) == sorted(names)
        for name in names:
            assert fsm.load(store, name).outputs == {name: name}
            store.delete(name)
        assert not store.list()
    assert [path.name for path in tmp_path.iterdir()] == ["inner"]
    assert all(path.name.startswith("runs") for path in (tmp_path / "inner").iterdir())
    assert not caplog.records


@each_store
@pytest.mark.parametrize("name", REFUSED, ids=ascii)
def test_other_names_are_refused_before_anything_is_written(scheme, tmp_path, name):
    with open_store(f"{scheme}:{tmp_path}/runs") as store:
        before = contents(tmp_path).keys()
        with pytest.raises(fsm.DefinitionError):
            fsm.Stage(name, bool)
        with pytest.raises(fsm.DefinitionError):
            fsm.run(fsm.Workflow("flow", fsm.Stage("a", bool)), store, run_id=name)
        assert (contents(tmp_path).keys(), list(store.list())) == (before, [])


@each_store
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(name=st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"]), max_size=210))
@example(name="é" * 200)
def test_any_name_is_safe_or_refused(scheme, name):
    with tempfile.TemporaryDirectory() as folder, open_store(f"{scheme}:{folder}/runs") as store:
        try:
            run_named(store, name)
        except fsm.DefinitionError:
            assert not store.list()
        else:
            assert fsm.load(store, name).outputs == {name: name}
        assert all(path.name.startswith("runs") for path in Path(folder).iterdir())


SECRETS = "sk-proj-" + "Zq7" * 10, "hunter2hunter2", "t0ken" * 6
LEAK = "refused {} at postgres://me:{}@db/x, Authorization: Bearer {}".format(*SECRETS)


def raising(error, cause=None):
    def handler(attempt):
        raise error from cause

    return handler


def rejects(attempt):
    return fsm.Verdict(False, LEAK)


LEAKY = {
    "error": {"run": raising(ConnectionError(LEAK))},
    "cause": {"run": raising(RuntimeError("refused"), ConnectionError(LEAK))},
    "group": {"run": raising(ExceptionGroup("refused", [ValueError(LEAK)]))},
    "own kind": {"run": raising(fsm.StageError("logic", LEAK))},
    "long error": {"run": raising(ValueError(f"{LEAK} " * 5000))},
    "approval": {"run": raising(fsm.ApprovalNeeded(LEAK))},
    "check": {"run": bool, "verify": rejects},
    "broken check": {"run": bool, "verify": raising(TimeoutError(LEAK))},
    "nonsense": {"run": bool, "rate": lambda _: LEAK},
    "passing review": {"run": bool, "reviews": fsm.Review("r", lambda _: fsm.Verdict(True, LEAK))},
    "fallback": {
        "run": raising(ValueError()),
        "fallbacks": fsm.Fallback("f", raising(OSError(LEAK))),
    },
    "task": {"tasks": fsm.Task("t", bool, verify=rejects)},
}


@pytest.mark.parametrize("scheme", STORES_WITH_YAML_SLOW)
@pytest.mark.parametrize("case", LEAKY)
def test_secrets_in_error_text_are_never_stored_or_shown(scheme, tmp_path, clock, caplog, case):
    caplog.set_level(logging.DEBUG, "fsm")
    with open_store(f"{scheme}:{tmp_path}/runs") as store:
        state = fsm.run(fsm.Workflow("flow", fsm.Stage("a", **LEAKY[case])), store)
    everything = b"".join(contents(tmp_path).values()) + f"{state} {caplog.text}".encode()
    assert b"refused" in everything
    assert [secret for secret in SECRETS if secret[:12].encode() in everything] == []
