"""One measurement, in a process of its own: `python -m bench.worker CASE FOLDER [OPTIONS]`.

OPTIONS and the result are JSON objects. Nothing is imported before a case asks for it, since
imports are measured too.
"""

import sys
import time
from importlib import import_module

_ENTRY_POINTS = {"ours": "fsm", "langgraph": "langgraph.graph", "burr": "burr.core", "dbos": "dbos"}


def cold(subject, folder):
    """The import, and then all the way to a finished run of one stage on a new SQLite store."""
    began = time.perf_counter()
    import_module(_ENTRY_POINTS[subject])
    imported = time.perf_counter()
    from pathlib import Path

    from .work import Work

    with import_module(f"bench.subjects.{subject}").opened(Path(folder), "default") as prepare:
        outputs = prepare(work := Work(1))()
        finished = time.perf_counter()
    work.check(outputs)
    return {"import": imported - began, "first_run": finished - began}


def main(case, folder, options="{}"):
    module, _, function = case.partition(":")
    # Before `json` is imported: a library that needs it pays for it.
    figures = cold(function, folder) if module == "cold" else None
    import json
    from pathlib import Path

    if figures is None:
        measure = getattr(import_module(f"bench.{module}"), function)
        figures = measure(Path(folder), **json.loads(options))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
