"""A stage or workflow as a LangGraph node, and the watchdog as LangChain middleware.

Importing this module wraps public methods of `BaseChatModel`, `BaseTool`, `Pregel` and
`HumanInTheLoopMiddleware`, so that calls inside a stage are steps. Outside one they are unchanged.

* A graph or `@task` with a checkpointer that runs under `node` goes on from its checkpoint, so its
  finished nodes are not run again.
* If the same work gives the same input again to a graph with a checkpointer and a `thread_id` of
  its own, that graph's last call goes on from its checkpoint.
* A model's error is raised at once, so that LangChain's fallbacks get it. If none does, the stage
  waits for the model, and the handler then goes on from its record.
* A recorded call reaches no callback, and a recorded stream gives its answer as one chunk.
* After a rejected answer, the earlier tool calls are sent to the model, and are not in the graph's
  state. One that gave a `Command` is left out, and gives that again if the model asks again.
* A handler's own `tool.invoke` is recorded only if its function is a step or an effect.
* A subclass of `BaseTool` is marked if each method that it overrides is a step or an effect.
* Give parallel agents a `name` each if they differ only in their model or tools.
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
from fsm.ports.handle import Recorder, as_data, blocking, calling, procedure, wrap
from fsm.ports.read import as_json

from ._extras import needs_extra
from ._frameworks.prompts import with_schema

with needs_extra("langgraph"):
    from langchain_core.runnables import Runnable, RunnableLambda
    from langgraph.errors import GraphInterrupt
    from langgraph.types import Interrupt

    from ._frameworks import (
        langchain_approvals,
        langchain_models,
        langchain_tools,
        langgraph_positions,
    )
    from ._frameworks.langchain_watchdog import WatchdogMiddleware
    from ._frameworks.langgraph_visit import Visit, ask

__all__ = ["WatchdogMiddleware", "guidance", "node"]

_ANSWER_FIELDS = set(attrs.fields_dict(Answer))

_visit: ContextVar[Visit] = ContextVar("fsm_visit")

langchain_approvals.install()
langchain_models.install()
langchain_tools.install()
langgraph_positions.install()
Recorder.follow_threads()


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

    Handlers may call `interrupt()`, subgraphs and `@task` functions. Those that interrupt at the
    same time ask one at a time. Of a task, only its models' messages reach the graph's stream.
    """
    flow = fsm.Workflow(work.name, [work]) if isinstance(work, fsm.Stage) else work
    fsm.Workflow.check(flow, runnable=True)
    if not isinstance(store, fsm.Repository):
        sort = type(store).__name__
        raise fsm.DefinitionError(f"the store must come from open_store(), not be a {sort}")
    steps = _Node(
        wrap(flow, lambda attempt, call: _visit.get().handle(attempt, call)),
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
        return self._visit(state, Visit(None), fsm.run).run()

    async def ainvoke(self, state: Any) -> Any:
        return await self._visit(state, Visit(asyncio.get_running_loop()), fsm.arun)

    @procedure
    def _visit(self, state: Any, visit: Visit, drive: Any) -> Generator[Any, Any, Any]:
        _visit.set(visit)  # a runnable has a context of its own
        arguments = yield from blocking(self._arguments, state)
        yield from visit.read_answer()
        try:
            while (run := (yield from calling(partial(drive, **arguments)))).escalation:
                yield from blocking(self._resolve, run.escalation, visit)
        except GraphInterrupt as questions:
            for question in questions.args[0]:  # a subgraph's breakpoint has none
                ask(question)
            raise
        finally:
            yield from visit.withdraw_answer()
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

    def _resolve(self, escalation: fsm.Escalation, visit: Visit) -> None:
        """Interrupts, unless the node was resumed with an answer to it that fits."""
        if not escalation.choices:
            raise fsm.EscalationError(escalation)
        question = json.loads(json.dumps(as_json(escalation))) | {"message": str(escalation)}
        own: dict[str, Any] = {"escalation": escalation.id, "on_transition": self.hook}
        for given in visit.take_answer(partial(_is_about, escalation)).values():
            try:
                fsm.resolve(self.store, escalation.run_id, **own | _answer(given))
                return
            except (fsm.DefinitionError, fsm.RefusedError) as refusal:
                question["refused"] = str(refusal)
        raise GraphInterrupt([Interrupt(question)])


def _is_about(escalation: fsm.Escalation, question: Any) -> bool:
    known_by = {"run_id": escalation.run_id, "id": escalation.id}
    return isinstance(question, dict) and known_by.items() <= question.items()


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
            data[name] = as_data(value, name)
    return data
