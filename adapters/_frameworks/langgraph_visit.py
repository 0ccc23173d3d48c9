"""Keeps LangGraph's answers, subgraphs and tasks with the handler or escalation that they are for.

LangGraph numbers a node's interrupts, subgraphs and tasks in the order that it meets them, and on
a resume runs the node from its top, expecting the same order. Our node does not redo finished work,
so a later handler would get an earlier one's answers and checkpoints.

Each handler therefore runs under the config of a one-node graph of its own, which numbers for it
alone. The node asks the questions of all those graphs, and the run's escalations, one at a time.
An answer goes to whoever asked the question that was shown last.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from functools import partial
from operator import eq
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Interrupt, interrupt

from fsm import Attempt, DefinitionError
from fsm.ports.handle import Recorder

from .._model_calls import Steps
from .common import hashed, setting
from .langgraph_migration import OLD_NS, old_subgraph

HANDLER_GRAPH = "fsm_handler"
HANDLER_NS = "__fsm_handler_ns"  # in a handler's config: the namespace of its own code

# A handler's graph always ends in this interrupt, after the handler's own if it has any. So the
# graph is never finished, and goes on if the handler is called again.
_ENDED = Interrupt("fsm: the handler has ended")
_NO_TASK = str(UUID(int=0))  # whose write a checkpointer takes a `Command` to be


class Visit:
    """One execution of a node. `id` stays the same when it is resumed, and only then.

    `loop` is that of a graph which is async, and so needs its checkpointer's async methods.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._settings, self._loop = get_config().get("configurable", {}), loop
        if "checkpoint_map" not in self._settings:
            raise DefinitionError("this node runs only in a graph: pass it to add_node")
        self._namespace, self._saver = self._settings["checkpoint_ns"], saver_in(self._settings)
        self.id = hashed((self._settings.get("thread_id"), self._namespace))[:20]
        self._handlers: Counter[tuple[str, str]] = Counter()  # an action may have several checks
        self._writes: list[Any] = []  # the pending writes of the node's graph
        self._was_answered = False
        self._answer: tuple[Interrupt, Any] | None = None  # with its question, until it is taken
        self._takers: set[Future[None]] = set()  # of the handlers that have it, or may get it
        self._lock = threading.Lock()

    # --- The node's questions

    def read_answer(self) -> Steps:
        """Goes through the node's answers. The last is new if the checkpointer does not have it."""
        *_, namespace = self._settings["checkpoint_map"]
        if self._saver and (saved := (yield from self._load(namespace))):
            self._writes = saved.pending_writes
        own = {kind: value for task, kind, value in self._writes if self._namespace.endswith(task)}
        answers = []
        with suppress(GraphInterrupt):
            while INTERRUPT in own:
                answers.append(interrupt(None))
        if len(answers) > len(own.get(RESUME, ())):
            self._was_answered, self._answer = True, (own[INTERRUPT][0], answers[-1])

    def take_answer(self, is_own: Callable[[Any], bool]) -> dict[str, Any]:
        """The new answer, by its interrupt's id, if `is_own` holds for the question. Only once."""
        with self._lock:
            if not (self._answer and is_own(self._answer[0].value)):
                return {}
            (question, answer), self._answer = self._answer, None
        return {question.id: answer}

    def withdraw_answer(self) -> Steps:
        """LangGraph keeps an answer that names no interrupt, and `invoke(None)` gives it again.

        One "approve" would then do for the next question too.
        """
        if self._was_answered:
            root = self._checkpoint("")
            yield from self._call(self._saver, "put_writes", root, [(RESUME, None)], _NO_TASK)

    def _load(self, namespace: str) -> Steps:
        return self._call(self._saver, "get_tuple", self._checkpoint(namespace))

    def _checkpoint(self, namespace: str) -> Any:
        id = self._settings["checkpoint_map"].get(namespace)
        where = {"checkpoint_ns": namespace, "checkpoint_id": id}
        return {"configurable": where | {"thread_id": self._settings["thread_id"]}}

    # --- Handlers

    def handle(self, attempt: Attempt, call: Any) -> Steps:
        """An interrupt stops all handlers, so it first waits for the one that was answered."""
        self._takers.add(taker := Future[None]())
        taker.add_done_callback(self._takers.discard)
        try:
            return (yield from self._in_own_graph(attempt, call, taker))
        except GraphInterrupt:
            _let_go(taker)
            yield from list(self._takers) if self._was_answered else ()
            raise
        finally:
            _let_go(taker)

    def _in_own_graph(self, attempt: Attempt, call: Any, taker: Future[None]) -> Steps:
        """Calls a handler here, while its graph's node waits in another thread or task."""
        outer, lent, ended = get_config(), Future[Any](), Future[Any]()
        running = yield from self._start_graph(attempt, _lending(lent, ended), taker)
        running.add_done_callback(lambda _: None if lent.done() else lent.set_result(None))
        asked: Any = ()
        try:
            yield lent
            own = lent.result() or running.result()  # which raises why it never began
            own = {k: v for k, v in own.items() if not isinstance(v, Runtime | BaseCheckpointSaver)}
            settings = self._settings | own | {HANDLER_NS: own["checkpoint_ns"]}
            var_child_runnable_config.set(outer | {"configurable": settings})
            return (yield from call)
        except GraphInterrupt as question:
            asked = question.args[0]
            raise
        finally:
            var_child_runnable_config.set(outer)
            ended.set_result([*asked, _ENDED])
            yield running
            running.result()

    def _start_graph(self, attempt: Attempt, node: Any, taker: Future[None]) -> Steps:
        """A crash or a transient failure keeps the graph, so that the handler's subgraphs go on."""
        recorder = Recorder.of(attempt)
        assert recorder
        self._handlers[action := (recorder.action, recorder.key)] += 1
        key = hashed((self.id, attempt.key, attempt.approved, self._handlers[action]))[:20]
        name = f"{self._namespace.rpartition('|')[2].partition(':')[0]}-{key}"
        saver = self._saver and _with_root(self._saver, f"{self._namespace}|{name}")
        builder = StateGraph(dict).add_node(name, node).set_entry_point(name)  # type: ignore[type-var]
        graph = builder.compile(saver, name=HANDLER_GRAPH)
        config = {"configurable": dict(filter(_is_the_users, self._settings.items()))}
        if not saver:
            return self._start(graph, "invoke", {}, config)
        resume = {}
        if saved := (yield from self._call(saver, "get_tuple", config)):
            ends = (value for _, kind, value in saved.pending_writes if kind == INTERRUPT)
            for waiting in next((end[:-1] for end in ends if end[-1] == _ENDED), ()):
                for answer in self.take_answer(partial(eq, waiting.value)).values():
                    resume[waiting.id] = answer
        else:
            old = yield from old_subgraph(attempt, self._namespace, self._writes, self._load)
            resume = self.take_answer(lambda _: old is not None)
            # It first stops at once, so that its checkpoint is saved before any that depend on it.
            yield from self._call(graph, "invoke", {OLD_NS: old}, config, interrupt_before="*")
        if not resume:
            _let_go(taker)
        return self._start(graph, "invoke", Command(resume=resume) if resume else None, config)

    # --- Plain or async, as the graph is

    def _start(self, owner: Any, method: str, *args: Any, **options: Any) -> Future[Any]:
        """Outside the graph's config, so that its callbacks and streams see nothing of this."""
        with setting(var_child_runnable_config, None):
            if self._loop:
                call = getattr(owner, f"a{method}")(*args, **options)
                return asyncio.run_coroutine_threadsafe(call, self._loop)
            thread = ContextThreadPoolExecutor(1)
            started = thread.submit(getattr(owner, method), *args, **options)
            thread.shutdown(wait=False)
            return started

    def _call(self, owner: Any, method: str, *args: Any, **options: Any) -> Steps:
        yield (started := self._start(owner, method, *args, **options))
        return started.result()


