"""The console in headless Chromium."""

import asyncio
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import fsm
from fsm.adapters import load_workflow
from fsm.ports.read import view
from support.console import busy_day, chromium, fails, orphan, outage, serving
from support.reported import HTML
from support.repositories import NO_CONFIGURATION, git, repository

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """Afterwards checks that it asked nothing of any other server, and that no script failed."""
    page, requests, errors = browser.new_page(base_url=address), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: "Failed to load" in said.text or errors.append(said.text))
    yield page
    page.close()
    assert ([url for url in requests if not url.startswith(address)], errors) == ([], [])


@pytest.fixture
def start(memory):
    """Starts runs of these stages, and gives what carries one on."""

    def start(*stages, ids=("r",), **policy):
        flow = fsm.Workflow("flow", stages, fsm.Policy(**policy))
        for run_id in ids:
            fsm.run(flow, memory, run_id=run_id)
        return lambda run_id=ids[0]: fsm.run(flow, memory, run_id=run_id)

    return start


def offered(page):
    return page.locator(".offer b").all_inner_texts()


def send(page, label, **fields):
    page.locator(".offer", has=page.get_by_text(label, exact=True)).click()
    for name, text in fields.items():
        page.locator(f"[name={name}]:visible").first.fill(text)
    press(page, "Send the answer")


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def confirm(page, question):
    expect(page.locator("h1")).to_have_text(question)
    press(page, "Yes,")


def look_again(page):
    """As the page does every two seconds."""
    page.evaluate("look()")


def given(store, run_id="r"):
    return [(said.choice, said.by, said.note) for said in view(store, run_id).answers]


def test_the_inbox_groups_by_cause_with_the_longest_wait_first(page, memory, clock, start):
    page.goto("")
    expect(page.locator("h1")).to_have_text("No runs yet")
    start(fsm.Stage("pay", fails("no key")), ids=["c"])
    clock.advance(60)
    start(fsm.Stage("post", str, approval="before"), ids=["b"])
    clock.advance(60)
    start(fsm.Stage("pay", fails("no key")), ids=["a"])
    start(fsm.Stage("fine", str), ids=["done"])
    orphan(memory, "lost")
    outage(memory, clock, "patient")
    fsm.start(fsm.Workflow("idle", [fsm.Stage("s", str)]), memory)

    expect(page.locator("h1")).to_have_text("3 runs need an answer")  # by itself
    expect(page.locator("h2")).to_contain_text(
        ["openai is down", "Permission required", "Approval required", "Orphaned"]
    )
    assert page.locator("header .pill").all_inner_texts() == ["permission"]  # none for an approval
    assert page.locator(".lines a").all_inner_texts() == ["c", "a", "b", "lost"]
    expect(page.locator(".notice")).to_contain_text("No worker is running for idle")
    page.locator(".alert").get_by_text("1 run").click()
    expect(page.locator("tbody tr")).to_contain_text(["for openai; wakes"])
    page.get_by_text("patient").click()
    expect(page.locator(".notice")).to_contain_text("for the service 'openai'")


