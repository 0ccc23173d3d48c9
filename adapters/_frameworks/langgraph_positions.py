"""Where a call is made, among the graphs that a stage's handler runs.

A graph that goes on from a checkpoint skips its finished calls, so a count of equal calls cannot
tell them apart. Their steps in the graph can. Task ids would too, but differ on a replay.
"""

import json
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import Command

from fsm.ports.handle import Recorder

from .langgraph_visit import OUTER
from .recording import entered_calls

# For each execution, the positions of the nodes that have started graphs, by namespace.
_starters: WeakKeyDictionary[Recorder, dict[str, list[Any]]] = WeakKeyDictionary()
_invoked: WeakKeyDictionary[Recorder, list[str]] = WeakKeyDictionary()


def position(recorder: Recorder) -> list[Any]:
    """Empty in the handler's own code."""
    config = var_child_runnable_config.get() or {}
    settings, about = config.get("configurable", {}), config.get("metadata", {})
    namespace = settings.get("checkpoint_ns")
    if not namespace or namespace == settings.get(OUTER):
        return []
    node = [about.get(key) for key in ("lc_agent_name", "langgraph_step", "langgraph_path")]
    if entered_calls():  # the tool call that it is in says the rest
        return [ascii(node)]
    starter = namespace.rpartition("|")[0]
    rest, _, number = starter.rpartition("|")
    starter, number = (rest, number) if number.isdigit() else (starter, "")
    return [*_starters.get(recorder, {}).get(starter, ()), number, ascii(node)]


def speaker() -> list[Any]:
    """The agent and the node that this call is made in."""
    about = (var_child_runnable_config.get() or {}).get("metadata", {})
    return [about.get("lc_agent_name"), about.get("langgraph_node")]


def start_graph(method: Any, graph: Any, input: Any, config: Any = None, **options: Any) -> Any:
    if recorder := Recorder.of():
        settings = (var_child_runnable_config.get() or {}).get("configurable", {})
        if namespace := settings.get("checkpoint_ns"):
            _starters.setdefault(recorder, {})[namespace] = position(recorder)
        if has_own := isinstance(graph.checkpointer, BaseCheckpointSaver):
            config = _reentering(recorder, input, config or {})
        if has_own or settings.get(CONFIG_KEY_CHECKPOINTER):
            recorder.skip_recorded()
    return method(graph, input, config, **options)


def _reentering(recorder: Recorder, given: Any, config: Any) -> Any:
    """Makes a thread go on when a handler that is run again gives it the same input again.

    LangGraph does that for a call whose `run_id` is that of the thread's last checkpoint.
    """
    thread, about = config.get("configurable", {}).get("thread_id"), config.get("metadata") or {}
    if thread is None or given is None or isinstance(given, Command) or "run_id" in about:
        return config
    call = digest([recorder.key, thread, given])
    earlier = _invoked.setdefault(recorder, [])
    earlier.append(call)
    return {**config, "metadata": about | {"run_id": digest([call, earlier.count(call)])[:32]}}


def digest(value: Any) -> str:
    return sha256(as_json(value).encode()).hexdigest()


def as_json(value: Any) -> str:
    """Of a message, only what it says: a graph gives it a new id each time."""

    def plain(item: Any) -> Any:
        return [item.type, item.content] if isinstance(item, BaseMessage) else repr(item)

    return json.dumps(value, default=plain, skipkeys=True)
