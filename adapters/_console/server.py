"""The console's port on loopback, its token, and its server."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from fsm import Error, Repository

from .app import make_app
from .site import Site


@contextmanager
def listening(
    store: Repository, location: str, port: int
) -> Iterator[tuple[str, uvicorn.Server, socket.socket]]:
    """The address, which already takes connections, and the server to run on the socket."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise Error(f"cannot listen on port {port}: {error.strerror}") from None
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        make_app(Site(store, location), token),
        log_level="error",
        access_log=False,  # it would hold the token
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=10,
    )
    with listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        yield address, uvicorn.Server(config), listener
