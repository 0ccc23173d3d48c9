"""Refuses a path that can never fit, going by the order of the stages and what they return.

Only what is sure is refused. A part of a JSON Schema that is not understood here allows anything.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from attrs import evolve, frozen

from fsm import Stage, Task, Workflow

from .nodes import FLAGS, Mistake, Node, as_number, quoted, suggestion
from .paths import COMPARE, Comparison, DataPath, Flag, Items, is_index, matches

_TYPES = "object", "array", "string", "boolean", "number", "integer", "null"


@frozen
class _Schema:
    """A part of a JSON Schema. In place of a schema, a part may be the stage or task it is of."""

    part: Any
    whole: Any = None  # what `$ref` points into

    def options(self, depth: int = 0) -> Iterator["_Schema"]:
        """The plain schemas of which a value fits at least one."""
        part = self.part
        if isinstance(part, Stage | Task):
            yield from _output_of(part).options()
        elif not isinstance(part, dict) or depth > 4:
            yield _Schema({})
        elif "$ref" in part:
            defined = self.whole.get("$defs", {}).get(part["$ref"].removeprefix("#/$defs/"))
            yield from evolve(self, part=defined).options(depth + 1)
        elif "type" not in part and (branches := part.get("anyOf") or part.get("oneOf")):
            for branch in branches:
                yield from evolve(self, part=branch).options(depth + 1)
        else:
            yield self

    @property
    def types(self) -> Sequence[str]:
        types = self.part.get("type", _TYPES)
        return [types] if isinstance(types, str) else types

    def under(self, key: str) -> Iterator["_Schema"]:
        part, fields = self.part, self.part.get("properties", {})
        if "array" in self.types and is_index(key):
            items = None if "prefixItems" in part else part.get("items")
            yield from evolve(self, part=items).options()
        if "object" in self.types:
            others = part.get("additionalProperties", True)
            inner = fields.get(key, True if "patternProperties" in part else others)
            if inner is not False:
                yield from evolve(self, part=inner).options()

    def allows(self, written: Node) -> bool:
        if choices := [self.part["const"]] if "const" in self.part else self.part.get("enum"):
            return any(matches(choice, written) for choice in choices)
        text = str(written.value).strip()
        is_number = as_number(text) is not None
        could_be = {"boolean": text.lower() in FLAGS, "number": is_number, "integer": is_number}
        return any(name == "string" or could_be.get(name) for name in self.types)


def _output_of(unit: Stage | Task) -> _Schema:
    if isinstance(unit, Stage) and unit.alternative:
        return _Schema({})  # the last stage of that path may give the output
    own = _Schema({})
    if (schema := unit.schema) is not None:
        own = _Schema(_closed(schema, unit.returns), schema)
    if isinstance(unit, Task):
        return own
    parts = unit.run.every_stage() if isinstance(unit.run, Workflow) else unit.tasks
    if parts and not unit.fallbacks:
        by_name = {part.name: part for part in parts}
        own = _Schema({"type": "object", "properties": by_name, "additionalProperties": False})
    return evolve(own, part={"type": "array", "items": own.part}) if unit.each else own


def _closed(schema: dict[str, Any], returns: Any) -> dict[str, Any]:
    """A Pydantic model's schema lets other keys in, but only its fields are kept."""
    if not hasattr(returns, "model_computed_fields") or "properties" not in schema:
        return schema
    kept = returns.model_json_schema(mode="serialization").get("properties", ())
    fields = dict.fromkeys([*kept, *returns.model_fields], True) | schema["properties"]
    return {"additionalProperties": False} | schema | {"properties": fields}


def check_paths(workflow: Workflow) -> None:
    names = {stage.name for stage in workflow.every_stage()}
    earlier: dict[str, Stage] = {}

    def walk(line: Sequence[Stage]) -> None:
        for stage in line:
            for handler in stage.when, stage.each:
                if isinstance(handler, Items | Flag):
                    _check_type(handler, _schemas_at(handler.path, earlier, names))
                elif isinstance(handler, Comparison):
                    for path, values in handler.wanted:
                        _check_values(path, values, _schemas_at(path, earlier, names))
            walk(stage.alternative.stages if stage.alternative else ())
            earlier[stage.name] = stage

    walk(workflow.stages)


def _schemas_at(path: DataPath, earlier: dict[str, Stage], names: set[str]) -> list[_Schema]:
    root, *keys = path.keys
    if root != "outputs":
        if root in earlier:
            _refuse(path, f"{root!r} is a stage too; write outputs.{path.text}, or rename it")
        return [_Schema({})]
    name, *fields = keys
    if name in names and name not in earlier:
        _refuse(path, f"stage {name!r} has not finished by then")
    if name not in earlier:
        hint = suggestion(name, earlier).rstrip("?")
        forms = "An input is written inputs.NAME, and a command of one word {run: COMMAND}"
        _refuse(path, f"no earlier stage is named {quoted(name)}{hint}. {forms}")
    schemas = list(_Schema(earlier[name]).options())
    for key in fields:
        known = [field for schema in schemas for field in schema.part.get("properties", ())]
        schemas = list({id(s.part): s for schema in schemas for s in schema.under(key)}.values())
        if not schemas:
            _refuse(path, f"what {name!r} returns has no {quoted(key)}{suggestion(key, known)}")
    return schemas


def _check_type(handler: Items | Flag, schemas: list[_Schema]) -> None:
    if isinstance(handler, Items):
        if not any("array" in schema.types for schema in schemas):
            _refuse(handler.path, f"it gives {_described(schemas)}, and each needs a list")
    elif not any(s.allows(Node(flag, 0, plain=True)) for s in schemas for flag in ("yes", "no")):
        _refuse(handler.path, f"it gives {_described(schemas)}, not true or false; {COMPARE}")


def _check_values(path: DataPath, values: Sequence[Node], schemas: list[_Schema]) -> None:
    for value in values:
        if not value.is_null and not any(schema.allows(value) for schema in schemas):
            _refuse(path, f"it gives {_described(schemas)}, and never {value}")


def _described(schemas: list[_Schema]) -> str:
    words = (
        word
        for schema in schemas
        for word in [*map(repr, schema.part.get("enum", ()))]
        or [f"type {name}" for name in schema.types]
    )
    return f"{' or '.join(dict.fromkeys(words)):.200}"


def _refuse(path: DataPath, cause: str) -> NoReturn:
    raise Mistake(path.line, f"the path {quoted(path.text)} can never fit: {cause}")
