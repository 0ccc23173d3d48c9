"""Real Graphviz, the real Mermaid parser, and Mermaid in a browser. Needs dot, npm and chromium."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import fsm
from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.recorded import named, report
from support.shaped import release

NAMES = [
    *("step-1", 'say "hi"', "it's", "a[0] (b) {c}", "研究", "مرحلة", "étape 🚀", "end", "node"),
    *("a --> b", "a|b; c", "x:::y", "back\\slash\\", '\\"', "\\N \\n \\l", "&amp; #35; &#35;"),
    *("<b>bold</b>", "<img src=x onerror=alert(1)>", "`code`", "**a** _b_ __c__ ~~d~~", "# h"),
    *("1. one", "- item", "---", "> q", "[a](b)", "$$x^2$$", "fa:fa-car", "style a:#f;", "a@{b}"),
    *("%% no", "%%{init: {}}%%", "direction LR", "http://a.b www.a.b", "\ufb02\xb0\xb035\xb6\xdf"),
]


@pytest.fixture(scope="module")
def subjects():
    """For each name, a workflow and a run that are full of it."""
    with fake_clock(), open_store("memory:") as store:
        return {name: (named(name), fsm.run(named(name), store, run_id=name)) for name in NAMES}


@pytest.fixture(scope="module")
def plain():
    with fake_clock(), open_store("memory:") as store:
        subjects = report(), fsm.run(report(), store), release(), fsm.run(release(), store)
        return [
            {},
            {"full": True},
            {"subject": release(), "direction": "LR"},
            *({"subject": subject} for subject in subjects),
        ]


@pytest.fixture(scope="module")
def node_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mermaid")
    for name in "package.json", "parse.js":
        shutil.copy(Path(__file__).with_name(name), folder)
    install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"]
    subprocess.run(install, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def page(node_folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.add_script_tag(path=node_folder / "node_modules/mermaid/dist/mermaid.min.js")
        yield page
        browser.close()


def expected_lines(name):
    workflow = {
        name,
        f"by {name}",
        f"review: {name}",
        f"fallback: {name}",
        f"if {name} gave up too",
    }
    return workflow, {name, f"run {name}: blocked", f"{name}: result"}


def test_the_mermaid_parser_takes_every_diagram(node_folder, subjects, plain):
    diagrams = [fsm.diagram(subject) for pair in subjects.values() for subject in pair]
    diagrams += [fsm.diagram(**options) for options in plain]
    given = json.dumps([*diagrams, 'flowchart TB\n a("b"c")']).encode()
    printed = subprocess.check_output(["node", "parse.js"], input=given, cwd=node_folder)
    *complaints, about_the_broken_one = json.loads(printed)
    assert complaints == [None] * len(diagrams)
    assert "Parse error" in about_the_broken_one


@pytest.mark.parametrize("name", NAMES)
def test_mermaid_shows_a_name_as_it_is(page, subjects, name):
    show = """async (text) => {
        document.body.innerHTML = (await mermaid.render("picture", text)).svg;
        return [...document.querySelectorAll("foreignObject > div")].map((div) => div.innerText);
    }"""
    for subject, expected in zip(subjects[name], expected_lines(name), strict=True):
        labels = page.evaluate(show, fsm.diagram(subject))
        assert expected <= set("\n".join(labels).split("\n"))


@pytest.mark.parametrize("name", NAMES)
def test_graphviz_shows_a_name_as_it_is(subjects, name):
    for subject, expected in zip(subjects[name], expected_lines(name), strict=True):
        svg = ElementTree.fromstring(fsm.diagram(subject, format="svg"))
        assert expected <= {text.text.strip() for text in svg.iterfind(".//{*}text")}


def test_graphviz_lays_each_picture_out_with_no_warning_and_no_crossing(plain):
    for options in plain:
        source = fsm.diagram(**options, format="dot")
        told = subprocess.run(
            ["dot", "-v", "-Tplain"], input=source.encode(), capture_output=True, check=True
        ).stderr.decode()
        assert "Warning" not in told
        assert ": 0 crossings" in told
