"""A stage or workflow as a LangGraph node, and the watchdog as LangChain middleware.

Importing this module wraps methods of `BaseChatModel`, `BaseTool`, `ToolNode` and `Pregel`, so that
calls inside a stage are steps. Outside a stage they are unchanged.

* A graph or `@task` with a checkpointer that runs under `node` goes on from its checkpoint, so its
  finished nodes are not run again.
* If the same work gives the same input again to a graph with a checkpointer and a `thread_id` of
  its own, that graph's last call goes on from its checkpoint.
* A system prompt that changes in more than the time of day makes another call, with no record.
* After a rejected answer, only the model is sent the earlier tool calls: the state lacks them. A
  call that gave a `Command` is left out, and gives that again if the model asks again.
* An agent's answer that is cut off at the token limit is a `logic` failure. After other calls
  have finished, one that is not streamed is first asked for once more. A handler's own call of a
  model just gets the message.
"""

import asyncio
import json
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import attrs

import fsm
from fsm.core import Answer
from fsm.ports.handle import from_data, to_data, wrap
from fsm.ports.read import as_json

from ._extras import needs_extra
from ._frameworks.prompts import with_schema

with needs_extra("langgraph"):
    from langchain_core.runnables import Runnable, RunnableLambda
    from langgraph.errors import GraphInterrupt
    from langgraph.types import interrupt

    from ._frameworks import langchain_calls
    from ._frameworks.langchain_watchdog import WatchdogMiddleware
    from ._frameworks.langgraph_visit import Visit

__all__ = ["WatchdogMiddleware", "guidance", "node"]

_ANSWER_FIELDS = set(attrs.fields_dict(Answer))

_visit: ContextVar[Visit] = ContextVar("fsm_visit")

langchain_calls.install()


def guidance(attempt: fsm.Attempt | None = None) -> str:
    """Text to add to a prompt: `fsm.guidance`, then the schema of the stage's `returns`, if any.

    Args:
        attempt: The default is that of the handler that this is called from.
    """
    attempt = attempt or fsm.current_attempt()
    return with_schema(fsm.guidance(attempt), attempt)


def node(
    work: fsm.Stage | fsm.Workflow,
    store: fsm.Repository,
    *,
    inputs: Callable[[Any], Mapping[str, Any]] | None = None,
    update: Callable[[fsm.RunState], Any] | None = None,
    on_transition: Callable[[fsm.Transition], object] | None = None,
) -> Runnable[Any, Any]:
    """A node whose every visit is a run, and whose escalations are interrupts.

    `inputs` takes the run's inputs from the graph's state; by default, all that is JSON data.
    `update` makes the node's result from the finished run; by default, its outputs by stage.

    That result may be a `Command`. Handlers have the graph's live state as `attempt.context`.

    A loop that comes back, a parallel `Send`, another thread and a fork of the history are each a
    new visit, and do the work again. A visit is known by the checkpoint before it.

    Handlers may call `interrupt()`, subgraphs and `@task` functions. If a team's parallel tasks
    interrupt, they ask one at a time, and one may have to ask again; `fsm.ApprovalNeeded` suits
    them better.
    """
    flow = fsm.Workflow(work.name, [work]) if isinstance(work, fsm.Stage) else work
    fsm.Workflow.check(flow, runnable=True)
    if not isinstance(store, fsm.Repository):
        sort = type(store).__name__
        raise fsm.DefinitionError(f"the store must come from open_store(), not be a {sort}")
    steps = _Node(
        wrap(flow, _in_turn),
        store,
        inputs or _data_in,
        update or (lambda run: run.outputs),
        on_transition,
    )
    return RunnableLambda(steps.invoke, steps.ainvoke, name=flow.name)


@attrs.frozen
class _Node:
    flow: fsm.Workflow
    store: fsm.Repository
    inputs: Callable[[Any], Mapping[str, Any]]
    update: Callable[[fsm.RunState], Any]
    hook: Callable[[fsm.Transition], object] | None

    def invoke(self, state: Any) -> Any:
        _visit.set(visit := Visit())  # a runnable has a context of its own
        arguments = self._arguments(state)
        try:
            while (run := fsm.run(**arguments)).escalation:
                self._ask(run.escalation)
        except GraphInterrupt as question:
            visit.leave_with(question)
            raise
        return self.update(run)

    async def ainvoke(self, state: Any) -> Any:
        _visit.set(visit := Visit())
        arguments = await asyncio.to_thread(self._arguments, state)
        try:
            while (run := await fsm.arun(**arguments)).escalation:
                await asyncio.to_thread(self._ask, run.escalation)
        except GraphInterrupt as question:
            await asyncio.to_thread(visit.leave_with, question)
            raise
        return self.update(run)

    def _arguments(self, state: Any) -> dict[str, Any]:
        run_id = f"{self.flow.name:.100}-{_visit.get().id}"
        try:
            self.store.read(run_id)
            inputs = None  # a resume may come with a changed state, which must not get it refused
        except fsm.RunNotFoundError:
            inputs = self.inputs(state)
        return {
            "workflow": self.flow,
            "store": self.store,
            "run_id": run_id,
            "inputs": inputs,
            "context": state,
            "on_transition": self.hook,
        }

    def _ask(self, escalation: fsm.Escalation) -> None:
        """Interrupts until an answer is taken. LangGraph replays a bad one, so none may raise."""
        if not escalation.choices:
            raise fsm.EscalationError(escalation)
        question = json.loads(json.dumps(as_json(escalation))) | {"message": str(escalation)}
        resolve = partial(
            fsm.resolve,
            self.store,
            escalation.run_id,
            escalation=escalation.id,
            on_transition=self.hook,
        )
        with _visit.get().turn(escalation.id):
            while True:
                try:
                    resolve(**_answer(interrupt(question)))
                    return
                except (fsm.DefinitionError, fsm.RefusedError) as refusal:
                    question = question | {"refused": str(refusal)}


def _answer(given: Any) -> dict[str, Any]:
    answer = dict(given) if isinstance(given, Mapping) else {"choice": given}
    if "choice" not in answer or not answer.keys() <= _ANSWER_FIELDS:
        fields = ", ".join(sorted(_ANSWER_FIELDS - {"choice"}))
        raise fsm.DefinitionError(
            f"an answer is a choice, or a dict of a choice and any of {fields}; not {given!r:.200}"
        )
    return answer


def _data_in(state: Any) -> dict[str, Any]:
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {"input": state})
    data = {}
    for name, value in fields.items():
        with suppress(fsm.DefinitionError):  # it is still there, in `attempt.context`
            data[name] = from_data(to_data(value, name, whole=False))
    return data


def _in_turn(attempt: fsm.Attempt, call: Any) -> Generator[Any, Any, Any]:
    with _visit.get().turn_of(attempt):
        return (yield from call)