def test_a_retry_with_a_note_and_inputs_by_keyboard_alone(page, memory, start):
    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("s => document.activeElement.matches(s)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    go_on = start(fsm.Stage("pay", fails("no key")))
    page.goto("")
    tab_to(".lines a")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert offered(page) == ["Retry", "Give the output", "Skip", "Abort"]
    tab_to("[name=answer]")
    page.keyboard.press("Space")
    for name, text in ("inputs", '{"key": 7}'), ("note", "Use this\nkey"), ("by", "Ada"):
        tab_to(f"[name={name}]")
        page.keyboard.type(text)
    page.evaluate("addEventListener('submit', () => { window.wasSent = true; })")
    page.keyboard.press("Enter")  # in "Your name"
    assert not page.evaluate("window.wasSent")
    tab_to("button.primary")
    page.keyboard.press("Enter")

    expect(page.locator("#answers")).to_contain_text("Ada answered retry")
    expect(page.locator("#standing")).to_contain_text("Or leave that to a worker")
    assert given(memory) == [("retry", "Ada", "Use this\nkey")]
    assert go_on().outputs["pay"]["key"] == 7
    page.reload()
    expect(page.locator("[name=by]")).to_have_value("Ada")


@contextmanager
def worker(store, flow):
    async def work():
        async with fsm.Worker(store, flow):
            await asyncio.to_thread(stop.wait)

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        working = pool.submit(lambda: asyncio.run(work()))
        try:
            yield
        finally:
            stop.set()
            working.result()


def test_a_worker_picks_up_what_is_approved(page, memory):
    def draft(attempt):
        attempt.spend(cost=0.25, tokens=900)
        return "Dear customer"

    flow = fsm.Workflow("flow", [fsm.Stage("a", draft, approval="after"), fsm.Stage("b", str)])
    fsm.run(flow, memory, run_id="r")
    with worker(memory, flow):
        page.goto("")
        expect(page.get_by_text("Workers are running for flow")).to_be_visible()
        page.goto("answer?id=r")
        assert offered(page) == ["Approve", "Retry", "Edit and accept", "Skip", "Abort"]
        expect(page.locator("h1")).to_contain_text("cost 0.25, 900 tokens")
        expect(page.locator("#waiting")).to_have_text("Dear customer")
        expect(page.get_by_text("A worker will pick it up")).to_be_visible()
        send(page, "Approve")
        expect(page.locator("h1 .pill")).to_have_text("done")


@pytest.mark.parametrize(
    "output", ["\n one </textarea>\n", {"total": [1, "é"]}, "a\r\nb\x1b\u202e", "12"]
)
def test_the_editor_gives_back_exactly_what_it_was_not_told_to_change(page, start, output):
    go_on = start(fsm.Stage("s", lambda _: output, approval="after"))
    page.goto("answer?id=r")
    send(page, "Edit and accept")

    assert go_on().outputs == {"s": output}


def test_an_edit_that_is_not_json_is_kept_to_be_mended(page, start):
    go_on = start(fsm.Stage("s", lambda _: {"n": b"1"}, verify=[lambda _: False]))
    page.goto("answer?id=r")
    assert offered(page) == ["Retry", "Accept", "Edit and accept", "Skip", "Abort"]
    expect(page.locator(".tried li")).to_contain_text(["attempt 1", "attempt 2", "attempt 3"])
    send(page, "Edit and accept", output='{"n": 2')

    expect(page.get_by_role("alert")).to_contain_text("the output must be JSON")
    expect(page.locator("[name=output]")).to_have_value('{"n": 2')
    send(page, "Edit and accept", output='{"n": 2}')
    assert go_on().outputs == {"s": {"n": 2}}


def test_what_cannot_be_undone_asks_first(page, memory, start):
    go_on = start(fsm.Stage("a", fails("no key")), fsm.Stage("b", fails("no key")))
    page.goto("answer?id=r")
    send(page, "Abort", note="never mind", by="Ada")
    page.get_by_text("Cancel").click()
    expect(page.locator("[name=note]").first).to_have_value("never mind")
    assert given(memory) == []
    send(page, "Skip", note="one\ntwo")
    confirm(page, "Skip: a in run r?")
    assert go_on().escalation.stage == "b"

    page.goto("answer?id=r")
    send(page, "Abort")
    confirm(page, "Abort: run r?")
    assert given(memory) == [("skip", "Ada", "one\ntwo"), ("abort", "Ada", "")]
    assert page.locator("form").count() == 0


def test_a_rollback_warns_of_what_will_run_again(page, memory, start):
    start(fsm.Stage("a", str), fsm.Stage("b", str), fsm.Stage("pay", str, idempotent=False))
    page.goto("answer?id=r")
    page.locator("summary", has_text="Roll back").click()
    page.select_option("[name=stage]", "b")
    page.fill("[name=by]", "Ada")
    press(page, "Roll back")
    expect(page.locator("#covered :is(h3, li)")).to_contain_text(
        ["Will be done again", "b", "pay", "Will run again, though it is not idempotent", "pay"]
    )
    confirm(page, "Roll back: run r, to b?")

    assert (given(memory), [*fsm.load(memory, "r").outputs]) == ([("rollback", "Ada", "")], ["a"])


@pytest.mark.parametrize(
    ("answer", "fields", "result", "calls"),
    [("It happened", {"result": "by hand"}, "by hand", 1), ("It did not happen", {}, "paid", 2)],
)
def test_an_unknown_effect_is_settled(page, start, clock, answer, fields, result, calls):
    made = []

    @fsm.effect
    def refund(order: int) -> str:
        made.append(order)
        if len(made) == 1:
            raise TimeoutError("no reply")
        return "paid"

    go_on = start(fsm.Stage("s", lambda _: refund(7)))
    page.goto("answer?id=r")
    assert page.locator(".offer :checked").count() == 0
    send(page, answer, **fields)
    confirm(page, f"{answer}: s in run r?")

    assert (go_on().outputs["s"], len(made)) == (result, calls)


@pytest.mark.parametrize("within_a_child", [False, True])
def test_items_are_answered_one_by_one_or_together(page, start, within_a_child):
    stage = fsm.Stage("dig", fails("no key"), each=lambda _: ["a", "b", "c", "d"])
    go_on = start(fsm.Stage("outer", fsm.Workflow("child", [stage])) if within_a_child else stage)
    page.goto("answer?id=r")
    page.get_by_role("link", name="c", exact=True).click()
    expect(page.locator("h3:text-is('Item') + pre")).to_have_text("c")
    send(page, "Give the output", output="mine")
    expect(page.get_by_text("3 have stopped")).to_be_visible()
    page.locator("#finished summary").click()
    expect(page.locator("#finished")).to_contain_text(re.compile(r"c accepted\s*mine"))
    send(page, "Retry", note="dig on")
    page.check("[name=alike]")
    send(page, "Skip")
    confirm(page, "Skip: 2 items in run r?")

    outputs = go_on().outputs
    first, *rest = outputs.get("outer", outputs)["dig"]
    assert ("dig on" in first["note"], rest) == (True, [None, "mine", None])


def test_a_task_of_a_team_is_answered(page, start):
    tasks = [fsm.Task("fine", lambda _: 1), fsm.Task("stuck", fails("no key"))]
    go_on = start(fsm.Stage("team", tasks=tasks))
    page.goto("answer?id=r")
    send(page, "Give the output", output="mine")

    assert go_on().outputs == {"team": {"fine": 1, "stuck": "mine"}}


def test_a_group_is_answered_but_for_runs_that_changed_or_were_left_out(page, memory, start):
    stage = fsm.Stage("pay", fails("no key"), each=lambda _: [1, 2])
    go_on = start(stage, ids=["a", "b", "c", "d"])
    page.goto("")
    page.get_by_text("Answer all 4").click()
    assert offered(page) == ["Retry", "Skip", "Abort"]
    page.uncheck("#every")
    for run_id in "abc":
        page.get_by_label(run_id, exact=True).check()
    fsm.resolve(memory, "b", "abort", by="Bob")
    send(page, "Retry", note="new key", by="Ada")
    expect(page.locator("#left-out a")).to_have_text("b")
    fsm.resolve(memory, "c", "abort", by="Bob")
    confirm(page, "Retry: 4 items in 2 runs?")

    expect(page.locator("h1")).to_have_text("Retry: recorded for 2 items in run a")
    expect(page.locator(".notice")).to_contain_text("No worker is running for flow")
    assert [go_on(run).status for run in "abcd"] == ["done", "aborted", "aborted", "escalated"]
    page.locator(".lines").get_by_role("link", name="c").click()
    expect(page.get_by_role("alert")).to_contain_text("Bob answered abort")


def test_a_stale_answer_is_refused_with_what_changed(page, memory, start):
    go_on = start(fsm.Stage("s", lambda a: f"draft {a.number}", approval="after"))
    page.goto("answer?id=r")
    page.locator("[name=note]").first.fill("looks good")
    fsm.resolve(memory, "r", "retry", note="shorter", by="Bob")
    go_on()
    look_again(page)
    expect(page.locator("#changes")).to_contain_text("This run has changed")
    send(page, "Edit and accept", output="my own")

    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("Not recorded: the run has changed.*Bob answered retry.*shorter.*my own", re.S)
    )
    expect(page.locator("#waiting")).to_have_text("draft 2")
    expect(page.locator("[name=note]").first).to_have_value("looks good")
    assert given(memory) == [("retry", "Bob", "shorter")]


