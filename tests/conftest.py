import compileall
import gc
import os

import pytest

from fsm.adapters import open_store
from fsm.testing import fake_clock
from support.timeouts import Timeouts

os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}
os.environ.pop("FSM_STORE", None)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile these anew."""
    if not hasattr(config, "workerinput"):
        for folder in "fsm", "adapters", "bench", "tests/support":
            compileall.compile_dir(config.rootpath / folder, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and tests live to the end, so the garbage collector need never scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def clock():
    with fake_clock(start=1_700_000_000.0) as fake:
        yield fake


@pytest.fixture
def timeouts(monkeypatch, tmp_path_factory):
    return Timeouts(monkeypatch, tmp_path_factory.mktemp("timeouts"))


@pytest.fixture
def memory():
    with open_store("memory:") as store:
        yield store


@pytest.fixture(
    params=["memory:", "sqlite:{}/runs.db", "yaml:{}/runs"], ids=lambda p: p.split(":")[0]
)
def any_store(request, tmp_path):
    with open_store(request.param.format(tmp_path)) as store:
        yield store
