"""What is measured. A measure is a set of cases that take turns, so their ratios can be trusted."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

PEERS = "langgraph", "burr", "dbos"
ON_SQLITE = [
    "ours/default",
    *(f"{subject}/{setting}" for subject in (*PEERS, "raw") for setting in ("default", "best")),
]
STEPS = ["ours/steps", "dbos/default", "dbos/best"]
CALLS = ["ours/default", "dbos/default", "dbos/best"]
TURNS = {"plain": "A request", "async": "An `async` request", "tool": "A request and a tool call"}
IN_MEMORY = ["ours/memory", "burr/memory", "burr/unsaved", "langgraph/memory"]
STORES = {"memory": "Memory", "default": "SQLite", "yaml": "YAML folder", "postgres": "PostgreSQL"}

FULL = {"gated": 50, "short": 100, "long": 1_000, "longest": 10_000}
FULL |= {"few": 10, "some": 30, "many": 300, "store": 5_000, "large_store": 50_000}
FULL |= {"agents": 1_000, "turns": 50, "more_turns": 100, "most_turns": 200}
QUICK = {"gated": 10, "short": 20, "long": 60, "longest": 200}
QUICK |= {"few": 2, "some": 3, "many": 30, "store": 100, "large_store": 1_000}
QUICK |= {"agents": 20, "turns": 5, "more_turns": 10, "most_turns": 20}


class Measure(NamedTuple):
    rounds: int  # at most: after the first, a round is run only if there is time for it
    cases: dict[str, tuple[str, dict]]  # by name: what bench.worker is to call, and with what


def measures(sizes):
    """In the order in which they get the time that is left after one round of each."""

    def line(name, size, **options):
        subject, setting = name.split("/")
        return "line:run", {"subject": subject, "setting": setting, "stages": sizes[size]} | options

    def at(case, *names):
        return {name: (case, {"size": sizes[name]}) for name in names}

    def calls(name, kind):
        subject, setting = name.split("/")
        options = {"subject": subject, "setting": setting, "kind": kind, "size": sizes["few"]}
        return "wrapped:calls", options

    requests = {f"{name}/{kind}": calls(name, kind) for kind in TURNS for name in CALLS}
    agents = {
        subject: ("wrapped:agents", {"subject": subject, "size": sizes["agents"]})
        for subject in ("ours", "bare")
    }
    stores = [store for store in STORES if store != "postgres" or _has_postgres()]
    lengths = {
        f"{store}/{size}": line(f"ours/{store}", size)
        for store in stores
        for size in ("short", "long", "longest")
    }
    gated = {name: line(name, "gated", gated=True) for name in ON_SQLITE if "raw" not in name}
    profile = {
        "time": ("breakdown:time_spent", {"size": sizes["long"]}),
        "bytes": ("breakdown:bytes_kept", {"size": sizes["long"]}),
        "import": ("breakdown:import_time", {}),
    }
    return {
        "short": Measure(3, {name: line(name, "short") for name in ON_SQLITE}),
        "gated": Measure(3, gated),
        "steps": Measure(3, {name: line(name, "short") for name in STEPS}),
        "calls": Measure(3, requests),
        "memory": Measure(3, {name: line(name, "short") for name in IN_MEMORY}),
        "imports": Measure(3, {name: (f"cold:{name}", {}) for name in ("ours", *PEERS)}),
        "reading": Measure(3, at("growth:reading", "long", "longest")),
        "team": Measure(3, at("growth:team", "short", "long")),
        "items": Measure(1, at("growth:items", "long", "longest")),
        "input": Measure(3, at("growth:large_input", "short", "long")),
        "outputs": Measure(3, at("growth:earlier_outputs", "few", "short")),
        "shell": Measure(3, at("growth:shell_line", "few", "short")),
        "commands": Measure(3, at("growth:commands_at_once", "some", "many")),
        "answers": Measure(3, at("growth:answers", "some", "many")),
        "lengths": Measure(3, lengths | {"raw/longest": line("raw/best", "longest")}),
        "long": Measure(1, {name: line(name, "long") for name in ON_SQLITE}),
        "crowd": Measure(1, at("growth:crowd", "long", "longest")),
        "finding": Measure(1, at("growth:finding", "store", "large_store")),
        "agents": Measure(1, agents),
        "log": Measure(1, at("wrapped:log", "turns", "more_turns", "most_turns")),
        "profile": Measure(1, profile),
    }


def _has_postgres():
    server = shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return bool(server and find_spec("psycopg"))
