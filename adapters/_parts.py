"""Walks a workflow's stages and tasks, at every depth."""

from collections.abc import Iterable, Iterator

from fsm import Stage, Task, Workflow


def every_part(stages: Iterable[Stage]) -> Iterator[Stage | Task]:
    """With their alternatives, and all that lies within either."""
    for stage in stages:
        yield from every_part(stage.alternative.stages if stage.alternative else ())
        yield from parts_of(stage)


def parts_of(stage: Stage) -> Iterator[Stage | Task]:
    """Its tasks and the parts of any child workflow, and last the stage itself."""
    parts: list[Stage | Task] = [*stage.tasks, stage]
    for part in parts:
        yield from every_part(part.run.stages if isinstance(part.run, Workflow) else ())
        yield part
