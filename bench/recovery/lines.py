"""Counts the lines that are marked `# recovery` in a subject's source, without importing it."""

import ast
from pathlib import Path

_MARK = "  # recovery"


def count(source, setting):
    """Those of the setting's function, and of what it uses from the same file."""
    defined = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign):
            defined[node.targets[0].id] = node
        elif hasattr(node, "name"):
            defined[node.name] = node
    reached, waiting = set(), {setting}
    while waiting:
        reached.add(name := waiting.pop())
        used = {part.id for part in ast.walk(defined[name]) if isinstance(part, ast.Name)}
        waiting |= (used & defined.keys()) - reached
    lines = source.splitlines()
    spans = (lines[defined[name].lineno - 1 : defined[name].end_lineno] for name in reached)
    return sum(line.endswith(_MARK) for span in spans for line in span)


def of(subject, setting):
    return count((Path(__file__).parent / "subjects" / f"{subject}.py").read_text(), setting)
