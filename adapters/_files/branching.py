"""Reads `when` and `each`: a path, a comparison, a command or a function."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fsm import Attempt, DefinitionError

from .._shell import handlers as shell
from .handlers import Role, handler
from .nodes import FLAGS, Mistake, Node, quoted
from .paths import COMPARE, Comparison, DataPath, Flag, Items
from .reader import File, Reader

# One word with nothing that means something to a shell, or text that begins as only a path does.
_PATH = re.compile(r"(?![.-])(?:[\w.-]|[^\0-\x7f\s])+|(?:outputs|inputs|item)\..*")
# What people write from habit, and the shell would take for a command.
_HABITS = {
    r"[\w.-]+(?: *[=!]=| = ).*": COMPARE,
    r"[\w.-]+\[\S*\]\S*": "a path has only dots, as in plan.steps.0",
    r"\$?\{\{.*|\$\..*": "a path stands by itself, as in plan.steps",
}


def _path_or_handler(of_path: Callable[[DataPath], Any], role: Role, node: Node, file: File) -> Any:
    if isinstance(node.value, str):
        text = node.value.strip()
        for habit, hint in _HABITS.items():
            if re.fullmatch(habit, text):
                raise DefinitionError(f"{node} is neither a path nor a command; {hint}")
        if _PATH.fullmatch(text):
            return of_path(_path(text, node.line, file))
        _refuse_stage_name(text, file)
    return handler("each", role, node, file)


def _path(text: str, line: int, file: File) -> DataPath:
    path = DataPath(text.strip(), file.path.name, line)
    if "" in path.keys or path.keys in (["outputs"], ["inputs"]):
        example = "plan, plan.questions or inputs.documents"
        raise Mistake(line, f"{quoted(text)} is not a path such as {example}")
    return path


def _refuse_stage_name(text: str, file: File) -> None:
    """A stage may be called `make plan`, and that must not be run by mistake."""
    if text.partition(".")[0] in file.stages.values():
        raise DefinitionError(
            f"{quoted(text)} could be a stage or a command; for the stage, write outputs.{text}"
        )


def always(attempt: Attempt) -> bool:
    return True


def never(attempt: Attempt) -> bool:
    return False


def _when(node: Node, file: File) -> Any:
    match node.value:
        case str(text) if (word := text.strip().lower()) in FLAGS:
            return always if FLAGS[word] else never
        case {"run": _}:
            _refuse_stage_name("run", file)
        case dict(wanted) if wanted and "call" not in wanted:
            return Comparison(
                [(_path(key, v.key_line, file), _values(key, v)) for key, v in wanted.items()]
            )
    return _path_or_handler(Flag, shell.When, node, file)


def _values(key: str, node: Node) -> list[Node]:
    values = node.value if isinstance(node.value, list) else [node]
    if not values or any(not isinstance(v.value, str) or (v.plain and not v.value) for v in values):
        cause = f"{quoted(key)} must be compared with a value or a list of values"
        raise Mistake(node.line, f"{cause}; a field is written {key}.FIELD")
    node.refuse_bare_list()
    return values


READERS: dict[str, Reader] = {"when": _when, "each": partial(_path_or_handler, Items, shell.Each)}
