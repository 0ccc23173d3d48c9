"""For a handler that release 0.2 or earlier left halfway, so that nothing is repeated.

Under a node, those releases put its subgraphs and tasks among the node's own, numbered from a hash.
Its first subgraph can be led back there. No public way leads to any other, or to a task.
"""

from collections.abc import Callable
from typing import Any

from fsm import Attempt, Kind, Tactic
from fsm.ports.handle import Recorder

from .._model_calls import Steps
from .common import hashed
from .migration import timeless

OLD_NS = "__fsm_old_ns"  # in a handler's config: where its subgraph has its checkpoints

_REASON = (
    "an earlier release left this handler halfway, and its tasks or several subgraphs cannot go "
    "on from their checkpoints. Answer retry to run them again from their start"
)


def old_subgraph(
    attempt: Attempt, node: str, writes: list[Any], load: Callable[[str], Any]
) -> Steps:
    """Its namespace, if there is one. Stops an attempt that cannot go on.

    Args:
        node: The node's namespace.
        writes: The pending writes of the node's graph.
        load: A procedure that gives the last checkpoint in a namespace, if any.
    """
    has_tasks = any(kind == "__return__" for _, kind, _ in writes)
    answers = [each for _, _, value in writes if isinstance(value, list) for each in value]

    def key_of(number: int) -> str:
        return hashed((attempt.key, number, attempt.approved))

    # Release 0.1 numbered each attempt apart.
    asked = [key for key in map(key_of, (attempt.number, 1)) if {"fsm_turn": key} in answers]
    first, second = (f"{node}|{int([*asked, key_of(1)][0][:8], 16) + n}" for n in (1, 2))
    if not (asked or _is_recovering(attempt) or (yield from load(first))):
        return None
    if has_tasks or (yield from load(second)):
        raise attempt.stop(Kind.PERMISSION, _REASON)
    return first  # its calls are known by this too, even if it has no checkpoint


def _is_recovering(attempt: Attempt) -> bool:
    """Whether this same work has been cut short."""
    is_same_work = attempt.role == "work" and attempt.tactic not in (Tactic.FALLBACK, Tactic.GUIDED)
    return is_same_work and any(each.kind is Kind.TRANSIENT for each in attempt.history[-1:])


def led_back(config: Any, settings: dict[str, Any]) -> Any:
    """The config for a graph that such a handler starts, unless that has a thread of its own."""
    given = (config or {}).get("configurable", {})
    if not settings.get(OLD_NS) or ("thread_id" in given and OLD_NS not in given):
        return config
    where = {"checkpoint_ns": settings[OLD_NS], OLD_NS: None}
    return {**(config or {}), "configurable": settings | given | where}


def old_answer(recorder: Recorder, identity: Any, restore: Any) -> Any:
    """A model's answer, if it was recorded without the times of day in its system prompt."""
    old = identity(timeless)
    return None if old == identity(str) else recorder.recorded("model", old, restore)
