import uuid

import pytest
from temporalio.client import Client

from fsm.adapters.temporal import Runs
from support.temporal import TemporalServer


@pytest.fixture(scope="session")
def server():
    with TemporalServer() as running:
        yield running


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def client(server):
    return await Client.connect(server.address)


@pytest.fixture
def runs(client):
    return Runs(client)


@pytest.fixture
def name():
    """For a test's workflow, so that it has a task queue of its own, and for its run."""
    return f"test-{uuid.uuid4().hex[:8]}"
