"""Reads nodes as a JSON Schema says: it gives text its type, and refuses what does not fit.

`jsonschema` cannot do this, since it needs typed data and knows no lines.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attrs import Factory, define

from fsm import DefinitionError, Service, Workflow
from fsm.ports.handle import check

from .definitions import DEFINITIONS, FREE_KEYS, NULL, Schema
from .nodes import FLAGS, Mistake, Node, as_number, quoted, suggestion

Reader = Callable[[Node, "File"], Any]


@define
class File:
    """A file that is being read, and what is known of it so far."""

    given: Path  # as messages show it
    chain: list[Path]  # the full paths from the outermost file to this one
    readers: Mapping[str, Reader]  # for the definitions that need more than their schema
    services: dict[str, tuple[Service, str]]  # of all the files, each with where it is declared
    children: dict[tuple[Path, int], Workflow]  # of all the files, by path and depth
    of_changes: list[str] = Factory(list)  # where a check needs a workspace, in all the files
    is_child: bool = False  # whether a workflow that is read next lies within another
    stages: dict[Node, str] = Factory(dict)  # with their names
    mentions: list[Node] = Factory(list)  # of stages and tasks, which may come further down
    functions: dict[str, Any] = Factory(dict)  # by `module:function`, since importing is slow

    @property
    def path(self) -> Path:
        return self.chain[-1]

    def read(self, node: Node, schema: Schema) -> Any:
        """A `DefinitionError` on the way becomes a mistake on the line of the innermost node."""
        try:
            if (name := _name_of(schema)) in self.readers:
                return self.readers[name](node, self)
            if name:
                return self.read(node, DEFINITIONS[name])
            if "anyOf" in schema:
                return self.read(node, _form_for(node, schema["anyOf"]))
            if "properties" in schema:
                return self._record(node, schema)
            return self._list(node, schema) if "items" in schema else _scalar(node, schema)
        except DefinitionError as error:
            raise Mistake(node.line, str(error)) from None

    def _list(self, node: Node, schema: Schema) -> list[Any]:
        if not isinstance(node.value, list):
            raise node.must_be("a list")
        written = (item for item in node.value if item.value != "" or not item.plain)
        return [self.read(item, schema["items"]) for item in written]

    def _record(self, node: Node, schema: Schema) -> dict[str, Any]:
        """An empty value is left out, unless it is a `null` that the key allows."""
        title, keys = schema["title"], schema["properties"]
        if not isinstance(node.value, dict):
            raise node.must_be(f"a mapping (keys: {', '.join(list(keys)[:3])}...)")
        values: dict[str, Any] = {}
        for key, item in _entries(node.value).items():
            if key not in keys:
                cause = f"unknown key {quoted(key)} in the {title}{suggestion(key, keys)}"
                raise Mistake(item.key_line, cause)
            if not item.is_empty:
                values[key] = self.read(item, keys[key])
            elif item.is_null and item.value and NULL in keys[key].get("anyOf", ()):
                values[key] = None
        for key in schema["required"]:
            if key not in values:
                raise Mistake(node.value.get(key, node).line, f"the {title} needs {key!r}")
        return values


def _name_of(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _entries(mapping: dict[str, Node]) -> dict[str, Node]:
    return {key: item for key, item in mapping.items() if not re.match(FREE_KEYS, key)}


def _form_for(node: Node, forms: list[Schema]) -> Schema:
    """The form for a list, or the record that has one of a mapping's keys. Otherwise the first."""
    if isinstance(node.value, list):
        return next((form for form in forms if "items" in form), forms[0])
    records = [
        (form, keys)
        for form in forms
        if (keys := DEFINITIONS.get(_name_of(form), form).get("properties"))
    ]
    if not isinstance(node.value, dict) or not records:
        return forms[0]
    for form, keys in records:
        if not keys.keys().isdisjoint(node.value):
            return form
    if len(records) > 1 and (key := next(iter(_entries(node.value)), None)):
        hint = suggestion(key, (name for _, keys in records for name in keys))
        raise node.mistake(f"has the unknown key {quoted(key)}{hint}")
    return records[0][0]


def _scalar(node: Node, schema: Schema) -> Any:
    """Quotes do not matter. Nor, in a fixed word, does letter case, or `-` or a space for `_`."""
    text, number = node.text, as_number(node.text)
    if "enum" in schema:
        spelling = re.sub("[- ]", "_", text.strip().lower())
        if word := next((word for word in schema["enum"] if word.lower() == spelling), None):
            return word
        raise node.mistake(f"cannot be {node}{suggestion(text, schema['enum'])}")
    match schema["type"]:
        case "boolean":
            return check.flag(FLAGS.get(text.strip().lower(), text[:60]), node.what)
        case "integer":
            given = text[:60] if number is None else number
            return check.whole(given, node.what, schema["minimum"])
        case "number" if number is None:
            raise node.must_be("a number")
        case "number":
            return number
    return text


def _score(node: Node, file: File) -> int:
    number = as_number(node.text)
    if number is not None and "." in node.text and 0 < number <= 10:
        number = float(number)  # so that 6.0 is asked about
    return check.score(node.text[:60] if number is None else number, node.what)


def _file_name(node: Node, file: File) -> str:
    if not check.printable(name := node.text.strip()):
        raise node.mistake(f"must not hold control characters: {node}")
    return name


def _names(node: Node, file: File) -> Any:
    node.refuse_bare_list()
    return file.read(node, DEFINITIONS["names"])


def _data(node: Node, file: File) -> Any:
    """With no key to go by, a scalar's type is what YAML 1.2 says it is."""
    match node.value:
        case dict(entries):
            return {key: _data(item, file) for key, item in entries.items()}
        case list(items):
            return [_data(item, file) for item in items]
        case str(text) if node.is_null or not node.plain:
            return None if node.is_null else text
        case text if text.lower() in ("true", "false"):
            return FLAGS[text.lower()]
        case text:
            return text if (number := as_number(text)) is None else number


READERS: dict[str, Reader] = {
    "name": lambda node, _: check.name(node.text.strip(), node.what),
    "names": _names,
    "paths": _names,
    "file": _file_name,
    "duration": lambda node, _: check.duration(node.text, node.what),
    "timeout": lambda node, _: check.duration(node.text, node.what, zero=False),
    "score": _score,
    "data": _data,
}
