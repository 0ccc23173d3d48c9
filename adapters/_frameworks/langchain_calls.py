"""LangChain's model calls and tool calls inside a stage as steps, whatever graph makes them.

Middleware would reach only the agents that are given it, and a callback cannot answer a call, so
the methods that every call goes through are intercepted. Outside a stage they are unchanged.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from functools import cache, partial
from typing import Any

from attrs import evolve
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from . import answers
from .intercepting import intercept
from .langchain_values import ANSWER, RESULT, as_chunk, is_cut_off, is_empty, use_of
from .langgraph_places import digest, place, start_graph
from .prices import Use, checked
from .recording import Calls, Unrecorded, entered_calls, open_ledger, timeless


@cache
def install() -> None:
    intercept(BaseChatModel, "_generate_with_cache", _generate)
    intercept(BaseChatModel, "_agenerate_with_cache", _agenerate)
    intercept(BaseChatModel, "stream", _stream)
    intercept(BaseChatModel, "astream", _astream)
    intercept(ToolNode, "_run_one", _run_in_node)
    intercept(ToolNode, "_arun_one", _arun_in_node)
    intercept(BaseTool, "run", _run_alone)
    intercept(BaseTool, "arun", _arun_alone)
    intercept(Pregel, "stream", start_graph)
    intercept(Pregel, "astream", start_graph)


def _calls() -> Calls | None:
    ledger = open_ledger()
    return (entered_calls() or Calls(ledger)) if ledger else None


# --- Models


class _ModelCall:
    def __init__(
        self, calls: Calls, model: BaseChatModel, messages: Sequence[BaseMessage], options: Any
    ) -> None:
        self._model, self._place = model, place(calls.ledger)
        self.calls = evolve(calls)
        self._about = model._get_ls_params()
        if price := (model.metadata or {}).get("fsm_price"):
            self.calls.prices = checked({self._about.get("ls_model_name", ""): price})
        # An agent's call stays the same call when a fallback model answers it.
        is_agents = self._place and options.get("tools")
        asked = None if is_agents else [dict(self._about), options | {"run_manager": None}]
        self.identity = [calls.scope, self._place, digest([asked, _ends_of(messages)])]

    def use(self, result: ChatResult) -> Use:
        return use_of(result, self._about, self.calls.prices)

    def answered(self, result: ChatResult) -> ChatResult:
        self.calls.spend(self.use(result))
        # A handler that calls a model by itself holds the message, and may have meant the limit.
        if is_cut_off(result) and self._place and not self.calls.is_inner:
            raise answers.cut_off()
        if is_empty(result):
            raise Unrecorded(result)
        return result

    def streamed(self, chunks: list[Any]) -> None:
        result = ChatResult(generations=[ChatGeneration(message=add_ai_message_chunks(*chunks))])
        if not is_cut_off(result) and not is_empty(result):
            self.calls.record(self.identity, result, self.use(result), ANSWER)
            return
        with suppress(Unrecorded):
            self.answered(result)


def _ends_of(messages: Sequence[BaseMessage]) -> Any:
    """How a conversation begins and ends. The model's last answer stands for all between."""
    is_answer = [isinstance(m, AIMessage) and bool(m.id and m.response_metadata) for m in messages]
    if any(is_answer):
        last = len(messages) - 1 - is_answer[::-1].index(True)
        messages = [*messages[: is_answer.index(True)], *messages[last:]]
    return [len(is_answer), *map(_known_by, messages)]


def _known_by(message: BaseMessage) -> Any:
    if isinstance(message, ToolMessage):  # a tool that runs again may say something else
        return message.tool_call_id
    if isinstance(message, AIMessage):
        return [message.text, [[call["id"], call["name"]] for call in message.tool_calls]]
    return [
        message.type,
        timeless(message.content) if message.type == "system" else message.content,
    ]


def _generate(method: Any, model: Any, messages: Any, *args: Any, **options: Any) -> Any:
    ask = partial(method, model, messages, *args, **options)
    if (calls := _calls()) is None:
        return ask()
    call = _ModelCall(calls, model, messages, options)
    whole = partial(calls.whole, lambda: call.answered(ask()))
    return calls.step("model", call.identity, whole, ANSWER)


