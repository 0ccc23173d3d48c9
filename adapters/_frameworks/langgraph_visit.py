"""Keeps LangGraph's answers and subgraphs with the handler or escalation that they belong to.

LangGraph numbers a node's interrupts, subgraphs and tasks in the order that it meets them, and on
a resume runs the node from its top, expecting the same order. Our node does not redo finished work,
so a later handler would get an earlier one's answers and checkpoints. Each action and escalation
therefore has a turn, with numbering of its own. Whoever interrupts puts its key in the saved list
of answers, and those that follow are for it alone.

All that we use of LangGraph's internals is in this module.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import sha256
from itertools import count
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import (
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    NULL_TASK_ID,
)
from langgraph.checkpoint.serde.types import RESUME
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphInterrupt

from fsm import Attempt, DefinitionError
from fsm.ports.handle import Recorder

from . import migration

OUTER = "__fsm_outer_ns"  # in a handler's config: the namespace of the node that runs the stage


class Visit:
    """One execution of a node. `id` stays the same when it is resumed, and only then."""

    def __init__(self) -> None:
        self._settings = get_config().get("configurable", {})
        if CONFIG_KEY_SCRATCHPAD not in self._settings:
            raise DefinitionError("this node runs only in a graph: pass it to add_node")
        self.id = _digest(self._settings.get("thread_id"), self._settings["checkpoint_ns"])[:20]
        self._scratchpads: dict[str, Any] = {}
        self._actions: dict[str, str] = {}  # by turn, the last action in it
        self._repeated: set[str] = set()
        self._askers: dict[GraphInterrupt, Any] = {}
        self._shared = self._settings[CONFIG_KEY_SCRATCHPAD]
        self._had_bare_answer = self._shared.get_null_resume(False) is not None
        self._number_tasks_by_turn()

    def turn_of(self, attempt: Attempt) -> AbstractContextManager[None]:
        """A crash or a transient failure keeps the turn, so that its subgraphs go on."""

        def has_asked(number: int) -> bool:
            mark = {"fsm_turn": _digest(attempt.key, number, attempt.approved)}
            return mark in self._shared.resume

        recorder, number = Recorder.of(attempt), migration.turn_number(attempt, has_asked)
        assert recorder
        return self.turn(attempt.key, number, attempt.approved, action=recorder.action)

    @contextmanager
    def turn(self, *about: Any, action: str = "") -> Iterator[None]:
        key = _digest(*about)
        if key not in self._scratchpads:
            self._scratchpads[key] = self._scratchpad(key)
        if self._actions.get(key) != action:  # an action's checks share their numbering
            if key in self._actions:
                self._repeated.add(key)
            self._actions[key] = action
            self._scratchpads[key] = _counting_afresh(self._scratchpads[key], key)
        config = get_config()
        own = {
            CONFIG_KEY_SCRATCHPAD: self._scratchpads[key],
            OUTER: self._settings["checkpoint_ns"],
        }
        if key in self._repeated:  # as LangGraph does for a node's own retry
            own[CONFIG_KEY_RESUMING] = True
        token = var_child_runnable_config.set(
            {**config, "configurable": config["configurable"] | own}
        )
        try:
            yield
        except GraphInterrupt as question:
            self._askers[question] = self._scratchpads[key]
            raise
        finally:
            var_child_runnable_config.reset(token)

    def leave_with(self, question: GraphInterrupt) -> None:
        """Of parallel tasks that interrupt, only the one whose question leaves the node counts."""
        if asker := self._askers.get(question):
            self._settings[CONFIG_KEY_SEND]([(RESUME, asker.resume)])
        if self._had_bare_answer:
            self._withdraw_bare_answer()

    def _withdraw_bare_answer(self) -> None:
        """LangGraph keeps an answer that names no interrupt, and `invoke(None)` gives it again.

        One "approve" would then do for the next question too.
        """
        settings = self._settings
        root = {"checkpoint_ns": "", "checkpoint_id": settings["checkpoint_map"][""]}
        where = {"configurable": root | {"thread_id": settings["thread_id"]}}
        if checkpointer := settings.get(CONFIG_KEY_CHECKPOINTER):
            with suppress(NotImplementedError):  # it has only async methods
                checkpointer.put_writes(where, [(RESUME, None)], NULL_TASK_ID)

    def _number_tasks_by_turn(self) -> None:
        """`@task` counts on the node's own scratchpad, whichever is current."""
        shared, outside_turns = self._shared, self._shared.call_counter

        def next_number() -> Any:
            current = get_config()["configurable"][CONFIG_KEY_SCRATCHPAD]
            return outside_turns() if current is shared else current.call_counter()

        object.__setattr__(shared, "call_counter", next_number)

    def _scratchpad(self, key: str) -> Any:
        shared = self._shared
        saved, mark = shared.resume, {"fsm_turn": key}
        asked_last = mark in saved and saved[_last_mark(saved)] == mark
        return dataclasses.replace(
            shared,
            resume=[*saved] if asked_last else [*saved, mark],
            get_null_resume=shared.get_null_resume if asked_last else lambda consume=False: None,
        )


def _counting_afresh(scratchpad: Any, key: str) -> Any:
    first_number = int(key[:8], 16) + 1
    return dataclasses.replace(
        scratchpad,
        interrupt_counter=count(_last_mark(scratchpad.resume) + 1).__next__,
        subgraph_counter=count(first_number).__next__,
        call_counter=count(first_number).__next__,
    )


def _last_mark(saved: list[Any]) -> int:
    return max(i for i, item in enumerate(saved) if isinstance(item, dict) and "fsm_turn" in item)


def _digest(*parts: Any) -> str:
    return sha256(ascii(parts).encode()).hexdigest()
