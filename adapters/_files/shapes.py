"""What may stand at a place in a file. Each shape reads a node, and gives its JSON Schema."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from attrs import Factory, define, field, frozen

from .tree import Mistake, Node, located, quoted, suggestion

Schema = dict[str, Any]
_FREE_KEYS = ("x-", "$schema")  # a place for anchors, and an editor's pointer to the schema


@define
class Names:
    """The names of one sort within a workflow or a stage, and the places that mention them."""

    declared: dict[str, Node] = Factory(dict)
    mentions: list[tuple[str, Node]] = Factory(list)

    def check(self, sort: str) -> None:
        for name, node in self.mentions:
            if name not in self.declared:
                hint = suggestion(name, self.declared)
                raise Mistake(node.line, f"no {sort} is named {quoted(name)}{hint}")


@define
class Reading:
    """One pass over one file."""

    path: Path
    names: dict[str, Names] = Factory(dict)
    functions: dict[str, Any] = Factory(dict)  # by `module:function`


class Shape(Protocol):
    def read(self, node: Node, what: str, reading: Reading) -> Any:
        """The value of `node`, which messages call `what`. Raises `Mistake`."""

    def schema(self, definitions: Schema) -> Schema:
        """Adds to `definitions` what the result refers to."""


@frozen
class Many:
    """A list, or one item by itself."""

    item: Shape

    def read(self, node: Node, what: str, reading: Reading) -> list[Any]:
        items = node.value if isinstance(node.value, list) else [node]
        written = (item for item in items if not (item.plain and item.value == ""))
        return [self.item.read(item, f"each of {what}", reading) for item in written]

    def schema(self, definitions: Schema) -> Schema:
        item = self.item.schema(definitions)
        return {"anyOf": [{"type": "array", "items": item}, item]}


class Key(NamedTuple):
    shape: Shape
    about: str = ""
    required: bool = False
    nullable: bool = False  # `null` is a value of its own here, not the default


@frozen
class Record:
    """A mapping with known keys, whose values are passed to `build`. An empty one is left out."""

    name: str
    build: Callable[..., Any]
    keys: dict[str, Key]
    scope_of: tuple[str, ...] = field(default=(), kw_only=True)  # sorts of names
    needs_path: bool = field(default=False, kw_only=True)  # `build` takes the file's path first

    def read(self, node: Node, what: str, reading: Reading) -> Any:
        if not isinstance(node.value, dict):
            keys = ", ".join(list(self.keys)[:3])
            raise Mistake(node.line, f"{what} must be a mapping (keys: {keys}...), not {node}")
        outer = reading.names
        reading.names = outer | {sort: Names() for sort in self.scope_of}
        values = self._values(node.value, reading)
        for name, key in self.keys.items():
            if key.required and name not in values:
                raise Mistake(node.value.get(name, node).line, f"the {self.name} needs {name!r}")
        for sort in self.scope_of:
            reading.names[sort].check(sort)
        reading.names = outer
        with located(node):
            return self.build(*[reading.path] if self.needs_path else [], **values)

    def _values(self, entries: Mapping[str, Node], reading: Reading) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, node in entries.items():
            if name.startswith(_FREE_KEYS):
                continue
            if (key := self.keys.get(name)) is None:
                hint = suggestion(name, self.keys)
                raise Mistake(node.key_line, f"unknown key {quoted(name)} in the {self.name}{hint}")
            if not node.is_empty:
                values[name] = key.shape.read(node, name, reading)
            elif key.nullable and node.is_null and node.value:
                values[name] = None
        return values

    def schema(self, definitions: Schema) -> Schema:
        name = self.name.replace(" ", "_")
        if name not in definitions:
            definitions[name] = {}  # a stage's alternative holds stages
            definitions[name] = {
                "type": "object",
                "properties": self.properties(definitions),
                "required": [name for name, key in self.keys.items() if key.required],
                "patternProperties": {r"^(x-|\$schema)": {}},
                "additionalProperties": False,
            }
        return {"$ref": f"#/$defs/{name}"}

    def properties(self, definitions: Schema) -> Schema:
        return {name: _property(key, definitions) for name, key in self.keys.items()}


def _property(key: Key, definitions: Schema) -> Schema:
    schema = key.shape.schema(definitions)
    if key.nullable:
        schema = {"anyOf": [schema, {"type": "null"}]}
    return {"description": key.about} | schema if key.about else schema
