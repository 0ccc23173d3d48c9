"""What a framework passes to a tool beside its arguments is no part of an effect's call."""

import __future__

import sys
import threading
from types import ModuleType

import pytest
from langgraph.store.memory import InMemoryStore

from support.frameworks import (
    LangChain,
    OpenAIAgents,
    PydanticAI,
    calls,
    model_server,
    run_stage,
    says,
)

TOOLS = """
from typing import Annotated
from agents import RunContextWrapper
from agents.tool_context import ToolContext
from langchain.tools import ToolRuntime
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore
from langgraph.store.base import BaseStore
from pydantic_ai import RunContext
import fsm

made = []

@fsm.effect
def refund({}, order: int) -> str:
    made.append(order)
    return "receipt"
"""


@pytest.mark.parametrize("flags", [0, __future__.annotations.compiler_flag], ids=["live", "text"])
@pytest.mark.parametrize(
    ("framework", "parameter"),
    [
        (PydanticAI, "context: RunContext[object]"),
        (OpenAIAgents, "context: RunContextWrapper[object]"),
        (OpenAIAgents, "context: ToolContext[object]"),
        (LangChain, "runtime: ToolRuntime"),
        (LangChain, "config: RunnableConfig"),
        (LangChain, "callbacks: Callbacks"),
        (LangChain, "call: Annotated[str, InjectedToolCallId]"),
        (LangChain, "state: Annotated[dict, InjectedState]"),
        (LangChain, "said: Annotated[list, InjectedState('messages')]"),
        (LangChain, "store: Annotated[BaseStore, InjectedStore()]"),
    ],
)
def test_an_equal_call_in_another_context_is_one(framework, parameter, flags, memory, monkeypatch):
    monkeypatch.setitem(sys.modules, "shop", shop := ModuleType("shop"))
    exec(compile(TOOLS.format(parameter), "shop.py", "exec", flags), vars(shop))
    options = {"store": InMemoryStore()} if framework is LangChain else {}
    script = calls("refund", order=7), says("rude"), calls("refund", order=7), says("kind")
    with model_server(*script) as model:
        work = framework().work(model.url, [shop.refund], **options)
        state = run_stage(memory, work, threading.Lock(), verify=[lambda a: a.output == "kind"])
    assert (state.outputs, shop.made) == ({"ask": "kind"}, [7])
