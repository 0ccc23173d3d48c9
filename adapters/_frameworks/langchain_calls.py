"""Sees the model calls that LangChain makes inside a stage, whatever graph or agent makes them.

Middleware would reach only the agents that are given it, and a callback cannot answer a call, so
the methods that every call goes through are intercepted. Outside a stage they are unchanged.
"""

from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult
from langchain_core.runnables.config import var_child_runnable_config

from fsm.host import running

from . import answers
from .intercepting import intercept
from .langgraph_visit import OUTER

# How providers say that an answer was cut off, in a message's metadata.
_ENDINGS = "finish_reason", "stop_reason", "stopReason", "done_reason"
_CUT_OFF = {"length", "max_tokens", "max_output_tokens"}


@cache
def install() -> None:
    intercept(BaseChatModel, "_generate_with_cache", _generate)
    intercept(BaseChatModel, "_agenerate_with_cache", _agenerate)


def _generate(method: Any, *args: Any, **kwargs: Any) -> ChatResult:
    return _whole(method(*args, **kwargs))


async def _agenerate(method: Any, *args: Any, **kwargs: Any) -> ChatResult:
    return _whole(await method(*args, **kwargs))


def _whole(result: ChatResult) -> ChatResult:
    """A handler that calls a model by itself holds the message, and may have meant the limit."""
    settings = (var_child_runnable_config.get() or {}).get("configurable", {})
    if running.get() is None or settings.get("checkpoint_ns") == settings.get(OUTER):
        return result
    about = result.generations[0].message.response_metadata
    reasons = [*map(about.get, _ENDINGS), (about.get("incomplete_details") or {}).get("reason")]
    if any(str(reason).lower() in _CUT_OFF for reason in reasons):
        raise answers.cut_off()
    return result
