"""Puts recovery-fsm and its peers through faults. A full run rewrites docs/recovery.md.

With RECOVERY_REASONS=1 in the environment, it also says why each job stopped.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..runner import ROOT, circumstances, versions
from . import page
from .faults import CLEAN, FULL, QUICK, SEED, TROUBLES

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
    parser.add_argument("--trouble", choices=TROUBLES, metavar="NAME", help="only print this one")
    parser.add_argument("--seed", type=int, default=SEED, help="draw other faults; only prints")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--quick", action="store_true", help="small batches and three troubles; only prints")
    add("--publish", action="store_true", help="put these subjects' counts in the results too")
    add("--redraw", action="store_true", help="measure nothing: write the pages from the results")
    add("--check", action="store_true", help="measure nothing: fail if --redraw would change them")
    given = parser.parse_args()
    if unknown := [name for name in given.subjects if name not in page.NAMES]:
        parser.error(f"no subject is called {unknown[0]!r}: choose from {names}")
    is_other_plan = given.quick or given.trouble or given.seed != SEED
    if given.publish and is_other_plan:
        parser.error("--publish takes no trouble or seed")
    if (given.redraw or given.check) and (is_other_plan or given.subjects):
        parser.error("--redraw and --check take no subject, trouble or seed")
    given.only_prints = not given.publish and bool(is_other_plan or given.subjects)
    return given


def counts_of(subject, plan):
    if subject in page.LOOPS:
        plan = plan | {"sizes": {"agent": plan["sizes"]["agent"]}}
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    command = [sys.executable, "-m", f"{__package__}.batch", subject, json.dumps(plan)]
    ended = subprocess.run(command, cwd=ROOT, env=kept | _NO_TELEMETRY, stdout=subprocess.PIPE)
    if ended.returncode:
        raise SystemExit(f"{subject} could not be measured")
    return json.loads(ended.stdout.splitlines()[-1])


def measure(given):
    subjects = [name for name in page.NAMES if name in given.subjects or not given.subjects]
    troubles = [CLEAN, "15% bad answers", "3 kills"] if given.quick else list(TROUBLES)
    troubles = list(dict.fromkeys([CLEAN, given.trouble])) if given.trouble else troubles
    plan = {"seed": given.seed, "sizes": QUICK if given.quick else FULL, "troubles": troubles}
    with ThreadPoolExecutor(len(subjects)) as threads:
        found = list(threads.map(lambda name: counts_of(name, plan), subjects))
    return circumstances() | {
        "versions": versions(_PACKAGES),
        "seed": given.seed,
        "sizes": plan["sizes"],
        "subjects": dict(zip(subjects, found, strict=True)),
    }


def merged(record):
    """With the published counts of the subjects that it lacks, if those still hold."""
    if record["subjects"].keys() == page.NAMES.keys():
        return record
    old, ours = json.loads(RESULTS.read_text()), {"recovery-fsm": None}
    if old["versions"] | ours != record["versions"] | ours:
        raise SystemExit("the results are from other versions of the peers: run every subject")
    return record | {"subjects": old["subjects"] | record["subjects"]}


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
        record = measure(given)
        print(page.in_full(record))
        if given.only_prints:
            return
        RESULTS.write_text(as_text(merged(record)))
    for path, text in documents().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
