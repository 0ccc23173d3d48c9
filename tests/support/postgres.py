"""A throw-away PostgreSQL server on loopback, and what may stand between it and a client.

with PostgresServer() as server:
    url = server.new_database()
"""

import itertools
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

PASSWORD = "s3cret-of-the-test-server"
USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root


def _binaries():
    """The folder of `initdb`: on PATH, or where Debian keeps its newest version."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if newest := max(installed, key=lambda path: float(path.parts[-3]), default=None):
        return newest.parent
    raise RuntimeError("PostgreSQL is not installed: no initdb on PATH or in /usr/lib/postgresql")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def sql(location, statement):
    import psycopg

    with psycopg.connect(location, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def at_port(location, port):
    return re.sub(r"(?<=@127\.0\.0\.1:)\d+", str(port), location)


class PostgresServer:
    def __init__(self, **settings):
        self._settings = "".join(f" -c {name}={value}" for name, value in settings.items())

    def __enter__(self):
        self._binaries = _binaries()
        self._folder = Path(tempfile.mkdtemp(prefix="fsm-postgres-"))
        self._numbers = itertools.count(1)
        self.port = _free_port()
        try:
            (self._folder / "password").write_text(PASSWORD)
            if USER:
                for path in self._folder, self._folder / "password":
                    shutil.chown(path, USER)
            options = "-U fsm -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            self._run("initdb", *options.split())
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.stop("immediate")
        shutil.rmtree(self._folder)

    @property
    def is_running(self):
        return (self._folder / "data/postmaster.pid").exists()

    def url(self, database="postgres"):
        return f"postgresql://fsm:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''{self._settings}"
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
            user=USER,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            log = self._folder / "server.log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text() if log.exists() else ''}")


@contextmanager
def pgbouncer(server, **settings):
    """Runs PgBouncer in front of `server`, and yields its port."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed"
    port = _free_port()
    settings |= {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "any",
        "log_connections": 0,
        "log_disconnections": 0,
    }
    lines = [
        "[databases]",
        f"* = host=127.0.0.1 port={server.port} user=fsm password={PASSWORD}",
        "[pgbouncer]",
        *(f"{name} = {value}" for name, value in settings.items()),
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        print(*lines, sep="\n", file=config, flush=True)
        if USER:
            shutil.chown(config.name, USER)
        command = [program, config.name]
        with subprocess.Popen(command, user=USER, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield port
            finally:
                process.kill()


class Network(socketserver.ThreadingTCPServer):
    """Forwards to the server at `location`. Clients that connect to `url` meet its faults."""

    def __init__(self, location):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"{at_port(location, self.server_address[1])}?sslmode=disable"
        self.silent = False  # while true, all that is sent vanishes
        self.struck = threading.Event()
        self._upstream = "127.0.0.1", urlsplit(location).port
        self._sockets, self._trigger, self._delivered = [], None, False
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def cut_at(self, trigger, *, delivered):
        """Drops the next client that sends these bytes, unknown to the server."""
        self._trigger, self._delivered = trigger, delivered

    def cut(self):
        """Ends every connection, at both ends."""
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def finish_request(self, client, _):
        upstream = socket.socket()
        self._sockets += client, upstream
        with suppress(OSError):
            upstream.connect(self._upstream)
            while data := (source := select.select([client, upstream], [], [])[0][0]).recv(1 << 20):
                if self._trigger and source is client and self._trigger in data:
                    self._trigger = None
                    if self._delivered:
                        upstream.sendall(data)
                        upstream.recv(1 << 20)
                    return self.struck.set()
                if not self.silent:
                    (upstream if source is client else client).sendall(data)
        return upstream.close()

    def server_close(self):
        self.shutdown()
        self.cut()
        super().server_close()
        for end in self._sockets:
            end.close()
