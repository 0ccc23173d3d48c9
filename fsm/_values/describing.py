"""The JSON Schema of a type that `rebuild` can make."""

import json
from inspect import signature
from types import NoneType
from typing import Any, get_args, get_origin

from .._errors import DefinitionError
from . import hints
from .records import built_in

Schema = dict[str, Any]

_SCALARS: dict[type, Schema] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"type": "string", "format": "binary"},
    NoneType: {"type": "null"},
}


def schema_of(hint: Any) -> Schema:
    """Raises `DefinitionError`, naming the field, for a type that cannot be rebuilt."""
    describer = _Describer()
    schema = describer.describe(hint, "")
    schema |= {"$defs": describer.definitions} if describer.definitions else {}
    plain: Schema = json.loads(json.dumps(schema))
    return plain


class _Describer:
    """Writes records in place, which a small model reads best, unless they hold themselves."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self._names: dict[Any, str] = {}  # of the records that hold themselves
        self._under_way: list[Any] = []

    def describe(self, hint: Any, field: str) -> Schema:
        if not hints.is_alias(hint):
            hint = hints.bare(hint)
            if hints.form_of(hint) != "record":
                return self._describe(hint, field)
        if hint in self._under_way:
            name = self._names.setdefault(hint, f"{hint.__name__}{len(self._names) + 1}")
            return {"$ref": f"#/$defs/{name}"}
        self._under_way.append(hint)
        schema = self._describe(hints.bare(hint), field)
        self._under_way.pop()
        if name := self._names.get(hint, ""):
            self.definitions[name] = schema
            return {"$ref": f"#/$defs/{name}"}
        return schema

    def _describe(self, hint: Any, field: str) -> Schema:
        kind = get_origin(hint) or hint
        match hints.form_of(hint):
            case "any":
                return {}
            case "pydantic":
                return self._by_pydantic(hint, field)
            case "union":
                return {"anyOf": [self.describe(arm, field) for arm in get_args(hint)]}
            case "choice":
                return {"enum": [built_in(option) for option in get_args(hint) or hint]}
            case "array":
                return self._array(hint, field)
            case "record":
                return self._record(kind, hints.declared_fields(hint) or {})
            case "mapping":
                return self._mapping(hint, field)
            case "text":
                return {"type": "string", "format": hints.text_format(kind)}
            case "scalar":
                return dict(_SCALARS[hints.scalar_base(kind)])
        raise _refusal(hint, field)

    def _array(self, hint: Any, field: str) -> Schema:
        if fixed := hints.item_hints(hint, 0):
            return _tuple([self.describe(item, field) for item in fixed], len(fixed))
        [item] = hints.item_hints(hint, 1)
        is_set = hints.SEQUENCES[get_origin(hint) or hint] in (set, frozenset)
        unique = {"uniqueItems": True} if is_set else {}
        return {"type": "array", "items": self.describe(item, field), **unique}

    def _mapping(self, hint: Any, field: str) -> Schema:
        key, value = hints.entry_hints(hint)
        names = self.describe(key, field)
        if names.get("type") not in (None, "string", "integer"):
            raise _refusal(hint, field)
        schema = {"type": "object", "additionalProperties": self.describe(value, field)}
        if names.get("type") == "integer":
            return schema | {"propertyNames": {"pattern": "^-?[0-9]+$"}}
        if "enum" in names:
            return schema | {"propertyNames": {"enum": list(map(str, names["enum"]))}}
        return schema

    def _record(self, kind: type, fields: dict[str, hints.Field]) -> Schema:
        parts = {
            name: self.describe(field.hint, f"{kind.__name__}.{name}")
            for name, field in fields.items()
        }
        required = [name for name, field in fields.items() if field.required]
        if hints.is_named_tuple(kind):
            return _tuple(list(parts.values()), len(required))
        if not hints.is_typed_dict(kind):
            taken = {field.argument: None for field in fields.values() if field.argument}
            try:
                signature(kind).bind(**taken)
            except TypeError as error:  # as with an InitVar
                raise _refusal(kind, "", f"cannot be rebuilt from its fields: {error}") from None
        closed = {} if hints.is_typed_dict(kind) else {"additionalProperties": False}
        return {"type": "object", "properties": parts, "required": required, **closed}

    def _by_pydantic(self, hint: Any, field: str) -> Schema:
        from pydantic import TypeAdapter

        suffix = str(len(self.definitions) or "")  # two models may have parts of one name
        schema: Schema = TypeAdapter(hint).json_schema(ref_template="#/$defs/{model}" + suffix)
        if '"format": "password"' in json.dumps(schema):
            raise _refusal(hint, field, "holds a secret, which is never stored")
        self.definitions |= {name + suffix: part for name, part in schema.pop("$defs", {}).items()}
        return schema


def _tuple(items: list[Schema], fewest: int) -> Schema:
    return {"type": "array", "prefixItems": items, "minItems": fewest, "maxItems": len(items)}


def _refusal(
    hint: Any, field: str, why: str = "cannot be rebuilt from JSON data"
) -> DefinitionError:
    return DefinitionError(f"{hint!r:.100}{field and f', the type of {field},'} {why}")
