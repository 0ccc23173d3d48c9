"""Runs agent.py against shop.py in a temporary folder, kills it once, and tells the story."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import click
from shop import Shop

AGENT = Path(__file__).resolve().with_name("agent.py")
OPENING = """\
A customer's teapot arrived broken, and a support agent is to refund it.
The agent is a real process. It calls a scripted model and a shop over HTTP, on this machine.
Three things will go wrong."""
TROUBLES = {
    "outage": "1. An outage. The model goes down, so the agent waits and tries again.",
    "kill": "2. kill -9, at the worst moment: the shop has paid, and the agent has not heard back.",
    "bad answer": "3. A bad answer. A check rejects it, and the agent begins a new attempt.",
}
RESTART = "   The same program is started again. It has the earlier answers in its log."


class Demo:
    def __init__(self, folder):
        self.folder, self.began, self.process = folder, time.monotonic(), None

    def see(self, who, what):
        click.echo(f"{time.monotonic() - self.began:7.1f}s  {who:<6} {what}")

    def trouble(self, name):
        narrate(TROUBLES[name])
        if name == "kill":
            self.process.kill()
            self.process.wait()

    def run_agent(self, shop, expect):
        self.process = subprocess.Popen(
            [sys.executable, AGENT, shop.url],
            cwd=self.folder,
            env=os.environ | {"no_proxy": "127.0.0.1"},
            stdout=subprocess.PIPE,
            text=True,
        )
        printed, _ = self.process.communicate()
        if self.process.returncode != expect:
            sys.exit(f"The agent exited with {self.process.returncode}, not {expect}.\n{printed}")
        return printed.strip()

    def play(self, shop):
        click.secho(f"{OPENING}\n", fg="cyan")
        self.run_agent(shop, expect=-signal.SIGKILL)
        self.see("agent", f"process {self.process.pid} is killed")
        narrate(RESTART)
        reply = self.run_agent(shop, expect=0)
        self.see("agent", f'ends with "{reply}"')
        narrate(f"Read the agent in {os.path.relpath(AGENT)}, or write one with docs/tutorial.md.")
        click.secho("Counted by the server:", bold=True)
        for what, count in counts(shop).items():
            click.echo(f"  {what:<36}{count}")


def counts(shop):
    return {
        "Model requests that failed": shop.failed,
        "Model answers paid for twice": shop.answered.total() - len(shop.answered),
        "Refunds that the model asked for": shop.refunds_asked_for,
        "Refunds paid": len(shop.refunds),
        "People called": shop.people_called,
    }


def narrate(text):
    click.secho(f"\n{text}\n", fg="cyan")


def main():
    with tempfile.TemporaryDirectory(prefix="fsm-demo-") as folder:
        demo = Demo(folder)
        with Shop(demo.see, demo.trouble) as shop:
            threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
            try:
                demo.play(shop)
            finally:
                shop.shutdown()


if __name__ == "__main__":
    main()
