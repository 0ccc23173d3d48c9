"""Users' own rules."""

import logging
import re
from collections.abc import Callable
from typing import Any

from attrs import field, frozen

from .. import _arguments as check
from .._errors import DefinitionError
from .._machine.vocabulary import Kind
from .redaction import uncoloured

_Match = str | re.Pattern[str] | type[BaseException] | Callable[[Any], object]


def _name(value: str) -> str:
    return check.name(value, "an ErrorRule's name")


def _kind(value: Kind | str) -> Kind:
    return check.member(value, Kind, "an ErrorRule's kind")


@frozen
class ErrorRule:
    """Gives errors that `match` a `kind`, ahead of the built-in rules.

    Args:
        name: What the log gives as the rule that decided.
        kind: The kind of the errors that match, such as `"transient"`.
        match: A regular expression that is searched for in the error's text (for a command, in
            its stderr and its stdout), an exception type, or a function that takes the error and
            says whether it matches.
    """

    name: str = field(converter=_name)
    kind: Kind = field(converter=_kind)
    match: _Match

    def __attrs_post_init__(self) -> None:
        what = f"the match of ErrorRule {self.name!r}"
        match = self.match
        if isinstance(match, str | re.Pattern):
            try:
                re.search(match, "")
            except (re.error, TypeError, OverflowError) as error:
                raise DefinitionError(f"{what} is not a regular expression: {error}") from None
        elif not (issubclass(match, BaseException) if isinstance(match, type) else callable(match)):
            raise DefinitionError(
                f"{what} must be a regular expression, an exception type or a function, "
                f"not {match!r}"
            )


def matches(rule: ErrorRule, error: BaseException | str, *texts: str) -> bool:
    if isinstance(rule.match, str | re.Pattern):
        forms = {form for text in texts for form in (text, uncoloured(text))}
        return any(re.search(rule.match, form) for form in forms)
    if isinstance(rule.match, type):
        return isinstance(error, rule.match)
    try:
        return bool(rule.match(error))
    except Exception as fault:
        # A predicate such as `error.status == 409` is also called with errors that lack the field.
        logging.getLogger("fsm").debug("ErrorRule %r raised %s", rule.name, type(fault).__name__)
        return False
