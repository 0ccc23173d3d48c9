"""Reading `when` and `each`: a path, a comparison, a command or a function."""

import re
from collections.abc import Callable
from typing import Any

from fsm import Attempt

from .. import _shell as shell
from .handlers import CALL, handler
from .nodes import Mistake, Node, quoted, refuse_bare_list
from .paths import COMPARE, Comparison, DataPath, Flag, Items
from .scalars import FLAGS, TEXT
from .shapes import Key, Reading, Record, Shape

# One word with nothing that means something to a shell, or text that begins as only a path does.
_PATH = re.compile(r"(?![.-])(?:[\w.-]|[^\0-\x7f\s])+|(?:outputs|inputs|item)\..*")
# What people write from habit, and the shell would take for a command.
_HABITS = {
    r"[\w.-]+(?: *[=!]=| = ).*": COMPARE,
    r"[\w.-]+\[\S*\]\S*": "a path has only dots, as in plan.steps.0",
    r"\$?\{\{.*|\$\..*": "a path stands by itself, as in plan.steps",
}


def _path(text: str, line: int, reading: Reading) -> DataPath:
    path = DataPath(text.strip(), reading.path.name, line)
    if "" in path.keys or path.keys in (["outputs"], ["inputs"]):
        example = "plan, plan.questions or inputs.documents"
        raise Mistake(line, f"{quoted(text)} is not a path such as {example}")
    return path


def _refuse_stage_name(text: str, line: int, reading: Reading) -> None:
    """A stage may be called `make plan`, and that must not be run by mistake."""
    if text.partition(".")[0] in reading.names["stage"].declared:
        cause = f"{quoted(text)} could be a stage or a command; for the stage, write outputs.{text}"
        raise Mistake(line, cause)


def _path_or_handler(for_path: Callable[[DataPath], Any], command: Shape) -> Shape:
    explicit = Record("handler", lambda run: run, {"run": Key(command, required=True)})

    def read(node: Node, what: str, reading: Reading) -> Any:
        if isinstance(node.value, list):
            raise Mistake(node.line, f"{what} must be a path or a command, not a list{_QUOTES}")
        if isinstance(node.value, dict):
            return (CALL if "call" in node.value else explicit).read(node, what, reading)
        text = node.value.strip()
        for habit, hint in _HABITS.items():
            if re.fullmatch(habit, text):
                raise Mistake(node.line, f"{node} is neither a path nor a command; {hint}")
        if _PATH.fullmatch(text):
            return for_path(_path(text, node.line, reading))
        _refuse_stage_name(text, node.line, reading)
        return command.read(node, what, reading)

    return Shape(read, {"anyOf": [TEXT.schema, CALL.schema, explicit.definition()]})


_QUOTES = "; put a command that begins with [ in quotes"
EACH = _path_or_handler(Items, handler(shell.Each))
_CONDITION = _path_or_handler(Flag, handler(shell.When))


def always(attempt: Attempt) -> bool:
    return True


def never(attempt: Attempt) -> bool:
    return False


def _read_when(node: Node, what: str, reading: Reading) -> Any:
    if isinstance(node.value, str) and (word := node.value.strip().lower()) in FLAGS:
        return always if FLAGS[word] else never
    if not isinstance(node.value, dict):
        return _CONDITION.read(node, what, reading)
    if not node.value or node.value.keys() & {"run", "call"}:
        if "run" in node.value:
            _refuse_stage_name("run", node.line, reading)
        return _CONDITION.read(node, what, reading)
    return Comparison(
        [(_path(key, v.key_line, reading), _values(key, v)) for key, v in node.value.items()]
    )


def _values(key: str, node: Node) -> list[Node]:
    values = node.value if isinstance(node.value, list) else [node]
    if not values or any(not isinstance(v.value, str) or (v.plain and not v.value) for v in values):
        cause = f"{quoted(key)} must be compared with a value or a list of values"
        raise Mistake(node.line, f"{cause}; a field is written {key}.FIELD")
    refuse_bare_list(node, key)
    return values


_VALUE = {"type": ["string", "number", "boolean", "null"]}
_COMPARISON = {
    "type": "object",
    "minProperties": 1,
    "additionalProperties": {"anyOf": [_VALUE, {"type": "array", "items": _VALUE, "minItems": 1}]},
}
WHEN = Shape(_read_when, {"anyOf": [*_CONDITION.schema["anyOf"], {"type": "boolean"}, _COMPARISON]})