def test_what_was_typed_outlasts_a_restart_of_the_console(browser, memory, start):
    start(fsm.Stage("s", fails("no key")))
    with browser.new_page() as page:
        with serving(memory) as address:
            page.goto(f"{address}answer?id=r")
            page.check("[value=retry]")
            page.locator("[name=note]").first.fill("a long thought")
        page.get_by_role("button", name="Send the answer").click()
        expect(page.get_by_role("alert")).to_contain_text("Not sent: this console has stopped")

        with serving(memory, port=urlsplit(address).port) as address:
            page.goto(f"{address}answer?id=r")
            send(page, "Retry", by="Ada")
    assert given(memory) == [("retry", "Ada", "a long thought")]


def test_the_report_follows_a_run_and_keeps_the_readers_place(page, memory, start):
    go_on = start(fsm.Stage("first", str, approval="after"), fsm.Stage("second", lambda _: "end"))
    page.goto("run?id=r")
    report = page.frame_locator("#report:not(.loading)")
    report.locator(".row > summary").last.click()
    report.locator("#search").fill("fir")
    fsm.resolve(memory, "r", "approve")
    go_on()

    expect(report.locator("h1 .pill")).to_have_text("done")
    expect(report.locator(".row[open] .name")).to_have_text(["first", "second"])
    expect(report.locator(".row:visible")).to_have_count(1)


