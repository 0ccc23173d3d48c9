"""A graph as DOT, and as the SVG that Graphviz makes of that."""

from collections.abc import Iterable
from html import escape
from typing import Any

from attrs import evolve

from ..._errors import Error
from .graph import GROUP_FILL, GROUP_LINE, INK, LINE, Edge, Graph, Group

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontcolor": INK, "fontsize": "11"}


def _graphviz() -> Any:
    import graphviz  # type: ignore[import-untyped]

    return graphviz


def write(graph: Graph) -> str:
    picture = _graphviz().Digraph(
        graph_attr=_FONT | {"ranksep": "0.35"},
        node_attr=_FONT | {"shape": "box", "style": "rounded,filled", "margin": "0.15,0.08"},
        edge_attr=_FONT | {"color": LINE, "fontsize": "10", "arrowsize": "0.8"},
    )
    if graph.sideways:
        picture.attr(rankdir="LR", nodesep="0.15")
    top = graph.top
    if graph.spacers and graph.sideways:
        picture.attr(ordering="out", ranksep="0.7")
        picture.attr("edge", tailport="e", headport="w")
        top = evolve(top, nodes=top.nodes[::-1])  # unconnected parts are stacked from the bottom
    _add_contents(picture, top)
    for edge in graph.edges:
        _add_edge(picture, edge)
    for before, after in graph.spacers:
        picture.edge(before.id, after.id, style="invis")
    return str(picture.source)


def render(graph: Graph) -> str:
    graphviz = _graphviz()
    try:
        return str(graphviz.pipe_string("dot", "svg", write(graph), encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        raise Error(
            "SVG needs Graphviz, and its `dot` program is not on the PATH: install it "
            "(`apt install graphviz`, `brew install graphviz`), or use the format mermaid or dot"
        ) from None
    except (graphviz.CalledProcessError, OSError) as error:
        raise Error(f"Graphviz could not draw the diagram: {error}") from error


def _label(lines: Iterable[str], padding: str = "") -> Any:
    escaped = (line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return _graphviz().nohtml("\\n".join(padding + line + padding for line in escaped))


def _titled(lines: Iterable[str]) -> str:
    """An HTML-like label, since only that can set one line in bold."""
    title, *rest = (escape(line, quote=False).replace("\\", "\\\\") or " " for line in lines)
    cells = f'<font point-size="13"><b>{title}</b></font>', *rest
    rows = "".join(f"<tr><td>{cell}</td></tr>" for cell in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _add_contents(picture: Any, group: Group) -> None:
    for node in group.nodes:
        fill, border = node.look.value
        width = "3" if node.bold else None
        picture.node(node.id, _titled(node.lines), fillcolor=fill, color=border, penwidth=width)
    for inner in group.groups:
        with picture.subgraph(name=f"cluster_{inner.id}") as cluster:
            cluster.attr(style="rounded,filled", fillcolor=GROUP_FILL, color=GROUP_LINE)
            _add_contents(cluster, inner)


def _add_edge(picture: Any, edge: Edge) -> None:
    label = _label(edge.lines, padding=" ") if edge.lines else None
    style = "dashed" if edge.dashed else None
    if edge.back:  # written the other way round, so that it does not upset the order of the boxes
        # With no weight it bends aside, and does not lie on the edge that leads forward.
        picture.edge(edge.target.id, edge.source.id, label, style=style, dir="back", weight="0")
    else:
        picture.edge(edge.source.id, edge.target.id, label, style=style)
