"""The HTML report in headless Chromium, offline."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import fsm
from fsm import report
from fsm.ports.read import view
from support.reported import HTML, incident, long_run
from support.shaped import release
from support.told import ticket


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the PATH"
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, memory, tmp_path):
    """Opens a report, and afterwards checks that it asked for nothing and logged no error."""
    file, requests, errors = tmp_path / "report.html", [], []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def visit(run_id="r"):
        file.write_text(report(memory, run_id, format="html"), "utf-8")
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert (requests, errors) == ([file.as_uri()], [])


@pytest.fixture
def page(visit, memory, clock):
    incident(memory, clock)
    return visit()


def test_an_agents_html_is_shown_as_text(page):
    row = page.locator(".row").nth(1)
    expect(row.get_by_text(f"Assumptions {HTML}")).to_be_visible()
    expect(row.locator(".is-failure")).to_contain_text("attempt 1 failed a check")
    assert page.locator("img").count() == 0
    assert page.title() == "tide-report: run r"


def test_the_diagram_is_the_runs_own_and_its_edges_join_its_boxes(page):
    boxes = {name: page.locator(".box", has_text=name).first for name in ("tables", "charts")}
    tables, charts = (box.bounding_box() for box in boxes.values())
    assert tables["y"] == charts["y"]  # they need nothing, so they stand side by side
    edge = page.locator(f".edge[data-from={boxes['tables'].get_attribute('id')}]").bounding_box()
    analysis = page.locator(".box", has_text="analysis").bounding_box()
    ends = tables["y"] + tables["height"], analysis["y"]
    assert (edge["y"], edge["y"] + edge["height"]) == pytest.approx(ends, abs=6)


def test_by_keyboard_a_box_leads_to_its_story_and_a_traceback_unfolds(page):
    page.locator(".box", has_text="tables").press("Enter")
    expect(page.get_by_text("4 tables", exact=True)).to_be_in_viewport()
    page.locator(".row > summary").first.focus()
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".row pre").first).to_be_visible()


def test_stepping_goes_through_each_recorded_transition(page, memory):
    page.locator("#stepping > summary").press("Enter")
    expect(page.locator(".box.lit b")).to_have_text("review")
    page.locator("#position").fill("0")
    page.locator("#position").blur()
    for move in view(memory, "r").transitions:
        assert page.inner_text("#rule") == move.rule
        page.keyboard.press("ArrowRight")
    expect(page.locator("#forward")).to_be_disabled()
    page.click("#next-failure")
    expect(page.locator("#failure")).to_have_text("transient: TimeoutError: read timed out")
    page.click("#back")
    expect(page.locator("#failure")).to_be_hidden()
    page.click("#play")
    expect(page.locator(".box.lit b")).to_have_text("research", timeout=20_000)


def test_bars_follow_time_or_events(page):
    def widths():
        bars = (
            page.locator(".track").nth(0).locator("i"),
            page.locator(".track").nth(1).locator("i"),
        )
        return [bar.first.bounding_box()["width"] for bar in bars]

    fetch, research = widths()
    assert research / fetch == pytest.approx(70 / 30, rel=0.02)
    page.check("#by-event")
    fetch, research = widths()
    assert research / fetch == pytest.approx(2, rel=0.02)


def test_a_thousand_stages_can_be_searched_and_stepped_through(visit, memory):
    long_run(memory)
    page = visit()
    page.click("#stepping > summary")
    for _ in range(8):
        page.click("#next-failure")
    expect(page.locator(".current .name")).to_have_text("step-807")
    expect(page.locator(".current")).to_be_in_viewport()
    page.check("#eventful")
    expect(page.locator(".row:visible")).to_have_count(9)
    page.fill("#search", "307 SLIPPED")
    expect(page.locator(".row:visible .name")).to_have_text("step-307")


CUT = """[...document.querySelectorAll("body, .tiles li, .name, .story li, .box")]
    .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.textContent)"""


@pytest.mark.parametrize("make", [ticket, lambda store: fsm.run(release(), store, run_id="r")])
def test_nothing_is_cut_on_a_phone(visit, memory, clock, make):
    make(memory)
    page = visit()
    page.set_viewport_size({"width": 320, "height": 800})
    assert page.evaluate(CUT) == []


def test_the_page_for_a_store(visit, memory, clock):
    incident(memory, clock)
    page = visit(None)
    expect(page.locator("#analysis")).to_contain_text("table 3 contradicts the summary")
