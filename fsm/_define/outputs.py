"""Finished stages' outputs, as an attempt sees them."""

from collections.abc import Iterator, MutableMapping
from itertools import islice
from typing import Any

from .._machine.state import Run
from .._values import copy

PLAIN_UP_TO = 100  # stages; copying more for each attempt would make a long run quadratic


class Published:
    """Which outputs a run had at one moment. Making it copies nothing."""

    __slots__ = "count", "places", "run"

    def __init__(self, run: Run) -> None:
        self.run, self.places, self.count = run, run.outputs, len(run.outputs)

    def __iter__(self) -> Iterator[str]:
        return islice(list(self.places), self.count)

    def read(self, stage: str) -> Any:
        position, output = self.places[stage]
        if position >= self.count:
            raise KeyError(stage)
        return copy(self.run.value(output))

    def as_dict(self) -> dict[str, Any]:
        return {stage: self.read(stage) for stage in self}

    def copy(self) -> MutableMapping[str, Any]:
        return self.as_dict() if self.count <= PLAIN_UP_TO else _CopiedOnReading(self)

    def __eq__(self, other: object) -> bool:
        return self.as_dict() == other

    def __repr__(self) -> str:
        return repr(self.as_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.as_dict(),)


class _CopiedOnReading(MutableMapping[str, Any]):
    def __init__(self, published: Published) -> None:
        self._published: Published | None = published  # until a change needs all of it copied
        self._own: dict[str, Any] = {}

    def __getitem__(self, stage: str) -> Any:
        if self._published and stage not in self._own:
            self._own[stage] = self._published.read(stage)
        return self._own[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(self._published or self._own)

    def __len__(self) -> int:
        return self._published.count if self._published else len(self._own)

    def _detach(self) -> dict[str, Any]:
        self._own, self._published = dict(self), None
        return self._own

    def __setitem__(self, stage: str, value: Any) -> None:
        self._detach()[stage] = value

    def __delitem__(self, stage: str) -> None:
        del self._detach()[stage]

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
