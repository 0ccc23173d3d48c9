"""A handler's own copy of the run's inputs and outputs.

A deep copy for each attempt would make a run quadratic, so large values are copied when read.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from .._machine.state import Run
from .._values import copy

FEW = 100  # keys of a dict that is copied at once
SMALL = 2_000  # items in all its lists and dicts together

_Kept = WeakKeyDictionary[Run, tuple[object, dict[Any, Any]]]
_outputs: _Kept = WeakKeyDictionary()  # the values of each run's outputs, until a rollback
_caches: _Kept = WeakKeyDictionary()  # `Attempt.cache`, until an answer changes the inputs
_callbacks = WeakKeyDictionary[Run, set[Callable[[Any], bool]]]()


class Published:
    """The outputs that a run had at one moment. Making this copies nothing."""

    def __init__(self, run: Run) -> None:
        self._values, self.count = _outputs_of(run), len(run.outputs)
        self.cache: dict[Any, Any] = _kept(_caches, run.root, run.root.inputs)

    def copy(self) -> dict[str, Any]:
        return lazy_copy(self._values, self.count)

    def __eq__(self, other: object) -> bool:
        return self.copy() == other

    def __repr__(self) -> str:
        return repr(dict(self.copy()))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self.copy()),)


def callbacks_of(run: Run) -> set[Callable[[Any], bool]]:
    """Those of `Recorder.after_commits`."""
    return _callbacks.setdefault(run.root, set())


def _outputs_of(run: Run) -> dict[str, Any]:
    """Later calls only add to the dict that this gives."""
    values = _kept(_outputs, run, run.outputs)
    new = list(islice(reversed(run.outputs.items()), len(run.outputs) - len(values)))
    values.update((stage, run.value(output)) for stage, (_, output) in reversed(new))
    return values


def _kept(table: _Kept, run: Run, basis: object) -> dict[Any, Any]:
    """The run's dict in the table. It is a new one if `basis` has been replaced."""
    if (entry := table.get(run)) is None or entry[0] is not basis:
        entry = table[run] = basis, {}
    return entry[1]


def lazy_copy(data: dict[str, Any], count: int | None = None) -> dict[str, Any]:
    """A copy of `data`, or of its first `count` keys."""
    own = _CopyOnRead(data)
    while count is not None and len(own) > count:
        dict.popitem(own)
    return dict(own) if len(own) <= FEW and _is_small(list(dict.values(own))) else own


def _is_small(data: Any) -> bool:
    room, unseen = SMALL, [data]
    while unseen:
        if type(item := unseen.pop()) in (dict, list):
            if (room := room - len(item)) < 0:
                return False
            unseen += item.values() if type(item) is dict else item
    return True


class _CopyOnRead(dict[str, Any]):
    """A real `dict`, for `json.dumps` and the like. Whatever gives out a value copies it first."""

    def __init__(self, stored: dict[str, Any]) -> None:
        super().__init__(stored)
        self._stored = stored  # the run's own values

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if value is self._stored.get(key):
            value = self[key] = copy(value)
        return value

    def __iter__(self) -> Iterator[str]:  # Defining it makes `dict(self)` use `__getitem__`.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 - this is `get`

    def values(self) -> Any:
        return dict(self).values()

    def items(self) -> Any:
        return dict(self).items()

    def setdefault(self, key: str, default: Any = None) -> Any:
        super().setdefault(key, default)
        return self[key]

    def pop(self, key: str, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def popitem(self) -> tuple[str, Any]:
        self.get(next(reversed(self), ""))
        return super().popitem()
