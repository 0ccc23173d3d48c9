"""Imports point one way, and the machine stays pure."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["fsm._machine", "fsm._log", "fsm._session", "fsm._drivers", "fsm.adapters"]
PURE = {
    "attrs",
    "collections",
    "enum",
    "fsm",
    "functools",
    "hashlib",
    "heapq",
    "json",
    "transitions",
    "typing",
}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(path.parent.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_layer_imports_a_later_one(layer):
    later = tuple(LAYERS[LAYERS.index(layer) + 1 :])

    assert [name for name in imports(layer.replace(".", "/")) if name.startswith(later)] == []


def test_the_library_never_imports_its_adapters():
    assert [name for name in imports("fsm") if "adapters" in name.split(".")] == []


def test_the_machine_imports_nothing_with_io_a_clock_or_randomness():
    assert {name.partition(".")[0] for name in imports("fsm/_machine")} <= PURE
