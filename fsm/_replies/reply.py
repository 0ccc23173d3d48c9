"""A model's reply, as far as recovery cares: what it used, and whether it is whole."""

import re
from collections.abc import Mapping
from math import ceil
from typing import Any

from attrs import Factory, evolve, frozen

from .._machine.vocabulary import Kind
from .._results import StageError
from . import prices
from .bodies import BODIES
from .prices import Prices

_CUT_OFF = Kind.LOGIC, "the answer was cut off at the token limit, so give a shorter one"
_FILTERED = Kind.INVALID_INPUT, "the provider's content filter stopped the answer"

# By each provider's and framework's word for how an answer ended. Any other word passes.
_FLAWS = {
    word: flaw
    for words, flaw in {
        "length model_length max_tokens max_output_tokens incomplete": _CUT_OFF,
        "content_filter content_filtered guardrail_intervened blocked": _FILTERED,
        "safety recitation blocklist prohibited_content spii image_safety": _FILTERED,
        "refusal": (Kind.INVALID_INPUT, "the model refused to answer"),
        "model_context_window_exceeded": (Kind.INVALID_INPUT, "the model's context window is full"),
        "malformed_function_call": (Kind.LOGIC, "the model made a tool call that cannot be read"),
        "error failed": (Kind.TRANSIENT, "the provider failed in the middle of the answer"),
    }.items()
    for word in words.split()
}
_UNFINISHED = "queued", "in_progress"  # a background response, whose use comes later
_CHARACTERS_A_TOKEN = 4
_ENCODED = re.compile(r"(?:data:[^,]{0,99},)?[\w+/=-]{1000,}", re.ASCII)


@frozen
class Reply:
    """What `Recorder.request` needs to know of a model's answer.

    Attributes:
        model: The name by which it is priced.
        provider: Its name in `genai-prices`, or its address.
        usage: Keyword arguments of `genai_prices.Usage`.
        ending: The provider's or framework's word for why it ended, such as "length".
        tier: Its service tier.
        cost: What it cost, if that is known without a price list. It is 0 for a cached answer.
        speed: "fast" for Anthropic's fast mode.
        asked: The name by which the model was asked. The user's own prices may go by that, since a
            reply often adds a date.
    """

    model: str
    provider: str | None = None
    usage: Mapping[str, Any] = Factory(dict)
    ending: str | None = ""
    tier: str | None = None
    cost: float | None = None
    speed: str | None = None
    asked: str = ""

    check_prices = staticmethod(prices.checked)

    @staticmethod
    def read(body: Any, api: str | None = None, url: str = "", asked: str = "") -> "Reply | None":
        """Reads a provider's whole reply, as JSON data or a client's object. `None` if it is none.

        Args:
            api: "chat", "responses", "messages" or "gemini". By default the reply's fields say.
            url: Where it came from.
            asked: As the attribute.
        """
        if (api := api or _api_of(body)) is None:
            return None
        if hasattr(type(body), "model_dump"):
            body = body.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
        form = BODIES[api]
        try:
            endings = [str(ending or "").lower() for ending in form.endings(body)]
            counts = body.get("usage") or body.get("usageMetadata") or {}
            usage = prices.usage_in(body, form.provider, form.flavor, url) or {
                "input_tokens": sum(counts.get(name) or 0 for name in form.inputs.split()),
                "output_tokens": sum(counts.get(name) or 0 for name in form.outputs.split()),
            }
            return Reply(
                str(body.get("model") or body.get("modelVersion") or asked),
                url or None,
                usage,
                next((ending for ending in endings if ending in _FLAWS), endings[0]),
                body.get("service_tier") or counts.get("service_tier"),
                speed=counts.get("speed"),
                asked=asked,
            )
        except (AttributeError, LookupError, TypeError):
            return None

    def estimated(self, sent: Any, said: Any) -> "Reply":
        """For a stream that was closed before its use came. That is worked out from its text.

        Args:
            sent, said: The request, and the answer so far, as text or JSON data.
        """
        counts = {
            "input_tokens": self.usage.get("input_tokens") or _tokens_in(sent),
            "output_tokens": max(self.usage.get("output_tokens") or 0, _tokens_in(said)),
        }
        return evolve(self, usage={**self.usage, **counts}, cost=None)

    @property
    def tokens(self) -> int:
        return int((self.usage.get("input_tokens") or 0) + (self.usage.get("output_tokens") or 0))

    @property
    def is_unfinished(self) -> bool:
        return self.ending in _UNFINISHED

    def price(self, own: Prices) -> float | None:
        """`None` if it is not known, as when the provider reports no tokens."""
        price = own.get(self.asked) or own.get(self.model)
        if not self.tokens:
            is_free = self.is_unfinished or (price and not any(price))
            return 0.0 if is_free else self.cost
        if price and self.cost != 0:
            counts = (self.usage.get(name) or 0 for name in ("input_tokens", "output_tokens"))
            return float(sum(count * each for count, each in zip(counts, price, strict=True)) / 1e6)
        if self.cost is not None:
            return self.cost
        context = {k: v for k, v in [("service_tier", self.tier), ("speed", self.speed)] if v}
        return prices.listed(self.usage, self.model, self.provider, context)

    def flaw(self, *, partial: bool = False) -> StageError | None:
        """The error for half an answer. With `partial`, one that was cut off is not."""
        flaw = _FLAWS.get(str(self.ending).lower())
        return None if flaw is None or (partial and flaw is _CUT_OFF) else StageError(*flaw)


def _tokens_in(data: Any) -> int:
    """An encoded picture or file is left out, since its length says little about its tokens."""
    if isinstance(data, dict | list):
        return sum(map(_tokens_in, data.values() if isinstance(data, dict) else data))
    is_text = isinstance(data, str) and not _ENCODED.fullmatch(data)
    return ceil(len(data) / _CHARACTERS_A_TOKEN) if is_text else 0


def is_reply(value: Any) -> bool:
    return _api_of(value) is not None


def _api_of(value: Any) -> str | None:
    fields = vars(value) if hasattr(type(value), "model_dump") else value
    if not isinstance(fields, dict):
        return None
    return next((api for api, form in BODIES.items() if _fits(form.is_it, fields)), None)


def _fits(test: Any, fields: dict[str, Any]) -> bool:
    """A user's own value may have fields of these names that cannot even be compared."""
    try:
        return bool(test(fields.get))
    except (TypeError, ValueError):
        return False