async def _agenerate(method: Any, model: Any, messages: Any, *args: Any, **options: Any) -> Any:
    if (calls := _calls()) is None:
        return await method(model, messages, *args, **options)
    call = _ModelCall(calls, model, messages, options)

    async def ask() -> ChatResult:
        return call.answered(await method(model, messages, *args, **options))

    return await calls.astep("model", call.identity, partial(calls.awhole, ask), ANSWER)


def _streamed_call(model: Any, given: Any, options: Any, *, is_async: bool) -> _ModelCall | None:
    """A model that cannot stream is invoked instead, which is a step already."""
    calls = _calls()
    if calls is None or not model._should_stream(async_api=is_async, **options | {"stream": True}):
        return None
    return _ModelCall(calls, model, model._convert_input(given).to_messages(), options)


def _stream(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    live = method(model, input, config, **options)

    def chunks(call: _ModelCall) -> Iterator[Any]:
        if recorded := call.calls.recorded(call.identity, ANSWER):
            yield as_chunk(recorded)
            return
        seen = []
        with closing(live):
            for chunk in live:
                seen.append(chunk)
                yield chunk
        call.streamed(seen)

    call = _streamed_call(model, input, options, is_async=False)
    return chunks(call) if call else live


def _astream(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    live = method(model, input, config, **options)

    async def chunks(call: _ModelCall) -> AsyncIterator[Any]:
        if recorded := await asyncio.to_thread(call.calls.recorded, call.identity, ANSWER):
            yield as_chunk(recorded)
            return
        seen = []
        async with aclosing(live):
            async for chunk in live:
                seen.append(chunk)
                yield chunk
        await asyncio.to_thread(call.streamed, seen)

    call = _streamed_call(model, input, options, is_async=True)
    return chunks(call) if call else live


# --- Tools


def _tool_step(within: Calls, name: str, tool: Any, run: Any) -> Any:
    with within.entered():
        if _always_runs(tool):
            return run()
        return within.step(name, within.scope, lambda: _outcome(within, run()), RESULT)


async def _atool_step(within: Calls, name: str, tool: Any, run: Any) -> Any:
    async def outcome() -> Any:
        return _outcome(within, await run())

    with within.entered():
        return await (
            run() if _always_runs(tool) else within.astep(name, within.scope, outcome, RESULT)
        )


def _always_runs(tool: BaseTool | None) -> bool:
    """`tool` is `None` if the node does not know it, though middleware may."""
    return tool is not None and bool((tool.metadata or {}).get("fsm_always_run"))


def _outcome(within: Calls, result: Any) -> Any:
    failed = isinstance(result, ToolMessage) and result.status == "error"
    return within.failure(result) if failed else result


def _within(name: str, call_id: str | None, arguments: Any) -> Calls | None:
    calls = _calls()
    return calls and calls.inner(place(calls.ledger), name, call_id, digest(arguments))


def _run_in_node(method: Any, node: ToolNode, call: Any, *rest: Any) -> Any:
    run, name = partial(method, node, call, *rest), call["name"]
    within = _within(name, call["id"], call["args"])
    return _tool_step(within, name, node.tools_by_name.get(name), run) if within else run()


async def _arun_in_node(method: Any, node: ToolNode, call: Any, *rest: Any) -> Any:
    run, name = partial(method, node, call, *rest), call["name"]
    within = _within(name, call["id"], call["args"])
    return await (_atool_step(within, name, node.tools_by_name.get(name), run) if within else run())


def _called_by_a_node(tool: BaseTool, given: Any, options: Any) -> Calls | None:
    """A node of the user's own may call tools. What a handler or a tool calls is its own affair."""
    ledger = open_ledger()
    if ledger is None or entered_calls() or not place(ledger):
        return None
    return _within(tool.name, options.get("tool_call_id"), given)


def _run_alone(method: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    run = partial(method, tool, tool_input, *args, **options)
    within = _called_by_a_node(tool, tool_input, options)
    return _tool_step(within, tool.name, tool, run) if within else run()


async def _arun_alone(
    method: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any
) -> Any:
    run = partial(method, tool, tool_input, *args, **options)
    within = _called_by_a_node(tool, tool_input, options)
    return await (_atool_step(within, tool.name, tool, run) if within else run())
