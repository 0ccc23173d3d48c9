"""Makes a workflow of a file and its children. The library's classes check most of it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve

import fsm
from fsm import DefinitionError, Service, Stage, Workflow
from fsm.ports.handle import check

from .._shell import handlers as shell
from .._shell.sharing import with_output_locks
from .._text import read_text
from . import branching, handlers, reader
from .definitions import DEFINITIONS, Schema, ref
from .fitting import check_paths
from .names import check_mentions, distinct_names, under
from .nodes import Mistake, Node, quoted
from .reader import File, Reader
from .syntax import MAX_SIZE, parse

MAX_NESTING = 10  # a `Workflow` has this limit too, but is made only after its children are read


def load_workflow(path: str | os.PathLike[str]) -> Workflow:
    """Reads a YAML or JSON workflow file and its children, and imports the modules they call.

    Two files may have modules of the same name, and each gets its own. That holds for what those
    import at their top; an `import` inside a function gets whichever module took the name first.

    Args:
        path: The file. Its commands run in its folder, and its modules are looked for there first.

    Raises:
        DefinitionError: The file has a mistake. The message gives the line and the cause.
    """
    workflow: Workflow = _load_outermost(Path(path), ref("workflow"))
    return workflow


def load_policy(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a file with keys of a workflow's `policy`, or `rules`, and gives those that it has."""
    policy, rules = DEFINITIONS["policy"], DEFINITIONS["workflow"]["properties"]["rules"]
    keys = policy["properties"] | {"rules": rules}
    return dict(_load_outermost(Path(path), policy | {"properties": keys}))


def _load_outermost(path: Path, schema: Schema) -> Any:
    services: dict[str, tuple[Service, str]] = {}

    def load() -> Any:
        return _load(File(path, [_full(path)], READERS, services, {}), schema)

    value = load()
    # A service may be named above its declaration, which a second reading knows.
    return load() if services else value


def _load(file: File, schema: Schema) -> Any:
    text = read_text(file.given, limit=MAX_SIZE)
    try:
        return file.read(parse(text, is_json=file.given.suffix.lower() == ".json"), schema)
    except Mistake as mistake:
        raise DefinitionError(f"{file.given}, line {mistake.line}: {mistake.cause}") from None


def _full(path: Path) -> Path:
    """A file that is a link keeps its own folder."""
    return Path(os.path.realpath(path.parent), path.name)


def _child(node: Node, parent: File) -> Workflow:
    """A file is read once at each depth, however often it is named."""
    given = parent.given.parent / parent.read(node, DEFINITIONS["child"])["workflow"]
    chain = [*parent.chain, _full(given)]
    files = " -> ".join(path.name for path in chain)
    if chain[-1] in parent.chain:
        raise DefinitionError(f"a workflow cannot contain itself: {files}")
    if len(chain) > MAX_NESTING:
        raise DefinitionError(f"workflows nest deeper than the limit of {MAX_NESTING}: {files}")
    if (key := (chain[-1], len(chain))) not in parent.children:
        file = evolve(parent, given=given, chain=chain, functions={})
        parent.children[key] = _load(file, ref("workflow"))
    return parent.children[key]


def _workflow(node: Node, file: File) -> Workflow:
    """A file's, or a child that is written in place."""
    is_outermost = not file.is_child
    file = evolve(file, stages={}, mentions=[], is_child=True)
    keys = file.read(node, DEFINITIONS["workflow"])
    workspace, land = keys.pop("workspace", None), keys.pop("land", None)
    if land and workspace is None:
        raise Mistake(under([node], "land")[0].line, "land needs a workspace: add workspace: git")
    stages = distinct_names(file.stages, "stage")
    tasks = [name.text.strip() for name in under(under(file.stages, "tasks"), "name")]
    check_mentions(under(under(file.stages, "alternative"), "if_failed"), stages, "stage")
    check_mentions(file.mentions, [*stages, *tasks], "stage or task")
    workflow = Workflow(**keys, source=str(file.path))
    check_paths(workflow)
    workflow = evolve(workflow, stages=with_output_locks(workflow.stages))
    if workspace is None:
        if file.of_changes and is_outermost:
            raise DefinitionError(f"add workspace: git, which {file.of_changes[0]} needs")
        return workflow
    from .._workspace.wrapping import Workspace

    preparation = {} if workspace == "git" else workspace
    return Workspace(file.path.parent, land=land, **preparation).around(workflow)


