"""Runs workflow.yaml through the real command line, on SQLite, in a temporary folder.

On the way it meets a rate limit, a draft that fails its check, a kill, and an approval.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import click
from shop import LIMIT, PAGES, WINDOW, Shop

ESCALATED = 3


class Demo:
    def __init__(self, folder):
        self.folder = folder
        self.process = None

    def fsm(self, *words, expect=0):
        click.secho(f"$ fsm {shlex.join(words)}", bold=True)
        environment = {name: value for name, value in os.environ.items() if name != "FSM_STORE"}
        command = [sys.executable, "-m", "fsm.adapters._cli", *words]
        with subprocess.Popen(command, cwd=self.folder, env=environment) as self.process:
            code = self.process.wait()
        if code != expect:
            sys.exit(f"The demo expected exit code {expect}, and got {code}.")

    def play(self, shop):
        narrate(
            f"A shop's API allows {LIMIT} requests in {WINDOW:g} seconds, and its {PAGES} pages "
            "overlap.\nWe make a sales report from it, and kill -9 the run during the review."
        )
        shop.on_ledger = lambda: self.process.kill()
        start = "run", "workflow.yaml", "--id", "demo", "--input", f"shop={shop.url}"
        self.fsm(*start, expect=-signal.SIGKILL)
        shop.on_ledger = lambda: None
        if sys.stderr.isatty():  # the killed process left its live row, and the cursor hidden
            click.echo("\r\x1b[2K\x1b[?25h", err=True, nl=False)

        narrate("Killed. A new process repeats only the review, then rests before publishing.")
        self.fsm("resume", "demo", expect=ESCALATED)

        narrate("Publishing cannot be undone, so it waits for a person. We approve.")
        self.fsm("resolve", "demo", "approve")
        click.echo()
        self.fsm("resume", "demo")

        narrate(
            f"Through all that, the shop served {len(shop.served)} pages of {PAGES}.\n"
            "The workflow is in specs/examples/demo/. Start your own with `fsm init`."
        )


def narrate(text):
    click.secho(f"\n{text}\n", fg="cyan")


def main():
    with tempfile.TemporaryDirectory(prefix="fsm-demo-") as folder, Shop() as shop:
        for name in "workflow.yaml", "steps.py":
            shutil.copy(Path(__file__).with_name(name), folder)
        threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
        try:
            Demo(folder).play(shop)
        finally:
            shop.shutdown()


if __name__ == "__main__":
    main()
