"""Writes docs/report.png. Run it with PYTHONPATH=tests."""

from pathlib import Path

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.console import chromium
from support.told import ticket

if __name__ == "__main__":
    with open_store("memory:") as store, fake_clock(), chromium() as browser:
        ticket(store)
        page = browser.new_page(viewport={"width": 1100, "height": 1000})
        page.set_content(fsm.report(store, "r", format="html"))
        page.screenshot(path=Path(__file__).parents[3] / "docs/report.png")
