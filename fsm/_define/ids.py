"""The ids of a handler's calls: a digest of the name and arguments, and a count of equal calls.

A handler that runs again therefore comes to the same ids, and gets the results that the log has.
"""

import threading
from collections.abc import Iterable


class CallIds:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._used: set[str] = set()
        self._next: dict[str, int] = {}  # by digest: no lower count is free

    def new(self, digest: str) -> str:
        with self._lock:
            count = self._next.get(digest, 0)
            while (call := f"{digest}.{count}") in self._used:
                count += 1
            self._used.add(call)
            self._next[digest] = count + 1
            return call

    def skip(self, calls: Iterable[str]) -> int:
        """For calls that the handler will not come to. Gives how many of the ids were free."""
        with self._lock:
            before = len(self._used)
            self._used.update(calls)
            return len(self._used) - before

    def free(self, *calls: str) -> None:
        """So that trying one of these again is the same call."""
        with self._lock:
            for call in calls:
                digest, _, count = call.partition(".")
                self._used.discard(call)
                self._next[digest] = min(self._next.get(digest, 0), int(count or 0))
