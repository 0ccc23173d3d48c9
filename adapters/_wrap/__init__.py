"""`wrap`: a model client whose requests are steps.

`clients` finds the model requests among a client's, `exchange` takes one from its body to its
reply, and `receiving` does the HTTP. `turns` follows the conversations under way, `requests` keeps
them in the log, and `earlier` reads them back. `apis` and `streams` say how each API spells things.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from fsm import DefinitionError, Service
from fsm.ports.handle import Recorder, Reply, check

from .._extras import needs_extra

_C = TypeVar("_C")


def wrap(
    client: _C,
    *,
    uses: Service | None = None,
    prices: Mapping[str, tuple[float, float]] | None = None,
    partial: bool = False,
) -> _C:
    """A copy of a client whose model requests, inside a stage, are recorded and recovered.

    Each request is a step. One that fails is sent again in place, through rate limits and outages.
    Its use is spent, and half an answer never passes. Outside a stage nothing changes.

    Args:
        client: One of `openai` or `anthropic`, plain or async. Or an `httpx2` client, to give to
            any other library as its `http_client`.
        uses: The service of its requests. The default is the stage's, or else their host and model.
        prices: By a model's name, the prices of a million input and a million output tokens.
        partial: An answer that is cut off at the token limit passes.
    """
    with needs_extra("wrap", "wrap"):
        import genai_prices  # noqa: F401
        import httpx2

        from .clients import AsyncClient, Client
        from .exchange import Options
    if uses is not None and not isinstance(uses, Service):
        raise DefinitionError(f"uses must be an fsm.Service, not {uses!r:.60}")
    options = Options(uses, Reply.check_prices(prices), check.flag(partial, "partial"))
    Recorder.follow_threads()

    def wrapped(http: Any) -> Any:
        return (Client if isinstance(http, httpx2.Client) else AsyncClient)(http, options)

    sorts = httpx2.Client, httpx2.AsyncClient
    if isinstance(client, sorts):
        return wrapped(client)  # type: ignore[no-any-return]
    # Neither client says in public which HTTP client it has.
    held = [each for each in getattr(client, "__dict__", {}).values() if isinstance(each, sorts)]
    copy = getattr(client, "with_options", None)
    if not (held and copy) or "Bedrock" in type(client).__name__:  # whose requests are signed
        raise DefinitionError(
            "wrap takes a client of openai or anthropic that uses httpx2, apart from Bedrock's, or "
            f"an httpx2 client to give to another library; not {type(client).__name__}"
        )
    return copy(http_client=wrapped(held[0]))  # type: ignore[no-any-return]
