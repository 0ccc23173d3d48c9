"""Holds an output against a JSON Schema. Importing this module imports `jsonschema`."""

import json
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from .._arguments import several
from .._errors import DefinitionError
from .outline import unfenced
from .wording import listed


def validator(schema: dict[str, Any]) -> Validator:
    if not isinstance(schema, dict) or not schema:
        raise DefinitionError(f"json_schema needs a schema, as a mapping, not {schema!r}")
    try:
        schema = json.loads(json.dumps(schema))
        dialect = validator_for(schema, default=Draft202012Validator)
        dialect.check_schema(schema)
    except SchemaError as error:
        place = error.json_path
        raise DefinitionError(f"json_schema: bad schema at {place}: {error.message}") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DefinitionError(f"json_schema: the schema cannot be read: {error}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(root, REGISTRY.resolver_with_root(root))
    # Given a registry, the library fetches nothing. This one holds only the meta-schemas.
    return dialect(schema, registry=REGISTRY, format_checker=dialect.FORMAT_CHECKER)


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    contents = resource.contents
    if isinstance(contents, dict) and "$ref" in contents:
        try:
            resolver.lookup(contents["$ref"])
        except (Unresolvable, ValueError, AttributeError):
            raise DefinitionError(
                f"json_schema: $ref {contents['$ref']!r} is not in the schema, and nothing is "
                "fetched: put it under $defs"
            ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def violations(output: Any, against: Validator) -> str:
    schema: Any = against.schema
    if isinstance(output, str) and "string" not in several(schema.get("type")):
        try:
            output = json.loads(unfenced(output.lstrip("\ufeff")), parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            # A schema that only constrains objects would let any text through.
            if not against.is_valid(output) or against.is_valid(""):
                return f"Answer with JSON only. The output is not JSON: {error}."
    faults = [_described(best_match([error])) for error in against.iter_errors(output)]
    return f"Make the output fit its schema: {listed(faults)}." if faults else ""


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")


def _described(error: ValidationError) -> str:
    # A message begins with the value, however long, and ends with what is wrong with it.
    message = error.message
    short = message if len(message) <= 200 else f"{message[:60]} ... {message[-120:]}"
    return f"{error.json_path}: {short}"
