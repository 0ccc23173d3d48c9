"""Where a stage's time and bytes go, and the time of importing."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import fsm

from . import probes
from .subjects import ours
from .work import OUTPUT_BYTES, Work

STORE = "The store: the commit, or the read"
# A moment belongs to the innermost frame whose module begins with one of these; the first wins.
PARTS = {
    "transitions.": "Deciding in `transitions`",
    "fsm._machine.guards.": "The guards that it calls",
    "fsm._machine.": "The rest of the machine",
    "fsm._log.": "Encoding or decoding, and the hash chain",
    "fsm.adapters.": STORE,
    "fsm.": "The runner",
    "bench.": "The stages, and this profiler",
}
_INTERVAL = 0.001
_STARTS = {
    "`import fsm`": "import fsm",
    "To a first run on a new SQLite store": """import fsm, fsm.adapters
with fsm.adapters.open_store("runs.db") as store:
    fsm.run(fsm.Workflow("one", [fsm.Stage("only", lambda attempt: "done")]), store)""",
}
_NAMED_PACKAGES = "fsm", "transitions", "attr", "cattrs", "sqlite_utils", "click", "filelock"


def time_spent(folder, *, size):
    """Seconds a stage, by part, for each of three activities."""
    figures = {}
    for setting, activity in ("memory", "In memory"), ("default", "On SQLite"):
        with ours.store_in(folder, setting) as store:
            ours.prepare(store, Work(15))()
            work = Work(size)
            figures[activity] = _by_part(ours.prepare(store, work), store, work)
    with ours.store_in(folder, "default") as store:

        def load():
            return ours.outputs(fsm.load(store, work.id))

        load()
        figures["Loading"] = _by_part(load, store, work, repeats=5)
    return {
        f"{activity}/{part}": spent[part] / size
        for activity, spent in figures.items()
        for part in PARTS.values()
    }


def _by_part(function, store, work, repeats=1):
    """The store is timed, since a signal cannot see into a sync. The rest is shared by samples."""
    in_store = []

    def clocked(method):
        def call(*args, **options):
            began = time.perf_counter()
            try:
                return method(*args, **options)
            finally:
                in_store.append(time.perf_counter() - began)

        return call

    store.append, store.read = clocked(store.append), clocked(store.read)
    with _sampling() as samples:
        seconds, runs = probes.timed(lambda: [function() for _ in range(repeats)])
    work.check(runs[-1])
    del samples[STORE]
    rest = (seconds - sum(in_store)) / repeats
    spent = Counter({part: rest * count / samples.total() for part, count in samples.items()})
    spent[STORE] = sum(in_store) / repeats
    return spent


@contextmanager
def _sampling():
    """Counts where a timer finds the stack. A tracing profiler would inflate the small calls."""
    samples = Counter()
    signal.signal(signal.SIGALRM, lambda _, frame: samples.update([_part_of(frame)]))
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL, _INTERVAL)
    try:
        yield samples
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _part_of(frame):
    module = f"{frame.f_globals.get('__name__')}."
    parts = (part for prefix, part in PARTS.items() if module.startswith(prefix))
    return next(parts, None) or _part_of(frame.f_back)


def bytes_kept(folder, *, size):
    """Bytes a stage in a SQLite file, by what they are for."""
    with ours.store_in(folder, "default") as store:
        work = Work(size)
        work.check(ours.prepare(store, work)())
        first, *later = store.read(work.id)
    kept = Counter({"The output": OUTPUT_BYTES * size, "The workflow, in event 1": len(first)})
    for line in later:
        for key, value in json.loads(line).items():
            kept[f"Events: `{key}`"] += len(json.dumps({key: value}, separators=(",", ":"))) - 1
    kept["Events: `input`"] -= kept["The output"]
    kept["SQLite's own, and unused space"] = probes.disk_bytes(folder) - kept.total()
    return {f"On SQLite/{part}": count / size for part, count in kept.items()}


def import_time(folder):
    """Seconds of importing by package, as `python -X importtime` has them."""
    started = _own_times("pass", folder)
    spent = {activity: Counter() for activity in _STARTS}
    for activity, code in _STARTS.items():
        for module, seconds in _own_times(code, folder).items():
            if module not in started:
                spent[activity][_package_of(module)] += seconds
    parts = [part for part, _ in sum(spent.values(), Counter()).most_common()]
    return {f"{activity}/{part}": spent[activity][part] for activity in spent for part in parts}


def _package_of(module):
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return "The standard library"
    return f"`{package}`" if package in _NAMED_PACKAGES else "Other packages"


def _own_times(code, folder):
    command = [sys.executable, "-X", "importtime", "-c", code]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    rows = (line.removeprefix("import time:").split("|") for line in printed.splitlines()[1:])
    return {module.strip(): int(own) / 1e6 for own, _, module in rows}
