"""A console on loopback, and a store with a day's trouble in it."""

import html
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import fsm
from fsm.adapters import open_store

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "this needs chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def command(*options, **how):
    """`fsm serve` in a process of its own. Gives that, and the address that it printed."""
    words = [sys.executable, "-m", "fsm.adapters._cli", "serve", *map(str, options)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **how) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def serving(store, location="runs.db", port=0):
    """The same server in a thread, which starts sooner and shares a fake clock."""
    from fsm.adapters._console.server import listening

    with listening(store, location, port) as (address, server, listener):
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def client_for(address):
    import httpx

    origin = f"http://{urlsplit(address).netloc}"
    return httpx.Client(base_url=address, headers={"Origin": origin}, trust_env=False, timeout=30)


def fields_of(response):
    """The hidden fields of a page's first form, and the value of its button."""
    form = response.text.partition("</form>")[0]
    found = re.findall(r'(?:type="hidden"|<button [^>]*) name="([\w-]+)" value="(.*?)"', form)
    fields = {name: [html.unescape(v) for n, v in found if n == name] for name, _ in found}
    return {name: values if values[1:] else values[0] for name, values in fields.items()}


def form_of(client, run_id="r", **fields):
    page = client.get("answer", params={"id": run_id})
    return fields_of(page) | {"answer": "retry", "by": "Ada"} | fields


def words(response):
    text = re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", "", response.text)
    return " ".join(html.unescape(text).split())


def fails(reason, kind="permission"):
    """Work that fails until it is given a note, and then gives the note and the inputs."""

    def work(attempt):
        if attempt.tactic == "guided":
            return {"note": attempt.feedback, **attempt.inputs}
        raise fsm.StageError(kind, reason)

    return work


def _copy(source, target):
    """The one run as it is just now, with nobody holding it."""
    (run,) = source.select_runs()
    target.append(run, source.read(run.run_id), expected=0)
    for name, text in source.shared_records().items():
        target.update_record(name, lambda _, text=text: text)


def orphan(store, run_id, workflow="flow", stage="work"):
    with open_store("memory:") as other:
        flow = fsm.Workflow(workflow, [fsm.Stage(stage, lambda _: _copy(other, store))])
        fsm.run(flow, other, run_id=run_id)


def outage(store, clock, *run_ids, workflow="flow", alone=False):
    """Leaves these runs waiting for a service that they have found to be down."""
    other, copied = open_store("memory:"), []

    def ask(attempt):
        if attempt.run_id not in copied:
            raise fsm.StageError("transient", "503 Service Unavailable")

    def watch(move):
        if move.wait_until and move.run_id not in copied and clock.now() > began + 120:
            copied.append(move.run_id)
            _copy(other, store)

    flow = fsm.Workflow(workflow, [fsm.Stage("ask", ask, uses=fsm.Service("openai"))])
    for run_id in run_ids:
        began = clock.now()
        for _ in range(0 if alone else 2):
            witness = fsm.Stepper(flow, other)
            witness.perform(witness.actions()[0])
            other.delete(witness.run_id)
        fsm.run(flow, other, run_id=run_id, on_transition=watch)
        other.delete(run_id)


def busy_day(store, clock):
    def draft(attempt):
        attempt.spend(cost=0.031, tokens=2400)
        clock.advance(20)
        order = attempt.inputs["order"]
        if order % 7 == 3 and attempt.number == 1:
            raise TimeoutError("the model did not answer within 60 seconds")
        sorry = "We are sorry that it arrived broken. " if attempt.feedback or order % 3 else ""
        return f"Dear customer,\n\n{sorry}We have refunded order {order} in full.\n\nThe shop"

    def is_kind(attempt):
        return fsm.Verdict("sorry" in attempt.output, "the reply does not apologise")

    def refund(attempt):
        if attempt.inputs["order"] % 9 == 4:
            raise fsm.StageError("permission", "403 Forbidden: the payments key has expired")
        return "refunded"

    def totals(attempt):
        attempt.spend(cost=0.12, tokens=9000)
        return {"total": 1180, "lines": [400, 650]}

    def adds_up(attempt):
        return fsm.Verdict(False, "the lines add up to 1,050, but the total is 1,180")

    def support(approval):
        reply = fsm.Stage("reply", draft, verify=[is_kind], approval=approval)
        return fsm.Workflow("support", [fsm.Stage("refund", refund), reply])

    for order in range(4100, 4220):
        flow = support("after" if order in (4182, 4203) else None)
        fsm.run(flow, store, run_id=f"ticket-{order}", inputs={"order": order})
        clock.advance(70)
    invoices = fsm.Workflow("invoices", [fsm.Stage("extract", totals, verify=[adds_up])])
    fsm.run(invoices, store, run_id="invoice-882")
    clock.advance(600)
    orphan(store, "invoice-883", "invoices", "extract")
    clock.advance(200)
    outage(store, clock, "digest-1", "digest-2", "digest-3", workflow="digest")
