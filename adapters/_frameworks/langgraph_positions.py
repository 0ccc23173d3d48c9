"""Where a call is made, among the graphs that a stage's handler runs.

A graph that goes on from a checkpoint skips its finished calls, so a count of equal calls cannot
tell them apart. Their steps in the graph can. Task ids would too, but differ on a replay.
"""

import json
from hashlib import sha256
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import Command

from fsm import current_attempt
from fsm.ports.handle import Recorder

from .intercepting import intercept
from .langgraph_migration import led_back
from .langgraph_visit import HANDLER_GRAPH, HANDLER_NS, saver_in
from .recording import Calls, entered_calls


def install() -> None:
    intercept(Pregel, "stream", _start_graph)
    intercept(Pregel, "astream", _start_graph)


def current_calls() -> Calls | None:
    """`None` outside a stage."""
    recorder = Recorder.for_call("a LangChain model or tool")
    return (entered_calls() or Calls(current_attempt(), recorder)) if recorder else None


def namespace() -> str:
    """That of the node which this code is within. Empty in the handler's own code."""
    settings = _config("configurable")
    found: str = settings.get("checkpoint_ns", "")
    return "" if found == settings.get(HANDLER_NS) else found


def position(recorder: Recorder) -> list[Any]:
    """Empty in the handler's own code."""
    if not namespace():
        return []
    about = _config("metadata")
    node = [about.get(key) for key in ("lc_agent_name", "langgraph_step", "langgraph_path")]
    if entered_calls():  # the tool call that it is in says the rest
        return [ascii(node)]
    starter = namespace().rpartition("|")[0]
    rest, _, number = starter.rpartition("|")
    starter, number = (rest, number) if number.isdigit() else (starter, "")
    return [*recorder.cache.get((position, starter), ()), number, ascii(node)]


def is_within_a_graph(recorder: Recorder) -> bool:
    """Whether the handler runs in a graph with a checkpointer, which takes its interrupts."""
    return bool(recorder.cache.get(is_within_a_graph))


def speaker() -> list[Any]:
    """The agent and the node that this call is made in."""
    return [_config("metadata").get(key) for key in ("lc_agent_name", "langgraph_node")]


def _config(part: str) -> Any:
    return (var_child_runnable_config.get() or {}).get(part, {})


def _start_graph(method: Any, graph: Any, input: Any, config: Any = None, **options: Any) -> Any:
    if graph.name != HANDLER_GRAPH and (recorder := Recorder.of()):
        settings = _config("configurable")
        recorder.cache[position, namespace()] = position(recorder)  # for the nodes of this graph
        recorder.cache.setdefault(is_within_a_graph, saver_in(settings))
        if has_own := isinstance(graph.checkpointer, BaseCheckpointSaver):
            config = _reentering(recorder, input, config or {})
        if has_own or saver_in(settings):
            recorder.skip_recorded(place=lambda: ascii(position(recorder)) if namespace() else "")
        config = led_back(config, settings)
    return method(graph, input, config, **options)


def _reentering(recorder: Recorder, given: Any, config: Any) -> Any:
    """Makes a thread go on when a handler that is run again gives it the same input again.

    LangGraph does that for a call whose `run_id` is that of the thread's last checkpoint.
    """
    thread, about = config.get("configurable", {}).get("thread_id"), config.get("metadata") or {}
    if thread is None or given is None or isinstance(given, Command) or "run_id" in about:
        return config
    call = digest([recorder.key, thread, given])
    earlier = recorder.cache.setdefault(_reentering, [])
    earlier.append(call)
    return {**config, "metadata": about | {"run_id": digest([call, earlier.count(call)])[:32]}}


def digest(value: Any) -> str:
    return sha256(as_json(value).encode()).hexdigest()


def as_json(value: Any) -> str:
    """Of a message, only what it says: a graph gives it a new id each time."""

    def plain(item: Any) -> Any:
        return [item.type, item.content] if isinstance(item, BaseMessage) else repr(item)

    return json.dumps(value, default=plain, skipkeys=True)
