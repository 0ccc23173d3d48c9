"""Finished stages' outputs, as an attempt sees them: a copy that is the handler's to change.

Copying all of them for each attempt would make a run quadratic. So only small ones are copied at
once, and others when they are read.
"""

from collections.abc import Iterator, MutableMapping
from itertools import islice
from typing import Any

from .._machine.state import Run
from .._values import copy

DICT_UP_TO = 100  # stages
SMALL = 2_000  # items in the lists and dicts of all the outputs together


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
        if self.count > DICT_UP_TO:
            return _LazyMapping(self)
        stored = {stage: self.run.value(self.places[stage][1]) for stage in self}
        return self.as_dict() if _is_small(stored) else _LazyDict(stored)

    def __eq__(self, other: object) -> bool:
        return self.as_dict() == other

    def __repr__(self) -> str:
        return repr(self.as_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.as_dict(),)


def lazy_copy(data: dict[str, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = copy(data) if _is_small(data) else _LazyDict(dict(data))
    return whole


def _is_small(data: Any) -> bool:
    room, unseen = SMALL, [data]
    while unseen:
        if type(item := unseen.pop()) in (dict, list):
            if (room := room - len(item)) < 0:
                return False
            unseen += item.values() if type(item) is dict else item
    return True


class _LazyDict(dict[str, Any]):
    """A real `dict`, for `json.dumps` and the like. Whatever gives out a value copies it first."""

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(stored)
        self._stored = stored  # the values that are still the run's own

    def __getitem__(self, stage: str) -> Any:
        value = super().__getitem__(stage)
        if stage in self._stored and self._stored.pop(stage) is value:
            value = self[stage] = copy(value)
        return value

    def __iter__(self) -> Iterator[str]:  # Defining it makes `dict(self)` use `__getitem__`.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def get(self, stage: str, default: Any = None) -> Any:
        return self[stage] if stage in self else default  # noqa: SIM401 - this is `get`

    def values(self) -> Any:
        return dict(self).values()

    def items(self) -> Any:
        return dict(self).items()

    def setdefault(self, stage: str, default: Any = None) -> Any:
        super().setdefault(stage, default)
        return self[stage]

    def pop(self, stage: str, *default: Any) -> Any:
        self.get(stage)
        return super().pop(stage, *default)

    def popitem(self) -> tuple[str, Any]:
        self.get(next(reversed(self), ""))
        return super().popitem()


class _LazyMapping(MutableMapping[str, Any]):
    """For a long run, where even listing the outputs for each attempt would cost too much."""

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
