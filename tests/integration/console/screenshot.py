"""Writes docs/console.png. Run: PYTHONPATH=tests python tests/integration/console/screenshot.py"""

from pathlib import Path

from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.console import busy_day, chromium, serving

if __name__ == "__main__":
    with open_store("memory:") as store, fake_clock() as clock:
        busy_day(store, clock)
        with serving(store, ".fsm/runs.db") as address, chromium() as browser:
            page = browser.new_page(viewport={"width": 960, "height": 600})
            page.goto(address)
            page.screenshot(path=Path(__file__).parents[3] / "docs/console.png", full_page=True)