def _mention(node: Node, file: File) -> Any:
    file.mentions.append(node)
    return file.read(node, ref("name"))


def _stage(node: Node, file: File) -> Stage:
    keys = file.read(node, DEFINITIONS["stage"])
    tasks = under([node], "tasks")
    check_mentions(under(tasks, "needs"), distinct_names(tasks, "task"), "task")
    distinct_names(under([node], "forks", "reviews"), "fork or review")
    distinct_names(under([node], "fallbacks"), "fallback")
    work = _work(file, keys.pop("run", None), output := keys.pop("output", None))
    own_file, fallbacks = output and work.output_file, []
    for fallback in check.several(keys.pop("fallbacks", ())):
        its_file = getattr(fallback.run, "output_file", None)
        if "each" in keys and its_file and "{item}" not in its_file:
            raise DefinitionError(
                "a fallback of a stage with each cannot declare output without {item} in it"
            )
        if own_file and its_file != own_file:
            fallback = evolve(fallback, run=shell.after_restoring(own_file, fallback.run))
        fallbacks.append(fallback)
    file.stages[node] = keys["name"]
    return Stage(run=work, fallbacks=fallbacks, **keys)


def _work(file: File, run: Any, output: str | None) -> Any:
    if output is None:
        return run
    if not isinstance(run, shell.Work):
        from .._coding.handler import Agent

        if not isinstance(run, Agent):
            raise DefinitionError("with output, run must be a command or an agent that writes it")
    return shell.writing(file.path.parent / output, run)


def _with_work(definition: str, make: Callable[..., Any], node: Node, file: File) -> Any:
    keys = file.read(node, DEFINITIONS[definition])
    return make(run=_work(file, keys.pop("run", None), keys.pop("output", None)), **keys)


def _uses(node: Node, file: File) -> Service:
    """A service is declared once, anywhere in a file or its children."""
    given = file.read(node, DEFINITIONS["uses"])
    keys = {"name": given} if isinstance(given, str) else given
    service = Service(**keys)
    if len(keys) == 1:
        return file.services.get(service.name, (service, ""))[0]
    here = f"{file.given}, line {node.line}"
    first, where = file.services.setdefault(service.name, (service, here))
    if first != service:
        raise DefinitionError(
            f"the service {quoted(service.name)} is declared differently in {where}; "
            "declare it once, and give only its name elsewhere"
        )
    return service


def _recipes(node: Node, file: File) -> Any:
    """The keys are kinds, which may be spelled as freely as any other fixed word."""
    if not isinstance(node.value, dict):
        raise node.must_be("a mapping from kinds to recipes")
    by_kind: dict[str, Node] = {}
    for key, recipe in node.value.items():
        kind = file.read(Node(key, recipe.key_line, "a key of recipes"), ref("kind"))
        if by_kind.setdefault(kind, recipe) is not recipe:
            raise Mistake(recipe.key_line, f"there are two recipes for {kind}")
    return file.read(evolve(node, value=by_kind), DEFINITIONS["recipes"])


def _approaches(node: Node, file: File) -> Any:
    if not isinstance(node.value, dict):
        return file.read(node, ref("names"))
    return {name: "" if text.is_empty else text.text.strip() for name, text in node.value.items()}


def _instance(definition: str, make: Callable[..., Any], node: Node, file: File) -> Any:
    return make(**file.read(node, DEFINITIONS[definition]))


_CLASSES: dict[str, Callable[..., Any]] = {
    "policy": fsm.Policy,
    "rule": fsm.ErrorRule,
    "fork": fsm.Fork,
    "review": fsm.Review,
    "rollback": fsm.Rollback,
    "alternative": fsm.Alternative,
}
READERS: dict[str, Reader] = {
    **reader.READERS,
    **handlers.READERS,
    **branching.READERS,
    **{name: partial(_instance, name, make) for name, make in _CLASSES.items()},
    "workflow": _workflow,
    "child": _child,
    "stage": _stage,
    "task": partial(_with_work, "task", fsm.Task),
    "fallback": partial(_with_work, "fallback", fsm.Fallback),
    "mention": _mention,
    "uses": _uses,
    "recipes": _recipes,
    "approaches": _approaches,
}
