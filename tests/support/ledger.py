"""What really happened, kept outside the store so that the store can be held against it."""

import json


class Ledger:
    """An append-only file that any process may write to. A line torn by a kill is skipped."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def add(self, sort, **details):
        with self.path.open("ab", buffering=0) as file:
            file.write(b"\n" + json.dumps({"sort": sort, **details}).encode())

    def read(self, sort=None):
        whole = (line for line in self.path.read_bytes().splitlines() if line.endswith(b"}"))
        return [entry for entry in map(json.loads, whole) if sort in (None, entry["sort"])]