PRINTING = r"printf '\033[32mok\033[0m\n'; read go < more; seq 300; exec sleep 60"


def test_a_command_is_watched_as_it_prints_and_then_aborted(page, memory, tmp_path):
    file = tmp_path / "flow.yaml"
    file.write_text("name: f\nstages: [{name: a, run: 'sh print.sh'}]")
    (tmp_path / "print.sh").write_text(PRINTING)
    os.mkfifo(tmp_path / "more")
    fsm.start(flow := load_workflow(file), memory, run_id="r")
    page.goto("output?id=r")
    with worker(memory, flow):
        expect(page.locator("#printed pre")).to_have_text("ok")
        (tmp_path / "more").write_text("\n")
        expect(page.locator("#printed pre")).to_contain_text("300")
        assert page.evaluate("innerHeight + scrollY > document.body.scrollHeight - 5 && scrollY")
        page.get_by_text("Actions").click()
        page.locator("summary", has_text="Abort").click()
        press(page, "Abort the run")
        confirm(page, "Abort: run r?")
        expect(page.locator("h1 .pill")).to_have_text("aborted")


def test_a_git_diff_is_shown_and_none_of_the_users_programs_runs(
    page, memory, tmp_path, monkeypatch
):
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "project", {"a": "old\n", "gone": "x\n"}))
    stage = {"name": "s", "run": "echo new > a; echo 1 > o", "output": "o", "approval": "after"}
    Path("f.json").write_text(json.dumps({"name": "f", "workspace": "git", "stages": [stage]}))
    fsm.run(load_workflow("f.json"), memory, run_id="r")
    tree, ran, program = Path(".fsm/worktrees/r"), tmp_path / "ran", tmp_path / "program"
    (tree / "o").write_text("edited")
    (tree / "extra").write_text(HTML)
    (tree / "gone").unlink()
    program.write_text(f"#!/bin/sh\ntouch {ran}\ncat\n")
    program.chmod(0o755)
    Path(".git/info/attributes").write_text("* filter=f diff=d\n")
    Path(".git/hooks/post-index-change").symlink_to(program)
    git("config", "core.fsmonitor", str(program))
    for key in "filter.f.clean", "diff.d.textconv", "diff.d.command", "diff.external":
        git("config", key, str(program))
    git("config", "filter.f.required", "true")

    page.goto("answer?id=r")
    expect(page.locator("#files a")).to_have_text(["a", "extra", "gone", "o"])
    expect(page.locator("#waiting")).to_have_text("edited")
    page.get_by_role("link", name="extra").click()
    expect(page.locator("pre .added")).to_contain_text(["+new", f"+{HTML}", "+edited"])
    expect(page.locator("pre .removed")).to_contain_text(["-old", "-x"])
    page.locator("summary", has_text="gone").click()
    (tree / "later").write_text("one more")
    look_again(page)
    expect(page.locator("details[open] summary")).to_contain_text(["a", "extra", "later", "o"])
    expect(page.locator("details:not([open]) summary")).to_contain_text("gone")
    page.get_by_role("link", name="Answer").click()
    send(page, "Abort")
    confirm(page, "Abort: run r?")
    expect(page.get_by_text("The branch does not show the last answer yet")).to_be_visible()
    assert not ran.exists()


