"""Puts recovery-fsm and its peers through faults, and rewrites docs/recovery.md and the README.

With RECOVERY_REASONS=1 in the environment, it also says why each job stopped.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..runner import ROOT, circumstances, versions
from . import page
from .faults import SEEDS, SETTINGS, TROUBLES

RESULTS = Path(__file__).with_name("results")  # a file for each subject
PAGES = {ROOT / "docs" / "recovery.md": page.in_full, ROOT / "README.md": page.headline}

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
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=f"only these: {names}")
    parser.add_argument("--seed", type=int, choices=SEEDS, help="only this seed")
    parser.add_argument("--trouble", choices=TROUBLES, metavar="NAME", help="only print this one")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="measure only the seeds that the results lack")
    add("--redraw", action="store_true", help="measure nothing: write the pages from the results")
    add("--check", action="store_true", help="measure nothing: fail if --redraw would change them")
    given = parser.parse_args()
    if unknown := [name for name in given.subjects if name not in page.NAMES]:
        parser.error(f"no subject is called {unknown[0]!r}: choose from {names}")
    if given.trouble and (given.resume or given.redraw or given.check):
        parser.error("--trouble only prints, so it takes none of --resume, --redraw and --check")
    return given


def measured(subject, settings, seeds, troubles):
    """Gives each seed and its counts as soon as they are known."""
    jobs = ["agent"] if subject in page.LOOPS else ["agent", "extraction"]
    plan = json.dumps({"settings": settings, "jobs": jobs, "troubles": troubles, "seeds": seeds})
    command = [sys.executable, "-m", f"{__package__}.batch", subject, plan]
    env = {name: os.environ[name] for name in _KEPT if name in os.environ} | _NO_TELEMETRY
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE) as process:
        yield from (json.loads(line) for line in process.stdout if line.startswith(b'["'))
    if process.returncode:
        raise SystemExit(f"{subject} could not be measured")


def results(subject):
    path = RESULTS / f"{subject}.json"
    return json.loads(path.read_text()) if path.exists() else {"seeds": {}}


def keep(subject, seeds):
    """As JSON with one batch to a line, so that a diff can be read."""
    record = circumstances() | {"versions": versions(_PACKAGES), "seeds": seeds}
    text = json.dumps(record, indent=1)
    text = re.sub(r"\{[^{}]*\}", lambda flat: json.dumps(json.loads(flat[0])), text)
    (RESULTS / f"{subject}.json").write_text(text + "\n")


def complete(subject, settings, seeds):
    kept = results(subject)["seeds"]
    if lacking := [seed for seed in seeds if settings[0] not in kept.get(str(seed), ())]:
        for seed, counts in measured(subject, settings, lacking, list(TROUBLES)):
            kept[seed] = kept.get(seed, {}) | counts
            keep(subject, kept)


def measure(subjects, seeds, resume):
    for subject in [] if resume else subjects:
        kept = results(subject)["seeds"]
        keep(subject, {seed: kept[seed] for seed in kept if int(seed) not in seeds})
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for settings in SETTINGS[:1], SETTINGS[1:]:  # the defaults first
            list(threads.map(partial(complete, settings=settings, seeds=seeds), subjects))


def documents():
    records = {name: results(name) for name in page.NAMES}
    return {path: page.refreshed(path.read_text(), part(records)) for path, part in PAGES.items()}


def main():
    given = arguments()
    subjects, seeds = given.subjects or list(page.NAMES), [given.seed] if given.seed else SEEDS
    if given.check:
        if stale := [path.name for path, text in documents().items() if path.read_text() != text]:
            mend = "Run `python -m bench.recovery --redraw`."
            raise SystemExit(f"out of date: {', '.join(stale)}. {mend}")
    elif given.trouble:
        for subject in subjects:
            for seed, counts in measured(subject, SETTINGS, seeds, [given.trouble]):
                print(subject, seed, json.dumps(counts))
    else:
        if not given.redraw:
            measure(subjects, seeds, given.resume)
        for path, text in documents().items():
            path.write_text(text)


if __name__ == "__main__":
    main()
