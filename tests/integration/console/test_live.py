"""A browser at a phone's width, `fsm serve` and `fsm worker`, each in a process of its own."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import fsm
from fsm.adapters import open_store
from fsm.ports.read import view
from support.console import chromium, command
from support.postgres import PostgresServer

expect.set_options(timeout=60_000)

PROGRAM = """
import fsm

@fsm.effect(approval=True)
def refund(order):
    with open("refunds", "a") as ledger:
        ledger.write(f"{order}\\n")

def work(attempt):
    if attempt.item == "slow":
        return open("go").read()
    return refund(attempt.item)

orders = ["slow", *(f"order-{n}" for n in range(40))]
flow = fsm.Workflow("shop", [fsm.Stage("refund", work, each=lambda _: orders)])
"""


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "runs.db")
    else:
        with PostgresServer(fsync="off") as server:
            yield server.new_database()


def test_forty_items_are_approved_at_once_while_the_worker_is_busy_with_another(location, tmp_path):
    (tmp_path / "shop.py").write_text(PROGRAM)
    os.mkfifo(tmp_path / "go")
    exec(PROGRAM, program := {"__name__": "shop"})
    working = [sys.executable, "-m", "fsm.adapters._cli", "worker", "shop:flow"]
    with ExitStack() as stack:
        store = stack.enter_context(open_store(location))
        fsm.start(program["flow"], store, run_id="r")
        worker = stack.enter_context(
            subprocess.Popen([*working, "--store", location], cwd=tmp_path)
        )
        stack.callback(worker.kill)
        _, address = stack.enter_context(command("--store", location, cwd=tmp_path))
        page = stack.enter_context(chromium()).new_page(viewport={"width": 360, "height": 740})

        def look_at(name):
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

        page.goto(address)
        expect(page.locator(".reason")).to_contain_text("40 stopped in shop")
        look_at("inbox")
        page.get_by_role("link", name="r", exact=True).click()
        page.check("[value=approve]")
        page.check("[name=alike]")
        page.fill("[name=by]", "Ada")
        look_at("answer")
        page.get_by_role("button", name="Send the answer").click()
        expect(page.locator("h1")).to_have_text("Approve: 40 items in run r?")
        expect(page.locator("#covered li")).to_have_count(40)
        look_at("sure")
        page.get_by_role("button", name="Yes, approve").dblclick()
        expect(page.get_by_text("Your answer is recorded for all 40")).to_be_visible()
        look_at("recorded")
        (tmp_path / "go").write_text("done")
        expect(page.locator("h1 .pill")).to_have_text("done")

        assert len({given.at for given in view(store, "r").answers}) == 1
    assert sorted((tmp_path / "refunds").read_text().split()) == sorted(program["orders"][1:])