def test_users_text_stays_text(page, memory):
    run_id, name = "../<i>a&b=#\"'", "<img src=x>"

    def rejects(attempt):
        return fsm.Verdict(False, f"{HTML}\u202e")

    stage = fsm.Stage(name, lambda _: HTML, verify=[rejects], each=lambda _: [HTML, 2])
    for copy in run_id, f"{run_id}2":
        fsm.run(fsm.Workflow(name, [stage]), memory, run_id=copy, inputs={HTML: HTML})

    def follow(text):
        page.get_by_role("link", name=text, exact=True).first.click()
        page.wait_for_load_state()
        assert (page.locator("img, i:not([style])").count(), page.title()[-3:]) == (0, "fsm")
        assert "\u202e" not in page.content()

    page.goto("")
    for text in "Overview", name, run_id, "Output", "Inbox", "Answer all 2", run_id:
        follow(text)
    expect(page.locator("#waiting")).to_have_text(HTML)
    send(page, "Skip", note=HTML, by=name)
    confirm(page, f"Skip: {view(memory, run_id).stopped[0].title} in run {run_id}?")
    expect(page.locator("#answers")).to_contain_text(f"{name} answered skip")
    assert given(memory, run_id) == [("skip", name, HTML)]


def test_every_page_fits_a_phone_and_follows_the_dark_setting(page, memory, clock):
    busy_day(memory, clock)
    page.set_viewport_size({"width": 360, "height": 740})
    for path in "", "runs", "overview", "run?id=invoice-882", "answer?id=invoice-882":
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

    for scheme, is_light in ("light", True), ("dark", False):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", colour)[0]) > 128) is is_light


def test_runs_are_filtered_and_a_page_says_when_its_server_has_gone(browser, memory, start):
    start(fsm.Stage("s", str), ids=["fine"])
    start(fsm.Stage("s", fails("no key")), ids=["stuck"])
    with browser.new_page() as page:
        with serving(memory) as address:
            page.goto(f"{address}runs")
            page.select_option("[name=kind]", "permission")
            page.get_by_role("button", name="Filter").click()
            expect(page.locator("tbody a")).to_have_text(["stuck"])
            page.wait_for_load_state()
        expect(page.get_by_text("Not live")).to_be_visible()