def ask(question: Interrupt) -> None:
    """Interrupts the node. An answer that is there already was not given to this question."""
    while True:
        interrupt(question.value, response_schema=question.response_schema)


def _let_go(taker: Future[None]) -> None:
    if not taker.done():
        taker.set_result(None)


def saver_in(settings: dict[str, Any]) -> Any:
    return next((each for each in settings.values() if isinstance(each, BaseCheckpointSaver)), None)


def _lending(lent: Future[Any], ended: Future[Any]) -> Any:
    """A node that lends out its config, and ends with the interrupts that it is then given."""

    def plain(state: Any) -> None:
        lent.set_result(get_config()["configurable"] | state)
        raise GraphInterrupt(ended.result())

    async def awaited(state: Any) -> None:
        lent.set_result(get_config()["configurable"] | state)
        raise GraphInterrupt(await asyncio.shield(asyncio.wrap_future(ended)))

    return RunnableLambda(plain, awaited)


def _is_the_users(setting: tuple[str, Any]) -> bool:
    """The rest would make a graph a subgraph, which its node numbers."""
    return isinstance(setting[1], Runtime) or not setting[0].startswith(("__", "checkpoint_"))


def _with_root(saver: Any, root: str) -> Any:
    """The same checkpointer, for a second graph on a thread: its checkpoints go under `root`."""

    def moved(method: Any, config: Any, *args: Any) -> Any:
        where = {"checkpoint_ns": config["configurable"].get("checkpoint_ns") or root}
        return method(config | {"configurable": config["configurable"] | where}, *args)

    other = copy(saver)
    for name in "get_tuple", "put", "put_writes", "aget_tuple", "aput", "aput_writes":
        setattr(other, name, partial(moved, getattr(saver, name)))
    return other
