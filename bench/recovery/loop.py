"""A hand-written agent on OpenAI's client. Each subject that can run one gets this same code.

Like the frameworks, it tells the model when a call's arguments do not fit. It handles nothing else.
"""

from openai import pydantic_function_tool
from pydantic import BaseModel, ValidationError

from .world import MODEL


class ReadHistory(BaseModel):
    """Gives one page of an order's history."""

    order: int
    page: int


class Pay(BaseModel):
    """Pays the customer, and gives the receipt."""

    order: int
    kind: str
    cents: int
    note: str


_ARGUMENTS = {"read_history": ReadHistory, "pay": Pay}
_TOOLS = [pydantic_function_tool(fields, name=name) for name, fields in _ARGUMENTS.items()]


async def ask(client, messages):
    reply = await client.chat.completions.create(model=MODEL, messages=messages, tools=_TOOLS)
    return reply.choices[0].to_dict()


async def support(prompt, think, **tools):
    """`think(messages)` is `ask` with a client. A peer makes it a step, and each tool too."""
    messages = [{"role": "user", "content": prompt}]
    while True:
        messages.append(answer := (await think(messages))["message"])
        if not answer.get("tool_calls"):
            return answer["content"]
        for call in answer["tool_calls"]:
            result = await _use(tools, **call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def _use(tools, name, arguments):
    try:
        fields = _ARGUMENTS[name].model_validate_json(arguments)
    except ValidationError as error:
        return f"Mend the arguments: {error}"
    return await tools[name](**dict(fields))
