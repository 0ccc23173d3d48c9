import compileall
import gc
import os
import signal
import sys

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
# A shell's background job ignores Ctrl-C, and so would each process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Measuring nearly doubles the time of a short process. These start many, which other tests cover.
UNMEASURED = (
    "tests/test_bench.py",
    "tests/integration/coding/",
    "tests/integration/frameworks/",
    "tests/integration/postgres/test_two_workers.py",
    "tests/integration/processes/test_demo.py",
    "tests/integration/processes/test_two_workers.py",
    "tests/integration/recovery/",
    "tests/integration/sdk_errors/",
    "tests/integration/workspace/test_kills.py",
)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile these anew."""
    if not hasattr(config, "workerinput"):
        for folder in "fsm", "adapters", "bench", "tests/support":
            compileall.compile_dir(config.rootpath / folder, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and tests live to the end, so the garbage collector need never scan them.

    Their rewritten asserts are cached even under PYTHONDONTWRITEBYTECODE, for the next run.
    """
    gc.disable()
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return (yield)
    finally:
        sys.dont_write_bytecode = before
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture(autouse=True)
def _measure_only_what_adds_coverage(request):
    if request.node.nodeid.startswith(UNMEASURED):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
            yield
    else:
        yield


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
