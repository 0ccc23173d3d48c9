"""An agent of each framework that release b23ff89 left after two tool calls. See `cut_short`."""

from agents import RunContextWrapper
from langchain.tools import ToolRuntime
from pydantic_ai import RunContext

import fsm

from . import frameworks
from .cut_short import ship, world
from .frameworks import calls, says

TOOLS = "look", "refund", "ship"
DIES = "before request 3"


def model(messages):
    """Goes by the conversation alone, and its last answer has what each tool gave."""
    results = [message["content"] for message in messages if message["role"] == "tool"]
    world.add(f"request {len(results) + 1}")
    if len(results) == len(TOOLS):
        return says(", ".join(results))
    return calls(TOOLS[len(results)], order=7)


def look(order: int) -> str:
    return world.add(f"look {order}")


# Each framework passes its own context, which is no part of the call.


@fsm.effect(name="refund")
def refund_for_pydantic_ai(context: RunContext, order: int) -> str:
    return world.add(f"refund {order}")


@fsm.effect(name="refund")
def refund_for_openai_agents(context: RunContextWrapper, order: int) -> str:
    return world.add(f"refund {order}")


@fsm.effect(name="refund")
def refund_for_langgraph(order: int, runtime: ToolRuntime) -> str:
    return world.add(f"refund {order}")


FRAMEWORKS = {
    "pydantic-ai": (frameworks.PydanticAI, refund_for_pydantic_ai),
    "openai-agents": (frameworks.OpenAIAgents, refund_for_openai_agents),
    "langgraph": (frameworks.LangChain, refund_for_langgraph),
}


def workflow(name, url):
    framework, refund = FRAMEWORKS[name]
    refund.__name__ = "refund"  # what the model calls it
    return fsm.Workflow(
        "support", [fsm.Stage("reply", framework().work(url, [look, refund, ship]))]
    )
