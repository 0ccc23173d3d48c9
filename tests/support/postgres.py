"""A throw-away PostgreSQL server on loopback.

with PostgresServer() as server:
    url = server.new_database()
"""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-of-the-test-server"


def _binaries():
    """The folder of `initdb`: on PATH, or where Debian keeps its newest version."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if newest := max(installed, key=lambda path: float(path.parts[-3]), default=None):
        return newest.parent
    raise RuntimeError("PostgreSQL is not installed: no initdb on PATH or in /usr/lib/postgresql")


class PostgresServer:
    def __enter__(self):
        self._binaries = _binaries()
        self._folder = Path(tempfile.mkdtemp(prefix="fsm-postgres-"))
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        try:
            (self._folder / "password").write_text(PASSWORD)
            if self._user:
                for path in self._folder, self._folder / "password":
                    shutil.chown(path, self._user)
            options = "-U fsm -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            self._run("initdb", *options.split())
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://fsm:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        import psycopg

        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._run("pg_ctl", "start", "--wait", "-l", "server.log", "-o", options)

    def stop(self, mode="fast"):
        """With mode "immediate", the server ends as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._binaries / program, "-D", self._folder / "data", *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            log = self._folder / "server.log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text() if log.exists() else ''}")
