import ast
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import fsm
from support import failure_table
from support.command_line import invoke

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
CHANGELOG = ROOT / "CHANGELOG.md"
PAGES = [README, CHANGELOG, ROOT / "specs" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.M | re.S)


def name(page):
    return str(page.relative_to(ROOT))


def needs_more_than_python(page):
    """An extra, or processes to kill. The integration tests run these."""
    return page.parent.name == "integrations" or page.stem in ("README", "tutorial", "wrap")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and not needs_more_than_python(p)], ids=name
)
def test_examples_run(page, tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))

    for example in examples(page):
        exec(compile(example, str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[1:] if f"({name(page)})" not in README.read_text()] == []


def test_the_machines_diagram_is_current():
    invoke("diagram", "--update", str(ROOT / "docs" / "machine.md"), "--check")


def test_the_failure_table_is_current():
    assert failure_table.PAGE.read_text() == failure_table.refreshed()


def public_modules():
    for folder, package in ("fsm", ["fsm"]), ("adapters", ["fsm", "adapters"]):
        for path in (ROOT / folder).rglob("*.py"):
            parts = [
                p for p in path.relative_to(ROOT / folder).with_suffix("").parts if p != "__init__"
            ]
            if not any(part.startswith("_") or part == "ports" for part in parts):
                yield ".".join(package + parts), path


def offered(path):
    """Read from the source, since some modules need an extra to import."""
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value))
    return sorted(fsm.__all__) if path == ROOT / "fsm" / "__init__.py" else None


def test_type_checkers_see_the_names_that_are_imported_lazily():
    nodes = ast.walk(ast.parse((ROOT / "fsm" / "__init__.py").read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level]
    declared = {alias.asname for node in imports for alias in node.names} - {None}

    assert declared == {*dir(fsm), "checks", "core", "testing"}
    assert all(getattr(fsm, name) for name in declared)
    assert not hasattr(fsm, "Halt")


def names_in(text):
    return sorted(re.findall(r"`(\w+)`", text))


def rows_of_modules(page):
    """The names in each row of a table that begins with a module."""
    rows = re.findall(r"^\| \[?`(fsm\.[\w.]+)`\S* \| (.*?) \|", page, re.M)
    return {module: names_in(names) for module, names in rows}


def test_the_api_page_lists_exactly_the_public_names():
    page = (ROOT / "docs" / "api.md").read_text()
    first_cells = re.findall(r"^\| (`.*?) \|", page.partition("## Other modules")[0], re.M)
    of_fsm = [n for n in names_in(" ".join(first_cells)) if n not in ("wrap", "open_store")]

    listed = {"fsm": of_fsm} | rows_of_modules(page)
    assert listed == {module: offered(path) for module, path in public_modules()}


def test_the_adapters_page_lists_exactly_the_names_of_the_ports():
    ports = (f"fsm.ports.{path.stem}" for path in (ROOT / "fsm" / "ports").glob("[!_]*.py"))

    listed = rows_of_modules((ROOT / "docs" / "adapters.md").read_text())
    assert listed == {port: sorted(import_module(port).__all__) for port in ports}


def test_the_source_names_only_pages_that_exist():
    folders = "fsm", "adapters", "bench", "specs/examples/demo"
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    named = {page for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}

    assert [page for page in named if not (ROOT / page).exists()] == []
