"""A batch through an outage and through rate limits, with worker processes and OpenAI's client.

`python -m bench.unattended` prints its table, in about five minutes.
"""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import fsm
from fsm.adapters import open_store

ROOT = Path(__file__).parents[1]
ANSWER = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}}]}


class Provider(ThreadingHTTPServer):
    """Goes down for `outage` seconds once it has served `after`, and takes `limit` a second."""

    request_queue_size = 256

    def __init__(self, outage=0, after=0, limit=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.outage, self.after, self.limit = outage, after, limit
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.arrivals, self.served, self.back_at, self.lock = [], [], None, threading.Lock()

    def status(self):
        with self.lock:
            self.arrivals.append(now := time.monotonic())
            if self.back_at is None and len(self.served) >= self.after:
                self.back_at = now + self.outage
            if now < (self.back_at or 0):
                return 503
            if self.limit and sum(now - at < 1 for at in self.served) >= self.limit:
                return 429
            self.served.append(now)
            return 200

    def busiest_second(self):
        return max(sum(0 <= later - at < 1 for later in self.arrivals) for at in self.arrivals)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if (status := self.server.status()) == 200:
            time.sleep(0.05)  # the model thinks
        body = json.dumps(ANSWER if status == 200 else {"error": {"message": "no"}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


async def summarise(attempt):
    messages = [{"role": "user", "content": attempt.run_id}]
    reply = await attempt.context.chat.completions.create(model="m", messages=messages)
    return reply.choices[0].message.content


def workflow(per_minute=None):
    service = fsm.Service("provider", per_minute=per_minute)
    return fsm.Workflow("batch", fsm.Stage("summarise", summarise, uses=service))


def work(location, url, per_minute):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
    with open_store(location) as store:
        fsm.Worker(store, workflow(per_minute), context=client).run(until_idle=True)


@contextmanager
def process(call):
    child = subprocess.Popen(
        [sys.executable, "-c", f"from bench.unattended import *; {call}"], cwd=ROOT
    )
    try:
        yield child
    finally:
        child.send_signal(signal.SIGKILL)
        child.wait()


def batch(location, documents, *, workers=1, per_minute=None, **trouble):
    """One run for each document, on a new store."""
    with ExitStack() as stack:
        store, provider = stack.enter_context(open_store(location)), Provider(**trouble)
        threading.Thread(target=stack.enter_context(provider).serve_forever, daemon=True).start()
        stack.callback(provider.shutdown)
        for _ in range(documents):
            fsm.start(workflow(per_minute), store)
        call = f"work({location!r}, {provider.url!r}, {per_minute})"
        for child in [stack.enter_context(process(call)) for _ in range(workers)]:
            assert child.wait(timeout=600) == 0
        return {
            "done": len(fsm.find(store, status="done")),
            "requests": len(provider.arrivals) / documents,
            "seconds": provider.arrivals[-1] - provider.arrivals[0],
            "busiest": provider.busiest_second(),
        }


CASES = {
    "A 60-second outage, after 100 documents": {"outage": 60, "after": 100},
    "A limit of 20 a second, undeclared": {"limit": 20},
    "Two workers, with `per_minute=1200`": {"workers": 2, "per_minute": 1200},
}


def main():
    sys.path.append(str(ROOT / "tests"))
    from support.postgres import PostgresServer

    with PostgresServer() as server, TemporaryDirectory() as folder:
        stores = {
            "SQLite": lambda: f"{folder}/{time.monotonic()}.db",
            "PostgreSQL": server.new_database,
        }
        for name, new in stores.items():
            for case, options in CASES.items():
                row = "| {} | {} | {done} | {requests:.2f} | {busiest} | {seconds:.0f} |"
                print(row.format(case, name, **batch(new(), 500, **options)), flush=True)


if __name__ == "__main__":
    main()
