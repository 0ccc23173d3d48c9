import pytest

from fsm.adapters._stores import postgres_connection, postgres_holds
from support.postgres import Network, PostgresServer, sql


@pytest.fixture(scope="session")
def server():
    with PostgresServer(fsync="off") as running:  # the tests stop the server, never the machine
        yield running


@pytest.fixture
def location(server):
    url = server.new_database()
    yield url
    if not server.is_running:  # the test failed during an outage
        server.start()
    sql(server.url(), f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")


@pytest.fixture
def network(location):
    with Network(location) as forwarding:
        yield forwarding


@pytest.fixture
def hurried(monkeypatch):
    """Every wait of the store, at a tenth of its length. The server's clock cannot be faked."""
    for module, names in {
        postgres_connection: ["TIMEOUT"],
        postgres_holds: ["RENEW_EVERY", "GIVE_UP_AFTER", "LEASE"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, getattr(module, name) / 10)
