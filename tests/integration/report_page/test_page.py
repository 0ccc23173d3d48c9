"""The HTML report in headless Chromium, offline."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fsm import report
from fsm.ports.read import view
from support.reported import HTML, incident, long_run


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


def lit(page):
    return sorted(page.locator("#machine .lit").evaluate_all("parts => parts.map(p => p.id)"))


def test_an_agents_html_is_shown_as_text(page):
    row = page.locator(".row").nth(1)
    row.locator("summary").click()
    expect(row.get_by_text(f"Assumptions {HTML}")).to_be_visible()
    expect(row.locator(".failure")).to_contain_text("logic in L1 verification")
    assert page.locator("img").count() == 0
    assert page.title() == "tide-report: run r"


def test_stepping_lights_each_recorded_transition(page, memory):
    assert lit(page) == ["BLOCKED", "RUNNING-BLOCKED"]
    page.locator("#position").fill("0")
    page.locator("#position").blur()
    for move in view(memory, "r").transitions:
        edge = [f"{move.source}-{move.target}"] if move.source != move.target else []
        assert lit(page) == sorted([move.target, *edge])
        assert page.inner_text("#rule") == move.rule
        page.keyboard.press("ArrowRight")
    expect(page.locator("#forward")).to_be_disabled()


def test_buttons_lead_into_the_replay(page):
    page.click("#next-failure")
    expect(page.locator("#failure")).to_have_text("transient: TimeoutError: read timed out")
    page.click("#back")
    expect(page.locator("#failure")).to_be_hidden()
    page.locator(".decision button").nth(1).click()
    expect(page.locator("#move")).to_have_text("research, attempt 1: VERIFYING → PENDING")
    page.locator(".row summary").nth(1).click()
    page.locator(".row[open] button").last.click()
    expect(page.locator("#move")).to_have_text("research, attempt 2: PENDING → RUNNING")
    page.click("#play")
    expect(page.locator(".current .name")).to_contain_text("planning", timeout=20_000)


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
    for _ in range(8):
        page.click("#next-failure")
    expect(page.locator(".current .name")).to_have_text("step-807")
    expect(page.locator(".current")).to_be_in_viewport()
    page.check("#eventful")
    expect(page.locator(".row:visible")).to_have_count(9)
    page.fill("#search", "307 SLIPPED")
    expect(page.locator(".row:visible .name")).to_have_text("step-307")


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_page_for_a_store(visit, memory, clock):
    incident(memory, clock)
    page = visit(None)
    expect(page.locator("#analysis")).to_contain_text("table 3 contradicts the summary")
