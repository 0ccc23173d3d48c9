"""A backlog's stories, in `fsm status`, in the report and on the console's page."""

import re
import threading

import pytest
from playwright.sync_api import expect

import fsm
from fsm.adapters import Workspace, open_store
from support.command_line import invoke
from support.console import chromium, serving
from support.reported import data
from support.repositories import NO_CONFIGURATION, repository
from support.told import assert_in_order, read


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Two stories edit one line at once, so the later must be mended. A third is hopeless."""
    for name, value in NO_CONFIGURATION.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repository(tmp_path / "project", {"a": "0\n"}))
    together = threading.Barrier(2, timeout=120)

    def build(attempt):
        attempt.spend(0.25)
        if (story := attempt.address.path[1]) != "map" and not attempt.revision:
            together.wait()
        (Workspace().folder(attempt) / "a").write_text(f"{story}\n")

    def story(name, passes=True):
        stages = fsm.Stage("build", build, verify=lambda _: passes), fsm.Stage("sum", lambda _: 1)
        told = f"Add a {name}.\nIt must be quick."
        return fsm.Task(name, fsm.Workflow("story", stages), instructions=told, critical=passes)

    stage = fsm.Stage("stories", tasks=[story("cart"), story("login"), story("map", False)])
    with open_store(f"{tmp_path}/runs.db") as store:
        fsm.run(Workspace().around(fsm.Workflow("backlog", stage)), store, run_id="r")
        yield store


def test_each_story_has_its_task_outcome_size_and_cost_and_says_whether_it_is_in(store):
    status = invoke("status", "r", "--store", store.public_location).stdout
    assert re.search(
        r"cart +DONE +passed .*cost 0.\d+ +1 file, \+1 -1, in fsm/r +Add a cart.\n", status
    )
    assert re.search(
        r"map +DONE +deferred .*cost 0.75 +1 file, \+1 -1, not in: see \S+ +Add a map.\n", status
    )

    headline = data(store)["headline"]
    assert (sum(headline["failures"].values()), headline["needed_person"]) == (1 + 3, 0)
    text = read(store)
    assert_in_order(text, "attempt 1 could not be merged", "conflicts", "attempt 1, revision 1")
    assert not re.search("roll(ed )?back|failed review", text)

    with serving(store, store.public_location) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto(f"{address}run?id=r")
        told = "map deferred 1 file, +1 -1, not in: see fsm/r.stories.map cost 0.75 Add a map."
        expect(page.locator("#backlog tr").last).to_have_text(told, use_inner_text=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
