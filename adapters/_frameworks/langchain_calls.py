"""LangChain's model calls and tool calls inside a stage as steps, whatever graph makes them.

Middleware would reach only the agents that are given it, and a callback cannot answer a call, so
the methods that every call goes through are intercepted. Outside a stage they are unchanged.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any
from weakref import WeakKeyDictionary

from attrs import evolve
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, ToolException, base as tools_module
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from fsm import current_attempt
from fsm.ports.handle import Recorder, Unrecorded, procedure

from . import answers
from .conversations import Conversation, conversation, only_conversation
from .intercepting import intercept
from .langchain_values import ANSWER, as_chunk, is_cut_off, is_empty, results, use_of
from .langgraph_positions import as_json, digest, position, speaker, start_graph
from .prices import Use, checked
from .recording import Calls, entered_calls, timeless
from .tools import ToolCall, then, tool_call

# For each execution, the conversation that asked for each tool call, by that call's id.
_askers: WeakKeyDictionary[Recorder, dict[str, Conversation]] = WeakKeyDictionary()


@cache
def install() -> None:
    intercept(BaseChatModel, "_generate_with_cache", _generate)
    intercept(BaseChatModel, "_agenerate_with_cache", _generate)
    intercept(BaseChatModel, "stream", _stream)
    intercept(BaseChatModel, "astream", _astream)
    intercept(ToolNode, "_run_one", _run_in_node)
    intercept(ToolNode, "_arun_one", _run_in_node)
    intercept(BaseTool, "run", _run)
    intercept(BaseTool, "arun", _run)
    intercept(tools_module, "_handle_tool_error", _hide)
    intercept(Pregel, "stream", start_graph)
    intercept(Pregel, "astream", start_graph)


def _calls() -> Calls | None:
    recorder = Recorder.of()
    return (entered_calls() or Calls(current_attempt(), recorder)) if recorder else None


# --- Models


class _ModelCall:
    def __init__(
        self, calls: Calls, model: BaseChatModel, messages: Sequence[BaseMessage], options: Any
    ) -> None:
        self._model, self._position = model, position(calls.recorder)
        self.calls = evolve(calls)
        self._about = model._get_ls_params()
        if price := (model.metadata or {}).get("fsm_price"):
            self.calls.prices = checked({self._about.get("ls_model_name", ""): price})
        # An agent's call stays the same call when a fallback model answers it.
        is_agents = self._position and options.get("tools")
        asked = None if is_agents else [dict(self._about), options | {"run_manager": None}]
        self.identity = [calls.scope, self._position, digest([asked, _ends_of(messages)])]
        self.messages = messages
        self._talk: Conversation | None = None
        if is_agents and not calls.is_inner:
            self._go_on()

    def _go_on(self) -> None:
        """Puts the tool calls of earlier attempts after the prompt."""
        messages = self.messages
        prompts = [n for n, message in enumerate(messages) if isinstance(message, HumanMessage)]
        if not prompts:
            return
        system = [timeless(message.text) for message in messages if message.type == "system"]
        agent, at = " ".join([ascii(speaker()), *system]), prompts[-1]
        prompt = messages[at]
        talk = self._talk = conversation(current_attempt(), agent, prompt.text, results())
        if not (earlier := talk.missing({getattr(m, "tool_call_id", None) for m in messages[:at]})):
            return
        is_text = isinstance(prompt.content, str)
        between: list[Any] = [HumanMessage(talk.prompt(prompt.text)) if is_text else prompt]
        for id, name, arguments, result in earlier:
            asked = {"id": id, "name": name, "args": json.loads(arguments)}
            between += AIMessage("", tool_calls=[asked]), ToolMessage(result, tool_call_id=id)
        between += AIMessage(talk.answer), HumanMessage(talk.feedback)
        self.messages = [*messages[:at], *between, *messages[at + 1 :]]

    def heard(self, result: ChatResult) -> ChatResult:
        """For an answer that is new or recorded."""
        if talk := self._talk:
            asked = getattr(result.generations[0].message, "tool_calls", ())
            _askers.setdefault(self.calls.recorder, {}).update({call["id"]: talk for call in asked})
        return result

    def use(self, result: ChatResult) -> Use:
        return use_of(result, self._about, self.calls.prices)

    def answered(self, result: ChatResult) -> ChatResult:
        self.calls.spend(self.use(result))
        # A handler that calls a model by itself holds the message, and may have meant the limit.
        if is_cut_off(result) and self._position and not self.calls.is_inner:
            raise answers.cut_off()
        if is_empty(result):
            raise Unrecorded(result)
        return result

    def streamed(self, chunks: list[Any]) -> None:
        result = ChatResult(generations=[ChatGeneration(message=add_ai_message_chunks(*chunks))])
        if not is_cut_off(result) and not is_empty(result):
            self.calls.record(self.identity, self.heard(result), self.use(result), ANSWER)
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
    if (calls := _calls()) is None:
        return method(model, messages, *args, **options)
    call = _ModelCall(calls, model, messages, options)

    def ask() -> Any:
        return then(method(model, call.messages, *args, **options), call.answered)

    return then(_started(calls.ask(call.identity, ask, ANSWER), method), call.heard)


def _streamed_call(model: Any, given: Any, options: Any, *, is_async: bool) -> _ModelCall | None:
    """A model that cannot stream is invoked instead, which is a step already."""
    calls = _calls()
    if calls is None or not model._should_stream(async_api=is_async, **options | {"stream": True}):
        return None
    return _ModelCall(calls, model, model._convert_input(given).to_messages(), options)


def _stream(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    def chunks(call: _ModelCall) -> Iterator[Any]:
        if recorded := call.calls.recorded(call.identity, ANSWER):
            yield as_chunk(call.heard(recorded))
            return
        seen = []
        with closing(method(model, call.messages, config, **options)) as live:
            for chunk in live:
                seen.append(chunk)
                yield chunk
        call.streamed(seen)

    call = _streamed_call(model, input, options, is_async=False)
    return chunks(call) if call else method(model, input, config, **options)


def _astream(method: Any, model: Any, input: Any, config: Any = None, **options: Any) -> Any:
    async def chunks(call: _ModelCall) -> AsyncIterator[Any]:
        if recorded := await asyncio.to_thread(call.calls.recorded, call.identity, ANSWER):
            yield as_chunk(call.heard(recorded))
            return
        seen = []
        async with aclosing(method(model, call.messages, config, **options)) as live:
            async for chunk in live:
                seen.append(chunk)
                yield chunk
        await asyncio.to_thread(call.streamed, seen)

    call = _streamed_call(model, input, options, is_async=True)
    return chunks(call) if call else method(model, input, config, **options)


# --- Tools


def _tool_call(
    name: str, call_id: str | None, given: Any, tool: BaseTool | None
) -> ToolCall | None:
    """`tool` is `None` if the node does not know it, though middleware may."""
    if (calls := _calls()) is None:
        return None
    within = calls.inner(position(calls.recorder), name, call_id, digest(given))
    always = tool is not None and bool((tool.metadata or {}).get("fsm_always_run"))
    return ToolCall(within, call_id, name, as_json(given), results(name, call_id), always)


@procedure
def _recorded(call: ToolCall, run: Any) -> Generator[Any, Any, Any]:
    def outcome(result: Any) -> Any:
        return call.failure(result) if _is_error(result) else result

    is_inner = entered_calls() is not None
    result = yield from call.recorded(lambda: then(run(), outcome))
    if call.id and not is_inner:
        asker = _askers.get(call.recorder, {}).get(call.id)
        call.join(asker or only_conversation(current_attempt(), call.recorder))
    return result


def _is_error(result: Any) -> bool:
    return isinstance(result, ToolMessage) and result.status == "error"


def _run_in_node(method: Any, node: ToolNode, asked: Any, *rest: Any) -> Any:
    run, name = partial(method, node, asked, *rest), asked["name"]
    call = _tool_call(name, asked["id"], asked["args"], node.tools_by_name.get(name))
    return _started(_recorded(call, run), method) if call else run()


def _run(method: Any, tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if call := _called_by_a_node(tool, tool_input, options):
        again = partial(_run, method, tool, tool_input, *args, **options)
        return _started(_recorded(call, again), method)
    run, call = partial(method, tool, tool_input, *args, **options), tool_call()
    is_its_own = call and call.id == options.get("tool_call_id") and call.step.is_innermost
    if not (call and is_its_own) or call.is_always_run or _is_safe(tool):
        return run()

    def outcome(result: Any) -> Any:
        call.hidden = (call.hidden or ToolException(result.text)) if _is_error(result) else None
        return result

    # This is below any middleware, so none can run the tool a second time.
    return _started(call.once(lambda: then(run(), outcome)), method)


def _started(pending: Any, method: Any) -> Any:
    """What the method would give: the result, or for an async one something to await."""
    return pending if iscoroutinefunction(method) else pending.run()


def _called_by_a_node(tool: BaseTool, given: Any, options: Any) -> ToolCall | None:
    """A node of the user's own may call tools. What a handler or a tool calls is its own affair."""
    recorder = Recorder.of()
    if recorder is None or entered_calls() or not position(recorder):
        return None
    return _tool_call(tool.name, options.get("tool_call_id"), given, tool)


def _is_safe(tool: BaseTool) -> bool:
    about = tool.metadata or {}  # `langchain.mcp` nests the hints, and `langchain-mcp-adapters` not
    hints = about.get("mcp", {}).get("tool", {}).get("annotations", about)
    if any(map(hints.get, ("read_only_hint", "idempotent_hint", "readOnlyHint", "idempotentHint"))):
        return True
    functions = [f for name in ("func", "coroutine") if (f := getattr(tool, name, None))]
    return all(map(Recorder.is_marked, functions or [tool._run]))


def _hide(method: Any, error: Exception, **options: Any) -> Any:
    """`handle_tool_error` makes text of an error, which may stand for a timeout."""
    if call := tool_call():
        call.hidden = error.__cause__ or error.__context__ or error
    return method(error, **options)
