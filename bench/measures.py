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
IN_MEMORY = ["ours/memory", "burr/memory", "burr/unsaved", "langgraph/memory"]
STORES = {"memory": "Memory", "default": "SQLite", "yaml": "YAML folder", "postgres": "PostgreSQL"}

FULL = {"gated": 50, "short": 100, "long": 1_000, "longest": 10_000}
FULL |= {"few": 10, "some": 30, "many": 300, "store": 5_000, "large_store": 50_000}
QUICK = {"gated": 10, "short": 20, "long": 60, "longest": 200}
QUICK |= {"few": 2, "some": 3, "many": 30, "store": 100, "large_store": 1_000}
# The measures of the page's table of growth. They need no peer.
GROWTH = "reading", "team", "items", "input", "outputs", "shell", "commands", "answers", "crowd"
GROWTH += ("finding",)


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
        "profile": Measure(1, profile),
    }


def _has_postgres():
    server = shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return bool(server and find_spec("psycopg"))
