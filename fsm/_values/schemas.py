"""Validates an output against a JSON Schema. Importing this module imports `jsonschema`."""

import json
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from .._errors import DefinitionError
from .misfits import misfit

_ABOUT_TEXT = {"type", "enum", "maxLength", "pattern", "format"}


def validator(schema: dict[str, Any], what: str) -> Validator:
    if not isinstance(schema, dict) or not schema:
        raise DefinitionError(f"{what} needs a schema, as a mapping, not {schema!r}")
    try:
        schema = json.loads(json.dumps(schema))
        dialect = validator_for(schema, default=Draft202012Validator)
        dialect.check_schema(schema)
    except SchemaError as error:
        place = error.json_path
        raise DefinitionError(f"{what}: bad schema at {place}: {error.message}") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DefinitionError(f"{what}: the schema cannot be read: {error}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(root, REGISTRY.resolver_with_root(root), what)
    # Given a registry, the library fetches nothing. This one holds only the meta-schemas.
    return dialect(schema, registry=REGISTRY, format_checker=dialect.FORMAT_CHECKER)


def _check_references(resource: Resource[Any], resolver: Any, what: str) -> None:
    contents = resource.contents
    if isinstance(contents, dict) and "$ref" in contents:
        try:
            resolver.lookup(contents["$ref"])
        except (Unresolvable, ValueError, AttributeError):
            raise DefinitionError(
                f"{what}: $ref {contents['$ref']!r} is not in the schema, and nothing is "
                "fetched: put it under $defs"
            ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part), what)


def validated(against: Validator, data: Any) -> Any:
    """`data` if it fits. Text fits only a schema that speaks of text."""
    errors = (best_match([error]) for error in against.iter_errors(data))
    if faults := [(tuple(error.absolute_path), error.message) for error in errors]:
        raise misfit(faults)
    schema: Any = against.schema
    is_unasked_text = isinstance(data, str) and not _ABOUT_TEXT & schema.keys()
    if is_unasked_text and against.is_valid("") and against.is_valid(0):
        raise misfit([((), "must be JSON data, not a string")])
    return data
