import pytest

from support.postgres import PostgresServer


@pytest.fixture(scope="session")
def server():
    with PostgresServer() as running:
        yield running


@pytest.fixture
def location(server):
    return server.new_database()
