"""Imports point one way, adapters keep to the ports, and the machine stays pure."""

import ast
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fsm

ROOT = Path(__file__).parents[1]
PORTS = "store", "drive", "handle", "read"
LAYERS = [
    {"_errors", "_limits", "_arguments", "_durations", "_clock", "_locks", "_lazy", "_libraries"}
    | {"_loops", "_procedures", "_runtime"},
    {"_machine"},
    {"_log", "_results", "_values"},
    {"_classify"},
    {"_services", "_replies"},
    {"_define", "_checks"},
    {"_watchdog", "checks"},
    {"_views"},
    {"_session"},
    {"_drivers", "core"},
    {"testing", "ports", ""},
]
PURE = {"attrs", "transitions", "fsm"}  # and, of the standard library:
PURE |= {"collections", "enum", "functools", "hashlib", "heapq", "itertools", "json", "typing"}
PURE |= {"datetime", "logging"}  # to write a time that the log holds, and to quiet `transitions`


def _name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(("fsm", *parts[parts[0] == "fsm" :])).removesuffix(".__init__")


FILES = {_name(p): p for folder in ("fsm", "adapters") for p in (ROOT / folder).rglob("*.py")}
ADAPTERS = [module for module in FILES if module.startswith("fsm.adapters")]
CORE = [module for module in FILES if module not in ADAPTERS]


@cache
def nodes(module):
    return list(ast.walk(ast.parse(FILES[module].read_text())))


@cache
def imports(module):
    """Each imported name in full, also within functions and for type checkers."""
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            found |= {f"{source}.{alias.name}" for alias in node.names}
    return found


def room(name):
    return [*name.split("."), ""][1]


def port_names():
    return {f"fsm.ports.{p}.{n}" for p in PORTS for n in import_module(f"fsm.ports.{p}").__all__}


def test_every_part_of_the_core_has_a_layer():
    assert set(map(room, CORE)) == set().union(*LAYERS)


@pytest.mark.parametrize("level", range(len(LAYERS)))
def test_no_layer_imports_a_later_one_or_an_adapter(level):
    imported = {
        name for module in CORE if room(module) in LAYERS[level] for name in imports(module)
    }

    assert {room(n) for n in imported if n.startswith("fsm.")} <= set().union(*LAYERS[: level + 1])


def test_the_core_does_not_load_an_adapter_by_its_name():
    texts = ((m, n.value) for m in CORE for n in nodes(m) if isinstance(n, ast.Constant))

    assert [m for m, text in texts if str(text).startswith(("fsm.adapters", "adapters."))] == []


def test_no_imports_form_a_circle():
    def module_of(name):
        return name if name in FILES else name.rpartition(".")[0]

    graph = {m: {*map(module_of, imports(m))} & FILES.keys() - {m} for m in FILES}

    TopologicalSorter(graph).prepare()  # raises, and names the circle


def test_adapters_import_only_public_names_and_the_ports():
    public = {f"fsm.{name}" for name in fsm.__all__} | port_names()
    whole_modules = "adapters", "checks", "core"
    imported = {(module, name) for module in ADAPTERS for name in imports(module)}
    ours = {(m, n) for m, n in imported if n.startswith("fsm.") and room(n) not in whole_modules}

    assert {(module, name) for module, name in ours if name not in public} == set()


def test_adapters_touch_no_private_attribute_of_the_core():
    def private(module, of_self):
        attributes = (node for node in nodes(module) if isinstance(node, ast.Attribute))
        return {
            node.attr
            for node in attributes
            if node.attr[0] == "_" != node.attr[1:2]
            if of_self == (ast.unparse(node.value) in ("self", "cls", "super()"))
        }

    of_the_core = {name for m in CORE for name in private(m, True) | private(m, False)}
    of_the_core -= {"_asdict", "_fields", "_make", "_replace"}  # a named tuple's own
    touched = {(m, name) for m in ADAPTERS for name in private(m, False) - private(m, True)}

    assert {(m, name) for m, name in touched if name in of_the_core} == set()


def test_a_port_offers_only_what_an_adapter_uses():
    assert port_names() - {name for module in ADAPTERS for name in imports(module)} == set()


def test_the_machine_imports_nothing_with_io_a_clock_or_randomness():
    used = {name for module in CORE if room(module) == "_machine" for name in imports(module)}

    assert {name.partition(".")[0] for name in used} <= PURE
    assert not [name for name in used if name.startswith("fsm._clock")]


def test_a_session_has_no_store_and_no_clock():
    used = {name for module in CORE if room(module) == "_session" for name in imports(module)}

    assert not [n for n in used if n.startswith(("fsm._clock", "fsm._log.repository", "time"))]


def test_every_folder_is_installed():
    """An editable install finds a folder that is not listed, and a user's install does not."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]

    assert set(listed) == {module for module, path in FILES.items() if path.stem == "__init__"}
