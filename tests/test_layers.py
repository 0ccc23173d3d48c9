"""Imports point one way, adapters keep to their boundary, and the machine stays pure."""

import ast
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fsm

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"_errors", "_limits", "_arguments", "_durations", "_clock", "_locks", "_lazy", "_procedures"}
    | {"_libraries", "_loops", "_runtime"},
    {"_machine"},
    {"_log", "_results", "_values"},
    {"_classify"},
    {"_services"},
    {"_define", "_checks"},
    {"_watchdog", "checks"},
    {"_views"},
    {"_session"},
    {"_drivers", "core"},
    {"testing", "host", "ports", "__init__"},
]
PURE = {"attrs", "fsm"}  # and, of the standard library:
PURE |= {"datetime"}  # only to write a time that the log holds
PURE |= {"collections", "enum", "functools", "hashlib", "heapq", "itertools", "json", "typing"}


def imports(place):
    """Each imported name in full, from a file or from all those in a folder."""
    for path in place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
        package = ".".join(path.parent.relative_to(ROOT).parts).replace("adapters", "fsm.adapters")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def parts_of_fsm(place):
    return {name.split(".")[1] for name in imports(place) if name.startswith("fsm.")}


def test_every_part_of_the_core_has_a_layer():
    paths = [*(ROOT / "fsm").glob("*.py"), *(ROOT / "fsm").glob("*/__init__.py")]

    assert {p.stem if p.parent.name == "fsm" else p.parent.name for p in paths} == set().union(
        *LAYERS
    )


@pytest.mark.parametrize("level", range(len(LAYERS)))
def test_no_layer_imports_a_later_one_or_an_adapter(level):
    used = set().union(*(parts_of_fsm(ROOT / "fsm" / part) for part in LAYERS[level]))

    assert used <= set().union(*LAYERS[: level + 1])


def test_adapters_import_only_the_public_names_and_the_host():
    allowed = {*fsm.__all__, "adapters", "checks", "core", "host", "ports"}

    assert parts_of_fsm(ROOT / "adapters") <= allowed


def test_the_machine_imports_nothing_with_io_a_clock_or_randomness():
    used = {name.partition(".")[0] for name in imports(ROOT / "fsm" / "_machine")}

    assert used <= PURE | {"transitions"}
    assert "_clock" not in parts_of_fsm(ROOT / "fsm" / "_machine")


def test_a_session_has_no_store_and_no_clock():
    used = set(imports(ROOT / "fsm" / "_session"))

    assert not [
        name for name in used if name.startswith(("fsm._clock", "fsm._log.repository", "time"))
    ]


def test_every_folder_is_installed():
    """An editable install finds a folder that is not listed, and a user's install does not."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [*ROOT.glob("fsm/**/*.py"), *ROOT.glob("adapters/**/*.py")]
    folders = {".".join(file.parent.relative_to(ROOT).parts) for file in files}

    assert {name.replace("fsm.adapters", "adapters") for name in listed} == folders
