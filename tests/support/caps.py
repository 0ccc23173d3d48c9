"""Work in a child process that may use only so much memory and processor time."""

import resource
from pathlib import Path

from support.stores import forking


def capped(work, *, megabytes=500, seconds=20):
    """Fails unless `work()` returns. `megabytes` is address space beyond what is in use now."""

    def main():
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (megabytes << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        work()

    child = forking.Process(target=main)
    child.start()
    child.join()
    assert child.exitcode == 0
