"""Puts recovery-fsm and its peers through faults. A full run rewrites docs/recovery.md.

With RECOVERY_REASONS=1 in the environment, it also says why each job stopped.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from ..runner import ROOT, circumstances
from . import page
from .faults import FULL, QUICK, SEED, TROUBLES

RESULTS = Path(__file__).with_name("results.json")
PAGE = ROOT / "docs" / "recovery.md"
README = ROOT / "README.md"

_PACKAGES = "recovery-fsm", "langgraph", "langchain-openai", "dbos", "pydantic-ai-slim", "openai"
# A subject gets no other variable, so no key, proxy or exporter's address can reach it.
_KEPT = "PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH", "RECOVERY_REASONS"
_NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


def arguments():
    parser = argparse.ArgumentParser(prog="python -m bench.recovery", description=__doc__)
    names = ", ".join(page.NAMES)
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=f"only print these: {names}")
    parser.add_argument("--seed", type=int, default=SEED, help="draw other faults; only prints")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--quick", action="store_true", help="small batches and three troubles; only prints")
    add("--redraw", action="store_true", help="measure nothing: write the pages from the results")
    add("--check", action="store_true", help="measure nothing: fail if --redraw would change them")
    given = parser.parse_args()
    if unknown := [name for name in given.subjects if name not in page.NAMES]:
        parser.error(f"no subject is called {unknown[0]!r}: choose from {names}")
    given.is_partial = bool(given.quick or given.subjects or given.seed != SEED)
    if given.is_partial and (given.redraw or given.check):
        parser.error("--redraw and --check take no subject or seed")
    return given


def counts_of(subject, plan):
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    command = [sys.executable, "-m", f"{__package__}.batch", subject, json.dumps(plan)]
    ended = subprocess.run(command, cwd=ROOT, env=kept | _NO_TELEMETRY, stdout=subprocess.PIPE)
    if ended.returncode:
        raise SystemExit(f"{subject} could not be measured")
    return json.loads(ended.stdout.splitlines()[-1])


def measure(subjects, quick, seed):
    troubles = ["None", "15% bad answers", "3 kills"] if quick else list(TROUBLES)
    plan = {"seed": seed, "sizes": QUICK if quick else FULL, "troubles": troubles}
    record, began = circumstances(), time.monotonic()
    with ThreadPoolExecutor(len(subjects)) as threads:
        counts = list(threads.map(lambda name: counts_of(name, plan), subjects))
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return record | {
        "versions": {name: installed[name] for name in _PACKAGES if name in installed},
        "seconds": round(time.monotonic() - began),
        "cpu_seconds": round(sum(os.times()[:4])),
        "seed": seed,
        "sizes": plan["sizes"],
        "counts": dict(zip(subjects, counts, strict=True)),
    }


def as_text(record):
    """JSON with one batch to a line, so that a diff can be read."""
    text = json.dumps(record, indent=1)
    return re.sub(r"\{[^{}]*\}", lambda flat: json.dumps(json.loads(flat[0])), text) + "\n"


def documents():
    record = json.loads(RESULTS.read_text())
    return {
        PAGE: page.refreshed(PAGE.read_text(), page.in_full(record)),
        README: page.refreshed(README.read_text(), page.headline(record)),
    }


def main():
    given = arguments()
    if given.check:
        if stale := [path.name for path, text in documents().items() if path.read_text() != text]:
            mend = "Run `python -m bench.recovery --redraw`."
            raise SystemExit(f"out of date: {', '.join(stale)}. {mend}")
        return
    if not given.redraw:
        record = measure(list(dict.fromkeys(given.subjects or page.NAMES)), given.quick, given.seed)
        if not given.is_partial:
            RESULTS.write_text(as_text(record))
        print(page.in_full(record))
        if given.is_partial:
            return
    for path, text in documents().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
