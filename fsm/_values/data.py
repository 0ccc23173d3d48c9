"""To the stored form, which is JSON data, and back.

cattrs is imported within the functions, so that `import fsm` stays quick.
"""

from typing import Any, TypeVar

from .._limits import MAX_VALUE
from . import models
from .hints import Fit
from .misfits import refusal
from .tagging import UNSET, copy

_T = TypeVar("_T")


def to_data(
    value: Any, what: str, *, whole: bool = True, untyped: bool = False, as_sent: bool = False
) -> Any:
    """A copy of `value` made of JSON's own types. `what` names it in the error.

    A record that would not come back the same is refused. Without `whole`, it is written as it
    shows itself, for a description that nothing is rebuilt from. No secret is written either way.
    `untyped` says that it will be read as data, so a dataclass need not be fit to rebuild.
    With `as_sent`, an SDK's object has only the fields that its provider sent.
    """
    if type(value) is str and 4 * len(value) <= MAX_VALUE:  # the usual output
        return value
    from .unstructuring import Writing, unstructure

    return unstructure(value, Writing(what, whole, untyped, as_sent))


def rebuild(data: Any, shape: type[_T], fit: Fit = Fit.EXACT) -> _T:
    """`data`, as a reader gets it, as a value of the type `shape`. Raises `Misfit`."""
    from .structuring import structure

    value: _T = structure(data, shape, fit)
    return value


def check_kept(value: Any, data: Any, hint: Any, what: str) -> None:
    """Refuses a function's value whose stored `data`, restored as `hint`, would be another."""
    from .losses import first_loss

    if loss := first_loss(value, copy(data), hint, Fit.STORED):
        raise refusal(f"{what} cannot be kept whole", *loss)


def keep_result(value: Any, hint: Any, what: str) -> Any:
    """What to record of a step's or an effect's result. `hint` is `None` if it is read as data.

    A request that is made of a model has only the fields that were set, so the others are noted.
    """
    data = to_data(value, what, as_sent=True)
    if hint is None or value is None:
        return copy(data)
    check_kept(value, data, hint, what)
    return with_unset(value, copy(data))


def with_unset(value: Any, data: Any) -> Any:
    """The value's data, with a note for `restore` of any fields that were not set."""
    unset = models.unset_fields(value)
    return {UNSET: unset, "result": data} if unset else data


def bare_result(data: Any) -> Any:
    """What `keep_result` gave, without its note."""
    return data["result"] if type(data) is dict and UNSET in data else data


def restore(data: Any, hint: Any) -> Any:
    """A function's stored result or argument, as its annotation. Raises `Misfit`."""
    value = rebuild(bare := bare_result(data), hint, Fit.STORED)
    if bare is not data:
        models.mark_unset(value, data[UNSET])
    return value
