"""The frameworks' own classes, as results and inputs."""

from typing import TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langgraph.graph import StateGraph

import fsm
from fsm.adapters.langgraph import node

REPLY = AIMessage("", tool_calls=[{"name": "search", "args": {"query": "tides"}, "id": "1"}])


def chat_of(memory, message):
    chat = pydantic.create_model("Chat", messages=(list[message], ...))

    @fsm.stage(memory, name="ask")
    def ask() -> chat:
        return chat(messages=[REPLY])

    return ask()


def test_tool_calls_are_kept_or_the_result_is_refused(memory):
    with pytest.raises(fsm.EscalationError, match="AIMessage that would come back as a BaseM"):
        chat_of(memory, BaseMessage)
    memory.delete(memory.list()[0].run_id)
    assert chat_of(memory, AnyMessage).messages == [REPLY]


def test_bytes_pass_through_a_node(memory):
    class State(TypedDict):
        image: bytes
        flip: bytes

    flip = node(fsm.Stage("flip", lambda attempt: attempt.inputs["image"][::-1]), memory)
    graph = StateGraph(State).add_node("flip", flip).set_entry_point("flip").compile()
    assert graph.invoke({"image": b"\xff\0"})["flip"] == b"\0\xff"
