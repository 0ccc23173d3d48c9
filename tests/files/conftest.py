import sys

import pytest

from fsm.adapters import load_workflow
from support.files import written


@pytest.fixture
def load(tmp_path):
    return lambda content, name="flow.yaml": load_workflow(written(tmp_path, content, name))


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__spec__", "")):
            del sys.modules[name]
