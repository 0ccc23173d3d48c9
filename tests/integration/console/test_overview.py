"""The overview and the list of runs in headless Chromium, on SQLite and on PostgreSQL."""

import pytest
from playwright.sync_api import expect

import fsm
from fsm.adapters import open_store
from support.across import DAY, counted, fortnight, start
from support.console import chromium, serving
from support.postgres import PostgresServer
from support.reported import HTML, run, script, wrong

expect.set_options(timeout=20_000)
PHONE = {"width": 360, "height": 740}
# What reaches past the window, or past the box that should hold it.
CUT = """[document.documentElement, ...document.querySelectorAll("td, .tiles li, .tiles b")]
    .filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, clock):
    is_file = request.param == "sqlite"
    location = (
        tmp_path / "runs.db" if is_file else request.getfixturevalue("postgres").new_database()
    )
    with open_store(location) as store:
        yield store


@pytest.fixture
def page(browser, store):
    with serving(store) as address, browser.new_page(base_url=address, viewport=PHONE) as page:
        yield page


def listed(page):
    return set(page.locator("tbody a").all_inner_texts())


def test_each_figure_leads_to_the_runs_that_it_counts(page, store, clock):
    page.goto("overview")
    expect(page.get_by_text("No run has changed")).to_be_visible()
    runs, costs = counted(fortnight(store, clock), clock.now() - 7 * DAY)

    expect(page.locator("#causes td").first).to_have_text("permission")  # with no reload
    page.reload()
    assert page.evaluate(CUT) == []
    links = page.locator("#overview a").evaluate_all("(all) => all.map((a) => [a.href, a.text])")
    seen = set()
    for address, text in dict(links).items():
        page.goto(address)
        figure = page.evaluate("new URLSearchParams(location.search).get('figure')")
        expect(page.get_by_role("status").last).to_contain_text(f"Found {len(listed(page))} run")
        if figure in runs and "workflow" not in address:
            seen.add(figure)
            assert listed(page) == runs[figure]
        if figure == "spent" and "workflow" in address:
            continue
        expected = costs[figure] or len(listed(page))
        assert float(text.split()[0]) == pytest.approx(expected, rel=0.01)
    assert seen == runs.keys()


def test_the_keyboard_reaches_a_figures_runs_and_a_search(page, store):
    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("(wanted) => document.activeElement.matches(wanted)", selector):
                return
        pytest.fail(f"the keyboard does not reach {selector}")

    def refused(attempt):
        attempt.spend(tokens=9, unpriced=HTML)
        raise wrong("no key", "permission")

    run(store, fsm.Stage("s", refused), run_id="refused")
    run(store, fsm.Stage("s", script(wrong()), fallbacks=fsm.Fallback("less", str)), run_id="less")
    start(store, "letter", "Mail", to="Zoë")

    page.goto("overview")
    expect(page.locator("#causes tbody tr").first).to_have_text("permission 1 1 not known")
    assert (page.evaluate(CUT), page.locator("img").count()) == ([], 0)
    tab_to("#causes a")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Runs that were stopped by permission")
    expect(page.locator("tbody")).to_contain_text(f"unpriced {HTML}")
    assert page.evaluate(CUT) == []

    page.goto("runs")
    expect(page.locator("tr", has_text="less").locator(".pill")).to_have_text("degraded")
    tab_to("[name=text]")
    page.keyboard.type("ZOË")
    page.keyboard.press("Tab")
    page.keyboard.type("mail\n")
    expect(page.get_by_text("Found 1 run.")).to_be_visible()
    assert listed(page) == {"letter"}
    assert page.goto("runs?figure=best").status == 400


def test_a_figure_of_the_report_opens_its_runs(browser, memory, clock):
    runs, _ = counted(fortnight(memory, clock), 0)
    with browser.new_page(viewport=PHONE) as page:
        page.set_content(fsm.report(memory, format="html"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator("#causes a").first.press("Enter")

        expect(page.locator(":target")).to_be_visible()
        shown = " ".join(page.locator(":target pre").all_inner_texts()).split()
        assert set(shown) == runs["stopped:permission"]
