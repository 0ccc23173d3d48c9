"""What a reply cost, by the user's own prices or the list that `genai-prices` ships with."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any

from .._errors import DefinitionError

# By a model's name: the prices of a million input tokens, and of a million output tokens.
Prices = Mapping[str, tuple[float, float]]


def checked(prices: Any) -> Prices:
    prices = {} if prices is None else prices
    if not isinstance(prices, Mapping) or not all(map(_is_price, prices.values())):
        raise DefinitionError(
            "prices must give each model's name the prices of a million input and a million "
            f"output tokens, as in {{'my-model': (0.5, 1.5)}}, not {prices!r:.60}"
        )
    return dict(prices)


def _is_price(price: Any) -> bool:
    is_pair = isinstance(price, tuple | list) and len(price) == 2
    return is_pair and all(isinstance(part, int | float) and 0 <= part < inf for part in price)


def usage_in(body: Mapping[str, Any], provider: str, flavor: str, url: str) -> dict[str, Any]:
    """Each count that has a price, as the API's own provider or the one at `url` reports them."""
    with suppress(ImportError):
        from genai_prices import extract_usage  # here, since its list is slow to load

        # It refuses a model that it does not list.
        counts = {key: body.get(key) for key in ("usage", "usageMetadata")}
        for where in [{"provider_api_url": url}] * bool(url) + [{"provider_id": provider}]:
            with suppress(LookupError, ValueError):
                return dict(vars(extract_usage(counts, api_flavor=flavor, **where).usage))
    return {}


def listed(
    usage: Mapping[str, Any], model: str, provider: str | None, context: Mapping[str, str]
) -> float | None:
    """`provider` is its name or its address."""
    with suppress(ImportError):
        from genai_prices import Usage, calc_price

        named = "provider_api_url" if provider and "://" in provider else "provider_id"
        prefix, _, rest = model.partition("/")  # as in "anthropic/claude-..."
        guesses: list[tuple[str, dict[str, Any]]] = [(model, {named: provider})] * bool(provider)
        guesses += [(rest, {"provider_id": prefix})] * bool(rest) + [(model, {})]
        for name, where in guesses:
            with suppress(LookupError, ValueError):
                price = calc_price(Usage(**usage), name, price_context=context, **where)
                return float(price.total_price)
    return None
