"""A shape is what a key may hold: how to read it, and its JSON Schema.

cattrs is not used here: it would replace only the loop in `Record._values`, and it knows neither
lines nor schemas.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attrs import Factory, define, field, frozen

from .nodes import Mistake, Node, located, quoted, suggestion

Schema = dict[str, Any]
_FREE_KEYS = ("x-", "$schema")  # for YAML anchors, and for an editor to find the schema


@define
class Names:
    """The names of one sort within a workflow or a stage, and the nodes that mention them."""

    declared: dict[str, Node] = Factory(dict)
    mentions: list[tuple[str, Node]] = Factory(list)

    def check(self, sort: str) -> None:
        for name, node in self.mentions:
            if name not in self.declared:
                hint = suggestion(name, self.declared)
                raise Mistake(node.line, f"no {sort} is named {quoted(name)}{hint}")


@define
class Services:
    """Those of a file and its children, by name."""

    declared: dict[str, tuple[Any, str]] = Factory(dict)  # each with its file and line
    assumed: set[str] = Factory(set)  # named before any declaration, and given the defaults


@define
class Reading:
    """What is known so far of the file that is being read."""

    path: Path
    given: Path  # the same, as messages show it
    parent: "Reading | None" = None  # of the file that runs this one as a child
    children: dict[tuple[Path, int], Any] = Factory(dict)  # the workflows read so far, by depth
    child_stages: int = 0
    names: dict[str, Names] = Factory(dict)
    functions: dict[str, Any] = Factory(dict)  # by `module:function`
    services: Services = Factory(Services)

    def chain(self) -> "list[Reading]":
        """From the outermost file to this one."""
        return [*(self.parent.chain() if self.parent else ()), self]


class Shape(NamedTuple):
    read: Callable[[Node, str, Reading], Any]  # the text is what a message calls the node
    schema: Schema


def many(item: "Shape | Record") -> Shape:
    """A list, or one item by itself."""

    def read(node: Node, what: str, reading: Reading) -> list[Any]:
        items = node.value if isinstance(node.value, list) else [node]
        written = (each for each in items if not (each.plain and each.value == ""))
        return [item.read(each, f"each of {what}", reading) for each in written]

    return Shape(read, {"anyOf": [{"type": "array", "items": item.schema}, item.schema]})


def either(usual: "Shape | Record", other: "Shape | Record", when: Callable[[Node], bool]) -> Shape:
    """`other` reads the nodes for which `when` is true, and `usual` the rest."""

    def read(node: Node, what: str, reading: Reading) -> Any:
        return (other if when(node) else usual).read(node, what, reading)

    return Shape(read, {"anyOf": [*usual.schema.get("anyOf", [usual.schema]), other.schema]})


def converted(shape: Shape, convert: Callable[[Any, Reading], Any]) -> Shape:
    """Passes what `shape` reads to `convert`, which may raise `DefinitionError`."""

    def read(node: Node, what: str, reading: Reading) -> Any:
        value = shape.read(node, what, reading)
        with located(node):
            return convert(value, reading)

    return Shape(read, shape.schema)


class Key(NamedTuple):
    shape: "Shape | Record"
    about: str = ""
    required: bool = False
    nullable: bool = False  # `null` is a value of its own here, not the default

    @property
    def schema(self) -> Schema:
        own = self.shape.schema
        schema = {"anyOf": [own, {"type": "null"}]} if self.nullable else own
        return {"description": self.about} | schema if self.about else schema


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

    @property
    def schema(self) -> Schema:
        return {"$ref": f"#/$defs/{self.name}"}

    def definition(self) -> Schema:
        """What `schema` refers to."""
        return {
            "type": "object",
            "properties": {name: key.schema for name, key in self.keys.items()},
            "required": [name for name, key in self.keys.items() if key.required],
            "patternProperties": {r"^(x-|\$schema)": {}},
            "additionalProperties": False,
        }
