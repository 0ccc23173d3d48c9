"""What a model call cost, by the user's own prices or the list that `genai-prices` ships with."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

from fsm import DefinitionError

Price = tuple[float, float]  # of a million input tokens, and of a million output tokens
Prices = Mapping[str, Price]


class Use(NamedTuple):
    """One call's tokens. Those read from or written to a cache are among `input_tokens`."""

    model: str
    provider: str | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


def checked(prices: Any) -> Prices:
    if not isinstance(prices, Mapping) or not all(map(_is_price, prices.values())):
        raise DefinitionError(
            "prices must give each model's name the prices of a million input and a million "
            f"output tokens, as in {{'my-model': (0.5, 1.5)}}, not {prices!r:.60}"
        )
    return dict(prices)


def _is_price(price: Any) -> bool:
    is_pair = isinstance(price, tuple | list) and len(price) == 2
    return is_pair and all(isinstance(part, int | float) and 0 <= part < inf for part in price)


def cost_of(use: Use, own: Prices) -> float | None:
    """`None` if it is not known, as it is not when the provider reports no tokens."""
    price = own.get(use.model)
    if not use.input_tokens + use.output_tokens:
        return 0.0 if price and not any(price) else None
    if price:
        return (use.input_tokens * price[0] + use.output_tokens * price[1]) / 1e6
    try:
        from genai_prices import Usage, calc_price  # here, since its list is slow to load
    except ImportError:
        return None
    usage = Usage(**{name: count for name, count in use._asdict().items() if "tokens" in name})
    prefix, _, rest = use.model.partition("/")  # as in "anthropic/claude-..."
    for provider, model in (use.provider, use.model), (prefix, rest), (None, use.model):
        with suppress(LookupError, ValueError):
            return float(calc_price(usage, model, provider_id=provider).total_price)
    return None
