"""`call:` finds its module in the file's folder, whatever else the process has imported."""

import importlib
import sys

import pytest

import fsm
from support.files import workflow_of, written


@pytest.fixture
def project(tmp_path):
    def make(name, files):
        folder = tmp_path / name
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            written(folder, text, path)
        return folder

    return make


def function(folder, reference):
    return workflow_of(folder, {"run": {"call": reference}}).stages[0].run


def test_two_folders_with_modules_of_the_same_names(project):
    steps = "from helper import WORD\ndef work(attempt): return WORD\ndef other(attempt): pass"
    one, two = (project(n, {"steps.py": steps, "helper.py": f"WORD = {n!r}"}) for n in "ab")
    first, second = function(one, "steps:work"), function(two, "steps:work")
    assert (first(None), second(None)) == ("a", "b")
    assert function(one, "steps:other").__globals__ is first.__globals__
    assert function(two, "steps:other").__globals__ is second.__globals__


def test_another_workflows_module_is_never_taken_for_a_missing_one(project):
    function(project("a", {"steps.py": "def work(attempt): pass"}), "steps:work")
    with pytest.raises(fsm.DefinitionError, match="there is no module 'steps' in"):
        function(project("b", {"notes.txt": ""}), "steps:work")


@pytest.mark.parametrize("marker", ["adapters/__init__.py", "notes.txt"])
def test_a_users_own_package_named_adapters(project, marker, monkeypatch):
    # This checkout has a folder of that name too, which an installed package does not.
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if "python" in entry])
    files = {marker: "", "adapters/llm.py": "class Model:\n  ask = staticmethod(lambda _: 'mine')"}
    assert function(project("a", files), "adapters.llm:Model.ask")(None) == "mine"


def test_a_module_named_as_one_of_pythons_leaves_that_one_alone(project):
    original = importlib.import_module("random")
    folder = project("a", {"random.py": "def work(attempt): return 4", "json.py": "1 / 0"})
    assert function(folder, "random:work")(None) == 4
    assert sys.modules["random"] is original


def test_a_module_that_the_program_has_imported_is_shared(project):
    folder = project("a", {"steps.py": "def work(attempt): pass"})
    sys.path.insert(0, str(folder))
    before = sys.path[:]
    assert importlib.import_module("steps").work is function(folder, "steps:work")
    assert sys.path == before


def test_a_function_can_import_its_neighbour_later(project, memory):
    steps = "def work(attempt):\n  import later\n  return later.WORD\ndef ok(attempt): return True"
    folder = project("a", {"steps.py": steps, "later.py": "WORD = 'late'"})
    stage = {"run": {"call": "steps:work"}, "verify": [{"call": "steps:ok"}] * 2}
    assert fsm.run(workflow_of(folder, stage), memory).outputs == {"s1": "late"}


def test_an_installed_module(tmp_path):
    assert function(tmp_path, "builtins:repr") is repr


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("", "steps.work", "call must be 'module:function'"),
        ("", ".steps:work", "call must be 'module:function'"),
        ("", "steps.py:work", "leave out '.py'"),
        ("def work(a): pass", "steps:wrok", "steps has no 'wrok'; did you mean 'work'?"),
        ("work = 3", "steps:work", "is of type int, not a function"),
        ("\nimport absent", "steps:work", "No module named 'absent' (steps.py, line 2)"),
        ("def (", "steps:work", "raised SyntaxError: invalid syntax (steps.py, line 1)"),
        ("raise SystemExit(3)", "steps:work", "raised SystemExit: 3"),
    ],
)
def test_a_bad_call(project, source, reference, cause):
    with pytest.raises(fsm.DefinitionError, match=r"flow\.json, line 1: ") as refusal:
        function(project("a", {"steps.py": source}), reference)
    assert cause in str(refusal.value)
