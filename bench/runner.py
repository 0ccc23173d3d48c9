"""Runs the cases, each in a new process and a new folder, and gathers their figures."""

import json
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUDGET = 280  # seconds, which leaves a margin within five minutes

_PACKAGES = [
    "recovery-fsm",
    "transitions",
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "apache-burr",
    "dbos",
    "openai",
]
# Settings that could send a peer's traces somewhere, or slow one side down.
_DROPPED = "LANGCHAIN", "LANGSMITH", "LANGGRAPH", "DBOS", "BURR", "OTEL", "FSM_", "PYTHONDONTWRITE"
_DROPPED += "OPENAI", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"
_ENVIRONMENT = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "BURR_TELEMETRY_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
}


def measure_once(case, options):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)}
    # In the checkout, since the system's temporary folder is often in memory, where a sync is free.
    (scratch := ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=scratch) as folder:
        command = [sys.executable, "-m", "bench.worker", case, folder, json.dumps(options)]
        ended = subprocess.run(
            command, cwd=folder, env=kept | _ENVIRONMENT, capture_output=True, text=True
        )
    if ended.returncode:
        raise SystemExit(f"{case} {options} failed:\n{ended.stderr}")
    return json.loads(ended.stdout.splitlines()[-1])


def gather(measures, *, rounds=None):
    """Samples by measure, case and figure. `rounds` overrides the measures' own, and the budget."""
    samples = {name: {case: {} for case in measure.cases} for name, measure in measures.items()}
    turns = [(name, 0) for name in measures]
    turns += [(name, turn) for name, m in measures.items() for turn in range(1, rounds or m.rounds)]
    deadline, took = time.monotonic() + BUDGET, {}
    for name, turn in turns:
        began, cases = time.monotonic(), measures[name].cases
        if turn and not rounds and began + took[name] > deadline:
            continue
        # Every other round goes backwards, so that drift favours nobody.
        for case in reversed(cases) if turn % 2 else cases:
            for figure, value in measure_once(*cases[case]).items():
                samples[name][case].setdefault(figure, []).append(float(f"{value:.5g}"))
        took[name] = time.monotonic() - began
        print(f"round {turn + 1} of {name}: {took[name]:.1f} s", file=sys.stderr)
    return samples


def versions(packages):
    """Of those that are installed."""
    installed = {package.name.lower() for package in metadata.distributions()}
    return {name: metadata.version(name) for name in packages if name in installed}


def circumstances():
    base = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    return {
        "date": time.strftime("%Y-%m-%d", time.gmtime()),
        "hardware": f"{os.cpu_count()} cores of {_processor()}, {platform.system()}",
        "load": round(os.getloadavg()[0], 1),
        "versions": base | versions(_PACKAGES),
    }


def _processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())
