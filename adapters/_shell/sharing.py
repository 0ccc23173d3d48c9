"""Which output files each handler of a workflow may read, and so must lock."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import attrs

from fsm import Stage, Task
from fsm.ports.handle import wrap

from .._parts import every_part, parts_of
from .locks import with_locks

MOST_FILES = 32  # for one handler, so that a stage costs no more in a long workflow


def with_output_locks(stages: Sequence[Stage], earlier: Sequence[str] = ()) -> list[Stage]:
    """A handler gets the files of its own stage or task, and the latest of those before it."""
    result = []
    for stage in stages:
        own = _latest(*earlier, *_files(parts_of(stage)))
        changes: dict[str, Any] = {"tasks": _team(stage.tasks, earlier)}
        if path := stage.alternative:
            changes["alternative"] = attrs.evolve(
                path, stages=with_output_locks(path.stages, earlier)
            )
        earlier = _latest(*earlier, *_files(every_part([stage])))
        result.append(_wrapped(stage, own, **changes) if earlier else stage)
    return result


def _team(tasks: Sequence[Task], earlier: Sequence[str]) -> list[Task]:
    by_name = {task.name: task for task in tasks}
    return [
        _wrapped(task, _latest(*earlier, *_files([*(by_name[n] for n in task.needs), task])))
        for task in tasks
    ]


def _files(parts: Iterable[Stage | Task]) -> list[str]:
    works = (work.run for part in parts for work in (*getattr(part, "fallbacks", ()), part))
    return [path for work in works if (path := getattr(work, "output_file", None))]


def _latest(*paths: str) -> list[str]:
    return list(dict.fromkeys(reversed(paths)))[:MOST_FILES][::-1]


def _wrapped(part: Any, paths: Sequence[str], **changes: Any) -> Any:
    """A copy of a part of a workflow, with each handler in it locking these files."""
    if not paths:
        return attrs.evolve(part, **changes)
    return wrap(part, partial(with_locks, paths), **changes)
