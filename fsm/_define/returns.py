"""What a stage says that it returns: a type or a JSON Schema, and how an output must fit it."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from textwrap import shorten
from typing import Any

from attrs import field, frozen

from .._errors import DefinitionError
from .._values import Misfit, NotData, copy, rebuild, to_data
from .._values.describing import schema_of
from .._values.documents import document_in, without_thoughts
from .._values.hints import Fit

_LONGEST_KEYS = 500  # characters
_SCALAR_TYPES = "string", "integer", "number", "boolean", "null"


@frozen
class Shape:
    """`schema` is its JSON Schema, for prompts and the log."""

    schema: dict[str, Any] = field(repr=False, hash=False)
    value_of: Callable[[Any], Any] = field(repr=False, eq=False)  # raises `Misfit`

    def fit(self, data: Any) -> Any:
        """The stored form of the value that stored `data` is, or spells. Raises `Misfit`.

        Text that is itself such a value is taken as it is.
        """
        given, value = self.read(copy(data))
        with suppress(NotData):
            kept = to_data(value, "the output")
            if self._is_settled(kept):
                return kept
        try:  # a model's dump may lose what it was made from
            return to_data(given, "the output")
        except NotData as error:
            raise Misfit(f"Give a simpler answer: {error}.") from None

    def _is_settled(self, kept: Any) -> bool:
        """Whether fitting it again changes nothing, which a type's own code can prevent."""
        with suppress(Misfit):
            return bool(to_data(self.value_of(copy(kept)), "the output") == kept)
        return False

    def read(self, data: Any) -> tuple[Any, Any]:
        """The data that fits, and the value that it stands for."""
        if not isinstance(data, str):
            return data, self.value_of(data)
        # A choice or a date often comes without quotes, after a thought or before a line break.
        for text in dict.fromkeys([data, without_thoughts(data)]):
            with suppress(Misfit):
                return text, self.value_of(text)
        try:
            document = document_in(data)
        except Misfit as fault:
            if not _is_scalar(self.schema):
                raise Misfit(f"{fault}{_keys_wanted(self.schema)}") from None
            document = without_thoughts(data)  # "must be an integer" tells more than "not JSON"
        return document, self.value_of(document)


def _is_scalar(schema: Any) -> bool:
    """Whether it takes only such values as a choice, a number or a date."""
    if not isinstance(schema, dict):  # `true` and `false` are schemas too
        return False
    if "anyOf" in schema:
        return all(map(_is_scalar, schema["anyOf"]))
    return "enum" in schema or schema.get("type") in _SCALAR_TYPES


def _keys_wanted(schema: dict[str, Any]) -> str:
    """An answer that is not JSON has no faulty field to name, so this names them all."""
    keys = ", ".join(json.dumps(key, ensure_ascii=False) for key in schema.get("properties", ()))
    return keys and f" Give an object with the keys {shorten(keys, _LONGEST_KEYS)}."


def shape_of(returns: Any) -> Shape:
    """The shape of a type, or of a JSON Schema given as a dict. Raises `DefinitionError`."""
    if isinstance(returns, dict):
        return shape_of_schema(returns, "returns")
    return _shape_of_class(returns) if isinstance(returns, type) else _shape_of_type(returns)


def shape_of_schema(schema: dict[str, Any], what: str) -> Shape:
    from .._values.schemas import validated, validator  # here, so that `import fsm` stays quick

    against = validator(schema, what)
    own: Any = against.schema
    return Shape(own, partial(validated, against))


@lru_cache(256)
def shape_in_plan(schema: str) -> Shape:
    """For whoever has only the log, and so the schema and not the type."""
    return shape_of(json.loads(schema))


def _shape_of_type(returns: Any) -> Shape:
    try:
        described = schema_of(returns)
    except Exception as error:  # also Pydantic's, and an annotation that cannot be looked up
        raise DefinitionError(f"returns needs a type or a JSON Schema: {error}") from error
    return Shape(described, partial(rebuild, shape=returns))


# Only classes: `int | str` equals `str | int`, though their order counts.
_shape_of_class = lru_cache(256)(_shape_of_type)


def read_as(output: Any, hint: Any) -> Any:
    """For a reader who wants a part of an output, and so is lenient."""
    return Shape({}, partial(rebuild, shape=hint, fit=Fit.LENIENT)).read(output)[1]
