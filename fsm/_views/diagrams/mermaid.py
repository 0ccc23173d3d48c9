"""A graph as a Mermaid flowchart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .graph import GROUP_FILL, GROUP_LINE, INK, Edge, Graph, Group

# Inside quotes, Mermaid still reads HTML, Markdown, maths, icons, comments and directives.
_SPECIAL = re.compile(
    r"""
      ["#$%&*;<>@\[\\\]`{|}~\xb0\xb6]
    | :(?!\ )
    | (?<![^\W_])_ | _(?![^\W_])
    | ^[-+=\ ] | (?<=\d)[.)](?=\ |$)
    | (?<=direction)\ | (?<=www)\.
    """,
    re.VERBOSE,
)
# These it finds even when they are escaped, so an invisible element goes between their halves.
_SEAMS = re.compile(
    r"(?<=\\)(?=n)|(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\ufb02)(?=\xb0)|(?<=\xb6)(?=\xdf)"
)
_LAYOUT = '%%{init: {"flowchart": {"wrappingWidth": 600, "nodeSpacing": 25, "rankSpacing": 35}}}%%'


def write(graph: Graph) -> str:
    spacers = (f"{before.id} ~~~ {after.id}" for before, after in graph.spacers)
    lines = [_LAYOUT, *_contents(graph.top), *map(_edge, graph.edges), *spacers, *_styles(graph)]
    head = f"flowchart {'LR' if graph.sideways else 'TB'}\n"
    return head + "".join(f"    {line}\n" for line in lines)


def _label(lines: Iterable[str], *, titled: bool = False) -> str:
    escaped = ["<wbr>".join(map(_escape, _SEAMS.split(line))) for line in lines]
    if titled:
        escaped[0] = f"<b>{escaped[0]}</b>"
    return '"' + "<br>".join(escaped) + '"'


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text)


def _contents(group: Group) -> Iterator[str]:
    for node in group.nodes:
        yield f"{node.id}({_label(node.lines, titled=True)})"
    for inner in group.groups:
        yield f'subgraph {inner.id} [" "]'
        yield from (f"    {line}" for line in _contents(inner))
        yield "end"
        yield f"style {inner.id} fill:{GROUP_FILL},stroke:{GROUP_LINE}"


def _edge(edge: Edge) -> str:
    label = f"|{_label(edge.lines)}|" if edge.lines else ""
    return f"{edge.source.id} {'-.->' if edge.dashed else '-->'}{label} {edge.target.id}"


def _styles(graph: Graph) -> Iterator[str]:
    wearers = defaultdict(list)
    for node in graph.top.every_node():
        wearers[node.look].append(node.id)
        if node.bold:
            yield f"style {node.id} stroke-width:4px"
    for look, ids in wearers.items():
        fill, border = look.value
        yield f"classDef {look.name.lower()} fill:{fill},stroke:{border},color:{INK}"
        yield f"class {','.join(ids)} {look.name.lower()}"
