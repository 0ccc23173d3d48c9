"""Names that are given twice, or mentioned and never given.

The library refuses these too, but it knows no lines.
"""

from collections.abc import Collection, Iterable

from .nodes import Mistake, Node, quoted, suggestion


def under(records: Iterable[Node], *keys: str) -> list[Node]:
    """What stands under these keys, alone or in a list, in records that have been read."""
    entries = (record.value for record in records if isinstance(record.value, dict))
    found = (entry[key] for entry in entries for key in keys if key in entry)
    listed = (node.value if isinstance(node.value, list) else [node] for node in found)
    return [item for items in listed for item in items if not item.is_empty]


def distinct_names(records: Iterable[Node], sort: str) -> Collection[str]:
    first: dict[str, Node] = {}
    for node in sorted(under(records, "name"), key=lambda node: node.line):
        if (name := node.text.strip()) in first:
            cause = f"a {sort} on line {first[name].line} is named {quoted(name)} too"
            raise Mistake(node.line, cause)
        first[name] = node
    return first


def check_mentions(mentions: Iterable[Node], names: Collection[str], sort: str) -> None:
    for node in mentions:
        if (name := node.text.strip()) not in names:
            raise Mistake(node.line, f"no {sort} is named {quoted(name)}{suggestion(name, names)}")
