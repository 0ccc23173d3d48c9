"""Says what to install when an adapter is used without its extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from fsm import DefinitionError


class MissingExtraError(DefinitionError, ImportError):
    """Also an `ImportError`, so that a program can try an adapter and do without."""


@contextmanager
def needs_extra(extra: str, user: str = "this adapter") -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        advice = f"{user} needs an extra: pip install 'recovery-fsm[{extra}]' ({error})"
        raise MissingExtraError(advice) from error
