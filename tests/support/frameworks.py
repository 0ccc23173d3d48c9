"""The same agent in each framework, with its real OpenAI client pointed at a scripted server."""

import itertools
import json
from contextlib import contextmanager

import fsm

from .http import Reply, serve

_ids = itertools.count()

# A 500 is sent again in place. This makes `run_stage`'s handler begin again, from its record.
AGAIN = Reply(400, {"error": {"message": "begin again"}})


def _completion(message, finish):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant"} | message}
    usage = {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 10}
    head = {"id": f"r{next(_ids)}", "object": "chat.completion", "created": 1, "model": "m"}
    return Reply(body=head | {"choices": [choice], "usage": usage})


def says(text, finish="stop"):
    return _completion({"content": text}, finish)


def responds(text, status="completed"):
    """An answer of the Responses API."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": f"m{next(_ids)}", "role": "assistant", "status": status}
    details = {"reason": "max_output_tokens"} if status == "incomplete" else None
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": "m"}
    usage = {"input_tokens": 5, "output_tokens": 5, "total_tokens": 10}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    rest = {"status": status, "incomplete_details": details, "usage": usage, "tools": []}
    rest |= {"tool_choice": "auto", "parallel_tool_calls": True}
    return Reply(body=head | rest | {"output": [message | {"content": content}]})


def calls(*tools, **arguments):
    functions = [{"name": tool, "arguments": json.dumps(arguments)} for tool in tools]
    made = [{"id": f"c{next(_ids)}", "type": "function", "function": each} for each in functions]
    return _completion({"tool_calls": made}, "tool_calls")


def streamed(reply):
    """A chat completion as server-sent events. Any other reply stays as it is."""
    if not isinstance(reply, Reply) or "choices" not in reply.body:
        return reply
    [choice] = reply.body["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [each | {"index": n} for n, each in enumerate(delta["tool_calls"])]
    head = reply.body | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        head | {"choices": [], "usage": reply.body["usage"]},
    ]
    text = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
    return Reply(body=text, headers={"Content-Type": "text/event-stream"})


@contextmanager
def model_server(*replies, answer=None):
    """Gives the replies in order, or what `answer` makes of the messages. Streams if asked to."""
    with serve(*replies) as server:
        scripted = server.reply_to

        def reply_to(request):
            body, reply = json.loads(request.body), scripted(request)
            reply = answer(body["messages"]) if answer else reply
            if isinstance(reply, Reply) and "choices" in reply.body:
                reply = Reply(body=reply.body | {"model": body["model"]})
            return streamed(reply) if body.get("stream") else reply

        server.reply_to = reply_to
        yield server


def sent(server, number=-1):
    """The text of the messages in one request."""
    messages = json.loads(server.requests[number].body)["messages"]
    return "\n".join(str(message.get("content")) for message in messages)


class Framework:
    responses_api = False
    model = "m"
    retries = 0  # the client's own


class PydanticAI(Framework):
    def __init__(self):
        from fsm.adapters import pydantic_ai

        self.adapter = pydantic_ai

    def client(self, url):
        from openai import AsyncOpenAI

        return AsyncOpenAI(base_url=url, api_key="dummy", max_retries=self.retries)

    def agent(self, url, tools=(), guarded=(), **options):
        from pydantic_ai import Agent, Tool
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        sort = OpenAIResponsesModel if self.responses_api else OpenAIChatModel
        model = sort(self.model, provider=OpenAIProvider(openai_client=self.client(url)))
        tools = [*tools, *(Tool(tool, requires_approval=True) for tool in guarded)]
        return Agent(model, tools=tools, **{"retries": 5} | options)

    def answers(self, **fields):
        return calls("final_result", **fields)

    judges = answers

    def work(self, url, tools=(), **options):
        return self.adapter.work(self.agent(url, tools), "Go.", **options)

    def turn_limit(self, turns):
        from pydantic_ai import UsageLimits

        return {"usage_limits": UsageLimits(request_limit=turns)}


class OpenAIAgents(PydanticAI):
    def __init__(self):
        from fsm.adapters import openai_agents

        self.adapter = openai_agents

    def agent(self, url, tools=(), guarded=(), name="agent", **options):
        from agents import (
            Agent,
            FunctionTool,
            OpenAIChatCompletionsModel,
            OpenAIResponsesModel,
            function_tool,
        )

        tools = [tool if isinstance(tool, FunctionTool) else function_tool(tool) for tool in tools]
        tools += [function_tool(tool, needs_approval=True) for tool in guarded]
        sort = OpenAIResponsesModel if self.responses_api else OpenAIChatCompletionsModel
        model = sort(self.model, self.client(url))
        return Agent(name, model=model, tools=tools, **options)

    def answers(self, **fields):
        return says(json.dumps(fields))

    def judges(self, **fields):
        return self.answers(response=fields)  # the SDK wraps a dataclass

    def turn_limit(self, turns):
        return {"max_turns": turns}


class LangChain(Framework):
    metadata = None

    def agent(self, url, tools=(), middleware=(), watchdog=fsm.Watchdog, **options):
        from langchain.agents import create_agent
        from langchain_core.tools import BaseTool, tool
        from langchain_openai import ChatOpenAI

        from fsm.adapters.langgraph import WatchdogMiddleware

        model = ChatOpenAI(
            model=self.model,
            base_url=url,
            api_key="dummy",
            max_retries=self.retries,
            use_responses_api=self.responses_api,
            metadata=self.metadata,
        )
        tools = [t if isinstance(t, BaseTool) else tool(t, description=t.__name__) for t in tools]
        watching = [WatchdogMiddleware(watchdog=watchdog)] if watchdog else []
        return create_agent(model, tools, middleware=[*watching, *middleware], **options)

    def work(self, url, tools=(), **options):
        from fsm.adapters.langgraph import guidance

        agent = self.agent(url, tools, **options)
        return lambda attempt: self.ask(agent, f"Go.\n\n{guidance(attempt)}".strip())

    def ask(self, agent, text):
        return agent.invoke({"messages": [text]})["messages"][-1].text

    def turn_limit(self, turns):
        from langchain.agents.middleware import ModelCallLimitMiddleware

        return {"middleware": [ModelCallLimitMiddleware(run_limit=turns, exit_behavior="error")]}


class AsyncLangChain(LangChain):
    async def ask(self, agent, text):
        return (await agent.ainvoke({"messages": [text]}))["messages"][-1].text


class StreamedPydanticAI(PydanticAI):
    def work(self, url, tools=(), **options):
        self.events = []

        async def watch(_context, events):
            self.events += [event async for event in events]

        return super().work(url, tools, event_stream_handler=watch, **options)


class StreamedOpenAIAgents(OpenAIAgents):
    def work(self, url, tools=(), **options):
        self.events = []
        return super().work(url, tools, on_stream=self.events.append, **options)


class StreamedLangChain(LangChain):
    def ask(self, agent, text):
        self.events = list(agent.stream({"messages": [text]}, stream_mode=["messages", "values"]))
        return self.events[-1][1]["messages"][-1].text


def _beginning_again(attempt, call):
    try:
        return (yield from call)
    except Exception as error:
        if "begin again" in str(error):
            raise fsm.StageError("transient", "told to by the test") from None
        raise


def run_stage(store, work, context=None, **options):
    from fsm.ports.handle import wrap  # here, since release b23ff89 also imports this module

    flow = fsm.Workflow("flow", [fsm.Stage("ask", wrap(work, _beginning_again), **options)])
    return fsm.run(flow, store, run_id="r", context=context)
