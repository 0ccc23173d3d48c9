"""Where each model API keeps a reply's use and its reason for ending."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Body(NamedTuple):
    is_it: Callable[[Callable[[str], Any]], object]  # given a way to read a field
    provider: str  # these two are names in `genai-prices`
    flavor: str
    inputs: str  # the counts that add up to the input tokens, for want of that package
    outputs: str
    endings: Callable[[Any], list[Any]]


def _chat(body: Any) -> list[Any]:
    return [
        "refusal" if choice["message"].get("refusal") else choice.get("finish_reason")
        for choice in body["choices"]
    ]


def _responses(body: Any) -> list[Any]:
    parts = (part for item in body["output"] for part in item.get("content") or ())
    if any(part.get("type") == "refusal" for part in parts):
        return ["refusal"]
    return [(body.get("incomplete_details") or {}).get("reason") or body.get("status")]


def _gemini(body: Any) -> list[Any]:
    if (body.get("promptFeedback") or {}).get("blockReason"):
        return ["blocked"]
    return [candidate.get("finishReason") for candidate in body["candidates"]]


BODIES = {
    "chat": Body(
        lambda field: field("object") == "chat.completion",
        provider="openai",
        flavor="chat",
        inputs="prompt_tokens",
        outputs="completion_tokens",
        endings=_chat,
    ),
    "responses": Body(
        lambda field: field("object") == "response" and field("output") is not None,
        provider="openai",
        flavor="responses",
        inputs="input_tokens",
        outputs="output_tokens",
        endings=_responses,
    ),
    "messages": Body(
        lambda field: field("type") == "message" and field("usage") and field("stop_reason"),
        provider="anthropic",
        flavor="default",
        inputs="input_tokens cache_creation_input_tokens cache_read_input_tokens",
        outputs="output_tokens",
        endings=lambda body: [body.get("stop_reason")] if isinstance(body["content"], list) else [],
    ),
    "gemini": Body(
        lambda field: field("usageMetadata") or (field("candidates") and field("usage_metadata")),
        provider="google",
        flavor="default",
        inputs="promptTokenCount toolUsePromptTokenCount",
        outputs="candidatesTokenCount thoughtsTokenCount",
        endings=_gemini,
    ),
}
