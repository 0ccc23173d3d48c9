"""The case that every library runs: a line of stages, with or without gates."""

from functools import partial
from importlib import import_module

from . import probes
from .work import Work

_WARM_UPS = 5, 15  # stages. The commits of these two runs are counted, so no timed run is traced


def run(folder, *, subject, setting, stages, gated=False):
    library = import_module(f"bench.subjects.{subject}")
    commits, peaks, sizes = probes.Commits(), [], []

    def once(stages):
        work = Work(stages, gated=gated)
        seconds, outputs = probes.timed(prepare(work))
        work.check(outputs)
        peaks.append(probes.peak_bytes())
        sizes.append(stages)
        return seconds

    with probes.on_connecting(commits.watch), library.opened(folder, setting) as prepare:
        few, more = (commits.during(partial(once, n)) for n in _WARM_UPS)
        commits.stop()
        seconds = probes.typical(lambda: once(stages))
    warm, first = peaks[len(_WARM_UPS) - 1 : len(_WARM_UPS) + 1]
    return {
        "rate": stages / seconds,
        "commits": (more - few) / (_WARM_UPS[1] - _WARM_UPS[0]),
        "disk": probes.disk_bytes(folder) / sum(sizes),
        "peak": first,
        "grown": first - warm,
    }
